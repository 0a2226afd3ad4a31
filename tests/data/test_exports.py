"""Exports of databases, pandas, Excel and Weka are read rightly, and by old models as before."""

import base64
import dataclasses
import json
import logging
import os
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from support import cli, train_table, write_table
from tables import days, listed, moments, new_file, one_column, spec_of, trained, values
from test_sources import CSV, WANTED, columns_of, fitted, zipped

from mlpcls import limits
from mlpcls.data import load
from mlpcls.data.encoding import Encoder, fit_encoder
from mlpcls.data.open_tables import open_training_file
from mlpcls.data.reading import parquet
from mlpcls.data.reading.columns import Format
from mlpcls.data.reading.parsing import read_values
from mlpcls.errors import InputError
from mlpcls.migrations.reader_rules import READER_VERSION

DATES = [moment.replace(hour=0, minute=0) for moment in moments(2021, 2024)]
DAYS = [days(date.year, date.month, date.day) for date in DATES]
FRAME = pd.DataFrame({"a": np.arange(20) / 8, "y": list("pq") * 10})


def encoder_of(data, scaling="robust"):
    return fit_encoder(data, np.arange(len(data.labels)), scaling, "auto")


@pytest.mark.parametrize("placeholder", ["9999-12-31", "0001-01-01", "1900-01-01", "0000-00-00"])
def test_placeholder_dates_leave_the_scale_of_real_ones(placeholder):
    [number] = encoder_of(
        trained(one_column([*(f"{date:%F}" for date in DATES), *[placeholder] * 40]))
    ).numbers
    assert number.center == np.median(DAYS)
    assert number.spread < 600


def test_the_user_s_codes_are_missing_in_training_and_in_new_files():
    cells = ["-999", "-999.0", "Not measured", "1.5", "2.5"] * 4
    data = trained(one_column(cells), missing=[-999, "not measured"])
    assert listed(data.columns["x"])[:4] == [None, None, None, 1.5]
    assert new_file(data, "x;k\n-999,0;u\nnot measured;u\n2,5;u")["x"] == [None, None, 2.5]
    assert columns_of(trained("a,b,y\n" + "9,9,p\n1,1,q\n" * 9, missing={"a": 9})) == {
        "a": [None, 1] * 9,
        "b": [9, 1] * 9,
    }
    data = trained(one_column(["red", "blue", "refused"] * 6), missing="refused")
    stored = Encoder.from_dict(json.loads(json.dumps(dataclasses.asdict(encoder_of(data)))))
    assert new_file(dataclasses.replace(data, formats=stored.formats), "x\nred\nrefused")["x"] == [
        "red",
        "",
    ]
    with pytest.raises(InputError, match="is the target"):
        trained(CSV, missing={"y": "p"})


def test_the_user_s_codes_are_missing_when_a_run_is_reread_and_exported():
    import onnxruntime

    x, kind = [-999.0, 0.5, 2.0, 1.0] * 20, ["red", "refused", "blue", "", "red"] * 16
    table = write_table("t.csv", {"x": x, "kind": kind, "y": [0, 0, 1, 1] * 20})
    run = train_table(table, "dataset.missing=[-999, refused]")
    cli("evaluate", run)
    cli("export", run, "--out", "m.onnx")
    outputs = onnxruntime.InferenceSession("m.onnx").run(
        ["probabilities"],
        {"x": np.array([-999, np.nan]), "kind": np.array(["refused", ""], object)},
    )
    np.testing.assert_allclose(*outputs[0], atol=1e-6)


def test_a_word_that_recurs_is_a_category_and_no_total():
    rows = "".join(
        f"{('Poor', 'Average', 'Good')[i % 3]},{i},{i % 5 or ''},{i % 2}\n" for i in range(30)
    )
    assert len(trained("rating,a,b,y\n" + rows + "Total,435,,15\n").labels) == 30
    assert len(load.load_file(spec_of(), version=2).labels) == 27


def test_dates_in_digits():
    digits = [f"{date:%Y%m%d}" for date in DATES]
    assert values([*digits, "", "0"]) == [*DAYS, None, None]
    assert values([text + "120000" for text in digits]) == [day + 0.5 for day in DAYS]
    for time, part in ((".0", 0), ("12", 0.5), ("1200", 0.5), (" 12:00:00", 0.5), ("T1200", 0.5)):
        assert values([text + time for text in digits]) == [day + part for day in DAYS]
    assert listed(fitted({"x": list(map(int, digits))}, len(digits)).columns["x"]) == DAYS
    assert values(["20211345", *digits] * 3)[:2] == [20211345, int(digits[0])]
    assert values(digits, numeric="x")[0] == int(digits[0])


