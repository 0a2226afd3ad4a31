import datetime

import numpy as np
import pytest

from mlpcls.data import encoding


def dates(start, end, unit):
    return (
        np.arange(start, end, dtype=f"datetime64[{unit}]") - np.datetime64("1970-01-01")
    ) / np.timedelta64(1, "D")


def month_starts(start, end):
    return np.arange(start, end, dtype="datetime64[M]").astype("datetime64[D]").astype(float)


@pytest.mark.parametrize(
    ("values", "cycles"),
    [
        (dates("2021", "2023", "h"), ["day", "week", "year"]),
        (dates("2021-03", "2021-05", "h"), ["day", "week"]),
        (dates("2021-03-01", "2021-03-04", "h"), ["day"]),
        (dates("2021-03-01", "2021-03-02", "h"), []),
        (dates("1950", "1960", "D"), ["week", "year"]),
        (dates("2021", "2024", "D") + 0.5, ["week", "year"]),  # always at noon
        (dates("2021", "2024", "D")[::7], ["year"]),
        (month_starts("2010", "2020"), ["year"]),
        (month_starts("2010", "2020") - 1, ["year"]),
        (month_starts("2000", "2020")[::12], []),
        (np.append(dates("2021-01", "2021-09", "D"), 2_932_896), ["week"]),  # and one 9999-12-31
    ],
)
def test_a_cycle_needs_enough_span_and_resolution(values, cycles):
    assert encoding.meaningful_cycles(values) == cycles


def test_equal_phases_in_a_cycle_get_equal_values_and_others_do_not():
    minutes = np.random.default_rng(0).integers(-(10**6), 10**6, 200) * 30
    moments = [
        datetime.datetime(1970, 1, 1) + datetime.timedelta(minutes=int(each)) for each in minutes
    ]
    features = encoding.cyclical_features(minutes / 1440, ["day", "week", "year"]).reshape(-1, 3, 2)
    apart = np.linalg.norm(features[:, None] - features, axis=3)
    for j, places in enumerate(
        [[each.time() for each in moments], [each.weekday() for each in moments]]
    ):
        assert ((apart[..., j] < 1e-6) == np.equal.outer(places, places)).all()
    months = np.array([each.month for each in moments])
    assert apart[..., 2][np.equal.outer(months, months)].max() < 0.55
    assert apart[..., 2][np.subtract.outer(months, months) == 6].min() > 1.9


def test_a_missing_date_gives_zeros():
    assert not encoding.cyclical_features(np.array([np.nan]), ["day", "week"]).any()
