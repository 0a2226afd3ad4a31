"""Recipes, their weighing, and a dev score that profits from no choice."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy import optimize
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from support import (
    cli,
    column,
    make_config,
    pets,
    predict,
    read_csv,
    refusal,
    sets,
    summary,
    train,
    write_table,
)

from mlpcls import metrics
from mlpcls.data.load import load_file
from mlpcls.ensemble import members, selection, time_budget
from mlpcls.ensemble.fit import FitProgress, fit
from mlpcls.ensemble.held_out import HeldOut
from mlpcls.ensemble.members import RecipeTraining, initial_state, make_job
from mlpcls.model.architecture import Architecture
from mlpcls.model.binning import SURE_GAIN, fit_bins, tree_cuts
from mlpcls.planning import portfolio, presets
from mlpcls.planning.encoded_dataset import encode_dataset
from mlpcls.planning.experiment import build_experiment
from mlpcls.planning.portfolio import TableShape
from mlpcls.prediction.ensemble import Ensemble
from mlpcls.prediction.model_file import load_classifier
from mlpcls.runs import checkpoint

QUICK = ("dataset.target=y", "epochs=8", "folds=3", "hidden_size=16", "engine=backprop")


def model_bytes(run):
    return Path(run, "model.safetensors").read_bytes()


def file_names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def plan(table, *assignments):
    """Return the experiment and the encoded data set of a table with these settings."""
    config = make_config(write_table("t.csv", table), *assignments, target="y")
    encoded = encode_dataset(config, load_file(config.dataset))
    return build_experiment(config, encoded), encoded


@pytest.mark.parametrize("more", [["recipes=3"], ["patience=4"]], ids=str)
def test_on_random_labels_the_dev_score_is_chance(more):
    settings = ["dataset.split=[1,0,0]", "folds=10", "hidden_size=32", "epochs=30", "lr=0.05"]
    honest = []
    optimistic = []
    for seed in range(16):
        rng = np.random.default_rng(seed)
        table = {f"x{j}": rng.normal(size=300) for j in range(5)}
        table["y"] = rng.permutation(300) % 2
        experiment, encoded = plan(table, *settings, "engine=backprop", *more)
        (fitted,) = fit([experiment], encoded)
        by_saved_model = encoded.log_probabilities(fitted.classifier, "dev")
        honest.append(np.mean(fitted.held_out.argmax(1) == encoded.labels))
        optimistic.append(np.mean(by_saved_model.argmax(1) == encoded.labels))
    assert np.mean(honest) < 0.52 < 0.55 < np.mean(optimistic)


def test_a_folds_labels_choose_nothing_for_that_fold():
    """With other members held fixed, flipping a fold's labels must not move its predictions."""
    experiment, encoded = plan(pets(150), *QUICK)
    job = make_job([experiment.with_settings(engine="autograd")], encoded)
    logits = []
    for turns_labels in (False, True):
        training = RecipeTraining(job, initial_state(job))
        training.trainer.runners[0].dev_scorer.padded_labels[0] ^= turns_labels
        training.train()
        logits.append(training.held_out.logits[0])
    np.testing.assert_array_equal(*logits)

    rng = np.random.default_rng(0)
    result = fit([experiment], encoded)[0].main_result
    noisy = [
        metrics.log_softmax(result.at_best + rng.normal(size=result.at_best.shape))
        for _ in range(3)
    ]
    trained = [dataclasses.replace(result, at_best=each, held_out=each) for each in noisy]
    folds = encoded.fold_of_dev_row
    labels = encoded.labels[encoded.rows["dev"]]

    def held_out_given(labels):
        dev = selection.DevRows(labels, folds, np.ones(len(labels)))
        return selection.held_out(trained, dev, calibrates=True)

    one = held_out_given(labels)
    other = held_out_given(labels ^ (folds == 0))
    np.testing.assert_array_equal(one[folds == 0], other[folds == 0])
    assert not np.allclose(one[folds == 1], other[folds == 1])


