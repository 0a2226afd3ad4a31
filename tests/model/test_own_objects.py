"""The models, losses, optimizers and schedulers that students make, against their own loops."""

import copy
import doctest
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from sklearn.datasets import load_digits, make_blobs, make_moons
from support import ROOT, cli, codes, refusal, summary
from torch import nn
from torch.nn import functional
from torch.optim.lr_scheduler import ReduceLROnPlateau, StepLR

import mlpcls

MOONS = make_moons(60, noise=0.1, random_state=0)
BLOBS = make_blobs(60, centers=3, cluster_std=0.3, center_box=(-2, 2), random_state=0)
N_EPOCHS = 6
# All rows train in one batch, as they are, so that a plain loop can take the same steps.
PLAIN = {"preset": "textbook", "scaling": "none", "split": [1, 0, 0], "epochs": N_EPOCHS}


def train(source="moons", **settings):
    return mlpcls.train(source, **{"epochs": 2, "plots": False, "quiet": True} | settings)


def network(n_outputs, *last):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(2, 5), nn.Tanh(), nn.Linear(5, n_outputs), *last)


def module_findings(run):
    return [finding["message"] for finding in run.findings if finding["code"] == "module"]


def as_column(labels):
    return labels[:, None].float()


def as_one_hot(labels):
    return functional.one_hot(labels).float()


def as_integers(labels):
    return labels


@pytest.mark.parametrize(
    ("data", "model", "loss_fn", "label_form"),
    [
        (MOONS, network(1), nn.BCEWithLogitsLoss(), as_column),
        (MOONS, network(1, nn.Sigmoid()), nn.BCELoss(), as_column),
        (MOONS, network(2), nn.CrossEntropyLoss(), as_integers),
        (MOONS, network(2, nn.LogSoftmax(1)), nn.NLLLoss(), as_integers),
        (BLOBS, network(3), nn.CrossEntropyLoss(label_smoothing=0.2), as_integers),
        (BLOBS, network(3, nn.Softmax(1)), nn.MSELoss(), as_one_hot),
        (BLOBS, network(3, nn.Sigmoid()), nn.BCELoss(), as_one_hot),
    ],
)
def test_ready_made_objects_end_as_in_their_own_loop(data, model, loss_fn, label_form):
    x = torch.tensor(data[0]).float()
    y = torch.tensor(data[1])
    twin = copy.deepcopy(model)
    optimizer = torch.optim.SGD(twin.parameters(), lr=0.5, momentum=0.5)
    scheduler = StepLR(optimizer, 2, 0.5)
    for _ in range(N_EPOCHS):
        optimizer.zero_grad()
        loss_fn(twin(x), label_form(y)).backward()
        optimizer.step()
        scheduler.step()

    optimizer = torch.optim.SGD(model.parameters(), lr=0.5, momentum=0.5)
    scheduler = StepLR(optimizer, 2, 0.5)
    run = train(
        data, model=model, loss_fn=loss_fn, optimizer=optimizer, scheduler=scheduler, **PLAIN
    )

    torch.testing.assert_close(model.state_dict(), twin.state_dict())
    assert run.history["lr"] == [0.5, 0.5, 0.25, 0.25, 0.125, 0.125]
    assert not module_findings(run)
    outputs = twin(x)
    if outputs.shape[1] > 1:
        wanted = outputs.argmax(dim=1)
    else:
        wanted = outputs[:, 0] > (0.5 if isinstance(loss_fn, nn.BCELoss) else 0)
    assert run.model.predict(data[0]).tolist() == wanted.long().tolist()


def test_the_example_in_the_docs_prints_what_it_shows():
    results = doctest.testfile(str(ROOT / "docs/own-code.md"), module_relative=False)
    assert results.attempted and not results.failed


def test_a_used_model_ends_with_its_best_epoch_and_opens_its_run_again():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = network(1)

        def forward(self, x):
            self.logits = self.layers(x)  # which copy.deepcopy refuses
            return self.logits

    model = Net()
    x = torch.tensor(MOONS[0]).float()
    model(x)
    optimizer = torch.optim.SGD(model.parameters(), lr=30)
    scheduler = ReduceLROnPlateau(optimizer, patience=3)
    run = train(model=model, optimizer=optimizer, scheduler=scheduler, epochs=12)
    assert run.metrics["best_epoch"] < 12 and run.history["lr"][-1] < 30
    stored = mlpcls.load(run.folder, model=Net()).model.predict_proba(MOONS[0])[:, 1]
    np.testing.assert_allclose(stored, model(x).sigmoid().detach()[:, 0], atol=1e-5)
    with pytest.raises(mlpcls.InputError, match="pass the object that trained"):
        mlpcls.load(run.folder).model.predict(MOONS[0])


