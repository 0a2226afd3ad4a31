"""Each fault is planted, found, and mended by the finding's own suggestion."""

import shlex
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from support import (
    cli,
    codes,
    column,
    make_config,
    pets,
    read_csv,
    sets,
    summary,
    train,
    train_table,
    write_table,
)

from mlpcls.playground.live_run import LiveRun
from mlpcls.playground.settings import settings_of
from mlpcls.playground.setup import build_setup
from mlpcls.playground.sources import read_start
from mlpcls.runs import folders

NOISY = ["dataset.noise=0.35", "dataset.split=[60,400,40]", "dataset.n_samples=500"]
FAULTS = [
    ("linear", "moons-lab", []),
    ("linear", "moons-lab", ["hidden_size=100"]),
    ("linear", "moons-scratch", ["hidden_size=5"]),
    ("linear", "moons", ["activation=identity"]),
    ("linear", "moons", ["l1=0.02"]),
    ("guessing", "circles", ["hidden_size=[]", "monitor=loss"]),
    (
        "unstable",
        "spirals",
        ["activation=sigmoid", "optimizer=rmsprop", "lr=10", "monitor=loss", "epochs=200"],
    ),
    ("linear", "moons", ["hidden_size=1"]),
    ("linear", "moons", ["weight_decay=0.05"]),
    ("guessing", "moons", ["activation=gelu", "bias_init=-8"]),
    ("guessing", "moons-deep", ["init=normal", "init_std=1e-4", "activation=tanh"]),
    ("linear", "moons", ["dropout=0.95"]),
    ("undertrained", "spirals", ["epochs=40", "schedule=constant"]),
    ("undertrained", "digits", ["lr=1e-5", "epochs=8"]),
    ("undertrained", "moons-deep", ["init=normal", "lr=0.0001"]),
    ("vanishing", "moons-deep", ["activation=sigmoid", "weight_decay=0.3"]),
    ("symmetric", "moons", ["init=zeros", "lr=0.0001"]),
    ("symmetric", "moons", ["init=zeros"]),
    ("symmetric", "moons", ["init=zeros", "activation=sigmoid"]),
    ("vanishing", "moons", ["hidden_size=[16,16,16,16,16,16]", "activation=sigmoid"]),
    ("dead", "moons", ["activation=relu", "bias_init=-3"]),
    ("symmetric", "moons", ["init=zeros", "activation=relu", "bias_init=-3"]),
    ("symmetric", "moons-deep", ["init=zeros", "activation=sigmoid"]),
    ("dead", "spirals", ["lr=1"]),
    ("overfit", "moons", [*NOISY, "hidden_size=64", "epochs=3000"]),
    ("underfit", "xor", ["hidden_size=2"]),
    ("underfit", "circles", ["hidden_size=2", "activation=relu"]),
    ("underfit", "spirals", ["hidden_size=3", "epochs=2000"]),
]


def suggestion(run, code):
    """As a shell would read it from the message."""
    text = next(
        finding["message"] for finding in summary(run)["findings"] if finding["code"] == code
    )
    return [word for word in shlex.split(text.partition("Try: ")[2]) if word != "--set"]


@pytest.mark.parametrize(("code", "config", "fault"), FAULTS, ids=str)
def test_a_planted_fault_is_found_and_its_suggestion_helps(code, config, fault):
    if config in ("circles", "xor"):  # which have no shipped config
        Path("points.yaml").write_text(f"dataset: {config}\nepochs: 300")
        config = "points.yaml"
    fault = [*fault, "engine=backprop"]
    broken = train(config, *fault)
    assert codes(broken) == [code]
    mended = train(config, *fault, *suggestion(broken, code))
    assert code not in codes(mended)
    if code == "overfit":
        before, after = (
            column(read_csv(run / "history.csv"), "dev_loss")[-1] for run in (broken, mended)
        )
        assert after < before / 2
        assert summary(mended)["dev"]["loss"] < summary(broken)["dev"]["loss"]
    else:
        assert summary(mended)["dev"]["accuracy"] > summary(broken)["dev"]["accuracy"] + 0.05


def message(run):
    return summary(run)["findings"][0]["message"]


