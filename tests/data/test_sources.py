"""Other formats, encodings and data frames give what a clean CSV file gives."""

import csv
import datetime
import io
import json
import weakref
import zipfile
from concurrent.futures import Future
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from support import make_config
from tables import days, listed, spec_of, trained

from mlpcls.background import SameProcess
from mlpcls.config.schema import ReadOptions
from mlpcls.data import load
from mlpcls.data.known_formats import read_with_formats
from mlpcls.data.reading import cell_blocks
from mlpcls.data.reading.frames import frame_table
from mlpcls.data.reading.table_file import TableFile
from mlpcls.errors import InputError
from mlpcls.migrations import format_1_runs

ROWS = [{"a": i / 8, "kind": ("it's, so", "é")[i % 3 > 0], "y": "pq"[i % 2]} for i in range(20)]
WANTED = {name: [row[name] for row in ROWS] for name in ("a", "kind")}
CSV = pl.DataFrame(ROWS).write_csv()
ARFF = (
    "% a, b\n@RELATION t\n@attribute 'a' numeric\n@attribute kind string\n"
    "@attribute y {p,q}\n@data\n"
    + "".join(
        "{a}, '{kind}',{y}\n".format(**row | {"kind": row["kind"].replace("'", "\\'")})
        for row in ROWS
    )
)


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def columns_of(data):
    return {name: listed(column) for name, column in data.columns.items()}


FILES = {
    "t.jsonl": "\n".join(map(json.dumps, ROWS)),
    "t.json": json.dumps(ROWS, indent=1),
    "t.arff": ARFF,
    "t.zip": zipped({"data/t.csv": CSV, "README.txt": "About", "__MACOSX/._t.csv": ""}),
}


@pytest.mark.parametrize("name", FILES)
def test_other_formats(name):
    data = trained(FILES[name], name)
    assert (columns_of(data), data.classes) == (WANTED, ["p", "q"])


def test_json_records_may_nest_and_differ_in_their_keys():
    rows = [
        {"size": {"w": i}, "tags": ["a"], "y": i % 2} | ({"late": 2.5} if i > 5 else {})
        for i in range(20)
    ]
    data = trained("\n".join(map(json.dumps, rows)))
    assert columns_of(data) == {"size.w": list(range(20)), "late": [None] * 6 + [2.5] * 14}
    assert data.set_aside == {"tags": "lists or records"}


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, ["column_0", "column_1"]),
        ({"header": "a b y"}, ["a", "b"]),
        ({"header": "Made in 2024\na,b,y", "delimiter": ",", "footer": "the end"}, ["a", "b"]),
        ({"header": "two sizes and a label", "fmt": "%f"}, ["column_0", "column_1"]),
    ],
)
def test_what_numpy_savetxt_writes(options, names):
    array = np.column_stack([np.arange(20) / 4, -np.arange(20), np.arange(20) % 2])
    np.savetxt(text := io.StringIO(), array, **options)
    data = trained(text.getvalue(), target=-1)
    assert (columns_of(data), data.classes) == (
        dict(zip(names, array.T[:2].tolist(), strict=True)),
        ["0", "1"],
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("+1 1:0.5 3:1\n-1 2:0.25\n" * 5, "LIBSVM"),
        (zipped({"a.csv": CSV, "b.csv": CSV}), "a.csv, b.csv"),
        (zipped({"a.csv": CSV})[:-40], "damaged"),
        ('{"a": 1, "y": 1}\n{"a": ', "line 2"),
        (ARFF + "{0 1.5, 2 p}\n", "sparse ARFF"),
        (ARFF + "1.5,p\n", "line 27: 2 values"),
        (("a,b,y\n" + "0.25,-1.5,是\n1.75,-0.5,否\n" * 20).encode("gbk"), r"dataset\.encoding"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(content, cause):
    with pytest.raises(InputError, match=cause):
        trained(content)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp949", "금액 지점 서울 부산 유지 해지"),
        ("big5", "金額 分店 台北 高雄 續約 解約"),
        ("gbk", "金额 分店 北京 上海 续约 解约"),
        ("cp932", "金額 支店 東京 大阪 はい いいえ"),
        ("cp1254", "tutar şube İstanbul Muğla kaldı ayrıldı"),
    ],
)
def test_encodings_of_other_scripts(encoding, words):
    amount, branch, *values = words.split()
    rows = [f"{i / 4},{values[i % 3 > 0]},{values[2 + i % 2]}\n" for i in range(40)]
    data = trained(f"{amount},{branch},y\n{''.join(rows)}".encode(encoding))
    assert (data.layout, set(data.classes)) == ([amount, branch, "y"], set(values[2:]))


def test_a_run_in_format_1_finds_its_encoding_by_its_own_words():
    Path("t.csv").write_bytes("a,y\n1,是\n2,否\n".encode("gbk"))
    classifier = SimpleNamespace(
        classes=["是", "否"], encoder=SimpleNamespace(categories=[], layout=["a", "y"])
    )
    assert (
        format_1_runs.with_encoding(make_config("t.csv", target="y"), classifier).dataset.encoding
        == "gb18030"
    )


