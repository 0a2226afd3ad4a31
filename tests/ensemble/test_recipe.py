"""The parts of the `tabular` preset, each against an oracle that shares no code with it."""

import numpy as np
import pytest
import torch
from scipy import optimize, special, stats
from sklearn import datasets
from sklearn.model_selection import train_test_split
from support import column, make_config, predict, summary, train, train_table, write_table

from mlpcls import MLPClassifier
from mlpcls.config.schema import Config
from mlpcls.config.sources import shipped_configs
from mlpcls.data.builtin import load_builtin
from mlpcls.data.load import load_file
from mlpcls.ensemble.members import RecipeTraining, initial_state
from mlpcls.ensemble.selection import fit_temperature
from mlpcls.model.architecture import Architecture
from mlpcls.model.modules import restore_module
from mlpcls.planning.encoded_dataset import encode_dataset
from mlpcls.planning.engine_choice import choose_device_and_engine
from mlpcls.planning.experiment import build_experiment
from mlpcls.training.job import Job, Member

RNG = np.random.default_rng(0)
ARCHITECTURE = Architecture(3, (40,), (8,), 3, "tanh", n_frequencies=2, input_scale=True)
INPUTS = np.column_stack([RNG.normal(size=(40, 3)), RNG.integers(40, size=40)]).astype(np.float32)
LABELS = RNG.integers(3, size=40).astype(np.int32)


def job_and_twin(engine, **settings):
    config = Config(
        dataset="moons",
        device="cpu",
        engine=engine,
        optimizer="adamw",
        lr=0.002,
        epochs=20,
        batch_size="full",
        **settings,
    )
    member = Member(np.arange(40), np.arange(5), (0, 0), 0.002)
    job = Job(config, ARCHITECTURE, [member], INPUTS, LABELS, np.ones(40), np.ones(3))
    return job, restore_module(ARCHITECTURE, initial_state(job).checkpoints[0].weights)


def assert_trains_alike(job, twin, optimizer, schedule=None):
    for _ in range(20):
        optimizer.zero_grad()
        logits = twin(torch.tensor(INPUTS))
        torch.nn.functional.cross_entropy(logits, torch.tensor(LABELS).long()).backward()
        optimizer.step()
        if schedule:
            schedule.step()
    training = RecipeTraining(job, initial_state(job))
    training.train()
    for name, ours in training.snapshots[-1].items():
        np.testing.assert_allclose(ours, twin.get_parameter(name).detach(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("engine", ["autograd", "backprop"])
def test_warmup_is_a_linear_rise_before_the_cosine(engine):
    job, twin = job_and_twin(engine, warmup=0.25, schedule="cosine")
    optimizer = torch.optim.AdamW(twin.parameters(), lr=0.002, weight_decay=0)
    schedulers = torch.optim.lr_scheduler
    rise = schedulers.LinearLR(optimizer, 1 / 5, total_iters=4)
    fall = schedulers.CosineAnnealingLR(optimizer, 15)
    assert_trains_alike(job, twin, optimizer, schedulers.SequentialLR(optimizer, [rise, fall], [5]))


@pytest.mark.parametrize("engine", ["autograd", "backprop"])
def test_layer_rates_are_those_that_the_docs_state(engine):
    job, twin = job_and_twin(engine, layer_rates=True, weight_decay=2)
    stated = {
        "linears.0.weight": ((128 / 20) ** 0.5, 1),
        "linears.1.weight": (4, 1),
        "linears.0.bias": (1, 0),
        "linears.1.bias": (1, 0),
        "embedding.scale": (64, 6),
        "embedding.lookup": (4, 1),
        "embedding.frequency": (1, 0.1),
        "embedding.phase": (1, 0.1),
        "embedding.mix": (1, 0.1),
    }
    groups = [  # PyTorch's decay grows with a group's rate, and ours doesn't
        {
            "params": [twin.get_parameter(name)],
            "lr": 0.002 * rate,
            "weight_decay": 2 * decay / rate,
        }
        for name, (rate, decay) in stated.items()
    ]
    assert_trains_alike(job, twin, torch.optim.AdamW(groups))


def test_ranked_scaling_is_the_mean_of_the_robust_value_and_the_rank():
    x = np.random.default_rng(0).lognormal(size=1_000)
    config = make_config(
        write_table("t.csv", {"x": x, "y": ["p", "q"] * 500}),
        "scaling=ranked",
        "dataset.split=[800,200,0]",
        target="y",
    )
    z = (x - np.median(x)) / stats.iqr(x)
    wanted = (z / np.sqrt(1 + z**2 / 9) + 3 * (stats.rankdata(x) / len(x) - 0.5)) / 2
    np.testing.assert_allclose(
        encode_dataset(config, load_file(config.dataset)).inputs[:, 0], wanted, atol=0.04
    )


def test_the_temperature_is_the_one_that_scipy_finds():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 6, (5_000, 3))
    labels = (logits / 3 + rng.gumbel(size=logits.shape)).argmax(1)
    weights = np.array([1, 1, 4.0])[labels]

    def loss(temperature):
        log_probabilities = special.log_softmax(logits / temperature, axis=1)
        return -weights @ log_probabilities[np.arange(5_000), labels]

    wanted = optimize.minimize_scalar(loss, bounds=(0.1, 10)).x
    assert fit_temperature(logits, labels, weights) == pytest.approx(wanted, rel=0.005)


def test_calibration_undoes_label_smoothing_in_the_saved_model():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3_000)
    truth = special.expit(3 * x)
    write_table("t.csv", {"x": x, "y": (rng.random(3_000) < truth) * 1})

    def mean_error(setting):
        run = train_table("t.csv", "label_smoothing=0.4", setting)
        return np.abs(column(predict(run, "t.csv"), "p_1") - truth).mean()

    assert mean_error("calibrate=true") < 0.04
    assert mean_error("calibrate=false") > 0.1