def play(config, *settings):
    """Train as the playground does, whose findings are on the last weights."""
    start = make_config(config, *settings)
    setup = build_setup(settings_of(start), read_start(start))
    run = LiveRun(setup.experiment.with_settings(engine="backprop"), setup.encoded)
    run.advance(setup.config.epochs)
    return run


def last_dev_loss(run):
    _, _, dev_loss, _ = run.scores[run.epochs_trained]
    return dev_loss


def test_a_network_that_has_learnt_the_noise_gets_advice_that_helps():
    broken = play("moons", "dataset.noise=3")
    (finding,) = broken.findings
    assert finding.code == "overfit"
    mended = play("moons", "dataset.noise=3", *finding.to_dict()["set"])
    assert not mended.findings
    assert last_dev_loss(mended) < last_dev_loss(broken) - 0.05


@pytest.mark.parametrize("setting", ["epochs=300", "hidden_size=4"])
def test_a_network_that_begins_to_learn_the_noise_is_not_told_to_learn_more(setting):
    findings = play("moons", "dataset.noise=3", setting).findings
    assert not any(finding.changes for finding in findings)


def test_the_decay_against_overfitting_leaves_the_boundary_bent():
    (finding,) = play("moons-noisy").findings
    mended = play("moons-noisy", *finding.to_dict()["set"])
    assert not mended.findings

    x1, x2 = np.meshgrid(np.linspace(-1.5, 2.5, 40), np.linspace(-1, 1.5, 40))
    points = np.column_stack([x1.ravel(), x2.ravel()]).astype(np.float32)
    regions = mended.network(mended.epochs_trained).logits(points)[0, :, 0] > 0
    best_line = LogisticRegression(C=1e4).fit(points, regions)
    assert best_line.score(points, regions) < 0.96


def rare_table(shift=1.2):
    rng = np.random.default_rng(0)
    rare = rng.random(1_500) < 0.06
    return write_table(
        "t.csv",
        {"a": rng.normal(size=1_500) + shift * rare, "b": rng.normal(size=1_500), "y": rare},
    )


def test_imbalance_suggests_costs_and_a_choice_of_the_users_is_no_fault():
    broken = train_table(rare_table())
    assert codes(broken) == ["imbalance"] and suggestion(broken, "imbalance") == ["costs=balanced"]
    mended = train_table("t.csv", "costs=balanced")
    assert (
        summary(mended)["dev"]["balanced_accuracy"]
        > summary(broken)["dev"]["balanced_accuracy"] + 0.1
    )
    assert summary(mended)["dev"]["accuracy"] < summary(broken)["dev"]["accuracy"] - 0.1
    assert not codes(mended)
    for choice in ("class_weight=balanced", "monitor=roc_auc"):
        assert not codes(train_table("t.csv", choice))


def test_a_finding_quotes_the_score_of_the_table():
    plain = train("moons-lab", "engine=backprop")
    assert f"dev accuracy is {summary(plain)['dev']['accuracy']:.3f}" in message(plain)
    costly = train("moons-lab", "engine=backprop", "costs={1: 2}")
    assert f"cost per row is {summary(costly)['dev']['cost']:.3f}" in message(costly)


@pytest.mark.parametrize(
    "settings", [[], ["recipes=2", "epochs=4"]], ids=["one network", "portfolio"]
)
def test_labels_that_no_column_tells_are_guessed(settings):
    run = train_table(rare_table(shift=0), *settings)
    assert codes(run) == ["guessing"]
    assert "say little about the label" in message(run) and "Try" not in message(run)


def test_a_portfolio_gets_no_advice_that_would_replace_it():
    fault = ["preset=tabular", "folds=2", "epochs=4", "hidden_size=8", "embedding=0", "init=zeros"]
    assert codes(train("moons", *fault)) == ["symmetric"]
    assert not any(
        finding["set"] for finding in summary(train("moons", *fault, "recipes=2"))["findings"]
    )