@pytest.mark.parametrize(
    ("source", "n_outputs", "last"),
    [("moons", 1, nn.Sigmoid()), ("moons", 2, nn.Softmax(1)), ("moons", 2, nn.LogSoftmax(1))],
)
def test_a_last_activation_changes_nothing_under_the_built_in_loss(source, n_outputs, last):
    with_it = train(source, model=network(n_outputs, last), epochs=5)
    without = train(source, model=network(n_outputs), epochs=5)
    assert with_it.history["dev_loss"] == pytest.approx(without.history["dev_loss"], abs=1e-5)


def test_two_classes_get_two_outputs_where_the_model_or_the_loss_needs_them():
    assert train(model=lambda n_classes: network(n_classes)).config.loss == "bce"
    for own in (
        {"model": lambda n_classes: network(n_classes, nn.Softmax(1))},
        {"model": lambda n_classes: network(n_classes), "loss_fn": nn.CrossEntropyLoss()},
        {"loss_fn": nn.CrossEntropyLoss()},
    ):
        assert train(**own).config.loss == "cross_entropy"


@pytest.mark.parametrize(
    ("model", "loss_fn", "words"),
    [
        (network(1, nn.Sigmoid()), nn.BCEWithLogitsLoss(), "sigmoid is applied twice"),
        (network(2, nn.Softmax(1)), nn.CrossEntropyLoss(), "softmax is applied twice"),
        (network(2), nn.NLLLoss(), "takes log-probabilities"),
        (network(2, nn.Softmax(1)), nn.NLLLoss(), "takes log-probabilities"),
        (network(1), nn.MSELoss(), "takes probabilities"),
    ],
)
def test_a_loss_for_other_outputs_is_the_finding(model, loss_fn, words):
    (message,) = module_findings(train(model=model, loss_fn=loss_fn))
    assert words in message


@pytest.mark.parametrize(
    "cross_entropy",
    [
        lambda p, y: functional.nll_loss(p.log(), y),
        lambda p, y: functional.nll_loss(p.clamp(1e-7, 1).log(), y),
    ],
)
def test_a_penalty_in_a_loss_is_no_mistake(cross_entropy):
    model = network(2, nn.Softmax(1))

    def loss_fn(p, y):
        return cross_entropy(p, y) + model[0].weight.square().sum()

    assert not module_findings(train(model=model, loss_fn=loss_fn))


def test_a_loss_with_the_wrong_sign_is_refused():
    with pytest.raises(mlpcls.InputError, match="wrong sign"):
        train(model=network(2), loss_fn=lambda z, y: -functional.cross_entropy(z, y))


@pytest.mark.parametrize(
    ("signature", "settings", "wanted"),
    [
        ("", {}, {}),
        ("D_in, H, D_out", {"hidden_size": 7}, {"D_in": 4, "H": 7, "D_out": 3}),
        ("a, b, c", {"hidden_size": 7}, {"a": 4, "b": 7, "c": 3}),
        ("a, b, c=9", {}, {"a": 4, "b": 3, "c": 9}),
        ("hidden_size=32", {}, {"hidden_size": 32}),
        ("num_classes=10", {}, {"num_classes": 3}),
        ("k=5, input_dim=784, hidden_dim=8", {}, {"k": 5, "input_dim": 4, "hidden_dim": 8}),
        ("hidden_dim=8", {"hidden_size": 7}, {"hidden_dim": 7}),
        ("d, h1, h2, k", {"hidden_size": [6, 5]}, {"d": 4, "h1": 6, "h2": 5, "k": 3}),
        ("layer_sizes", {"hidden_size": [6, 5]}, {"layer_sizes": [4, 6, 5, 3]}),
    ],
)
def test_a_constructor_gets_its_arguments(signature, settings, wanted):
    given = []
    names = {"nn": nn, "given": given}
    exec(f"def net({signature}):\n given.append(locals())\n return nn.Linear(4, 3)", names)
    train("iris", model=names["net"], **settings)
    assert all(arguments == wanted for arguments in given)


