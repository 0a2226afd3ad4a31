"""Evidence decides between two readings of a cell, or mlpcls stops. No meaning is thrown away."""

import datetime

import numpy as np
import pytest
from tables import days, listed, moments, one_column, trained, values

from mlpcls.data import splits
from mlpcls.data.categories import UNKNOWN, CategoricalFeature, category_codes
from mlpcls.data.identifiers import why_not_a_category
from mlpcls.errors import InputError

INCOMES = list(range(130, 4000, 97))
WITH_DOTS = [f"{income:,}".replace(",", ".") for income in INCOMES]
THREE_DECIMALS = [f"{1 + i / 8:.3f}" for i in range(40)]
MINUTE = 1 / 1440


def test_dots_mark_thousands_between_semicolons_where_small_numbers_have_none():
    assert values(WITH_DOTS, ";") == INCOMES


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        (THREE_DECIMALS, ";"),
        (WITH_DOTS, "\t"),
        (WITH_DOTS, ","),
        ([f"{income:,}" for income in INCOMES], ";"),
    ],
)
def test_a_mark_without_evidence_stops(cells, separator):
    with pytest.raises(InputError, match=r"dataset\.decimal"):
        values(cells, separator)


def test_a_setting_wins_over_any_cell():
    assert values([*WITH_DOTS, "2.5"], "\t", decimal="comma") == [*INCOMES, None]
    dates = [f"{day}/3/2020" for day in range(1, 13)] * 2
    assert values(["1/13/2020", *dates], dayfirst=True)[:3] == [
        None,
        days(2020, 3, 1),
        days(2020, 3, 2),
    ]
    with pytest.raises(InputError, match=r"dataset\.dayfirst"):
        values(["1/13/2020", *dates])


def test_one_odd_cell_changes_no_other():
    wanted = [float(cell) for cell in THREE_DECIMALS]
    assert values(["4,5", *THREE_DECIMALS]) == [4.5, *wanted]
    rows = [f'"{i % 7 if i else "4,5"}",{cell},{i % 2}\n' for i, cell in enumerate(THREE_DECIMALS)]
    assert listed(trained("a,b,y\n" + "".join(rows)).columns["b"]) == wanted
    assert values(["07", *range(100, 140)]) == [7, *range(100, 140)]


def test_one_date_column_shows_the_order_of_another():
    rows = [f"3/{13 + i % 9}/2020,4/{1 + i % 3}/2021,{i % 2}\n" for i in range(20)]
    assert trained("a,b,y\n" + "".join(rows)).columns["b"][0] == days(2021, 4, 1)


def test_mixed_date_orders_stop():
    with pytest.raises(InputError, match="some dates have the day first"):
        values(
            [f"{day}/3/2020" for day in range(13, 28)] + [f"3/{day}/2020" for day in range(13, 28)]
        )


def test_mixed_currencies_stop():
    with pytest.raises(InputError, match="more than one currency"):
        values([f"{'$€'[i % 2]}{i}" for i in range(40)])


def test_test_rows_decide_neither_a_column_s_kind_nor_its_range():
    cells = [str(i) for i in range(100)]
    clean = trained(one_column(cells))
    for row in clean.rows_of(splits.TEST):
        cells[row] = "word" if row % 4 else "9000"
    assert trained(one_column(cells)).formats == clean.formats


def test_limits_are_near_the_numbers_that_they_name_unless_they_are_one_of_few_values():
    limits = ["<5", "> 100", "≤0.5", "90+"] * 3
    assert values([*limits, *range(10, 50)])[:4] == [5, 100, 0.5, 90]
    assert values(["1", "2", "3", ">3"] * 6)[:4] == ["1", "2", "3", ">3"]


def test_units_convert_and_percentages_share_a_scale():
    assert values([*(f"{i} kg" for i in range(1, 30)), "500 g", "2 lb"])[-2:] == pytest.approx(
        [0.5, 0.90718474]
    )
    assert values([*(f"{i}%" for i in range(0, 100, 3)), "40"])[-2:] == [0.99, 0.4]
    assert values(["$1.5M", "$250K"] * 6)[:2] == [1_500_000, 250_000]
    assert values([*range(0, 100, 3), "40%"])[-2:] == [99, 40]


