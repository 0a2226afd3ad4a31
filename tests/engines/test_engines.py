"""The Runner against torch.optim, and the engines against the Runner and finite differences."""

import dataclasses
import functools
import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from networks import (
    ENGINES,
    N_DEV,
    architectures,
    as_vector,
    best_weights,
    last_weights,
    make_job,
    moment,
    run,
    start_of,
    trained,
)
from support import cli
from torch import nn

from mlpcls import gpus
from mlpcls.config.schema import Config
from mlpcls.data.text import TextSize
from mlpcls.engines.batched.engine import BatchedEngine
from mlpcls.engines.compiled import engine as compiled
from mlpcls.engines.layout import Layout
from mlpcls.ensemble.state import RecipeState, histories
from mlpcls.model.architecture import FROZEN, Architecture
from mlpcls.model.initialization import draw_weights
from mlpcls.model.mlp import mean_loss
from mlpcls.model.modules import restore_module, trained_parameters
from mlpcls.planning import engine_choice
from mlpcls.training.member_state import Checkpoint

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
    n_bins=2,
    texts=(TextSize(20, 5, False),),
)


def kernel_gradient(architecture, n, start=None, **settings):
    """The start, the gradient and the loss. After one step of SGD, the velocity is the gradient."""
    job = make_job(architecture, (n,), epochs=1, lr=1e-9, **settings)
    state = start_of(job)
    if start is not None:
        state.checkpoints = [Checkpoint(start, start)]
    end = run("compiled", job, state)
    return state.checkpoints[0].weights, moment(end), end.logs[0].train_scores[0].loss


def assert_alike(one, other, atol=1e-4):
    np.testing.assert_allclose(last_weights(one), last_weights(other), atol=atol, rtol=0)
    losses = [histories(state.logs)[..., ::2] for state in (one, other)]
    np.testing.assert_allclose(*losses, atol=atol)


def best_epochs(state):
    return [log.best_epoch for log in state.logs]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("activation", "n_outputs", "optimizer", "l1"),
    list(zip(LAYERS, itertools.cycle([1, 3, 2]), itertools.cycle(STEPPERS), [0] * 6 + [0.01] * 4)),
)
def test_training_matches_plain_pytorch(engine, activation, n_outputs, optimizer, l1):
    architecture = Architecture(4, (), (9, 6), n_outputs, activation)
    lr = 2e-4 if optimizer == "rmsprop" else 0.02  # its first steps are 30 times the rate
    settings = {"weight_decay": 0.1, "batch_size": 16, "shuffle": False, "schedule": "cosine"}
    job = make_job(
        architecture,
        optimizer=optimizer,
        lr=lr,
        l1=l1,
        row_weights=[0.0, 2.5, 1.0, 0.5, 1.0],
        **settings,
    )
    state = start_of(job)
    start = state.checkpoints[0].weights
    linears = [nn.Linear(*pair) for pair in itertools.pairwise(architecture.widths)]
    for i, linear in enumerate(linears):
        linear.load_state_dict(
            {kind: torch.tensor(start[f"linears.{i}.{kind}"]) for kind in ("weight", "bias")}
        )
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

    end = run(engine, job, state)
    np.testing.assert_allclose(histories(end.logs)[:, 0], history, atol=2e-5)
    for i, linear in enumerate(linears):
        ours = end.checkpoints[0].weights[f"linears.{i}.weight"]
        np.testing.assert_allclose(ours, linear.weight.detach(), atol=2e-5, rtol=0)


@pytest.mark.parametrize("engine", ENGINES)
def test_muon_matches_pytorchs(engine, monkeypatch):
    monkeypatch.setattr(
        torch.Tensor, "bfloat16", torch.Tensor.clone
    )  # or PyTorch's would keep only three digits
    architecture = Architecture(12, (), (20, 9, 9), 3, "tanh")  # a wide, a tall and a square matrix
    job = make_job(architecture, (400,), optimizer="muon", lr=0.02, weight_decay=0.5)
    state = start_of(job)
    twin = restore_module(architecture, state.checkpoints[0].weights)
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
    for path, ours in run(engine, job, state).checkpoints[0].weights.items():
        np.testing.assert_allclose(ours, twin.get_parameter(path).detach(), atol=1e-4, rtol=0)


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


