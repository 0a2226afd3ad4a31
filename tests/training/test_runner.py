"""The public Runner, against loops that are written out."""

import ast
import copy
import math
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.datasets import make_blobs, make_moons
from support import cli, column, read_csv, summary, train
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import mlpcls
from mlpcls.config.loading import Request
from mlpcls.model.architecture import Architecture
from mlpcls.model.initialization import draw_weights
from mlpcls.training.sgd import SGD


def blobs():
    """Train and dev rows of three classes that overlap."""
    x, y = make_blobs(120, centers=3, cluster_std=3, random_state=0)
    x = torch.tensor(x / 5).float()
    y = torch.tensor(y)
    return (x[:80], y[:80]), (x[80:], y[80:])


def network(n_outputs=3, *last):
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, n_outputs), *last
    )


def sgd_runner(model, loss_fn=None, lr=0.5, **options):
    optimizer = torch.optim.SGD(model.parameters(), lr=lr)
    return mlpcls.Runner(model, optimizer, loss_fn or nn.CrossEntropyLoss(), **options)


@pytest.mark.parametrize("clip", [None, 0.05])
def test_it_equals_a_plain_loop(clip):
    (x, y), (x_dev, y_dev) = blobs()
    loss_fn = nn.CrossEntropyLoss()

    model = network()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.3)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 5, 0.8)
    curves = []
    states = []
    for _ in range(20):
        model.train()
        train_loss = 0
        for rows in torch.randperm(80).split(32):
            optimizer.zero_grad()
            loss = loss_fn(model(x[rows]), y[rows])
            loss.backward()
            if clip:
                nn.utils.clip_grad_norm_(model.parameters(), clip)
            optimizer.step()
            train_loss += loss.item() * len(rows) / 80
        scheduler.step()
        logits = model.eval()(x_dev)
        n_right = (logits.argmax(1) == y_dev).sum().item()
        curves.append((train_loss, loss_fn(logits, y_dev).item(), n_right / 40))
        states.append(copy.deepcopy(model.state_dict()))
    best = max(range(20), key=lambda epoch: (curves[epoch][2], -curves[epoch][1]))

    model = network()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.3)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 5, 0.8)
    runner = mlpcls.Runner(model, optimizer, loss_fn, scheduler=scheduler, clip=clip)
    history = runner.train((x, y), (x_dev, y_dev), epochs=20, batch_size=32)

    ours = [history[name] for name in ("train_loss", "dev_loss", "dev_accuracy")]
    np.testing.assert_allclose(np.transpose(ours), curves, atol=1e-5)
    assert runner.best_epoch == best + 1 < 20
    torch.testing.assert_close(model.state_dict(), states[best])
    assert runner.evaluate((x_dev, y_dev)).accuracy == curves[best][2]
    assert torch.equal(runner.predict(x_dev), model(x_dev).argmax(1))


def test_train_moons_equals_a_plain_loop_and_goes_through_the_runner(monkeypatch):
    calls = []
    original = mlpcls.Runner.train
    monkeypatch.setattr(mlpcls.Runner, "train", lambda *args: calls.append(1) or original(*args))
    run = train("moons", "epochs=60")
    assert len(calls) == 1

    x, y = (torch.tensor(part).float() for part in make_moons(1000, noise=0.1, random_state=0))
    split = np.array([row["split"] for row in read_csv(run / "rows.csv")])
    start = draw_weights(Architecture(2, (), (16,), 1, "tanh"), Request("moons").config(), (0, 0))
    model = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 1))
    model.load_state_dict(
        dict(zip(model.state_dict(), map(torch.tensor, start.values()), strict=True))
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2, momentum=0.9)
    loss_fn = nn.BCEWithLogitsLoss()
    dev_losses = []
    for _ in range(60):
        optimizer.zero_grad()
        loss_fn(model(x[split == "train"])[:, 0], y[split == "train"]).backward()
        optimizer.step()
        dev_losses.append(loss_fn(model(x[split == "dev"])[:, 0], y[split == "dev"]).item())
    history = read_csv(run / "history.csv")
    np.testing.assert_allclose(column(history, "dev_loss"), dev_losses, atol=1e-5)
    best_loss = dev_losses[summary(run)["best_epoch"] - 1]
    assert summary(run)["dev"]["loss"] == pytest.approx(best_loss, abs=1e-5)


def test_loaders_give_what_tensors_give():
    train_data, dev_data = blobs()
    wanted = sgd_runner(network()).train(train_data, dev_data, epochs=5)
    train_loader = DataLoader(TensorDataset(*train_data), batch_size=80, shuffle=True)
    dev_loader = DataLoader(TensorDataset(*dev_data), batch_size=7)
    runner = sgd_runner(network())
    history = runner.train(train_loader, dev_loader, epochs=5)
    for name, values in wanted.items():
        assert history[name] == pytest.approx(values, abs=1e-5)
    assert torch.equal(runner.predict(dev_loader), runner.predict(dev_data[0]))


def by_hand_bce(p, y):
    return -(y * p.log() + (1 - y) * (1 - p).log()).mean()