def test_shares_come_near_the_best_that_scipy_finds():
    rng = np.random.default_rng(0)
    truth, labels = rng.normal(size=(2_000, 3)), rng.integers(3, size=2_000)
    truth[np.arange(2_000), labels] += 1
    logits = np.stack([truth + rng.normal(0, noise, truth.shape) for noise in (1, 1.5, 9)])
    probabilities = np.exp(metrics.log_softmax(logits))

    def brier(shares):
        return ((np.tensordot(shares, probabilities, 1) - np.eye(3)[labels]) ** 2).mean()

    on_simplex = {
        "bounds": [(0, 1)] * 3,
        "constraints": {"type": "eq", "fun": lambda shares: shares.sum() - 1},
    }
    wanted = optimize.minimize(brier, np.ones(3) / 3, tol=1e-10, **on_simplex).x
    np.testing.assert_allclose(
        selection.greedy_shares(probabilities, labels, np.ones(2_000)), wanted, atol=0.05
    )


def test_cuts_are_those_of_scikit_learns_tree():
    rng = np.random.default_rng(0)
    x = rng.integers(200, size=3_000)
    labels = (x // 37 + (rng.random(3_000) < 0.2)) % 3
    model = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=5, min_samples_leaf=10)
    tree = model.fit(x[:, None], labels).tree_
    wanted = sorted(np.ceil(tree.threshold[tree.feature == 0]))
    assert tree_cuts(x, labels, 4, SURE_GAIN).tolist() == wanted
    assert not len(tree_cuts(x, rng.permutation(labels) % 2, 4, SURE_GAIN))


def test_among_many_classes_a_bins_edge_still_lies_at_the_threshold():
    column = np.linspace(0, 1, 4_000, dtype=np.float32)
    labels = np.random.default_rng(0).integers(100, size=4_000) + 100 * (column > 0.3)
    architecture = Architecture(1, (), (), 200, "relu", n_bins=1)
    edges, _ = fit_bins(architecture, "sure", column[:, None], labels, np.arange(4_000))
    assert edges.item() == pytest.approx(0.3, abs=0.003)


def test_bins_come_from_a_members_own_training_rows():
    experiment, encoded = plan(pets(300), *QUICK, "steps=3")
    labels = encoded.labels.copy()
    labels[encoded.member_rows(0)[1]] ^= 1

    def edges_of_each_member(encoded):
        checkpoints = initial_state(make_job([experiment], encoded)).checkpoints
        return [checkpoint.weights["embedding.edge"] for checkpoint in checkpoints]

    one = edges_of_each_member(encoded)
    other = edges_of_each_member(dataclasses.replace(encoded, labels=labels))
    assert one[0].any()
    assert (one[0] == other[0]).all()
    assert (one[1] != other[1]).any()


def test_a_portfolio_is_told_stored_and_repeated():
    write_table("t.csv", pets(200))
    result = cli("train", "t.csv", *sets(*QUICK, "recipes=5"), "--no-plots", "--out=run")
    run = Path("run")
    tried = summary(run)["recipes"]
    assert len(tried) == 5 and sum(each["share"] for each in tried) == pytest.approx(1)
    assert "that network and 4 more recipes" in result.stderr
    ensembles = load_classifier(run / "model.safetensors").ensembles
    kept = {ensemble.name: ensemble.share for ensemble in ensembles}
    assert kept == {each["name"]: each["share"] for each in tried if each["share"]}
    assert len(kept) > 1
    assert summary(run)["history_of"] == max(kept, key=kept.get)

    rows = read_csv(run / "rows.csv")
    is_test = np.array([row["split"] == "test" for row in rows])
    np.testing.assert_allclose(
        column(predict(run, "t.csv"), "p_dog")[is_test], column(rows, "p_dog")[is_test], atol=1e-6
    )
    is_right = [row["label"] == row["prediction"] for row in rows if row["split"] == "dev"]
    evaluated = json.loads(cli("evaluate", run, "--split=dev", "--json").stdout)
    assert evaluated["accuracy"] == np.mean(is_right)
    assert model_bytes(train(run / "config.yaml")) == model_bytes(run)
    assert len(summary(train(run / "config.yaml", "hidden_size=4"))["recipes"]) == 1


