"""A new file is checked against what the model knows, and gives one row for each row of data."""

import dataclasses
import logging

import numpy as np
import polars as pl
import pytest
from tables import days, listed, moments, new_file, one_column, spec_of, trained

from mlpcls.config.schema import ReadOptions
from mlpcls.data import load
from mlpcls.data.categories import UNKNOWN, CategoricalFeature
from mlpcls.data.known_formats import read_with_formats
from mlpcls.data.reading import cell_blocks
from mlpcls.data.reading.columns import Format
from mlpcls.data.reading.table import Table
from mlpcls.errors import InputError

COLUMNS = {
    "whole": range(100, 5000, 70),
    "kg": [f"{i / 2} kg" for i in range(2, 42)],
    "percent": [f"{i}%" for i in range(0, 100, 2)],
    "score": [i + 0.5 for i in range(0, 100, 2)],
    "dollars": [f"${i:,}.50" for i in range(100, 5000, 70)],
    "flag": [0, 0, 1] * 9,
    "iso": [f"{moment:%Y-%m-%d}" for moment in moments(2023, 2024)],
    "born": [f"{moment:%Y-%m-%d}" for moment in moments(1940, 2004)],
    "british": [f"{day:02}/03/2020" for day in range(1, 31)],
    "zoned": [f"{moment:%Y-%m-%d %H:%M}+02:00" for moment in moments(2023, 2024)],
    "race": ["45:00", "52:30", "1:20:00", "1:05:00"] * 6,
}
DAMAGE = "damage,a,b,y\n" + "".join(
    f"{('total', 'mild', 'none')[i % 3]},{i % 5},{i % 7},{'pq'[i % 2]}\n" for i in range(30)
)


@pytest.mark.parametrize(
    ("column", "text", "wanted"),
    [
        ("whole", "x;k\n2.500;u\n500;u", [2500, 500]),
        ("whole", 'x\n"2,500"', [2500]),
        ("whole", "x\n$2500\n$300", [2500, 300]),
        ("score", "x;k\n12,125;u", [12.125]),
        ("score", "x\n83%\n20%", [83, 20]),
        ("score", "x\n<5\n>100", [5, 100]),
        ("kg", "x\n2 kg\n2000 g\n3", [2, 2, 3]),
        ("percent", "x\n5\n90", [0.05, 0.9]),
        ("percent", "x\n0.83\n0.2", [0.83, 0.2]),
        ("dollars", "x;k\n1.200,50 $;u\nUSD 200;u\n300;u", [1200.5, 200, 300]),
        ("flag", "x\nTrue\nFALSE\nyes", [1, 0, 1]),
        ("iso", "x\n1/10/2023\n1/20/2023", [days(2023, 1, 10), days(2023, 1, 20)]),
        ("born", "x\n03/25/50\n03/25/04", [days(1950, 3, 25), days(2004, 3, 25)]),
        ("british", "x\n02/03/2020", [days(2020, 3, 2)]),
        (
            "british",
            "x\n03/25/2020\n03/26/2020\n03/02/2020",
            [days(2020, 3, day) for day in (25, 26, 2)],
        ),
        ("zoned", "x\n2023-05-01 14:00\n2023-05-01T12:00:00Z", [days(2023, 5, 1, 12)] * 2),
        ("race", "x\n48:00\n1h30", [48 / 1440, 90 / 1440]),
    ],
)
def test_another_spelling_gets_the_reading_that_fits(column, text, wanted):
    assert new_file(trained(one_column(COLUMNS[column])), text)["x"] == pytest.approx(
        wanted, abs=1e-9
    )


@pytest.mark.parametrize(
    ("column", "text", "cause"),
    [
        ("iso", "x\n1/10/2023\n2/11/2023", r"dataset\.dayfirst"),
        ("british", "x\n03/07/2020\n03/09/2020\n03/11/2020", r"dataset\.dayfirst"),
        ("british", "x\n2/3/2020", r"dataset\.dayfirst"),
        ("dollars", "x;k\n2,500;u", r"dataset\.decimal"),
        ("kg", "x\n2 kg\n3 kg\n5 stone", "5 stone"),
        ("kg", "x\n2000\n18000", "have no unit"),
        ("dollars", "x\n$200\n$300\n€400", "€400"),
        ("percent", "x\n500", "percent sign"),
        ("race", "x\n45:00:00\n50:00:00", "far from"),
    ],
)
def test_a_spelling_that_fits_in_no_one_way_stops(column, text, cause):
    with pytest.raises(InputError, match=cause):
        new_file(trained(one_column(COLUMNS[column])), text)