def test_excel_s_day_numbers_are_read_where_they_fit():
    data = trained(one_column(f"{date:%F}" for date in DATES))
    assert new_file(data, "x\n44851\n44852.5\n2022-10-19")["x"] == [
        days(2022, 10, 17) + n for n in (0, 1.5, 2)
    ]
    with pytest.raises(InputError, match="should hold dates"):
        new_file(data, "x\n2022\n2023")


def test_an_m_before_the_t_is_a_month():
    assert values(["P1M", "PT1M", "P1Y2W", "-P1M1DT12H"] * 5)[:4] == pytest.approx(
        [30.4375, 1 / 1440, 379.25, -31.9375]
    )
    assert read_values(pl.Series(["P1M"]), Format("number", clock="minutes", version=2)) == [
        1 / 1440
    ]


@pytest.mark.parametrize("zone", ["HST", "WIB", "ET", "Asia/Tokyo"])
def test_an_unknown_zone_never_takes_another_s_offset(zone):
    known, unknown = [f"{date:%F} 10:00 EST" for date in DATES], f"2022-01-04 10:00 {zone}"
    data = trained(one_column(known))
    for read in (lambda: values([*known, unknown]), lambda: new_file(data, f"x,k\n{unknown},u")):
        with pytest.raises(InputError, match=f"column 'x': the time zone in '{unknown}'"):
            read()
    stored = dataclasses.replace(data.formats["x"], version=2)
    assert read_values(pl.Series([unknown]), stored) == pytest.approx(
        days(2022, 1, 4, 15), abs=1e-9
    )


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.set_axis([7, 3, 3, 9] * 5),
        FRAME.set_axis(pd.MultiIndex.from_product([["u", "v"], range(10)])),
        FRAME.set_axis([7, 3] * 10).reset_index(),
        FRAME.assign(**{"Unnamed: 0": [7, 3] * 10}),
    ],
)
def test_a_saved_index_is_no_feature(frame):
    data = trained(frame.to_csv())
    assert list(data.columns) == ["a"]
    assert set(data.set_aside.values()) == {"identifier"}
    assert listed(data.written["column_0"])[0] == str(frame.index.get_level_values(0)[0])
    assert "column_0" in trained(frame.to_csv(), categorical="column_0").columns


def test_a_named_index_is_known_by_its_dense_distinct_numbers():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=300), "y": np.repeat([0, 1], 150)}).rename_axis(
        "sample"
    )
    assert encoder_of(trained(frame.sample(frac=0.7, random_state=0).to_csv())).dropped == {
        "sample": "identifier"
    }
    for measured in (rng.integers(300, size=300), 1700 + rng.permutation(300)):
        assert not encoder_of(
            trained(frame.set_axis(pd.Index(measured, name="x")).to_csv())
        ).dropped


def test_parquet_as_pandas_writes_it():
    seen = pl.Series(range(20)).cast(pl.Datetime("ms", "Israel"))
    metadata = {
        "index_columns": ["name"],
        "columns": [{"field_name": "zone", "pandas_type": "categorical"}],
    }
    frame = pl.DataFrame(
        {"zone": [7, 12] * 10, "seen": seen, "y": [0, 1] * 10, "name": [5, 2] * 10}
    )
    frame.write_parquet("t.parquet", metadata={"pandas": json.dumps(metadata)})
    schema = pl.read_parquet_metadata("t.parquet")["ARROW:schema"].encode()
    # Polars can't write a zone that is an offset, so one is put in place of a name.
    with_offset = base64.b64encode(base64.b64decode(schema).replace(b"Israel", b"+05:30"))
    data = trained(Path("t.parquet").read_bytes().replace(schema, with_offset), "offset.parquet")
    assert (data.set_aside, listed(data.columns["zone"])[0]) == ({"name": "identifier"}, "7")
    assert (data.columns["seen"][0], data.formats["seen"].zone_hours) == (0, 5.5)


@pytest.mark.parametrize("users_value", [None, "0"])
def test_reading_parquet_leaves_the_environment_as_it_was(monkeypatch, users_value):
    monkeypatch.delenv(parquet.ALLOW_ANY_ZONE, raising=False)
    if users_value is not None:
        monkeypatch.setenv(parquet.ALLOW_ANY_ZONE, users_value)
    pl.DataFrame({"x": range(20), "y": [0, 1] * 10}).write_parquet("t.parquet")
    before = dict(os.environ)

    table = open_training_file(spec_of("t.parquet"), READER_VERSION)
    assert len(next(table.chunks)) == 20
    assert dict(os.environ) == before  # also while a table is still open

    with pytest.raises(InputError, match="can't be read as Parquet"):
        trained(Path("t.parquet").read_bytes()[:50], "cut.parquet")
    assert dict(os.environ) == before