@pytest.mark.parametrize(
    ("assignments", "n_recipes", "key"),
    [
        ([], 7, None),
        (["seed=1", "costs=balanced"], 7, None),
        (["epochs=3", "lr=0.01"], 1, "lr"),
        (["lr=0.01", "recipes=3"], 3, None),
        (["preset=textbook", "lr=0.01"], 1, None),
    ],
)
def test_whoever_describes_a_network_gets_just_that(assignments, n_recipes, key):
    experiment, _ = plan(pets(), *assignments)
    assert len(experiment.recipes) == n_recipes
    assert presets.one_network_key(make_config("t.csv", *assignments, target="y")) == key


FIRST_THREE = ["base", "linear", "periodic"]
FIRST_SEVEN = [*FIRST_THREE, "bins", "one layer", "piecewise linear", "selu"]


@pytest.mark.parametrize(
    ("shape", "names"),
    [
        (TableShape(1_000, 5, 5), FIRST_SEVEN),
        (TableShape(10_000, 20, 20), [*FIRST_SEVEN, "whitened"]),
        (TableShape(2_000, 64, 64), [*FIRST_SEVEN, "whitened", "wide"]),
        (TableShape(2_000, 240, 240), [*FIRST_THREE, "whitened", "wide"]),
        (TableShape(9_000, 784, 784), [*FIRST_THREE, "whitened"]),
        (TableShape(200, 20_000, 20_000), FIRST_THREE),
        (TableShape(30_000, 20, 20), [*FIRST_THREE, "bins", "whitened"]),
    ],
)
def test_the_recipes_that_suit_a_table_come_first_and_then_all_others(shape, names):
    assert portfolio.n_default_recipes(shape) == len(names)
    ordered = [variation.name for variation in portfolio.first_variations(11, shape)]
    assert ordered[: len(names)] == names
    assert sorted(ordered[:10]) == sorted(variation.name for variation in portfolio.PORTFOLIO)
    assert ordered[10] == "base 2"


@pytest.mark.parametrize(
    ("n_rows", "has_text", "assignments", "n_folds"),
    [
        (300, False, [], 5),
        (1_000, False, [], 10),
        (1_000, True, [], 5),
        (6_000, False, [], 5),
        (6_000, False, ["recipes=10"], 10),
    ],
)
def test_a_portfolio_gets_ten_folds_where_they_are_cheap(n_rows, has_text, assignments, n_folds):
    table = pets(n_rows)
    if has_text:
        words = np.random.default_rng(0).choice(list("abcdefgh"), (n_rows, 8))
        table["note"] = [" ".join(3 * letter for letter in row) for row in words]
    config = make_config(write_table("t.csv", table), *assignments, target="y")
    assert presets.resolve_preprocessing(config, load_file(config.dataset)).folds == n_folds


@pytest.mark.parametrize("is_large", [False, True])
def test_a_key_of_length_batch_schedule_or_checkpoint_changes_no_other(is_large, monkeypatch):
    if is_large:
        monkeypatch.setattr(presets, "LARGE_TABLE", 100)
    default, _ = plan(pets(300), "engine=backprop")
    changes = {
        "epochs": 50,
        "batch_size": 20,
        "schedule": "constant",
        "warmup": 0.3,
        "patience": 5,
        "monitor": "roc_auc",
    }
    for key, value in changes.items():
        changed, _ = plan(pets(300), "engine=backprop", f"{key}={value}")
        assert changed.config.to_dict() == default.config.to_dict() | {key: value}
        architectures = [recipe.architecture for recipe in changed.recipes]
        assert architectures == [recipe.architecture for recipe in default.recipes]


def test_setting_the_default_epochs_changes_no_bit():
    table = write_table("t.csv", pets())
    default = train(table, target="y")
    explicit = train(table, "epochs=24", target="y")
    for name in ("model.safetensors", "rows.csv"):
        assert (explicit / name).read_bytes() == (default / name).read_bytes()


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(presets, "LARGE_TABLE", 1_000)
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 15_000))
    return {"a": a, "b": b, "y": (a + rng.normal(size=15_000) > 0) * 1}


