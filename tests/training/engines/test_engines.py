"""The plain loop against torch.optim, and the faster engines against the plain loop and finite differences."""

import dataclasses
import functools
import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from networks import ENGINES, N_DEV, make_job, run, shapes, start_of, trained
from support import cli
from torch import nn

from mlpcls.config.schema import Config
from mlpcls.data.text import TextSize
from mlpcls.engines import numpy_forward
from mlpcls.engines.batched import BatchedEngine
from mlpcls.engines.compiled import engine as compiled
from mlpcls.ensemble.state import State, histories
from mlpcls.errors import InputError
from mlpcls.model.architecture import Architecture
from mlpcls.model.initialization import initial_weights
from mlpcls.model.mlp import mean_loss
from mlpcls.model.modules import build
from mlpcls.planning import devices

LAYERS = {
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "selu": nn.SELU,
    "identity": nn.Identity,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "softplus": nn.Softplus,
}
STEPPERS = {
    "sgd": functools.partial(torch.optim.SGD, momentum=0.9),
    "adamw": torch.optim.AdamW,
    "adam": torch.optim.Adam,
    "rmsprop": functools.partial(torch.optim.RMSprop, momentum=0.9, alpha=0.999),
}
FULL = Architecture(
    3,
    (3, 40, 1),
    (9, 7),
    4,
    "tanh",
    n_frequencies=5,
    input_scale=True,
    n_steps=2,
    texts=(TextSize(20, 5, False),),
)


def kernel_gradient(shape, n, start=None, **settings):
    """After one step of SGD, the velocity is the gradient."""
    job = make_job(shape, (n,), epochs=1, lr=1e-9, **settings)
    state = start_of(job)
    if start is not None:
        state.weights[0] = start
    start = state.weights[0].clone()
    run("compiled", job, state)
    n_trained = max(span.stop for span in shape.trained().values())
    return start, state.moments[0, 0, :n_trained].double(), state.members[0].history[0][0].loss


def assert_alike(one, other, atol=1e-4):
    torch.testing.assert_close(one.weights.cpu(), other.weights.cpu(), atol=atol, rtol=0)
    np.testing.assert_allclose(
        histories(one.members)[..., ::2], histories(other.members)[..., ::2], atol=atol
    )