@pytest.mark.parametrize(
    ("cells", "minutes"),
    [
        (["45:00", "1:20:00", "52:30", "1:05:00"], [45, 80, 52.5, 65]),
        (["13:45", "13:45:30", "9:00", "16:00:00"], [825, 825.5, 540, 960]),
        (
            ["2 days 01:00:00", "0 days 00:30:00", "-1 days +23:00:00", "1 day, 0:01:00"],
            [2940, 30, -60, 1441],
        ),
        (["1h 30m", "45m", "PT1H5M", "2h15"], [90, 45, 65, 135]),
    ],
)
def test_durations_are_numbers_of_days(cells, minutes):
    assert values(cells * 5)[:4] == pytest.approx([each * MINUTE for each in minutes])


@pytest.mark.parametrize("years", [(1940, 2004), (1925, 1965), (1985, 2030), (2001, 2024)])
@pytest.mark.parametrize("pattern", ["%m/%d/%y", "%d-%b-%y"])
def test_two_digit_years_stay_together(years, pattern):
    dates = [moment + datetime.timedelta(days=11) for moment in moments(*years)]
    assert values([date.strftime(pattern) for date in dates]) == [
        days(*date.timetuple()[:3]) for date in dates
    ]


@pytest.mark.parametrize(
    ("pattern", "zone_hours"),
    [
        ("%m/%d/%Y %I:%M:%S %p EST", -5),
        ("%Y/%m/%d %I:%M %p GMT+2", 2),
        ("%a, %d %b %Y %H:%M:%S +0530", 5.5),
        ("%a %b %d %H:%M:%S UTC %Y", 0),
        ("%Y-%m-%dT%H:%M:%S.%f+01:00[Europe/Paris]", 1),
        ("%B %dth, %Y at %I:%M p.m.", 0),
    ],
)
def test_timestamps_with_am_pm_and_zones(pattern, zone_hours):
    times = moments(2020, 2023, 20)
    data = trained(one_column(time.strftime(pattern) for time in times))
    wanted = [days(*time.timetuple()[:6]) - zone_hours / 24 for time in times]
    np.testing.assert_allclose(data.columns["x"], wanted, rtol=0, atol=1e-8)
    assert data.formats["x"].zone_hours == zone_hours


def test_time_slots_are_categories():
    assert values(["09:00-10:00", "10:00-11:00"] * 6)[0] == "09:00-10:00"


def category(cells):
    column = trained(one_column(cells)).columns["x"]
    return CategoricalFeature("x", category_codes("x", column.counts(), "auto"))


def test_codes_with_leading_zeros_are_categories_and_match_without_them():
    zips = category(["00501", "02139", "10115", "80331"] * 6 + ["501"])
    assert len(zips.level_names) == 4
    assert [zips.level_names[zips.code(text)] for text in ("501", "2139.0", "10115")] == [
        "00501",
        "02139",
        "10115",
    ]
    assert values(["00501", "02139"] * 6, numeric="x")[:2] == [501, 2139]


def test_na_is_a_category_of_its_own_only_beside_empty_cells():
    regions = category(["NA", "", "EU"] * 6)
    assert [regions.level_names[regions.code(text)] for text in ("NA", "", "null")] == [
        "NA",
        "(missing)",
        "(missing)",
    ]
    regions = category(["NA", "EU"] * 6)
    assert regions.code("NA") == regions.code("") != UNKNOWN


def test_true_matches_yes_and_1():
    answers = category(["Yes", "No"] * 6)
    assert [answers.level_names[answers.code(text)] for text in ("TRUE", "0", "y")] == [
        "Yes",
        "No",
        "Yes",
    ]
    assert category(["M", "F"] * 6).code("false") == UNKNOWN


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [
        ("{} Main Street", "identifier"),
        ("0{:04}", "identifier"),
        ("9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a{}", "identifier"),
        ("{}.5", "numbers mixed with other text"),
        ("{} Brumaire 2020", "dates in a form that can't be read"),
    ],
)
def test_a_dropped_column_gets_its_true_reason(pattern, reason):
    assert (
        why_not_a_category("x", {pattern.format(i): 1 for i in range(40)} | {"pending": 3})
        == reason
    )