def test_on_a_large_table_two_members_see_nearly_all_rows_and_none_of_their_dev_rows(large):
    experiment, encoded = plan(large)
    assert len(experiment.recipes) == 1 and encoded.n_members == 2
    (train, dev), (_, other_dev) = encoded.member_rows(0), encoded.member_rows(1)
    assert (len(train), len(dev)) == (11_400, 600)
    assert not set(dev) & {*train, *encoded.rows["test"]} and set(other_dev) <= set(train)
    assert len(plan(large, "folds=3")[1].rows["dev"]) == 12_000
    with_rare_class = large | {"y": (large["a"] > 2) * 1}
    assert len(plan(with_rare_class)[1].rows["dev"]) == 6_000


def test_a_large_run_counts_each_row_once_and_repeats_from_its_config(large):
    run = train(write_table("t.csv", large), target="y")
    splits = [row["split"] for row in read_csv(run / "rows.csv")]
    assert [splits.count(split) for split in ("train", "dev", "test")] == [10_800, 1_200, 3_000]
    assert json.loads(cli("evaluate", run, "--split=dev", "--json").stdout)["accuracy"] > 0.7
    assert model_bytes(train(run / "config.yaml")) == model_bytes(run)


@pytest.mark.parametrize("engine", ["autograd", "backprop"])
def test_plateau_trains_twice_as_long_as_the_dev_loss_takes_to_level_off(engine):
    settings = ("schedule=plateau", "epochs=200", "lr=0.5", "batch_size=64", f"engine={engine}")
    losses = column(read_csv(train("moons", *settings) / "history.csv"), "dev_loss")
    first_level_epoch = next(
        i + 1 for i in range(1, len(losses)) if losses[i] > 0.99 * losses[i - 1]
    )
    assert len(losses) == 2 * first_level_epoch < 200


def test_plateau_keeps_the_rate_and_then_lowers_it_to_zero():
    experiment, encoded = plan(pets(), "schedule=plateau", "warmup=0", "lr=1", "batch_size=full")
    job = make_job([experiment], encoded)
    rates = [job.learning_rates(job.members[0], epoch, n_epochs=8)[0] for epoch in range(8)]
    assert rates == [1, 1, 1, 1, 1, 0.75, 0.5, 0.25]


@pytest.mark.parametrize("optimizer", ["sgd", "rmsprop"])
def test_every_recipe_learns_whatever_the_optimizer(optimizer):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 300))
    table = write_table("t.csv", {"a": a, "b": b, "y": (a > b) * 1})
    run = train(
        table, f"optimizer={optimizer}", "recipes=10", "folds=2", "engine=backprop", target="y"
    )
    assert not [each for each in summary(run)["recipes"][1:] if each["dev_accuracy"] < 0.9]


def test_on_few_texts_with_rare_words_the_default_keeps_up_with_tf_idf():
    rng = np.random.default_rng(3)
    words = ["".join(rng.choice(list("abcdefghiklmnoprstu"), 6)) for _ in range(400)]
    y = rng.integers(0, 2, 900)
    texts = []
    for label in y:
        neutral = rng.choice(words[100:], 5)
        telling = rng.choice(words[50 * label : 50 * label + 50], 2)
        texts.append(" ".join([*neutral, *telling]))

    table = write_table("t.csv", {"text": texts[:150], "y": y[:150]})
    run = train(table, "dataset.split=[1,0,0]", target="y")
    predicted = column(predict(run, write_table("new.csv", {"text": texts[150:]})), "prediction")
    reference = make_pipeline(
        TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 4)), LogisticRegression(C=10)
    )
    reference.fit(texts[:150], y[:150])
    assert np.mean(predicted == y[150:]) > reference.score(texts[150:], y[150:]) - 0.02


def test_an_interruption_loses_no_finished_recipe(monkeypatch):
    write_table("t.csv", pets(200))
    job = ["train", "t.csv", *sets(*QUICK, "recipes=4"), "--no-plots"]
    cli(*job, "--out=whole")

    def stop_in_the_third(checkpointer, state):
        if state.recipe == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint.Checkpointer, "after_epoch", stop_in_the_third)
        cli(*job, "--out=stopped", status=130)
    cli("evaluate", "stopped")
    assert "Resuming after 2 recipes" in cli("train", "--resume=stopped", "--no-plots").stderr
    for name in ("model.safetensors", "rows.csv", "history.csv"):
        assert Path("stopped", name).read_bytes() == Path("whole", name).read_bytes()
    assert file_names("stopped") == file_names("whole")