def best_epochs(state):
    return [member.best_epoch for member in state.members]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("activation", "n_outputs", "optimizer", "l1"),
    list(zip(LAYERS, itertools.cycle([1, 3, 2]), itertools.cycle(STEPPERS), [0] * 6 + [0.01] * 4)),
)
def test_training_matches_plain_pytorch(engine, activation, n_outputs, optimizer, l1):
    shape = Architecture(4, (), (9, 6), n_outputs, activation)
    lr = 2e-4 if optimizer == "rmsprop" else 0.02  # its first steps are 30 times the rate
    settings = {"weight_decay": 0.1, "batch_size": 16, "shuffle": False, "schedule": "cosine"}
    job = make_job(
        shape, optimizer=optimizer, lr=lr, l1=l1, row_weights=[0.0, 2.5, 1.0, 0.5, 1.0], **settings
    )
    state = start_of(job)
    ours = shape.unpack(state.weights[0])
    linears = [nn.Linear(*pair) for pair in itertools.pairwise(shape.widths)]
    for i, linear in enumerate(linears):
        linear.load_state_dict({"weight": ours[f"weight{i}"].T, "bias": ours[f"bias{i}"]})
    net = nn.Sequential(
        linears[0], LAYERS[activation](), linears[1], LAYERS[activation](), linears[2]
    )
    stepper = STEPPERS[optimizer](net.parameters(), lr=lr, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(stepper, 3 * 4)
    x, y, w = (
        torch.tensor(job.inputs),
        torch.tensor(job.labels),
        torch.tensor(job.row_weights).float(),
    )

    def losses_and_hits(rows):
        logits = net(x[rows])
        if n_outputs == 1:
            return nn.BCEWithLogitsLoss(reduction="none")(logits[:, 0], y[rows].float()), (
                logits[:, 0] > 0
            ) == y[rows]
        return nn.CrossEntropyLoss(reduction="none")(logits, y[rows].long()), logits.argmax(1) == y[
            rows
        ]

    history = []
    train_rows, dev_rows = torch.arange(N_DEV, N_DEV + 50), torch.arange(N_DEV)
    for _ in range(3):
        totals = np.zeros(2)
        for rows in train_rows.split(16):  # the last batch has 2 rows, and must count as 2
            losses, hits = losses_and_hits(rows)
            totals += [
                (w[rows] * each).sum().item() / w[train_rows].sum().item()
                for each in (losses, hits)
            ]
            stepper.zero_grad()
            (
                (w[rows] * losses).mean()
                + l1 * sum(linear.weight.abs().sum() for linear in linears)
            ).backward()
            stepper.step()
            schedule.step()
        dev_scores = [
            ((w[dev_rows] * each).sum() / w[dev_rows].sum()).item()
            for each in losses_and_hits(dev_rows)
        ]
        history.append([*totals, *dev_scores])

    np.testing.assert_allclose(histories(run(engine, job, state).members)[:, 0], history, atol=2e-5)
    for i, linear in enumerate(linears):
        torch.testing.assert_close(ours[f"weight{i}"], linear.weight.T, atol=2e-5, rtol=0)


@pytest.mark.parametrize("engine", ENGINES)
def test_muon_matches_pytorchs(engine, monkeypatch):
    monkeypatch.setattr(
        torch.Tensor, "bfloat16", torch.Tensor.clone
    )  # or PyTorch's would keep only three digits
    shape = Architecture(12, (), (20, 9, 9), 3, "tanh")  # a wide, a tall and a square matrix
    job = make_job(shape, (400,), optimizer="muon", lr=0.02, weight_decay=0.5)
    state = start_of(job)
    twin = build(shape, state.weights[0].clone())
    hidden = [linear.weight for linear in twin.linears[:-1]]
    rest = [twin.linears[-1].weight, *(linear.bias for linear in twin.linears)]
    steppers = [
        torch.optim.Muon(hidden, 0.02, 0.5, momentum=0.9),
        torch.optim.AdamW(rest, 0.005, weight_decay=0.5),
    ]
    x, y = (torch.tensor(part[N_DEV : N_DEV + 400]) for part in (job.inputs, job.labels))
    for _ in range(3):
        twin.zero_grad()
        nn.functional.cross_entropy(twin(x), y.long()).backward()
        for stepper in steppers:
            stepper.step()
    for path, ours in shape.module_tensors(run(engine, job, state).weights[0]).items():
        torch.testing.assert_close(ours, twin.get_parameter(path), atol=1e-4, rtol=0)


def test_the_engines_agree_under_muon():
    settings = {
        "optimizer": "muon",
        "lr": 0.01,
        "weight_decay": 0.1,
        "batch_size": 100,
        "layer_rates": True,
    }
    plain, *others = (trained(engine, FULL, (300, 200), **settings) for engine in ENGINES)
    for other in others:
        assert_alike(plain, other)


@given(shapes, st.sampled_from([1, 7, 8, 23, 64, 300, 700]), st.sampled_from([0, 0.2]))
def test_hand_derived_gradients_match_float64_autograd(shape, n, smoothing):
    class_weights = np.linspace(0.5, 2, max(2, shape.n_outputs))
    start, gradient, _ = kernel_gradient(
        shape,
        n,
        label_smoothing=smoothing,
        class_weights=class_weights,
        init="xavier",
        bias_init=0.1,
    )
    module = build(shape, start.double())
    job = make_job(shape, (n,))
    x, y = (torch.tensor(part[N_DEV : N_DEV + n]) for part in (job.inputs, job.labels))
    mean_loss(module(x.double()), y.long(), torch.tensor(class_weights)[y], smoothing).backward()
    wanted = torch.zeros(shape.n_parameters, dtype=torch.float64)
    for path in map(shape.module_path, shape.trained()):
        shape.module_tensors(wanted)[path].copy_(module.get_parameter(path).grad)
    wanted = wanted[: len(gradient)]
    torch.testing.assert_close(gradient, wanted, atol=1e-5 * max(1, wanted.abs().max()), rtol=1e-4)


@pytest.mark.parametrize("dropout", [0, 0.3])
def test_hand_derived_gradients_match_finite_differences(dropout):
    start, gradient, _ = kernel_gradient(FULL, 60, dropout=dropout, init="xavier")
    for span in FULL.trained().values():
        nudge = torch.zeros(FULL.n_parameters)
        nudge[span] = 0.01 * gradient[span] / gradient[span].norm()
        higher, lower = (
            kernel_gradient(FULL, 60, start + sign * nudge, dropout=dropout)[2] for sign in (1, -1)
        )
        assert (higher - lower) / 0.02 == pytest.approx(gradient[span].norm().item(), rel=0.02)


@given(
    shapes.filter(
        lambda shape: "elu" not in shape.activation or not shape.hidden or max(shape.hidden) < 9
    ),
    st.fixed_dictionaries(
        {
            "optimizer": st.sampled_from(["sgd", "adamw", "adam"]),
            "momentum": st.sampled_from([0, 0.9]),
            "weight_decay": st.sampled_from([0, 0.1]),
            "schedule": st.sampled_from(["constant", "cosine"]),
            "warmup": st.sampled_from([0, 0.3]),
            "batch_size": st.sampled_from([10, 25, "full"]),
            "label_smoothing": st.sampled_from([0, 0.1]),
            "layer_rates": st.booleans(),
            "shuffle": st.booleans(),
        }
    ),
)
def test_the_engines_agree(shape, settings):
    # 51 rows against 50 and 38: some members' last batches are all padding.
    plain, *others = (
        trained(engine, shape, (51, 50, 38), lr=3e-4, **settings) for engine in ENGINES
    )
    for other in others:
        assert_alike(plain, other)


def test_the_engines_agree_on_wide_layers():
    shape = Architecture(20, (), (400, 400), 5, "tanh")
    assert_alike(
        *(trained(engine, shape, (300,), batch_size=140) for engine in ("plain", "compiled"))
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_a_member_does_not_depend_on_the_others(engine):
    settings = {
        "optimizer": "adamw",
        "lr": 0.002,
        "batch_size": 10,
        "dropout": 0.2,
        "schedule": "cosine",
    }
    together = trained(engine, FULL, (51, 38, 50), **settings)
    alone = trained(engine, FULL, (38,), seeds=[1], **settings)
    torch.testing.assert_close(
        together.weights[1], alone.weights[0], atol=1e-5 * (engine == "batched"), rtol=0
    )


def test_the_engines_agree_on_members_that_stop_early():
    settings = {"epochs": 40, "patience": 3, "batch_size": 25, "monitor": "loss", "lr": 0.01}
    plain, *others = (trained(engine, FULL, (51, 50, 38, 45), **settings) for engine in ENGINES)
    assert len(set(best_epochs(plain))) > 1  # so some stopped while others went on
    for other in others:
        assert best_epochs(other) == best_epochs(plain)
        assert_alike(plain, other)
        torch.testing.assert_close(plain.moments, other.moments, atol=1e-4, rtol=0)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_state_that_was_stored_goes_on_to_the_same_bits(engine):
    job = make_job(FULL, (51, 38), epochs=6, optimizer="adam", lr=0.01, batch_size=10, dropout=0.2)
    half = run(engine, dataclasses.replace(job, config=job.config.model_copy(update={"epochs": 3})))
    resumed = run(engine, job, State.from_arrays(half.to_arrays(), "cpu"))
    whole = run(engine, job)
    assert_alike(whole, resumed, atol=0)
    assert torch.equal(whole.best_weights, resumed.best_weights)


def test_backprop_refuses_an_activation_that_it_has_no_derivative_of(monkeypatch):
    monkeypatch.setitem(numpy_forward.ACTIVATIONS, "sine", np.sin)
    with pytest.raises(InputError, match="no derivative of sine"):
        trained("compiled", Architecture(2, (), (3,), 1, "sine"))


def test_where_numba_fails_auto_falls_back_and_backprop_names_the_other_engine(
    monkeypatch, request
):
    def fail():
        raise TypeError("no such intrinsic")

    monkeypatch.setattr(compiled, "ensure_compiled", fail)
    monkeypatch.setattr(devices, "PATIENT_SECONDS", 0)
    devices.compiler_problem.cache_clear()
    request.addfinalizer(devices.compiler_problem.cache_clear)
    command = ("train", "moons", "--set=epochs=3", "--no-plots")
    assert "no such intrinsic). So PyTorch's autograd trains" in " ".join(
        cli(*command).stderr.split()
    )
    assert "engine=autograd" in cli(*command, "--set=engine=backprop", status=1).stderr


def test_auto_leaves_a_gpu_that_cannot_run_an_operation(monkeypatch, caplog):
    def no_kernel(*_, **__):
        raise RuntimeError("no kernel image is available")

    monkeypatch.setattr(devices, "_count_gpus", lambda: 1)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert (
        devices.place(Config(dataset="moons"), Architecture(99, (), (999,), 2, "relu"), 10**6)[0]
        == "cpu"
    )


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("optimizer", [*STEPPERS, "muon"])
def test_frozen_parameters_are_neither_updated_nor_decayed(engine, optimizer):
    job = make_job(FULL, optimizer=optimizer, lr=1e-3, weight_decay=0.5, l1=0.1)
    before, after = (FULL.unpack(state.weights) for state in (start_of(job), run(engine, job)))
    assert {name for name in before if (before[name] == after[name]).all()} == {
        "edge",
        "slope",
        "token_weight",
    }


@pytest.mark.parametrize("engine", ENGINES)
def test_without_dev_rows_the_last_epoch_is_the_checkpoint(engine):
    job = make_job(FULL, (50, 50))
    members = [dataclasses.replace(member, dev_rows=member.dev_rows[:0]) for member in job.members]
    state = run(engine, dataclasses.replace(job, members=members))
    assert best_epochs(state) == [3, 3]
    assert torch.equal(state.best_weights, state.weights)


@pytest.mark.parametrize("engine", ENGINES)
def test_dropout_drops_its_share_and_keeps_the_mean(engine):
    """One row through 4,000 constant units: each outgoing weight's gradient shows its unit's mask."""
    shape = Architecture(1, (), (4_000,), 1, "identity")
    state = trained(engine, shape, (1,), epochs=1, init="zeros", bias_init=1, dropout=0.25, lr=1e-9)
    gradient = state.moments[0, 0]
    masks = gradient[shape.spans()["weight1"]] / gradient[-1]
    assert (masks == 0).double().mean() == pytest.approx(0.25, abs=0.03)
    assert masks.mean() == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize(
    ("init", "spread"),
    [
        ("torch", (3 * 400) ** -0.5),
        ("normal", 0.3),
        ("xavier", (2 / 500) ** 0.5),
        ("he", (2 / 400) ** 0.5),
        ("zeros", 0),
        ("tabular", 0.05),
    ],
)
def test_initial_weights_have_the_textbook_spread(init, spread):
    shape = Architecture(400, (), (100,), 2, "tanh")
    drawn = initial_weights(
        shape, Config(dataset="moons", init=init, init_std=0.3, bias_init=0.5), (0, 0)
    )
    assert drawn[shape.spans()["weight0"]].std() == pytest.approx(spread, rel=0.02)
    assert (drawn[shape.spans()["bias0"]] == 0.5).all()


def test_frequencies_start_evenly_spread_in_ratio_and_mixed_in_faintly():
    shape = Architecture(2, (), (), 1, "tanh", n_frequencies=3)
    usual, spread = (
        shape.unpack(
            initial_weights(shape, Config(dataset="moons", frequencies=span), (0, 0))[None]
        )
        for span in (None, (0.1, 10))
    )
    np.testing.assert_allclose(spread["frequency"][0], [[0.1, 1, 10]] * 2)
    np.testing.assert_allclose(spread["mix"], usual["mix"] / 10, rtol=1e-6)


@pytest.mark.parametrize("optimizer", [*STEPPERS, "muon"])
def test_a_step_never_asks_the_device_for_a_value(optimizer):
    """What a CUDA graph needs. Tensors on the meta device have no values, so asking for one raises."""
    job = make_job(
        FULL, (51, 38), optimizer=optimizer, batch_size=10, dropout=0.1, label_smoothing=0.1
    )
    state = start_of(job)
    engine = BatchedEngine(
        job,
        dataclasses.replace(
            state, weights=state.weights.to("meta"), moments=state.moments.to("meta")
        ),
    )
    engine.take_steps(2)
    with pytest.raises(RuntimeError, match="meta"):
        engine.totals[0, 0].item()