def test_a_setting_wins_in_a_new_file():
    assert new_file(trained(one_column(COLUMNS["iso"])), "x\n1/10/2023", dayfirst=True)["x"] == [
        days(2023, 10, 1)
    ]
    assert new_file(trained(one_column(COLUMNS["whole"])), "x\n2.500", decimal="point")["x"] == [
        2.5
    ]


def test_a_mark_that_first_shows_in_a_later_chunk(monkeypatch):
    data = trained(one_column(COLUMNS["whole"]))
    monkeypatch.setattr(cell_blocks, "BLOCK_CHARACTERS", 100)
    assert new_file(data, "x;k\n" + "500;u\n" * 50 + "2.500;u\n")["x"][-1] == 2500


@pytest.mark.parametrize("column", COLUMNS)
def test_the_training_file_reads_again_to_the_last_bit(column):
    text = one_column([*COLUMNS[column], "", "12 furlongs"])
    data = trained(text)
    assert new_file(data, text)["x"] == listed(data.columns["x"])


def test_a_first_row_of_the_model_s_names_is_the_header_though_they_are_numbers():
    data = trained(
        "400,410,420,y\n" + "".join(f"{i % 3},{i % 5},{i % 7},{'pq'[i % 2]}\n" for i in range(20))
    )
    assert new_file(data, "420,410,400\n1,2,3") == {"400": [3], "410": [2], "420": [1]}
    assert new_file(data, "400,2,3\n4,5,6")["400"] == [400, 4]


def test_a_missing_value_in_a_table_of_one_column_is_a_row():
    data = trained(one_column(COLUMNS["score"]))
    assert new_file(data, 'x\n1.0\n""\n\n2\n""\n\n\n')["x"] == [1, None, None, 2, None]
    assert new_file(data, "x\n\n1\n\n2\n")["x"] == [1, 2]  # every line is followed by a blank one


def test_a_row_that_the_model_knows_is_data_and_other_lines_are_reported(caplog):
    caplog.set_level(logging.INFO, "mlpcls")
    lines = [
        "Claims,,",
        "damage,a,b",
        ",mm,mm",
        "mild,,",
        ",,",
        "Second page,,",
        "DAMAGE,A,B",
        "new,1,",
        "total,5,2",
    ]
    assert new_file(trained(DAMAGE), "\n".join(lines))["damage"] == ["mild", "new", "total"]
    assert "line 1, 3, 5, 6, 7." in caplog.text
    assert new_file(trained(DAMAGE.replace("total", "bad")), "damage,a,b\nmild,1,2\nTotal,1,2")[
        "a"
    ] == [1]


def test_a_first_row_of_learnt_categories_is_no_header():
    data = trained("a,b,y\n" + "s,red,p\nm,blue,q\n" * 9)
    assert new_file(data, "s,red\nm,blue")["a"] == ["s", "m"]


def test_titles_and_repeated_headers_never_become_a_class():
    body = "".join(f"{'pq'[i % 2]},{i % 5},{i % 7}\n" for i in range(20))
    page = "Report of 2024,,\ny,a,b\nclass,kg,cm\n" + body
    data = trained(
        page + "North,,\nPage 1, of 2\n" + page + "Subtotal,,61\n" + body + "Total,90,180\n"
    )
    assert (data.classes, len(data.labels)) == (["p", "q"], 60)
    with pytest.raises(
        InputError, match="line 22: the header is repeated with its columns in another order"
    ):
        trained("y,a,b\n" + body + "y,b,a\n" + body)


