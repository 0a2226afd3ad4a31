"""The optimizers and schedules against PyTorch's, and the curves that a run records."""

import copy

import numpy as np
import pytest
import torch
from sklearn.datasets import make_moons
from support import cli, column, read_csv, refusal, sets, summary, train, weights
from torch import nn
from torch.nn import functional
from torch.optim import SGD, Adagrad
from torch.optim.lr_scheduler import ExponentialLR, StepLR

import mlpcls
from mlpcls.runs import checkpoint
from mlpcls.training.optimizers import ConfiguredOptimizer

N_EPOCHS = 8
NO_DEV_ROWS = "dataset.split=[700, 0, 300]"


@pytest.mark.parametrize(
    ("settings", "make_optimizer", "make_scheduler"),
    [
        (
            {"optimizer": "adagrad", "weight_decay": 0.01, "schedule": "step"},
            lambda parameters: Adagrad(parameters, 0.1, weight_decay=0.01),
            lambda optimizer: StepLR(optimizer, 3),
        ),
        (
            {"nesterov": True, "schedule": "exponential"},
            lambda parameters: SGD(parameters, 0.1, momentum=0.9, nesterov=True),
            lambda optimizer: ExponentialLR(optimizer, 0.01 ** (1 / N_EPOCHS)),
        ),
    ],
)
def test_the_keys_take_pytorchs_steps(settings, make_optimizer, make_scheduler):
    points, labels = make_moons(60, noise=0.1, random_state=0)
    x = torch.tensor(points).float()
    y = torch.tensor(labels)
    model = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 2))
    twin = copy.deepcopy(model)
    optimizer = make_optimizer(twin.parameters())
    scheduler = make_scheduler(optimizer)
    rates = []
    for _ in range(N_EPOCHS):
        rates += scheduler.get_last_lr()
        for rows in torch.arange(60).split(20):
            optimizer.zero_grad()
            functional.cross_entropy(twin(x[rows]), y[rows]).backward()
            optimizer.step()
        scheduler.step()

    plain = {"preset": "textbook", "scaling": "none", "split": [1, 0, 0], "shuffle": False}
    run = mlpcls.train(
        (points, labels),
        model=model,
        lr=0.1,
        epochs=N_EPOCHS,
        batch_size=20,
        plots=False,
        **plain | settings,
    )
    torch.testing.assert_close(model.state_dict(), twin.state_dict())
    assert run.history["lr"] == pytest.approx(rates)


@pytest.mark.parametrize("setting", ["optimizer=adam", "momentum=0"])
def test_nesterov_needs_sgd_with_momentum(setting):
    assert "momentum for SGD" in refusal("train", "moons", *sets("nesterov=true", setting))


@pytest.mark.parametrize("schedule", ["step", "exponential", "cosine", "plateau"])
def test_the_recorded_rate_is_that_of_each_epochs_first_step(schedule, monkeypatch):
    rates = []
    set_lr = ConfiguredOptimizer.set_lr

    def record(optimizer, lr):
        rates.append(lr)
        set_lr(optimizer, lr)

    monkeypatch.setattr(ConfiguredOptimizer, "set_lr", record)
    settings = ("engine=autograd", "epochs=30", "batch_size=160", "warmup=0.2")
    run = train("moons", f"schedule={schedule}", *settings)
    assert column(read_csv(run / "history.csv"), "lr") == pytest.approx(rates[::4])


def test_an_engine_takes_a_new_schedule_and_records_the_same_curves():
    settings = ("schedule=step", "epochs=9", "batch_size=100", NO_DEV_ROWS)
    ours = read_csv(train("moons", "engine=backprop", *settings) / "history.csv")
    wanted = read_csv(train("moons", "engine=autograd", *settings) / "history.csv")
    for name in ("lr", "train_loss", "test_loss"):
        assert column(ours, name) == pytest.approx(column(wanted, name), abs=1e-4)


@pytest.mark.parametrize("norm", ["none", "batch"])
def test_without_dev_rows_the_test_curve_is_recorded_and_steers_nothing(norm):
    settings = ("epochs=12", "lr=5", "patience=2", f"norm={norm}", "activation=sigmoid")
    run = train("moons", NO_DEV_ROWS, *settings)
    losses = column(read_csv(run / "history.csv"), "test_loss")
    assert losses.argmin() < len(losses) - 1
    assert summary(run)["best_epoch"] == len(losses) == 12
    assert losses[-1] == pytest.approx(summary(run)["test"]["loss"], rel=1e-4)
    assert "test_loss" not in read_csv(train("moons", "epochs=2") / "history.csv")[0]


def test_a_resumed_run_keeps_its_test_curve_and_its_momentum(monkeypatch):
    settings = sets("epochs=9", "nesterov=true", "schedule=step", NO_DEV_ROWS)
    after_epoch = checkpoint.Checkpointer.after_epoch

    def save_and_stop(checkpointer, training):
        if training.epoch == 4:
            checkpointer.due = 0
            after_epoch(checkpointer, training)
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint.Checkpointer, "after_epoch", save_and_stop)
        cli("train", "moons", *settings, "--out=stopped", "--no-plots", status=130)
    cli("train", "--resume", "stopped", "--no-plots")
    cli("train", "moons", *settings, "--out=whole", "--no-plots")
    resumed = mlpcls.load("stopped").folder
    whole = mlpcls.load("whole").folder
    assert read_csv(resumed / "history.csv") == read_csv(whole / "history.csv")
    np.testing.assert_array_equal(weights(resumed), weights(whole))
