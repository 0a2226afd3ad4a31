"""Files as people save them give what a clean file gives, or a message that names the cause."""

import csv
import datetime
import gzip
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from support import as_text_cell, cli, pets, read, refusal, summary, train_table, write_table

from mlpcls import limits
from mlpcls.data.reading import cell_blocks, sampling
from mlpcls.errors import InputError
from mlpcls.prediction.model_file import load_classifier

TABLE = pets(24)
LINES = [",".join(map(str, row)) for row in [list(TABLE), *zip(*TABLE.values(), strict=True)]]
CLEAN = "\n".join(LINES) + "\n"
SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "doubled tabs": CLEAN.replace(",", "\t").replace("\tred", "\t\tred"),
    "aligned with spaces": "\n".join(
        "".join(f"{cell:>8}" for cell in line.split(",")) for line in LINES
    ),
    "pipes": CLEAN.replace(",", "|"),
    "padding": CLEAN.replace(",", " , "),
    "padded quotes": "\n".join('"' + line.replace(",", '" , "') + '"' for line in LINES),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank rows": "\n\n" + CLEAN.replace("dog\n", "dog\n\n,,,\n  \n"),
    "title": "Pets of 2024\nExported by:,someone\n\n" + CLEAN,
    "padded title": "Pets of 2024,,,\n,,,\n" + CLEAN,
    "long preamble": "A note, on the pets\n" * 90 + CLEAN.replace(",", ";"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "units row": "\n".join([LINES[0], "kg,cm,,", *LINES[1:]]),
    "two header rows": "X1,X2,X3,Y\n" + CLEAN,
    "total and note": CLEAN + "Total,3.5,,\nSource: a survey,,,\n",
    "two files joined": "\n".join([*LINES[:9], LINES[0], *LINES[9:]]),
}


def written(text, name="t.csv"):
    Path(name).write_bytes(text.encode())
    return name