def test_the_command_line_takes_a_ready_made_model():
    Path("net.py").write_text("from torch import nn\nnet = nn.Linear(2, 2)")
    cli("train", "moons", "--model=net.py:net", "--set=epochs=30", "--out=run", "--no-plots")
    assert summary(Path("run"))["test"]["accuracy"] > 0.8 and "module" not in codes(Path("run"))
    assert "accuracy" in cli("evaluate", "run", "--model=net.py:net").stdout
    assert "Did you mean 'net'" in refusal("train", "moons", "--model=net.py:Net")


def small_cnn(in_channels, num_classes, n_features_out=4 * 6 * 6):
    layers = [nn.Conv2d(in_channels, 4, 3), nn.ReLU(), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(n_features_out, num_classes))


@pytest.mark.parametrize("layout", ["flat", "grey", "channels first", "channels last"])
def test_a_module_that_needs_images_gets_them_with_channels_first(layout):
    digits = load_digits()
    grey = digits.images[:100]
    coloured = np.stack([grey, 16 - grey, grey.transpose(0, 2, 1)], axis=1)
    images, wanted = {
        "flat": (grey.reshape(100, 64), grey[:, None]),
        "grey": (grey, grey[:, None]),
        "channels first": (coloured, coloured),
        "channels last": (coloured.transpose(0, 2, 3, 1), coloured),
    }[layout]
    model = small_cnn(wanted.shape[1], 10)
    run = train((images, digits.target[:100]), model=model, **PLAIN | {"lr": 0.001})
    probabilities = model(torch.tensor(wanted).float()).softmax(dim=1).detach()
    np.testing.assert_allclose(run.model.predict_proba(images), probabilities, atol=1e-5)


def test_pixel_columns_are_an_image_too_and_an_error_is_that_of_the_best_layout():
    run = train("digits", model=small_cnn, epochs=15)
    assert run.metrics["test"]["accuracy"] > 0.7
    with pytest.raises(mlpcls.InputError, match=r"(?s)61x144 and 100x10.*\[61, 1, 8, 8\]"):
        train("digits", model=small_cnn(1, 10, n_features_out=100))


def adam(parameters):
    return torch.optim.Adam(parameters, 0.01)


@pytest.mark.parametrize(
    "setting", [{"weight_decay": 0.1}, {"schedule": "cosine"}, {"momentum": 0.5}, {"l1": 0.1}]
)
def test_a_key_that_an_own_optimizer_replaces_is_refused(setting):
    with pytest.raises(mlpcls.InputError, match=f"takes the place of {next(iter(setting))}"):
        train(optimizer=adam, **setting)


def test_replaced_keys_of_a_file_are_reported_and_not_recorded(capsys):
    Path("c.yaml").write_text("dataset: moons\nlr: 0.3\nschedule: plateau\nweight_decay: 0.1")
    run = train("c.yaml", optimizer=adam, scheduler=lambda made: StepLR(made, 39), epochs=40)
    assert "takes the place of the config's schedule, weight_decay" in capsys.readouterr().err
    assert run.history["lr"][-2:] == pytest.approx([0.01, 0.001])
    recorded = (run.folder / "config.yaml").read_text()
    assert "optimizer=adam" in recorded
    assert not yaml.safe_load(recorded).keys() & {"optimizer", "lr", "schedule", "weight_decay"}


def test_objects_that_do_not_belong_together_are_refused():
    model = network(1)
    optimizer = adam(model.parameters())
    other_optimizer = adam(model.parameters())
    for own, words in [
        ({"model": network(1), "optimizer": optimizer}, "none of this model's parameters"),
        ({"model": lambda: network(1), "optimizer": optimizer}, "pass the model that it updates"),
        ({"scheduler": StepLR(optimizer, 1)}, "an optimizer of your own"),
        (
            {"model": model, "optimizer": optimizer, "scheduler": StepLR(other_optimizer, 1)},
            "another optimizer",
        ),
        ({"model": model, "folds": 3}, "already made"),
        ({"model": [model]}, "It is a list"),
    ]:
        with pytest.raises(mlpcls.InputError, match=words):
            train(**own)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.usefixtures("cuda")
def test_a_ready_made_model_trains_where_it_is(device):
    model = network(1).to(device)
    run = train(model=model, optimizer=torch.optim.SGD(model.parameters(), lr=0.1))
    assert run.metrics["device"].startswith(device)
    assert model[0].weight.device.type == device
