"""Each engine against plain PyTorch layers, float64 autograd, finite differences, and the other engine."""

import dataclasses
import functools
import itertools
import sys

import numba
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from networks import rows_for, shapes
from torch import nn

from mlpcls.config.schema import Config
from mlpcls.data.text import TextSize
from mlpcls.errors import InputError, TrainingError
from mlpcls.model import mlp, numpy_forward
from mlpcls.model.architecture import Architecture
from mlpcls.model.initialization import initial_weights
from mlpcls.model.mlp import build, row_losses
from mlpcls.training.engines import Epoch, make_engine
from mlpcls.training.engines.compiled import kernel, sharing
from mlpcls.training.runner import Member, Runner

ENGINES = ["autograd", "backprop"]
N_DEV = 11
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
    3, (3, 40, 1), (9, 7), 4, "tanh", n_waves=5, input_scale=True, n_steps=2, texts=(TextSize(20, 5, False),)
)


def runner(engine, shape, sizes=(50,), seeds=None, class_weights=None, **settings):
    config = Config(**{"dataset": "moons", "device": "cpu", "engine": engine, "epochs": 3, "lr": 0.05} | settings)
    inputs, labels = rows_for(shape, 2_000)
    members = [
        Member(np.arange(N_DEV, N_DEV + n), np.arange(N_DEV), (seed, 0), config.lr * (1 + seed / 10))
        for n, seed in zip(sizes, seeds or itertools.count(), strict=False)
    ]
    weights = np.ones(max(2, shape.n_outputs)) if class_weights is None else class_weights
    made = Runner(config, shape, inputs, labels, weights, members)
    for name, span in shape.spans().items():
        if name not in shape.trained():
            made.state.weights[:, span] = torch.linspace(-1, 2, span.stop - span.start).clamp(min=0).to(config.device)
    return made