@given(architectures, st.sampled_from([1, 7, 8, 23, 64, 300, 700]), st.sampled_from([0, 0.2]))
def test_hand_derived_gradients_match_float64_autograd(architecture, n, smoothing):
    class_weights = np.linspace(0.5, 2, max(2, architecture.n_outputs))
    start, gradient, _ = kernel_gradient(
        architecture,
        n,
        label_smoothing=smoothing,
        class_weights=class_weights,
        init="xavier",
        bias_init=0.1,
    )
    module = restore_module(architecture, start).double()
    job = make_job(architecture, (n,))
    x, y = (torch.tensor(part[N_DEV : N_DEV + n]) for part in (job.inputs, job.labels))
    mean_loss(module(x.double()), y.long(), torch.tensor(class_weights)[y], smoothing).backward()
    parameters = trained_parameters(module)
    wanted = as_vector({name: parameter.grad.numpy() for name, parameter in parameters.items()})
    tolerance = 1e-5 * max(1, np.abs(wanted).max())
    np.testing.assert_allclose(as_vector(gradient), wanted, atol=tolerance, rtol=1e-4)


@pytest.mark.parametrize("dropout", [0, 0.3])
def test_hand_derived_gradients_match_finite_differences(dropout):
    start, gradient, _ = kernel_gradient(FULL, 60, dropout=dropout, init="xavier")
    for name, values in gradient.items():
        norm = np.linalg.norm(values)
        losses = []
        for sign in (1, -1):
            moved = start | {name: start[name] + sign * 0.01 * values / norm}
            losses.append(kernel_gradient(FULL, 60, moved, dropout=dropout)[2])
        assert (losses[0] - losses[1]) / 0.02 == pytest.approx(norm, rel=0.02)