@pytest.fixture
def slow_epochs(monkeypatch):
    """A clock on which each epoch takes ten seconds, and nothing else takes any."""

    class Clock:
        seconds = 0.0
        paces = iter(())

        def monotonic(self):
            return self.seconds

        perf_counter = monotonic

    clock, original = Clock(), HeldOut.update

    def end_epoch(*args):
        clock.seconds += next(clock.paces, 10)
        original(*args)

    monkeypatch.setattr(HeldOut, "update", end_epoch)
    for module in (time_budget, members):
        monkeypatch.setattr(module, "time", clock)
    write_table("t.csv", pets())
    return clock


def test_minutes_settle_the_recipes_and_the_stored_config_repeats_them(slow_epochs):
    settings = sets(*QUICK, "hidden_size=[96,96]")
    cli("train", "t.csv", *settings, "--minutes=8", "--no-plots", "--out=run")
    assert 0.5 * 480 < slow_epochs.seconds <= 1.1 * 480
    stored = yaml.safe_load(Path("run/config.yaml").read_text())
    assert stored["recipes"] == len(summary(Path("run"))["recipes"]) > 2
    assert stored["minutes"] is None
    assert model_bytes(train("run/config.yaml")) == model_bytes("run")


def test_too_few_minutes_are_refused_at_once(slow_epochs, monkeypatch):
    # A checkpoint is saved at once, as it is when the first epoch has to compile.
    monkeypatch.setattr(checkpoint, "FIRST_SAVE_SECONDS", 0)
    Path("outputs").mkdir()
    assert "even one recipe needs" in refusal("train", "t.csv", *sets(*QUICK), "--minutes=0.5")
    assert slow_epochs.seconds == 20


def test_a_slow_start_is_no_reason_to_refuse(slow_epochs):
    slow_epochs.paces = iter([40, 40, 40])
    cli("train", "t.csv", *sets(*QUICK, "epochs=40"), "--minutes=10", "--no-plots", "--out=run")
    assert len(read_csv(Path("run/history.csv"))) == 40 and slow_epochs.seconds <= 600


def test_the_number_of_cores_changes_no_bit_of_a_portfolio():
    write_table("t.csv", pets())
    runs = [
        train("t.csv", *QUICK, "recipes=5", "engine=backprop", *more)
        for more in (["threads=1"], ["threads=8"], [])
    ]
    assert len({model_bytes(run) for run in runs}) == 1


def test_an_interrupt_loses_no_finished_recipe_however_many_cores_there_are():
    experiment, encoded = plan(pets(), *QUICK, "recipes=5", "threads=8", "engine=backprop")
    progress = FitProgress()

    def interrupt(state):
        if state.recipe == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit([experiment], encoded, interrupt, fit_progress=progress)
    assert sorted(progress.finished) == [0, 1, 2]


def test_without_dev_rows_xor_is_learnt_and_the_last_epoch_is_kept():
    write_table("xor.csv", {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "y": [0, 1, 1, 0]})
    for preset in ("textbook", "tabular"):
        run = train(
            "xor.csv", "dataset.split=[1,0,0]", f"preset={preset}", "epochs=200", target="y"
        )
        assert [row["prediction"] for row in predict(run, "xor.csv")] == list("0110")
        assert (summary(run)["best_epoch"], summary(run)["dev"]) == (200, None)
    run = train("moons", "dataset.split=[800,0,200]", "epochs=400")
    assert summary(run)["test"]["accuracy"] > 0.97


def test_roc_auc_picks_the_checkpoint():
    experiment, encoded = plan(pets(200), "preset=textbook", "monitor=roc_auc", "epochs=30", "lr=3")
    dev = encoded.rows["dev"]
    areas = []

    def measure(training):
        network = Ensemble(experiment.architecture, [training.trainer.weights(0)])
        logits = network.logits(encoded.inputs[dev])
        areas.append(roc_auc_score(encoded.labels[dev], logits[0, :, 0]))

    (fitted,) = fit([experiment], encoded, measure)
    best_epoch = fitted.main_result.best_epochs[0]
    assert areas[best_epoch - 1] == pytest.approx(max(areas))
    assert max(areas) > areas[0]