@pytest.mark.parametrize("grouped", [True, False])
def test_a_group_stays_within_one_fold(grouped):
    """A patient's visits are alike and share a random label, so only a leak can predict it."""
    rng = np.random.default_rng(0)
    patient = np.arange(600) // 6
    visits = rng.normal(size=(100, 8))[patient] + rng.normal(0, 0.01, (600, 8))
    table = dict(zip("abcdefgh", visits.T, strict=True)) | {
        "patient": patient,
        "y": rng.integers(2, size=100)[patient],
    }
    settings = [
        "dataset.repeats=apart",
        "dataset.group=patient" if grouped else "dataset.drop=patient",
    ]
    settings += ["folds=4", "hidden_size=64", "epochs=40", "lr=0.03"]
    run = train(write_table("t.csv", table), *settings, target="y")
    accuracy = summary(run)["dev"]["accuracy"]
    if grouped:
        assert accuracy < 0.7
    else:
        assert accuracy > 0.9


@pytest.mark.parametrize(
    ("name", "floor"), [("wine", 0.97), ("breast_cancer", 0.95), ("digits", 0.97), ("iris", 0.93)]
)
def test_the_default_keeps_its_accuracy_on_scikit_learns_tables(name, floor):
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    x_train, x_test, y_train, y_test = train_test_split(
        x, y, test_size=0.4, stratify=y, random_state=0
    )
    assert MLPClassifier().fit(x_train, y_train).score(x_test, y_test) >= floor


def test_auto_takes_a_gpu_for_large_jobs_only(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    jobs = [((16,), 640), ((64, 64), 5_000), ((512, 512), 100_000)]
    monkeypatch.setattr("mlpcls.gpus.gpu_works", lambda: True)
    placed = [
        choose_device_and_engine(Config(dataset="moons"), Architecture(2, (), hidden, 1, "tanh"), n)
        for hidden, n in jobs
    ]
    assert placed == [("cpu", "autograd"), ("cpu", "backprop"), ("cuda", "autograd")]


@pytest.mark.parametrize("name", shipped_configs())
def test_each_lab_runs_the_plain_loop(name):
    config = make_config(name)
    encoded = encode_dataset(config, load_builtin(config.dataset))
    assert build_experiment(config, encoded).config.engine == "autograd"
