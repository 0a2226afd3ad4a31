"""Dependent rows stay together, and rows that repeat by nature stay apart."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.ndimage import gaussian_filter1d
from sklearn.datasets import load_breast_cancer, make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score
from support import make_config

from mlpcls.data import load, splits
from mlpcls.errors import InputError
from mlpcls.planning.encoded_dataset import encode_dataset


def loaded(table, *settings):
    table.drop(columns="origin", errors="ignore").to_csv("t.csv", index=False)
    return load.load_file(make_config("t.csv", *settings, target="y").dataset)


def people(rng, n=400, n_columns=6, threshold=0.0):
    x = rng.normal(size=(n, n_columns)).round(3)
    y = x[:, 0] + rng.normal(size=n) > threshold
    return pd.DataFrame(x).add_prefix("x").assign(y=y.astype(int), origin=np.arange(n))


def copied(table, times):
    return (
        table.loc[table.index.repeat(times)].sample(frac=1, random_state=0).reset_index(drop=True)
    )


def jittered(rng, table, spread):
    return table.assign(
        **{name: table[name] + rng.normal(0, spread, len(table)) for name in table.filter(like="x")}
    )


def oversampled(rng):
    table = people(rng, 1_000, threshold=2.3)
    return copied(table, 1 + 3 * table["y"])


def texts(rng):
    return people(rng, n_columns=1).assign(
        x0=[" ".join(f"w{i}" for i in rng.zipf(1.3, 14)) for _ in range(400)]
    )


def edited(rng, table):
    return table.assign(
        x0=[f"{text.rsplit(maxsplit=1)[0]} v{rng.integers(999)}" for text in table["x0"]]
    )


def stores(rng, n_stores, spread=2.5):
    store = rng.integers(n_stores, size=1_200)
    y = rng.normal(0, spread, n_stores)[store] + rng.logistic(size=1_200) > 0
    return people(rng, 1_200, 3).assign(store_id=[f"S{each}" for each in store], y=y)


def combinations(rng, n_columns, n_values):
    codes = rng.integers(n_values, size=(1_200, n_columns))
    return (
        pd.DataFrame(codes)
        .add_prefix("c")
        .assign(y=rng.integers(2, size=[n_values] * n_columns)[tuple(codes.T)])
    )


def recordings(rng):
    table = jittered(rng, copied(people(rng), 4), 1)
    names = [f"voice_S{speaker}_{take}.wav" for take, speaker in enumerate(table["origin"])]
    return table.assign(file=names)


def sensor_log(rng, n_rows=1_500):
    """Readings that drift slowly and tell nothing, with a label that lasts for 15 rows."""
    drift = gaussian_filter1d(rng.normal(size=(n_rows, 4)), 10, axis=0)
    return frame(drift.round(4), rng.integers(2, size=n_rows // 15).repeat(15))


def hours(n_rows):
    return pd.date_range("2023-03-01", periods=n_rows, freq="h")


def encoded(table, *settings):
    data = loaded(table, *settings)
    return encode_dataset(make_config("t.csv", "folds=4", *settings, target="y"), data)


DEPENDENT = {
    "exact copies": lambda rng: copied(people(rng), 2),
    "a few copies": lambda rng: copied(people(rng), 1 + (np.arange(400) % 8 == 0)),
    "copies in a small table": lambda rng: copied(people(rng, 60), 1 + (np.arange(60) < 15)),
    "a load date": lambda rng: copied(people(rng), 2).assign(
        day=rng.choice(["2024-01-25", "2024-02-25"], 800)
    ),
    "a row id and a time": lambda rng: copied(people(rng), 2).assign(
        id=np.arange(800), time=rng.random(800)
    ),
    "noise": lambda rng: jittered(rng, copied(people(rng), 3), 0.03),
    "several annotators": lambda rng: copied(people(rng), 3).assign(
        y=lambda t: t["y"] ^ (rng.random(1_200) < 0.15)
    ),
    "one class": oversampled,
    "one class with noise": lambda rng: jittered(rng, oversampled(rng), 0.02),
    "visits": lambda rng: copied(people(rng, n_columns=3), 3).join(
        people(rng, 1_200, 5).add_prefix("v").iloc[:, :5]
    ),
    "an id": lambda rng: jittered(rng, copied(people(rng), 3), 1).assign(
        patient=lambda t: t["origin"] * 7 % 401
    ),
    "the stem of a name": recordings,
    "texts": lambda rng: copied(texts(rng), 2),
    "edited texts": lambda rng: edited(rng, copied(texts(rng), 2)),
}
INDEPENDENT = {
    "measurements": lambda rng: people(rng, 1_200),
    "round numbers": lambda rng: people(rng, 1_200, 3).round(1),
    "few combinations": lambda rng: combinations(rng, 3, 4),
    "many combinations": lambda rng: combinations(rng, 2, 30),
    "few stores": lambda rng: stores(rng, 40),
    "many stores": lambda rng: stores(rng, 200),
    "decisive schools": lambda rng: stores(rng, 40, spread=8).rename(
        columns={"store_id": "school_id"}
    ),
    "sorted by class": lambda rng: people(rng, 1_200).sort_values("y", kind="stable"),
    "sorted by a feature": lambda rng: people(rng, 1_200, 2).sort_values("x0"),
    "a factorial design": lambda rng: combinations(rng, 4, 4).sort_values(["c0", "c1", "c2"]),
    "dates that mean nothing": lambda rng: people(rng, 1_200).assign(time=hours(1_200)),
    "texts": texts,
    "moons": lambda rng: frame(*make_moons(1_000, noise=0.1, random_state=0)),
    "tight classes": lambda rng: frame(
        *make_blobs(900, 8, centers=30, cluster_std=0.1, random_state=0)
    ),
    "correlated columns": lambda rng: frame(*load_breast_cancer(return_X_y=True)),
}


def frame(x, y):
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


@pytest.mark.parametrize("kind", DEPENDENT)
def test_dependent_rows_share_a_split(kind):
    table = DEPENDENT[kind](np.random.default_rng(0))
    data = loaded(table)
    by_origin = table.assign(split=data.splits, group=data.groups).groupby("origin")
    assert (by_origin["split"].nunique()[by_origin.size() > 1] == 1).mean() > 0.97
    assert len(set(data.groups)) > 0.9 * by_origin.ngroups
    assert "dataset.repeats=apart" in data.repeats and "patient" not in data.columns
    assert loaded(table, "dataset.repeats=apart").groups is None


@pytest.mark.parametrize("kind", INDEPENDENT)
def test_rows_that_are_alike_by_nature_stay_apart(kind):
    table = INDEPENDENT[kind](np.random.default_rng(0))
    data = loaded(table)
    assert data.groups is None and set(data.columns) == set(table) - {"y", "origin"}


def test_a_saved_index_of_patients_keeps_their_rows_together():
    table = DEPENDENT["an id"](np.random.default_rng(0)).drop(columns="origin")
    metadata = {"pandas": '{"index_columns": ["patient"]}'}
    pl.DataFrame(table.to_dict("list")).write_parquet("t.parquet", metadata=metadata)
    data = load.load_file(make_config("t.parquet", target="y").dataset)
    assert table.assign(split=data.splits).groupby("patient")["split"].nunique().max() == 1
    assert "patient" not in data.columns


def test_the_index_of_two_joined_tables_makes_no_groups():
    table = people(np.random.default_rng(0), 800).assign(index=np.arange(800) % 400)
    assert loaded(table[["index", "x0", "x1", "y"]]).groups is None


def test_copies_join_the_groups_that_the_user_named():
    table = copied(people(np.random.default_rng(0)), 2).assign(
        site=lambda t: t["origin"] // 2 * 2 + t.index % 2
    )
    table["split"] = loaded(table, "dataset.group=site").splits
    assert (
        table.groupby("origin")["split"].nunique().max()
        == table.groupby("site")["split"].nunique().max()
        == 1
    )


@pytest.mark.parametrize(
    ("name", "is_grouped"),
    [
        ("author_id", True),
        ("posterID", True),
        ("patientid", True),
        ("store_id", False),
        ("patient_city", False),
    ],
)
def test_whole_words_of_a_name_say_whether_an_entity_recurs(name, is_grouped):
    table = stores(np.random.default_rng(0), 40).rename(columns={"store_id": name})
    data = loaded(table)
    assert (data.groups is not None) == is_grouped
    assert (name in data.columns) != is_grouped


@pytest.mark.parametrize("name", ["race", "ethnicity", "city"])
def test_the_name_of_an_attribute_does_not_change_the_groups(name):
    table = DEPENDENT["visits"](np.random.default_rng(0))
    table[name] = np.array(list("pqrs"))[table["origin"] % 4]
    assert adjusted_rand_score(table["origin"], loaded(table).groups) > 0.99


def test_a_text_that_repeats_stays_a_feature():
    rng = np.random.default_rng(0)
    table = copied(texts(rng), 3).assign(length=rng.random(1_200))
    data = loaded(table)
    assert adjusted_rand_score(table["origin"], data.groups) > 0.99
    assert "x0" in data.columns


def test_a_log_is_split_in_the_order_of_its_rows():
    table = sensor_log(np.random.default_rng(0))
    data = loaded(table)
    assert (np.diff(data.splits) >= 0).all()
    assert "adjacent rows" in data.repeats and "dataset.repeats=apart" in data.repeats
    periods = data.timeline.periods(data.rows_of(splits.TEST), 2)
    assert periods.names == ["rows 1,201 to 1,350", "rows 1,351 to 1,500"]
    assert loaded(table, "dataset.repeats=apart").timeline is None


def test_a_shuffled_log_is_split_by_its_dates_and_its_folds_are_periods():
    table = sensor_log(np.random.default_rng(0)).assign(time=hours(1_500))
    table = table.sample(frac=1, random_state=0)
    dataset = encoded(table)
    times = table["time"].to_numpy()
    assert times[dataset.rows["train"]].max() < times[dataset.rows["test"]].min()
    folds_by_time = dataset.fold_of_dev_row[times[dataset.rows["dev"]].argsort()]
    np.testing.assert_array_equal(folds_by_time, np.repeat([3, 2, 1, 0], 300))
    assert dataset.timeline.describe(dataset.rows["test"]) == "2023-04-20 to 2023-05-02 11:00"


def test_a_log_of_one_class_after_the_other_is_tested_on_periods_of_both():
    table = sensor_log(np.random.default_rng(0), 3_000).assign(y=np.repeat([0, 1], 1_500))
    data = loaded(table)
    assert data.timeline is None
    assert np.bincount(data.labels[data.splits == splits.TEST]).tolist() == [300, 300]
    assert np.count_nonzero(np.diff(data.splits)) < 20


def test_an_order_of_dates_gives_the_same_inputs_each_week():
    table = people(np.random.default_rng(0), 1_200).assign(time=hours(1_200))
    dataset = encoded(table, "dataset.order=time")
    inputs = dataset.inputs[:, dataset.encoder.indices("time")]
    np.testing.assert_allclose(inputs[:-168], inputs[168:], atol=1e-5)
    assert len(np.unique(inputs.round(3), axis=0)) == 168
    assert "time" not in loaded(table, "dataset.order=time", "dataset.drop=time").columns
    assert "time" not in loaded(table[:40], "dataset.order=time").columns


def test_near_copies_stay_together_under_an_order_and_no_row_is_left_out():
    rng = np.random.default_rng(0)
    table = DEPENDENT["noise"](rng).assign(day=np.arange(1_200))
    table["split"] = loaded(table, "dataset.order=day").splits
    assert table.groupby("origin")["split"].nunique().max() == 1
    first_days = table.groupby("split")["day"].min()
    assert first_days.index.tolist() == [0, 1, 2] and first_days.is_monotonic_increasing


@pytest.mark.parametrize("is_ordered", [False, True])
def test_whole_numbers_are_categories_only_if_their_order_means_nothing(is_ordered):
    rng = np.random.default_rng(0)
    effects = rng.normal(0, 3, 80)
    if is_ordered:
        effects.sort()
    number = rng.integers(80, size=1_200)
    table = people(rng, 1_200, 2).assign(n=number, y=effects[number] > rng.logistic(size=1_200))
    assert loaded(table).formats["n"].kind == ("number" if is_ordered else "text")
    assert loaded(table, "dataset.numeric=n").formats["n"].kind == "number"


def test_an_amount_with_a_weak_trend_stays_a_number_though_its_values_differ_widely():
    rng = np.random.default_rng(1)
    effects = rng.normal(0, 3, 300) + np.linspace(-1.5, 1.5, 300)
    price = rng.integers(300, size=6_000)
    table = people(rng, 6_000, 2).assign(n=price, y=effects[price] > rng.logistic(size=6_000))
    assert loaded(table).formats["n"].kind == "number"


@pytest.mark.parametrize("lifetime", [10, 1_000])
def test_with_groups_and_order_no_group_is_split_and_the_test_rows_are_the_newest(lifetime, caplog):
    rng = np.random.default_rng(0)
    customer = rng.integers(300, size=3_000)
    table = people(rng, 3_000).assign(
        customer=customer, day=customer + rng.integers(lifetime, size=3_000)
    )
    table["split"] = loaded(table, "dataset.group=customer", "dataset.order=day").splits
    used = table[table["split"] != splits.UNUSED]
    days = used.groupby("split")["day"]
    assert used.groupby("customer")["split"].nunique().max() == 1
    assert (days.max().to_numpy()[:2] < days.min().to_numpy()[1:]).all()
    assert len(used) > (2_900 if lifetime == 10 else 1_200)
    assert f"Left out {3_000 - len(used):,} rows" in caplog.text


def test_groups_that_span_all_of_a_short_table_are_refused():
    table = people(np.random.default_rng(0), 100).assign(
        customer=np.arange(100) % 10, day=np.arange(100) // 10
    )
    with pytest.raises(InputError, match="groups span too much of the time"):
        loaded(table, "dataset.group=customer", "dataset.order=day")


def test_dev_rows_of_one_class_are_trained_on(caplog):
    table = people(np.random.default_rng(0), 100).assign(day=np.arange(100))
    table.loc[60:85, "y"] = 0
    assert np.bincount(loaded(table, "dataset.order=day").splits).tolist() == [80, 0, 20]
    assert "All dev rows are of one class" in caplog.text


def test_weights_that_are_given_by_position_also_weigh_the_test_file():
    table = (
        people(np.random.default_rng(0), n_columns=2)
        .drop(columns="origin")
        .assign(n=np.arange(400) % 5 + 1)
    )
    table.iloc[:50, ::-1].to_csv("test.csv", index=False)
    data = loaded(table[50:], "dataset.weight=3", "dataset.test_path=test.csv")
    np.testing.assert_array_equal(data.weights[data.splits == splits.TEST], table["n"][:50])


def test_every_split_gets_a_share_of_each_count_but_other_weighted_rows_stay_whole():
    counts = pd.DataFrame(
        {"region": list("nnssee"), "y": [0, 1] * 3, "n": [90, 60, 200, 100, 5_000_000, 0]}
    )
    data = loaded(counts, "dataset.weight=n")
    assert list(data.columns) == ["region"]
    np.testing.assert_allclose(np.bincount(data.row_numbers, data.weights)[1:], counts["n"][:5])
    assert len(set(zip(data.row_numbers, data.splits, strict=True))) == 5 * 3
    weighted = people(np.random.default_rng(0)).assign(n=np.arange(400) % 5 + 1)
    np.testing.assert_array_equal(loaded(weighted, "dataset.weight=n").weights, weighted["n"])


@pytest.mark.parametrize("bad", ["-1", "", "heavy", "inf"])
def test_a_bad_weight_is_refused_with_its_row(bad):
    table = people(np.random.default_rng(0), 30).assign(n=["1"] * 7 + [bad] + ["2"] * 22)
    with pytest.raises(InputError, match="weight of row 8 "):
        loaded(table, "dataset.weight=n")


def test_near_copies_are_found_in_a_table_that_is_first_tried_on_a_sample():
    rng = np.random.default_rng(0)
    table = jittered(rng, copied(people(rng, 25_000, n_columns=10), 2), 0.005)
    n_groups_of_origin = pd.Series(loaded(table).groups).groupby(table["origin"]).nunique()
    assert (n_groups_of_origin == 1).mean() > 0.99