def read_cells(cells, *assignments):
    return read(
        write_table("t.csv", {"x": cells, "y": ["p", "q"] * (len(cells) // 2)}), *assignments
    )["x"]


def read_labels(labels, *assignments):
    return read(
        write_table("t.csv", {"x": np.linspace(0, 1, len(labels)), "y": labels}), *assignments
    )["y"]


@pytest.mark.parametrize("way", SAVED)
def test_a_file_reads_like_the_clean_one(way):
    assert read(written(SAVED[way])) == TABLE


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        *((name, ("是", "否")) for name in ("utf-8", "utf-8-sig", "utf-16")),
        *(
            ("cp1252", pair)
            for pair in [
                ("café", "thé"),
                ("niño", "señora"),
                ("très", "où"),
                ("São", "não"),
                ("5 €", "9 €"),
            ]
        ),
        ("cp1251", ("кошка", "собака")),
    ],
)
def test_encodings(encoding, labels):
    assert read(write_table("t.csv", table := pets(24, labels), encoding)) == table


def test_an_accent_far_down_a_long_file_and_a_quote_across_blocks(monkeypatch):
    monkeypatch.setattr(cell_blocks, "BLOCK_CHARACTERS", 700)
    monkeypatch.setattr(sampling, "SAMPLE_CELLS", 100)
    monkeypatch.setattr(sampling, "MAX_KEPT_SAMPLES", 1)
    table = pets(3_000)
    table["colour"] = [
        *(f"{name}\nor so" for name in table["colour"][:-2]),
        "café crème",
        "café crème",
    ]
    assert read(write_table("t.csv", table, "cp1252")) == table


def test_gzip_parquet_and_the_excel_sheet_that_holds_the_target():
    Path("t.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    pl.DataFrame(TABLE).write_parquet("t[1].parquet")
    with xlsxwriter.Workbook("t.XLSX") as book:
        book.add_worksheet("Read me").write_column(0, 0, ["Columns", "a", "y"])
        sheet = book.add_worksheet("Data")
        sheet.write(0, 1, "A title")
        for j, (name, values) in enumerate(TABLE.items()):
            sheet.write_column(2, j + 1, [name, *values])
    assert (
        read("t.csv.gz")
        == read("t[1].parquet")
        == read("t.XLSX")
        == read("t.XLSX", target="-1")
        == TABLE
    )
    assert "Did you mean 'Data'" in refusal(
        "train", "t.XLSX", "--target", "y", "--set", "dataset.sheet=data1"
    )


def test_two_sheets_that_both_fit_are_not_guessed_between():
    with xlsxwriter.Workbook("t.xlsx") as book:
        for name in ("2023", "2024"):
            sheet = book.add_worksheet(name)
            for j, (title, values) in enumerate(TABLE.items()):
                sheet.write_column(0, j, [title, *values])
    assert "dataset.sheet" in refusal("train", "t.xlsx", "--target", "y")
    assert read("t.xlsx", "dataset.sheet=2024") == TABLE


def test_headers_that_are_missing_short_or_numbers():
    assert list(read(written("\n".join(LINES[1:])), target="-1").values()) == list(TABLE.values())
    assert list(read(written("\n".join(["0,1,2,3", *LINES[1:]])), target="3").values()) == list(
        TABLE.values()
    )
    assert list(
        read(written("\n".join(["400,410,hue,kind", *LINES[1:]])), target="-1").values()
    ) == list(TABLE.values())
    assert read(written(CLEAN.replace(",y\n", ",'Y'\n")))["'Y'"] == TABLE["y"]
    from_r = read(
        written(
            "\n".join([LINES[0], *(f"r{i},{line}" for i, line in enumerate(LINES[1:]))]).replace(
                ",", " "
            )
        )
    )
    assert from_r == TABLE
    words = [line.split(",", 2)[2] for line in LINES]
    assert (
        len(read(written("\n".join(words)), target="-1")["y"])
        == len(read(written("\n".join(words[1:])), target="-1")["column_1"])
        == 24
    )


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (
            ["1", "", "NA", "N/A", "?", "NaN", "null", " ", "inf", "-Infinity", "#DIV/0!", "2.5"],
            [1, *[None] * 10, 2.5],
        ),
        (
            ["1,234.5", "$12", "(3)", "4-", "−5", "１２", "1e3", "5.-"],
            [1234.5, 12, -3, -4, -5, 12, 1000, 5],
        ),
        (["1.234,5", "0,5", "1 000", "2.000", "3 €", "7"], [1234.5, 0.5, 1000, 2000, 3, 7]),
        (["5 kg", "6.5 kg", "7kg", "", "8 kg", "9 kg"], [5, 6.5, 7, None, 8, 9]),
        (["1,234", "2,500"] * 3, [1234, 2500] * 3),
        ([*map(str, range(19)), "about 3"], [*range(19), None]),
        (["2", "3", "4", "5more"] * 3, ["2", "3", "4", "5more"] * 3),
        (["A11", "A12", "None"] * 2, ["A11", "A12", "None"] * 2),
    ],
)
def test_numbers_as_people_write_them(cells, values):
    assert read_cells(cells) == values


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d %b %Y",
        "%B %d, %Y",
        "%Y-%m-%dT%H:%M:%SZ",
        "%m/%d/%Y %I:%M %p",
    ],
)
def test_dates_become_days(pattern):
    moments = [
        datetime.datetime(2021, 1, 3, 18) + datetime.timedelta(days=17 * i) for i in range(8)
    ]
    days = [
        (moment - datetime.datetime(1970, 1, 1)).days + 0.75 * ("%M" in pattern)
        for moment in moments
    ]
    assert read_cells([moment.strftime(pattern) for moment in moments]) == pytest.approx(
        days, abs=1e-6
    )