@pytest.mark.parametrize(
    ("last", "loss_fn", "threshold"),
    [
        ([], nn.BCEWithLogitsLoss(), 0),
        ([nn.Flatten(0)], nn.BCEWithLogitsLoss(pos_weight=torch.tensor(9.0)), 0),
        ([nn.Sigmoid()], nn.BCELoss(), 0.5),
        ([nn.Sigmoid()], nn.MSELoss(), 0.5),
        ([nn.Sigmoid(), nn.Flatten(0)], by_hand_bce, 0.5),
    ],
)
def test_one_output_is_a_logit_or_a_probability_as_the_loss_takes_it(last, loss_fn, threshold):
    (x, y), _ = blobs()
    model = network(1, *last)
    y = (y == 1).float().reshape(model(x).shape)
    runner = sgd_runner(model, loss_fn)
    runner.train((x, y), epochs=20)
    wanted = (model.eval()(x) > threshold).flatten().long()
    assert 0 < wanted.sum() < len(x)
    assert torch.equal(runner.predict(x), wanted)
    assert runner.evaluate((x, y)).accuracy == pytest.approx(
        (wanted == y.flatten()).double().mean()
    )


def test_one_hot_labels_score_as_their_indices_do():
    (x, y), _ = blobs()
    runner = sgd_runner(network())
    one_hot = runner.evaluate((x, nn.functional.one_hot(y).float()))
    assert one_hot[:2] == pytest.approx(runner.evaluate((x, y))[:2])


def test_patience_stops_it_and_without_dev_rows_the_last_epoch_is_kept():
    train_data, dev_data = blobs()
    runner = sgd_runner(network(), lr=2)
    history = runner.train(train_data, dev_data, epochs=500, patience=4)
    assert history["epoch"][-1] == runner.best_epoch + 4 < 500

    runner = sgd_runner(network())
    history = runner.train(train_data, epochs=7)
    assert runner.best_epoch == 7 and math.isnan(history["dev_loss"][-1])


def test_a_diverged_epoch_is_never_the_checkpoint():
    train_data, dev_data = blobs()
    model = network()
    runner = sgd_runner(model)
    runner.train(train_data, dev_data, epochs=3)
    kept = copy.deepcopy(model.state_dict())
    runner.optimizer.param_groups[0]["lr"] = math.inf
    with pytest.warns(UserWarning, match="diverged in epoch 4"):
        runner.train(train_data, dev_data, epochs=10)
    torch.testing.assert_close(model.state_dict(), kept)


def test_a_scheduler_for_plateaus_gets_the_dev_loss():
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)
    runner = mlpcls.Runner(model, optimizer, nn.CrossEntropyLoss(), scheduler)
    history = runner.train(*blobs(), epochs=3)
    assert scheduler.best == min(history["dev_loss"])


def test_it_moves_the_model_the_loss_and_the_batches_to_cuda(cuda):
    weights = torch.tensor([1.0, 2.0, 3.0])
    on_cpu = sgd_runner(network(), nn.CrossEntropyLoss(weights), clip=1.0)
    wanted = on_cpu.train(*blobs(), epochs=3, batch_size=32)
    on_gpu = sgd_runner(network(), nn.CrossEntropyLoss(weights), clip=1.0, device=cuda)
    history = on_gpu.train(*blobs(), epochs=3, batch_size=32)
    assert next(on_gpu.model.parameters()).is_cuda
    assert history["dev_loss"] == pytest.approx(wanted["dev_loss"], abs=1e-4)


def test_our_sgd_takes_the_steps_of_pytorchs():
    ours = network()
    theirs = network()
    settings = {"lr": 0.1, "weight_decay": 0.1}
    optimizers = {
        ours: SGD([{"params": list(ours.parameters()), **settings}], momentum=0.9),
        theirs: torch.optim.SGD(theirs.parameters(), momentum=0.9, **settings),
    }
    for model, optimizer in optimizers.items():
        mlpcls.Runner(model, optimizer, nn.CrossEntropyLoss()).train(blobs()[0], epochs=10)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_init_writes_the_runner_as_one_file_that_imports_nothing_of_mlpcls():
    cli("init", "runner")
    tree = ast.parse(Path("runner.py").read_text(encoding="utf-8"))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert imports and not any("mlpcls" in ast.unparse(node) for node in imports)

    histories = []
    for runner_class in (runpy.run_path("runner.py")["Runner"], mlpcls.Runner):
        model = network()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
        runner = runner_class(model, optimizer, nn.CrossEntropyLoss())
        histories.append(runner.train(*blobs(), epochs=5))
    assert histories[0] == histories[1]


def test_a_lazy_layer_gets_its_size_from_the_first_batch():
    x = torch.linspace(-1, 1, 20)[:, None]
    y = (x[:, 0] > 0).long()
    torch.manual_seed(0)
    model = nn.LazyLinear(2)
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    runner = mlpcls.Runner(model, optimizer, nn.CrossEntropyLoss())
    runner.train((x, y), (x, y), epochs=100)
    assert runner.predict(x).tolist() == y.tolist()