def kernel_gradient(shape, n, start=None, **settings):
    """After one step of SGD, the velocity is the gradient."""
    one_step = runner("backprop", shape, (n,), epochs=1, batch_size="full", lr=1e-9, **settings)
    if start is not None:
        one_step.state.weights[0] = start
    start, state = one_step.state.weights.clone(), one_step.run()
    n_trained = max(span.stop for span in shape.trained().values())
    return start, state.moments[0, 0, :n_trained].double(), state.history[0][0, 0]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("activation", "n_outputs", "optimizer", "l1"),
    list(zip(LAYERS, itertools.cycle([1, 3, 2]), itertools.cycle(STEPPERS), [0] * 6 + [0.01] * 4)),
)
def test_training_matches_plain_pytorch(engine, activation, n_outputs, optimizer, l1):
    shape = Architecture(4, (), (9, 6), n_outputs, activation)
    lr = 2e-4 if optimizer == "rmsprop" else 0.02  # its first steps are 30 times the rate
    settings = {"weight_decay": 0.1, "batch_size": 16, "shuffle": False, "schedule": "cosine"}
    ours = runner(engine, shape, optimizer=optimizer, lr=lr, l1=l1, **settings)
    module = build(shape, ours.state.weights)
    linears = [nn.Linear(*pair) for pair in itertools.pairwise(shape.widths)]
    for i, linear in enumerate(linears):
        linear.load_state_dict({"weight": getattr(module, f"weight{i}")[0].T, "bias": getattr(module, f"bias{i}")[0]})
    net = nn.Sequential(linears[0], LAYERS[activation](), linears[1], LAYERS[activation](), linears[2])
    stepper = STEPPERS[optimizer](net.parameters(), lr=lr, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(stepper, 3 * 4)
    x, y = map(torch.tensor, rows_for(shape, 2_000))

    def assess(rows):
        logits = net(x[rows])
        if n_outputs == 1:
            return nn.BCEWithLogitsLoss()(logits[:, 0], y[rows].float()), ((logits[:, 0] > 0) == y[rows]).float().mean()
        return nn.CrossEntropyLoss()(logits, y[rows].long()), (logits.argmax(1) == y[rows]).float().mean()

    history = []
    for _ in range(3):
        totals = np.zeros(2)
        for rows in torch.arange(N_DEV, N_DEV + 50).split(16):  # the last batch has 2 rows, and must count as 2
            loss, accuracy = assess(rows)
            totals += np.array([loss.item(), accuracy.item()]) * len(rows) / 50
            stepper.zero_grad()
            (loss + l1 * sum(linear.weight.abs().sum() for linear in linears)).backward()
            stepper.step()
            schedule.step()
        history.append([*totals, *(figure.item() for figure in assess(torch.arange(N_DEV)))])

    np.testing.assert_allclose(np.array(ours.run().history)[:, 0], history, atol=2e-5)
    for i, linear in enumerate(linears):
        torch.testing.assert_close(getattr(module, f"weight{i}")[0], linear.weight.T, atol=2e-5, rtol=0)


@given(shapes, st.sampled_from([1, 7, 8, 23, 64, 300, 700]), st.sampled_from([0, 0.2]))
def test_hand_derived_gradients_match_float64_autograd(shape, n, smoothing):
    class_weights = np.linspace(0.5, 2, max(2, shape.n_outputs))
    start, gradient, _ = kernel_gradient(
        shape, n, label_smoothing=smoothing, class_weights=class_weights, init="xavier", bias_init=0.1
    )
    module = build(shape, start.double())
    x, y = (torch.tensor(part[N_DEV : N_DEV + n]) for part in rows_for(shape, 2_000))
    (row_losses(module(x.double()), y.long()[None], smoothing) * torch.tensor(class_weights)[y]).mean().backward()
    wanted = torch.cat([module.get_parameter(name).grad.flatten() for name in shape.trained()])
    torch.testing.assert_close(gradient, wanted, atol=1e-5 * max(1, wanted.abs().max()), rtol=1e-4)


@pytest.mark.parametrize("dropout", [0, 0.3])
def test_hand_derived_gradients_match_finite_differences(dropout):
    start, gradient, _ = kernel_gradient(FULL, 60, dropout=dropout, init="xavier")
    for span in FULL.trained().values():
        nudge = torch.zeros(FULL.n_parameters)
        nudge[span] = 0.01 * gradient[span] / gradient[span].norm()
        higher, lower = (kernel_gradient(FULL, 60, start[0] + sign * nudge, dropout=dropout)[2] for sign in (1, -1))
        assert (higher - lower) / 0.02 == pytest.approx(gradient[span].norm().item(), rel=0.02)


@given(
    shapes.filter(lambda shape: "elu" not in shape.activation or not shape.hidden or max(shape.hidden) < 9),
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
    one, other = (runner(engine, shape, (51, 50, 38), lr=3e-4, **settings).run() for engine in ENGINES)
    torch.testing.assert_close(one.weights, other.weights, atol=1e-4, rtol=0)
    np.testing.assert_allclose(np.array(one.history)[..., ::2], np.array(other.history)[..., ::2], atol=1e-4)


def test_the_engines_agree_on_layers_large_enough_for_blas():
    one, other = (
        runner(engine, Architecture(20, (), (400, 400), 5, "tanh"), (300,), batch_size=140).run() for engine in ENGINES
    )
    torch.testing.assert_close(one.weights, other.weights, atol=1e-4, rtol=0)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_member_does_not_depend_on_the_others(engine):
    settings = {"optimizer": "adamw", "lr": 0.002, "batch_size": 10, "dropout": 0.2, "schedule": "cosine"}
    together = runner(engine, FULL, (51, 38, 50), **settings).run()
    alone = runner(engine, FULL, (38,), seeds=[1], **settings).run()
    torch.testing.assert_close(together.weights[1], alone.weights[0], atol=1e-5 * (engine == "autograd"), rtol=0)


def test_the_engines_agree_on_members_that_stop_early():
    one, other = (
        runner(engine, FULL, (51, 50, 38, 45), epochs=40, patience=3, batch_size=25, monitor="loss", lr=0.01).run()
        for engine in ENGINES
    )
    assert len(set(one.best_epochs)) > 1  # so some stopped while others went on
    assert one.best_epochs.tolist() == other.best_epochs.tolist()
    torch.testing.assert_close(one.weights, other.weights, atol=1e-4, rtol=0)
    torch.testing.assert_close(one.moments, other.moments, atol=1e-4, rtol=0)


def test_backprop_refuses_an_activation_that_it_has_no_derivative_of(monkeypatch):
    monkeypatch.setitem(mlp.ACTIVATIONS, "sine", torch.sin)
    monkeypatch.setitem(numpy_forward.ACTIVATIONS, "sine", np.sin)
    with pytest.raises(InputError, match="no derivative of sine"):
        runner("backprop", Architecture(2, (), (3,), 1, "sine")).run()


def test_a_numba_that_breaks_the_import_names_the_other_engine(monkeypatch):
    monkeypatch.delitem(sys.modules, "mlpcls.training.engines.compiled.engine", raising=False)
    monkeypatch.delattr("numba.core.event")
    monkeypatch.setitem(sys.modules, "numba.core.event", None)
    with pytest.raises(TrainingError, match="engine=autograd"):
        make_engine(runner("backprop", FULL).job)


def test_a_numba_that_cannot_compile_names_the_other_engine(monkeypatch):
    uncompilable = numba.njit(lambda net, task, optimizer, members, epoch, turn, worker: object())
    monkeypatch.setattr(kernel, "train_epoch", uncompilable)
    with pytest.raises(TrainingError, match=r"TypingError.*engine=autograd"):
        runner("backprop", FULL).run()


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("optimizer", STEPPERS)
def test_frozen_parameters_are_neither_updated_nor_decayed(engine, optimizer):
    training = runner(engine, FULL, optimizer=optimizer, lr=1e-3, weight_decay=0.5, l1=0.1)
    before = FULL.unpack(training.state.weights.numpy().copy())
    after = FULL.unpack(training.run().weights.numpy())
    assert {name for name in before if (before[name] == after[name]).all()} == {"edge", "slope", "token_weight"}


@pytest.mark.parametrize("engine", ENGINES)
def test_members_may_have_no_dev_rows(engine):
    job = runner(engine, FULL, (50, 50), batch_size="full").job
    engine = make_engine(dataclasses.replace(job, dev_rows=job.dev_rows[:, :0].copy()))
    rows = np.tile(np.arange(50, dtype=np.int32), (2, 1))
    zeros = np.zeros(2, np.int64)
    with engine.running():
        totals, dev_logits = engine.epoch(Epoch(np.arange(2), rows, np.full((2, 1), 0.1, np.float32), zeros, zeros))
    assert (totals[:, 0] > 0).all()
    assert dev_logits.shape == (2, 4, 0)


def test_the_number_of_cores_changes_no_bit():
    shape = Architecture(30, (), (96, 96), 3, "relu", texts=(TextSize(300, 9, False),))
    results = [runner("backprop", shape, (1_500,), batch_size=600, dropout=0.1, threads=n).run() for n in (1, 2, 3)]
    assert all(torch.equal(results[0].weights, other.weights) for other in results[1:])


def test_members_that_change_hands_within_an_epoch_end_on_the_same_bits():
    """Five members, of which some run out of rows sooner, and some stop early, so that teams are formed anew."""
    shape = Architecture(30, (), (96, 96), 3, "relu")
    settings = {"batch_size": 128, "dropout": 0.1, "epochs": 5, "patience": 1, "monitor": "loss"}
    trainings = [runner("backprop", shape, (1_900, 1_900, 1_200, 1_899, 300), threads=n, **settings) for n in (1, 2, 8)]
    assert all(len(make_engine(each.job).turns[0]) > 1 for each in trainings[1:])
    alone, *shared = (each.run() for each in trainings)
    assert len(set(alone.best_epochs)) > 1
    for other in shared:
        assert torch.equal(alone.weights, other.weights)
        assert np.array_equal(alone.history, other.history)


@pytest.mark.parametrize(
    ("n_cores", "n_members", "n_lanes", "teams"),
    [(2, 5, 2, (2, 1)), (8, 5, 2, (4, 2)), (8, 5, 1, (5, 1)), (16, 5, 4, (4, 4)), (3, 1, 4, (1, 2)), (8, 8, 4, (8, 1))],
)
def test_threads_team_up_only_where_cores_would_idle(n_cores, n_members, n_lanes, teams):
    assert sharing.form_teams(n_cores, n_members, n_lanes) == teams


@pytest.mark.parametrize("engine", ENGINES)
def test_dropout_drops_its_share_and_keeps_the_mean(engine):
    """One row through 4,000 constant units: each outgoing weight's gradient shows its unit's mask."""
    shape = Architecture(1, (), (4_000,), 1, "identity")
    state = runner(engine, shape, (1,), epochs=1, init="zeros", bias_init=1, dropout=0.25, lr=1e-9).run()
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
    drawn = initial_weights(shape, Config(dataset="moons", init=init, init_std=0.3, bias_init=0.5), (0, 0))
    assert drawn[shape.spans()["weight0"]].std() == pytest.approx(spread, rel=0.02)
    assert (drawn[shape.spans()["bias0"]] == 0.5).all()


def test_frequencies_start_evenly_spread_in_ratio_and_mixed_in_faintly():
    shape = Architecture(2, (), (), 1, "tanh", n_waves=3)
    usual, spread = (
        shape.unpack(initial_weights(shape, Config(dataset="moons", frequencies=span), (0, 0))[None])
        for span in (None, (0.1, 10))
    )
    np.testing.assert_allclose(spread["frequency"][0], [[0.1, 1, 10]] * 2)
    np.testing.assert_allclose(spread["mix"], usual["mix"] / 10, rtol=1e-6)


@pytest.mark.parametrize("optimizer", STEPPERS)
def test_a_step_never_asks_the_device_for_a_value(optimizer):
    """What a CUDA graph needs. Tensors on the meta device have no values, so asking for one raises."""
    from mlpcls.training.engines.batched import BatchedEngine

    job = runner("autograd", FULL, (51, 38), optimizer=optimizer, batch_size=10, dropout=0.1, label_smoothing=0.1).job
    engine = BatchedEngine(dataclasses.replace(job, weights=job.weights.to("meta"), moments=job.moments.to("meta")))
    engine.take_steps(2)
    with pytest.raises(RuntimeError, match="meta"):
        engine.totals[0, 0].item()