def test_what_is_ambiguous_names_the_key_that_settles_it():
    with pytest.raises(InputError, match=r"dataset\.dayfirst"):
        read_cells(["01/02/1970", "03/01/1970"] * 3)
    assert read_cells(["01/02/1970", "03/01/1970"] * 3, "dataset.dayfirst=true") == [31, 2] * 3
    written("x\ty\n" + "1,234\tp\n2,500\tq\n" * 3)
    assert "dataset.decimal" in refusal("train", "t.csv", "--target", "y")
    assert read("t.csv", "dataset.decimal=comma")["x"] == [1.234, 2.5] * 3
    assert read(written("a;b;y\n" + "1,5;2,25;ja\n2,5;1,234;nein\n" * 3)) == {
        "a": [1.5, 2.5] * 3,
        "b": [2.25, 1.234] * 3,
        "y": ["ja", "nein"] * 3,
    }


def test_stray_spellings_merge_but_genotypes_and_letters_do_not():
    assert (
        read_labels(["Yes", "Yes", "yes ", "YES.", "No", "No", "no", "No"])
        == ["Yes"] * 4 + ["No"] * 4
    )
    assert read_labels(["1", "1", "1.0", "2", "2", "10"]) == ["1", "1", "1", "2", "2", "10"]
    for distinct in (["AA", "Aa", "aa"] * 3, ["a", "A", "b", "B"] * 3):
        assert read_labels(distinct) == distinct
    ambiguous = ["Co", "CO", "Ni"] * 3
    with pytest.raises(InputError, match=r"dataset\.spellings"):
        read_labels(ambiguous)
    assert [
        len(set(read_labels(ambiguous, f"dataset.spellings={rule}"))) for rule in ("keep", "merge")
    ] == [3, 2]


def test_missing_labels():
    assert read_labels(["1", "2", "", "NA", "?"] * 3) == ["1", "2"] * 3
    assert (
        "skipped 9 rows"
        in cli("train", "t.csv", "--target", "y", "--set=epochs=1", "--no-plots", "--quiet").stderr
    )
    with pytest.raises(InputError, match=r"dataset\.gap_labels"):
        read_labels(regions := ["EU", "NA", "Asia"] * 3)
    assert read_labels(regions, "dataset.gap_labels=keep") == regions
    assert read_labels(regions, "dataset.gap_labels=skip") == ["EU", "Asia"] * 3


@pytest.mark.parametrize(
    ("labels", "reason"),
    [
        (np.linspace(0, 1, 50), "a measurement"),
        (np.random.default_rng(0).normal(40, 12, 2_000).astype(int), "a measurement"),
        ([f"u{i}" for i in range(50)], "an identifier"),
        (["same"] * 9, "only one class"),
    ],
)
def test_a_target_that_is_no_class_is_refused(labels, reason):
    with pytest.raises(InputError, match=reason):
        read_labels(labels)


def test_many_numbered_classes_are_classes():
    assert len(set(read_labels(list(range(100)) * 8))) == 100


def test_identifiers_and_constants_are_dropped_but_measurements_stay():
    rng, n = np.random.default_rng(0), 120
    table = pets(n) | {
        "": range(1, n + 1),
        "CustomerID": rng.permutation(9_000)[:n],
        "email": [f"u{i}@example.org" for i in range(n)],
        "remark": [f"it was seen on day {i} by the gate" for i in range(n)],
        "site": ["one"] * n,
        "blank": [""] * n,
        "income": rng.permutation(90_000)[:n],
        "paid": rng.permutation(n),
        "zip": rng.choice([10115, 80331], n),
    }
    features = summary(train_table(write_table("t.csv", table), "dataset.categorical=zip"))[
        "features"
    ]
    assert features == {
        "numeric": ["a", "b", "income", "paid"],
        "categorical": ["colour", "zip"],
        "text": ["remark"],
        "vectors": [],
        "dropped": ["column_4", "CustomerID", "email", "site", "blank"],
    }


def test_a_column_of_many_categories_is_learnt_without_one_hot():

    shop = np.random.default_rng(0).integers(300, size=4_000)
    run = train_table(write_table("t.csv", {"shop": [f"s{i}" for i in shop], "y": shop % 2}))
    assert load_classifier(run / "model.safetensors").ensembles[0].architecture.widths[0] < 20
    assert summary(run)["test"]["accuracy"] > 0.95