def test_gradient_sizes_are_those_of_all_training_rows():
    """The oracle is a plain PyTorch network in doubles."""
    run = train(
        "moons",
        "hidden_size=[16,16,16,16,16,16]",
        "activation=sigmoid",
        "epochs=300",
        "engine=backprop",
    )
    view = load_file(run / folders.VIEW)
    x, y = (
        torch.tensor(view[key][view["splits"] == 0], dtype=torch.float64)
        for key in ("inputs", "labels")
    )
    for snapshot in (0, -1):
        arrays = {name: values[snapshot].astype(float) for name, values in view.items()}
        weights = [
            torch.tensor(arrays[f"snapshots/linears.{layer}.weight"].T, requires_grad=True)
            for layer in range(7)
        ]
        a = x
        for layer, weight in enumerate(weights):
            a = (a @ weight + torch.tensor(arrays[f"snapshots/linears.{layer}.bias"])).sigmoid()
        gradients = torch.autograd.grad(
            torch.nn.functional.binary_cross_entropy(a[:, 0], y), weights
        )
        sizes = [float(each.square().mean().sqrt()) for each in gradients]
        assert view["gradient_sizes"][snapshot] == pytest.approx(sizes, rel=0.05)
    assert "170,000 times" in message(run)


def test_divergence_tells_how_the_loss_grew():
    cli(
        "train",
        "moons",
        *sets("lr=1e4", "activation=relu", "hidden_size=[8,8]"),
        "--out=run",
        "--no-plots",
        status=1,
    )
    losses = column(read_csv("run/history.csv"), "train_loss")
    assert f"epoch {len(losses)}. The train loss grew from {losses[:-1].min():.3g}" in message(
        Path("run")
    )
    assert "gradient was" in message(Path("run"))


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ("symmetric", "init=zeros"),
        ("dead", "bias_init=-9"),
        ("vanishing", "activation=sigmoid"),
        (None, "seed=0"),
    ],
)
def test_some_findings_need_no_dev_rows(code, fault):
    run = train(
        "moons-deep",
        "activation=relu",
        fault,
        "dataset.split=[1,0,0]",
        "epochs=100",
        "engine=backprop",
    )
    assert codes(run) == ([code] if code else [])


MODULES = """
from torch import nn

def linear(i, o):
    return nn.Sequential(nn.Linear(i, 8), nn.Linear(8, o))

def vanishing(i, o):
    middle = [layer for _ in range(4) for layer in (nn.Sigmoid(), nn.Linear(8, 8))]
    return nn.Sequential(nn.Linear(i, 8), *middle, nn.Sigmoid(), nn.Linear(8, o))

def dead(i, o):
    net = nn.Sequential(nn.Linear(i, 8), nn.ReLU(inplace=True), nn.Linear(8, o))
    nn.init.constant_(net[0].bias, -3)
    return net

def symmetric(i, o):
    net = nn.Sequential(nn.Linear(i, 8), nn.Tanh(), nn.Linear(8, o))
    for parameter in net.parameters():
        nn.init.constant_(parameter, 0.1)
    return net
"""


@pytest.mark.parametrize("code", ["linear", "vanishing", "dead", "symmetric"])
def test_a_users_module_gets_findings_and_no_setting_that_it_ignores(code):
    Path("net.py").write_text(MODULES)
    cli("train", "moons", f"--model=net.py:{code}", "--set=epochs=100", "--out=run", "--no-plots")
    assert [(finding["code"], finding["set"]) for finding in summary(Path("run"))["findings"]] == [
        (code, [])
    ]


LAST_ACTIVATION = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, n_inputs, n_outputs):
        super().__init__()
        self.first = nn.Linear(n_inputs, 8)
        self.last = nn.Linear(8, n_outputs)

    def forward(self, x):
        z = self.last(self.first(x).relu())
        return {}