@settings(max_examples=60)
@given(
    st.lists(st.lists(st.text('a ,"\né', max_size=4), max_size=4), min_size=1, max_size=8),
    st.integers(5, 60),
)
def test_splitting_agrees_with_the_csv_module(rows, block_size):
    with Path("t.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cell_blocks, "BLOCK_CHARACTERS", block_size)
        blocks = list(cell_blocks.text_blocks(TableFile(Path("t.csv")), "utf-8", ","))
    assert [row for block in blocks for row in block.rows(range(len(block.lines)))] == [
        [cell.strip() for cell in row] for row in rows
    ]
    heights = [1 + "".join(row).count("\n") for row in rows]
    assert [line for block in blocks for line in block.lines] == np.cumsum(
        [1, *heights[:-1]]
    ).tolist()


def test_merged_cells_hold_their_value_and_hidden_sheets_are_no_candidates():
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet, hidden = book.add_worksheet("Data"), book.add_worksheet("Old")
        hidden.hide()
        for i, row in enumerate([["u", "y"], *([i, i % 2] for i in range(200))]):
            hidden.write_row(i, 0, row)
        sheet.merge_range(1, 1, 1, 3, "A title")
        sheet.write_row(2, 1, ["site", "a", "y"])
        for i in range(20):
            sheet.write_row(3 + i, 2, [i, "pq"[i % 2]])
        sheet.merge_range(3, 1, 12, 1, "north")
        sheet.merge_range(13, 1, 22, 1, "south")
    assert columns_of(load.load_file(spec_of("t.xlsx"))) == {
        "site": ["north"] * 10 + ["south"] * 10,
        "a": [*range(20)],
    }
    assert load.load_file(spec_of("t.xlsx"), version=1).layout == ["u", "y"]


def test_parquet_with_periods_lists_bytes_and_no_name():
    months = pl.Series("month", range(600, 620)).ext.to(
        pl.Extension("pandas.period", pl.Int64, '{"freq": "M"}')
    )
    frame = pl.DataFrame(
        {
            "tags": [["a"]] * 20,
            "photo": [b"x"] * 20,
            "": range(20),
            "y": [0, 1] * 10,
            "month": months,
        }
    )
    frame.write_parquet("t.parquet")
    data = load.load_file(spec_of("t.parquet"))
    assert data.set_aside == {"tags": "lists or records", "photo": "binary data"}
    assert (data.columns["month"][1], data.columns["column_2"][1]) == (days(2020, 2, 1), 1)


def fitted(X, n=20):
    return load.load_table(
        lambda: frame_table(X), spec_of("X"), "target", (["p", "q"], np.arange(n) % 2)
    )


FRAME = pd.DataFrame(
    {
        400: np.arange(20) + 0.125,
        "zone": pd.Categorical([7, None, 12, 7] * 5),
        "member": [True, False] * 10,
        "visits": pd.array([None, 2] * 10),
        "wait": pd.to_timedelta(np.arange(20) + 36, "h"),
        "seen": pd.date_range("2020-03-04 15:00", periods=20, tz="Europe/Paris"),
        "note": [" a", None] * 10,
    }
)
FIRST_TWO = {
    "400": [0.125, 1.125],
    "zone": ["7", ""],
    "member": ["true", "false"],
    "visits": [None, 2],
    "wait": [1.5, 37 / 24],
    "seen": [days(2020, 3, 4, 14), days(2020, 3, 5, 14)],
    "note": ["a", ""],
}


def test_a_frame_s_own_types_are_evidence():
    data = fitted(FRAME)
    assert {name: cells[:2] for name, cells in columns_of(data).items()} == FIRST_TWO
    assert (data.declared, data.layout[-1], data.formats["seen"].zone_hours) == (
        {"zone"},
        "target",
        1,
    )


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame[frame.columns[::-1]],
        lambda frame: frame.to_dict("records"),
        lambda frame: frame.to_dict("list"),
        lambda frame: pl.DataFrame(
            FIRST_TWO
            | {
                "zone": [7, None],
                "member": [True, False],
                "wait": [datetime.timedelta(hours=hours) for hours in (36, 37)],
                "seen": [datetime.datetime(2020, 3, day, 15) for day in (4, 5)],
            }
        ),
    ],
    ids=["reordered", "records", "columns", "polars"],
)
def test_every_form_of_a_frame_reads_alike(convert):
    [(_, columns)] = read_with_formats(
        frame_table(convert(FRAME.head(2))), fitted(FRAME).formats, ReadOptions()
    )
    for name, wanted in FIRST_TWO.items():
        assert listed(columns[name]) == pytest.approx(wanted, abs=1e-9)


def test_one_record_and_arrays():
    [(_, columns)] = read_with_formats(
        frame_table({"a": 3, "kind": "é"}), trained(CSV).formats, ReadOptions()
    )
    assert {name: listed(column) for name, column in columns.items()} == {"a": [3], "kind": ["é"]}
    assert columns_of(fitted([[i, "ab"[i % 2]] for i in range(20)]))["column_0"] == list(range(20))
    with pytest.raises(InputError, match="rows and columns"):
        frame_table(np.zeros(3))


def test_loading_gives_a_future_and_keeps_no_reference_to_the_columns():
    Path("t.csv").write_text(CSV, encoding="utf-8")
    future = load.submit_loading(spec_of(), SameProcess())
    assert isinstance(future, Future)
    assert listed(future.result().columns["a"]) == WANTED["a"]

    column = weakref.ref(future.result().columns["a"])
    del future
    assert column() is None


def test_a_file_that_cannot_be_loaded_is_refused_before_its_result_is_asked_for():
    with pytest.raises(InputError, match="no such file"):
        load.submit_loading(spec_of("absent.csv"), SameProcess())