def test_tiny_classes_survive_five_folds_and_are_named():
    table = pets(200)
    table["y"][:3] = ["lone", "pair", "pair"]
    result = cli(
        "train",
        write_table("t.csv", table),
        "--target=y",
        "--set=folds=5",
        "--set=epochs=3",
        "--no-plots",
        "--out=run",
    )
    assert "'lone' (1), 'pair' (2)" in result.stderr
    assert all(each["rows"] for each in summary(Path("run"))["train"]["per_class"].values())
    assert summary(Path("run"))["classes"] == ["cat", "dog", "lone", "pair"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", b"", "empty"),
        ("t.csv", b"a,y\n", "no rows"),
        ("t.csv", (CLEAN + "1,2,red,cat,extra\n").encode(), "line 26: 5 cells"),
        ("t.csv", CLEAN.replace(LINES[5], "1,red,cat").encode(), "line 6: 3 cells"),
        ("t.csv", CLEAN.replace(LINES[5], '1,2,red,"cat').encode(), "line 6: a quote"),
        ("t.csv", CLEAN.replace("a,b", "y,b").encode(), "two columns are named 'y'"),
        ("t.csv", CLEAN.replace(",y\n", ",yy\n").encode(), "Did you mean 'yy'"),
        ("t.csv", CLEAN.replace("red", "r" * 200_000, 1).encode(), "characters in a cell"),
        ("t.csv", (b"y" + b",x" * 100_001 + b"\n") * 3, "columns"),
        ("t.csv", b"y\n" + b"a\nb\n" * 9, "No column is left"),
        ("t.csv", b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 9, "not a text table"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:-30], "cut short"),
        ("t.xlsx", b"PK\3\4 and no more", "spreadsheet"),
        ("t.parquet", b"PAR1 and no more", "Parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused(name, content, cause):
    Path(name).write_bytes(content)
    assert cause in refusal("train", name, "--target", "y")


def test_limits_on_rows_classes_and_unpacked_size(monkeypatch):
    write_table("classes.csv", {"x": range(6_000), "y": [f"k{i % 1_200}" for i in range(6_000)]})
    assert "classes: 1,200 is past the limit" in refusal("train", "classes.csv", "--target", "y")
    with xlsxwriter.Workbook("far.xlsx") as book:
        book.add_worksheet().write_row(0, 0, ["x", "y"])
        book.worksheets()[0].write(1_000_000, 16_000, 1)
    assert "cells in a sheet" in refusal("train", "far.xlsx", "--target", "y")
    monkeypatch.setattr(limits, "ROWS", 20)
    assert "rows to train on" in refusal("train", written(CLEAN), "--target", "y")
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 10_000)
    Path("t.csv.gz").write_bytes(gzip.compress(CLEAN.encode() * 100))
    with zipfile.ZipFile("t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", " " * 20_000)
    assert all(
        "unpacked bytes" in refusal("train", name, "--target", "y")
        for name in ("t.csv.gz", "t.xlsx")
    )


words = st.text("abcé是 ,;|\t\"'\n=+-@$", min_size=1, max_size=8).map(
    lambda text: f"{text.strip()}word".strip()
)
numbers = st.none() | st.floats(-1e9, 1e9).map(lambda x: round(x, 2)) | st.integers(-999, 999)


@settings(max_examples=150)
@given(
    st.lists(st.tuples(numbers, words), min_size=8, max_size=20),
    st.sampled_from([",", ";", "\t", "|"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([".", ","]),
)
def test_any_table_in_any_dialect_reads_back_the_same(
    rows, separator, quoting, ending, encoding, mark
):
    x, text = map(list, zip(*rows, strict=True))
    labels = (["p", "q"] * 10)[: len(rows)]
    cells = {
        "x": ["" if each is None else str(each).replace(".", mark) for each in x],
        "text": map(as_text_cell, text),
        "y": labels,
    }
    write_table(
        "t.csv", cells, encoding, delimiter=separator, quoting=quoting, lineterminator=ending
    )
    assert read("t.csv") == {"x": x, "text": text, "y": labels}