@given(
    architectures.filter(
        lambda architecture: (
            "elu" not in architecture.activation
            or not architecture.hidden
            or max(architecture.hidden) < 9
        )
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
def test_the_engines_agree(architecture, settings):
    # 51 rows against 50 and 38: some members' last batches are all padding.
    plain, *others = (
        trained(engine, architecture, (51, 50, 38), lr=3e-4, **settings) for engine in ENGINES
    )
    for other in others:
        assert_alike(plain, other)


def test_the_engines_agree_on_wide_layers():
    architecture = Architecture(20, (), (400, 400), 5, "tanh")
    assert_alike(
        *(trained(engine, architecture, (300,), batch_size=140) for engine in ("plain", "compiled"))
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
    np.testing.assert_allclose(
        last_weights(together)[1], last_weights(alone)[0], atol=1e-5 * (engine == "batched"), rtol=0
    )


def test_the_engines_agree_on_members_that_stop_early():
    settings = {"epochs": 40, "patience": 3, "batch_size": 25, "monitor": "loss", "lr": 0.01}
    plain, *others = (trained(engine, FULL, (51, 50, 38, 45), **settings) for engine in ENGINES)
    assert len(set(best_epochs(plain))) > 1  # so some stopped while others went on
    for other in others:
        assert best_epochs(other) == best_epochs(plain)
        assert_alike(plain, other)
        for member in range(4):
            velocities = [as_vector(moment(state, member=member)) for state in (plain, other)]
            np.testing.assert_allclose(*velocities, atol=1e-4, rtol=0)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_state_that_was_stored_goes_on_to_the_same_bits(engine):
    job = make_job(FULL, (51, 38), epochs=6, optimizer="adam", lr=0.01, batch_size=10, dropout=0.2)
    half = run(engine, dataclasses.replace(job, config=job.config.model_copy(update={"epochs": 3})))
    resumed = run(engine, job, RecipeState.from_arrays(half.to_arrays()))
    whole = run(engine, job)
    assert_alike(whole, resumed, atol=0)
    assert np.array_equal(best_weights(whole), best_weights(resumed))


@pytest.mark.parametrize("optimizer", [*STEPPERS, "muon"])
@pytest.mark.parametrize(("first", "then"), [("plain", "compiled"), ("compiled", "plain")])
def test_the_runner_and_an_engine_go_on_from_each_others_states(first, then, optimizer):
    job = make_job(FULL, (51, 38), epochs=4, optimizer=optimizer, lr=2e-4, batch_size=10)
    half = run(first, dataclasses.replace(job, config=job.config.model_copy(update={"epochs": 2})))
    assert_alike(run("plain", job), run(then, job, RecipeState.from_arrays(half.to_arrays())))


def test_where_numba_fails_auto_falls_back_and_backprop_names_the_other_engine(
    monkeypatch, request
):
    def fail():
        raise TypeError("no such intrinsic")

    monkeypatch.setattr(compiled, "ensure_compiled", fail)
    monkeypatch.setattr(engine_choice, "MAX_RUNNER_SECONDS", 0)
    engine_choice.compiler_problem.cache_clear()
    request.addfinalizer(engine_choice.compiler_problem.cache_clear)
    command = ("train", "moons", "--set=epochs=3", "--no-plots")
    assert "no such intrinsic). So PyTorch's autograd trains" in " ".join(
        cli(*command).stderr.split()
    )
    assert "engine=autograd" in cli(*command, "--set=engine=backprop", status=1).stderr


def test_auto_leaves_a_gpu_that_cannot_run_an_operation(monkeypatch, caplog):
    def no_kernel(*_, **__):
        raise RuntimeError("no kernel image is available")

    monkeypatch.setattr(gpus, "count_gpus", lambda: 1)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert (
        engine_choice.choose_device_and_engine(
            Config(dataset="moons"), Architecture(99, (), (999,), 2, "relu"), 10**6
        )[0]
        == "cpu"
    )


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("optimizer", [*STEPPERS, "muon"])
def test_frozen_parameters_are_neither_updated_nor_decayed(engine, optimizer):
    job = make_job(FULL, optimizer=optimizer, lr=1e-3, weight_decay=0.5, l1=0.1)
    before = start_of(job).checkpoints[0].weights
    after = run(engine, job).checkpoints[0].weights
    assert {name for name in before if (before[name] == after[name]).all()} == set(FROZEN)


@pytest.mark.parametrize("engine", ENGINES)
def test_without_dev_rows_the_last_epoch_is_the_checkpoint(engine):
    job = make_job(FULL, (50, 50))
    members = [dataclasses.replace(member, dev_rows=member.dev_rows[:0]) for member in job.members]
    state = run(engine, dataclasses.replace(job, members=members))
    assert best_epochs(state) == [3, 3]
    assert np.array_equal(best_weights(state), last_weights(state))


@pytest.mark.parametrize("engine", ENGINES)
def test_dropout_drops_its_share_and_keeps_the_mean(engine):
    """One row through 4,000 constant units: each outgoing weight's gradient shows its mask."""
    architecture = Architecture(1, (), (4_000,), 1, "identity")
    state = trained(
        engine, architecture, (1,), epochs=1, init="zeros", bias_init=1, dropout=0.25, lr=1e-9
    )
    gradient = moment(state)
    masks = gradient["linears.1.weight"] / gradient["linears.1.bias"]
    assert (masks == 0).mean() == pytest.approx(0.25, abs=0.03)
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
    architecture = Architecture(400, (), (100,), 2, "tanh")
    drawn = draw_weights(
        architecture, Config(dataset="moons", init=init, init_std=0.3, bias_init=0.5), (0, 0)
    )
    assert drawn["linears.0.weight"].std() == pytest.approx(spread, rel=0.02)
    assert (drawn["linears.0.bias"] == 0.5).all()


def test_frequencies_start_evenly_spread_in_ratio_and_mixed_in_faintly():
    architecture = Architecture(2, (), (), 1, "tanh", n_frequencies=3)
    usual, spread = (
        draw_weights(architecture, Config(dataset="moons", frequencies=span), (0, 0))
        for span in (None, (0.1, 10))
    )
    np.testing.assert_allclose(spread["embedding.frequency"], [[0.1, 1, 10]] * 2)
    np.testing.assert_allclose(spread["embedding.mix"], usual["embedding.mix"] / 10, rtol=1e-6)


@pytest.mark.parametrize("optimizer", [*STEPPERS, "muon"])
def test_a_step_never_asks_the_device_for_a_value(optimizer):
    """What a CUDA graph needs. The meta device has no values, so asking for one raises."""
    job = make_job(
        FULL, (51, 38), optimizer=optimizer, batch_size=10, dropout=0.1, label_smoothing=0.1
    )
    weights = torch.zeros(2, Layout(FULL).size, device="meta")
    engine = BatchedEngine(job, weights, torch.stack([weights, weights]))
    engine.take_steps(2)
    with pytest.raises(RuntimeError, match="meta"):
        engine.totals[0, 0].item()
