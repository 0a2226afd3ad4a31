import datetime

import numpy as np
import pytest

from mlpcls.data.encoding.cycles import cyclical_features, meaningful_cycles


def dates(start, end, unit):
    """Every hour or day from start to end, in days since 1970."""
    moments = np.arange(start, end, dtype=f"datetime64[{unit}]")
    return (moments - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")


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
    assert meaningful_cycles(values) == cycles


def test_equal_phases_in_a_cycle_get_equal_values_and_others_do_not():
    minutes = np.random.default_rng(0).integers(-(10**6), 10**6, 200) * 30
    epoch = datetime.datetime(1970, 1, 1)
    moments = [epoch + datetime.timedelta(minutes=minute) for minute in minutes.tolist()]
    features = cyclical_features(minutes / 1440, ["day", "week", "year"]).reshape(-1, 3, 2)
    distances = np.linalg.norm(features[:, None] - features, axis=3)  # [moments, moments, cycles]
    in_day, in_week, in_year = np.moveaxis(distances, 2, 0)

    times = [moment.time() for moment in moments]
    assert ((in_day < 1e-6) == np.equal.outer(times, times)).all()
    weekdays = [moment.weekday() for moment in moments]
    assert ((in_week < 1e-6) == np.equal.outer(weekdays, weekdays)).all()
    months = np.array([moment.month for moment in moments])
    assert in_year[np.equal.outer(months, months)].max() < 0.55
    assert in_year[np.subtract.outer(months, months) == 6].min() > 1.9


def test_a_missing_date_gives_zeros():
    assert not cyclical_features(np.array([np.nan]), ["day", "week"]).any()