@pytest.mark.parametrize(
    "odd", [['"no" she said', 'a 5" nail'], ['"never closed', 'never opened"'], ['"', '""x']]
)
def test_quotes_in_tab_separated_text_are_text(odd):
    texts = ["plain", odd[0], "plain", odd[1]] * 5
    lines = "".join(f"{'pq'[i % 2]}\t{text}\n" for i, text in enumerate(texts))
    assert listed(trained("y\tx\n" + lines).columns["x"]) == texts


def test_tab_separated_text_that_is_quoted():
    texts = ["a\tb", "two\nlines", 'said "no"', "plain"] * 5
    assert (
        listed(trained(FRAME.assign(a=texts).to_csv(sep="\t", index=False)).columns["a"]) == texts
    )


ARFF = """@relation r % of leaves
@attribute "a b" REAL
@attribute seen date "dd.MM.yyyy 'at' HH:mm"
@attribute note string
@attribute y{oak, 'red ash'} % two kinds
@data
""" + (
    """1.5, '02.03.2020 at 12:00', "50% \\"dry\\"", oak % checked
?  ?  'it\\'s'\t"red ash", {2}
"""
    * 5
)


def test_arff_by_its_specification():
    data = trained(ARFF)
    wanted = {
        "a b": [1.5, None],
        "seen": [days(2020, 3, 2, 12), None],
        "note": ['50% "dry"', "it's"],
    }
    assert (columns_of(data), data.classes) == (
        {name: two * 5 for name, two in wanted.items()},
        ["oak", "red ash"],
    )
    for row, name in (("1,?,x,elm", "y"), ("one,?,x,oak", "a b"), ("1,2020-03-02,x,oak", "seen")):
        with pytest.raises(InputError, match=f"line 17: .* doesn't fit the attribute '{name}'"):
            trained(ARFF + row)


def test_odd_json_values(monkeypatch):
    lines = [
        json.dumps({"note": "cut \ud83d", "size": {"w": i} if i else None, "y": i % 2})
        for i in range(30)
    ]
    data = trained("\n".join([*lines, '{"size": {"w": %s}, "y": 1}' % ("9" * 5000)]))
    assert columns_of(data) == {
        "note": ["cut ?"] * 30 + [""],
        "size.w": [None, *range(1, 30), None],
    }
    assert new_file(data, '{"note": "x", "size": null}') == {"note": ["x"], "size.w": [None]}
    with pytest.raises(InputError, match="characters in a cell"):
        new_file(data, json.dumps({"note": "x" * 100_001, "size": None}))
    monkeypatch.setattr(limits, "LINE_CHARACTERS", 30)
    with pytest.raises(InputError, match="a line is past the limit"):
        new_file(data, lines[0])


@pytest.mark.parametrize("indent", [0, 2])
@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "values"])
def test_pandas_other_json_layouts_are_refused_by_name(orient, indent):
    with pytest.raises(InputError, match='orient="records"'):
        trained(FRAME.to_json(orient=orient, indent=indent))


def test_a_zip_file_s_table_is_named_and_may_be_about_licences(caplog):
    caplog.set_level(logging.INFO, "mlpcls")
    assert columns_of(trained(zipped({"licences.csv": CSV, "LICENSE.txt": "Free"}))) == WANTED
    assert columns_of(trained(zipped({"licences.txt": CSV, "README.md": "Free"}))) == WANTED
    assert "read licences.csv" in caplog.text
    with pytest.raises(InputError, match=r"licences\.csv, other\.csv"):
        trained(zipped({"licences.csv": CSV, "other.csv": CSV}))


def test_chart_sheets_are_passed_over():
    with xlsxwriter.Workbook("t.xlsx") as book:
        chart = book.add_chart({"type": "line"})
        chart.add_series({"values": "=Data!$A$2:$A$9"})
        book.add_chartsheet().set_chart(chart)
        sheet = book.add_worksheet("Data")
        for j, name in enumerate(FRAME):
            sheet.write_column(0, j, [name, *FRAME[name]])
    assert columns_of(load.load_file(spec_of("t.xlsx"))) == {"a": list(FRAME["a"])}


def test_names_match_across_spaces_and_underscores_where_only_one_fits():
    data = trained("MonthlyCharges,a_b,ab,y\n" + "1,2,3,p\n4,5,6,q\n" * 9)
    assert new_file(data, "Monthly Charges,ab,A B\n1,3,2") == {
        "MonthlyCharges": [1],
        "a_b": [2],
        "ab": [3],
    }
    for header in ("monthly_charges,ab,c", "monthly_charges,a_b,ab,Monthly Charges"):
        with pytest.raises(InputError, match="missing 1 column"):
            new_file(data, header + "\n1" + ",2" * header.count(","))


@pytest.mark.parametrize("line", ["-,-", "-----,---", "-----+-----", "===,==="])
def test_a_line_of_dashes_is_no_row(line):
    assert new_file(trained(CSV), f"a,kind\n{line}\n1,é\n-,-\n")["a"] == [1, None]