"""


@pytest.mark.parametrize(
    ("result", "loss", "words"),
    [
        ("torch.maximum(z, torch.zeros_like(z))", "bce", "as after a ReLU"),
        ("z.relu()", "cross_entropy", "as after a ReLU"),
        ("z.tanh()", "bce", "as after a tanh"),
        ("z + 5", "cross_entropy", None),  # all its trained logits are positive, which is fine
        ("z.log_softmax(dim=1)", "cross_entropy", None),
    ],
)
def test_an_activation_after_the_last_layer_is_found_by_what_it_does(result, loss, words):
    Path("net.py").write_text(LAST_ACTIVATION.format(result))
    settings = sets("epochs=20", f"loss={loss}")  # so few that it is undertrained too
    cli("train", "moons", "--model=net.py:Net", *settings, "--out=run", "--no-plots")
    if words is None:
        assert "bounded" not in codes(Path("run"))
    else:
        assert codes(Path("run")) == ["bounded"]
        assert words in message(Path("run"))
        assert "Try" not in message(Path("run"))


@pytest.mark.parametrize("optimizer", ["optimizer=adamw lr=0.01", "optimizer=muon lr=0.04"])
def test_decoupled_weight_decay_is_suggested_on_its_own_scale(optimizer):
    fault = [*NOISY, *optimizer.split(), "hidden_size=[32,32]", "engine=backprop"]
    broken = train("moons", *fault)
    assert suggestion(broken, "overfit") == ["weight_decay=0.5"]
    runs = (broken, train("moons", *fault, "weight_decay=0.5"))
    before, after = (column(read_csv(run / "history.csv"), "dev_loss")[-1] for run in runs)
    assert after < before / 2


def test_moons_raises_nothing_over_twenty_seeds():
    assert not [
        code
        for seed in range(20)
        for code in codes(train("moons", f"seed={seed}", f"dataset.seed={seed}", "engine=backprop"))
    ]


@pytest.mark.parametrize("kind", ["renamed", "measured", "only known afterwards"])
def test_a_column_that_gives_the_label_away_is_reported_and_kept(kind):
    rng, table = np.random.default_rng(1), pets(300)
    table["a"], is_dog = rng.normal(size=300), np.array(table["y"]) == "dog"
    telltale = {
        "renamed": np.where(is_dog, "bark", "purr"),
        "measured": is_dog + rng.random(300) / 2,
    }
    table["it's; late"] = telltale.get(kind, np.where(is_dog, rng.random(300).astype(str), ""))
    leaky = train_table(write_table("t.csv", table))
    assert codes(leaky)[0] == "leak"
    assert summary(leaky)["features"]["dropped"] == []
    assert "leak" not in codes(train_table("t.csv", *suggestion(leaky, "leak")))


@pytest.mark.parametrize("n_rows", [150, 100])
def test_an_easy_task_is_no_leak(n_rows):
    x, y = (part[:n_rows] for part in load_iris(return_X_y=True))
    assert "leak" not in codes(
        train_table(write_table("t.csv", dict(zip("abcd", x.T, strict=True)) | {"y": y}))
    )


@pytest.mark.parametrize("split", ["[0.6,0.2,0.2]", "[1,0,0]"])
def test_repeated_rows_are_a_leak_that_its_suggestion_mends(split):
    write_table("t.csv", {name: values * 2 for name, values in pets().items()})
    leaky = train_table("t.csv", f"dataset.split={split}", "dataset.repeats=apart")
    assert suggestion(leaky, "leak") == ["dataset.repeats=auto"]
    assert "leak" not in codes(train_table("t.csv", f"dataset.split={split}"))


def test_repeats_are_no_leak_where_columns_have_too_few_values_to_avoid_them():
    coarse = pets(400)
    coarse |= {name: np.sign(coarse[name]) for name in "ab"}
    assert "leak" not in codes(train_table(write_table("t.csv", coarse)))


def test_groups_that_a_test_file_shares_are_a_leak():
    write_table("t.csv", pets() | {"owner": [f"o{i // 4}" for i in range(120)]})
    write_table("shared.csv", pets(40, seed=1) | {"owner": [f"o{27 + i // 4}" for i in range(40)]})
    write_table("apart.csv", pets(40, seed=1) | {"owner": [f"o{30 + i // 4}" for i in range(40)]})
    settings = ["dataset.group=owner", "dataset.test_path=shared.csv"]
    leaky = train_table("t.csv", *settings)
    assert message(leaky).startswith("12 of the 40 test rows share their 'owner'")
    assert "leak" not in codes(train_table("t.csv", *settings, *suggestion(leaky, "leak")))
    assert "leak" not in codes(
        train_table("t.csv", "dataset.group=owner", "dataset.test_path=apart.csv")
    )