@pytest.mark.parametrize("target", ["Again", -1])
@pytest.mark.parametrize(
    "cells", [("Tea,,Juice", ",Milk,", "Tea,Milk,"), ("1,2,3", "3,1,2", "2,3,1")]
)
def test_a_header_of_two_rows(cells, target):
    header = "Who,Drinks,,,Age,Again\n,Tea,Milk,Juice,Response,Response\n"
    rows = [
        f"{900 + i},{cells[i % 3]},{('young', 'old')[i % 4 // 2]},{('No', 'Yes')[i % 2]}\n"
        for i in range(30)
    ]
    data = trained(header + "".join(rows), target=target)
    assert data.layout == ["Who", "Tea", "Milk", "Juice", "Age", "Again"]
    assert (data.classes, len(data.labels)) == (["No", "Yes"], 30)
    assert new_file(data, header + rows[0])["Age"] == ["young"]


def test_rows_of_questions_under_a_header_of_codes():
    top = "Q1,Q2,y\nWhich size was it?,Which colour was it?,Again?\n"
    data = trained(top + "s,red,p\nm,blue,q\n" * 15)
    assert data.classes == ["p", "q"]
    assert new_file(data, top + "xl,green,\ns,red,")["Q1"] == ["xl", "s"]


def test_formats_stored_in_format_1_read_as_they_did():
    cells = {
        "x": ["<5", "01234", "2000 g", "3 kg", "4"],
        "born": ["25/03/50", "25/03/69", "25/03/70", "25/03/04", ""],
        "time": ["45:00", "1:20:00", "", "", ""],
    }
    formats = {"x": Format("number", "point", "kg"), "born": Format("date"), "time": Format("date")}
    formats = {name: dataclasses.replace(fmt, version=1) for name, fmt in formats.items()}
    [(_, columns)] = read_with_formats(
        Table("t", list(cells), iter([pl.DataFrame(cells)])), formats, ReadOptions()
    )
    assert listed(columns["x"]) == [None, 1234, None, 3, 4]
    assert listed(columns["born"])[:4] == [days(year, 3, 25) for year in (2050, 2069, 1970, 2004)]
    np.testing.assert_allclose(columns["time"][:2], [45 / 24, 80 / 1440])
    stored = CategoricalFeature("x", {"01": 0, "EU": 1, "": 2})
    assert [stored.code(text) for text in ("NA", "1")] == [2, UNKNOWN]


def test_a_run_in_format_1_keeps_the_rows_and_the_order_that_it_had():
    born = [f"{moment:%Y-%m-%d}" for moment in moments(1960, 1980, 20)]
    rows = [f"25/03/{date[2:4]},{i},{'pq'[i % 2]}\n" for i, date in enumerate(born)]
    now = trained("born,a,y\n" + "".join([*rows[:5], "Second page,,\n", *rows[5:]]), order="born")
    then = load.load_file(spec_of(order="born"), version=1)
    assert (now.row_numbers[-1], then.row_numbers[-1]) == (20, 21)
    assert (now.splits[-1], then.splits[-1]) == (2, 0)  # 1980 was the newest, or came before "2060"


def test_groups_cover_the_test_file_and_repeats_stay_together():
    def table(families):
        rows = [
            f"{1000 + 7 * i:,}".replace(",", " ") + f",{each},{i % 10},{i % 2}\n"
            for i, each in enumerate(families)
        ]
        return "id,family,a,y\n" + "".join(rows)

    trained(table(["F3", "new", "new", "f0"]), "test.csv")
    data = trained(
        table([f"f{i // 2}" for i in range(40)]),
        group="family",
        test_path="test.csv",
        split=(0.8, 0.2, 0),
    )
    *own, shared, new, same, first = data.groups
    assert (shared, first, new) == (own[6], own[0], same)
    assert new not in own
    assert listed(data.written["id"])[-2:] == ["1 014", "1 021"]

    data = trained(table(["f"] * 40), repeats="together")
    assert len(set(zip(data.columns["a"], data.splits, strict=True))) == len(set(data.groups)) == 10
    data = trained(table([f"f{i // 2}" for i in range(40)]), repeats="together", group="family")
    assert len(set(data.groups)) == 5
