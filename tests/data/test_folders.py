"""Folders as tables of files: their classes, their splits, and what is skipped."""

import logging
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image
from support import cli, make_config, predict, read, summary, train

import mlpcls
from mlpcls.data.load import load_file
from mlpcls.data.reading.columns import Text
from mlpcls.data.splits import TEST
from mlpcls.errors import InputError

N_FILES = 6  # in each folder
QUICK = ("preset=textbook", "epochs=20")


def load(path, *assignments, target=None, **options):
    return load_file(make_config(path, *assignments, target=target).dataset, **options)


def cells(column):
    return [column.values[code] for code in column.codes]


def write_image(path, seed, brightness=0):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(seed).integers(100, size=(4, 4), dtype=np.uint8) + brightness
    Image.fromarray(pixels).save(path)


def write_layout(layout):
    """Write an image at each path that ends in .png, and several into each other path."""
    for position, path in enumerate(layout.split()):
        files = [path] if path.endswith(".png") else [f"{path}/{i}.png" for i in range(N_FILES)]
        for i, file in enumerate(files):
            write_image(f"d/{file}", seed=[position, i])


def write_rows(path, rows, columns=("a", "b", "y")):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    values = {name: [row + 0.5 for row in rows] for name in columns}
    if "y" in columns:
        values["y"] = [row % 2 for row in rows]
    pl.DataFrame(values).write_csv(path)


@pytest.mark.parametrize(
    ("layout", "classes", "tested", "skipped"),
    [
        ("cat dog", "cat dog", "", ""),
        ("x/pets/cat x/pets/dog docs/logo.png", "cat dog", "", "docs/logo.png"),
        ("cat cat/more dog/a dog/b", "cat dog", "", ""),
        ("cat/images dog/images", "cat dog", "", ""),
        ("train/cat train/dog test/cat test/dog top.png", "cat dog", "test", "top.png"),
        ("a_train/a_train/x a_train/a_train/y a_test/a_test/x a_new", "x y", "a_test", "a_new"),
        ("x/Training/a x/Training/b x/Val2017/a x/Val2017/b", "a b", "Val2017", ""),
        ("train/a train/b valid/a valid/b test/unknown", "a b", "valid", "test/unknown"),
        ("train/a train/b valid/a valid/b test/a test/b", "a b", "test", ""),
        ("train/a train/b test/test", "a b", "", "test/test"),
        ("cat/train dog/train cat/test dog/test", "cat dog", "test", ""),
        ("bus car train", "bus car train", "", ""),
        ("valid invalid", "invalid valid", "", ""),
        ("train/bus train/train test/bus test/train", "bus train", "test/", ""),
    ],
)
def test_classes_and_splits_follow_the_folders(layout, classes, tested, skipped, caplog):
    write_layout(layout)
    data = load("d", "dataset.repeats=apart")
    files = cells(data.written["file"])
    assert data.classes == classes.split()
    for file, label in zip(files, data.labels, strict=True):
        assert data.classes[label] in file.split("/")

    on_disk = {path.relative_to("d").as_posix() for path in Path("d").rglob("*.png")}
    left_out = {file for file in on_disk if skipped and file.startswith(skipped)}
    assert set(files) == on_disk - left_out
    assert skipped in caplog.text
    if tested:
        assert (data.splits == TEST).tolist() == [tested in file for file in files]


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("1.png 2.png", "not in a subfolder for each class"),
        ("train test new", "not in a subfolder for each class"),
        ("lernen/a lernen/b pruefen/a pruefen/b", "could be lernen, pruefen, or .*: a, b"),
        ("a b copy/a copy/b", "could be a, b, copy"),
        ("train/a train/b test/a test/c", "labels that training never saw: c"),
    ],
)
def test_an_unclear_layout_is_refused(layout, message):
    write_layout(layout)
    with pytest.raises(InputError, match=message):
        load("d")


def test_the_plan_says_what_was_found_and_what_was_skipped(caplog):
    write_layout("train/a train/b test/a")
    Image.open("d/train/a/0.png").save("d/train/a/web.jfif", "JPEG")
    Path("d/train/a/phone.heic").write_bytes(b"?")
    Path("d/train/b/empty.jpg").touch()
    Path("d/train/b/cut.png").write_bytes(Path("d/train/b/0.png").read_bytes()[:50])
    Path("d/README.md").touch()
    with caplog.at_level(logging.INFO):
        data = load("d")
    assert len(data.labels) == 3 * N_FILES + 1
    assert "15 images in train/*/ to train on, and 6 images in test/*/" in caplog.text
    for name in ("phone.heic", "empty.jpg", "cut.png"):
        assert name in caplog.text
    assert "README" not in caplog.text


def test_runs_and_loops_in_the_folder_are_no_classes():
    write_layout("a b outputs/first")
    Path("d/outputs/first/model.safetensors").touch()
    try:
        Path("d/a/up").symlink_to("..", target_is_directory=True)
    except OSError:
        pytest.skip("needs symbolic links")
    assert len(load("d").labels) == 2 * N_FILES


@pytest.mark.parametrize(
    ("suffix", "encoding"), [(".txt", "utf-8"), ("", "utf-16"), (".txt", "gbk")]
)
def test_each_text_file_is_a_row(suffix, encoding, caplog):
    texts = {}
    for i in range(20):
        label, words = [("好", "这家店的菜很好吃"), ("差", "房间很小，服务也不太好")][i % 2]
        texts[f"{label}/{i}{suffix}"] = f"{words}，我们第{i}次来这里。"
        Path("d", label).mkdir(parents=True, exist_ok=True)
        Path(f"d/{label}/{i}{suffix}").write_text(texts[f"{label}/{i}{suffix}"], encoding)
    Path(f"d/好/binary{suffix}").write_bytes(b"\0\1")
    data = load("d")
    assert dict(zip(cells(data.written["file"]), cells(data.columns["text"]), strict=True)) == texts
    assert sorted(data.classes) == sorted(["好", "差"])
    assert "好/binary" in caplog.text


def test_a_model_of_text_files_predicts_a_folder_of_them():
    for i in range(40):
        Path("d", "np"[i % 2]).mkdir(parents=True, exist_ok=True)
        Path(f"d/{'np'[i % 2]}/{i}.txt").write_text(f"film {i} was {['awful', 'lovely'][i % 2]}")
    run = train("d", "recipes=1", "folds=2", "epochs=20")
    Path("new").mkdir()
    Path("new/x.txt").write_text("the film was lovely")
    assert [(row["file"], row["prediction"]) for row in predict(run, "new")] == [("x.txt", "p")]


def write_listed_images(cell_pattern, table="d/train.csv", folder="d/train"):
    """Write 40 images, dark or bright by their label, and a table that names them."""
    for i in range(40):
        write_image(f"{folder}/{i + 100}.png", seed=i, brightness=150 * (i % 2))
    names = [cell_pattern.format(i + 100) for i in range(40)]
    pl.DataFrame({"photo": names, "y": [i % 2 for i in range(40)]}).write_csv(table)


@pytest.mark.parametrize(
    ("pattern", "source"),
    [
        ("train/{}.png", "d/train.csv"),
        ("d\\train\\{}.png", "d/train.csv"),
        ("/elsewhere/input/train/{}.png", "d/train.csv"),
        ("{}.png", "d/train.csv"),
        ("{}.png", "d"),
        ("{}", "d"),
    ],
)
def test_a_table_names_its_images(pattern, source):
    write_listed_images(pattern)
    write_image("d/test/100.png", seed=99)  # the same name in another split
    data = load(source, target="-1")
    expected = [np.asarray(Image.open(f"d/train/{i + 100}.png")).ravel() for i in range(40)]
    assert list(data.columns) == ["photo (pixels)"]
    np.testing.assert_array_equal(data.columns["photo (pixels)"], expected)


def test_a_listed_image_that_is_lost_is_a_missing_value(caplog):
    write_listed_images("train/{}.png")
    Path("d/train/103.png").unlink()
    pixels = load("d/train.csv", target="y").columns["photo (pixels)"]
    assert np.flatnonzero(np.isnan(pixels).any(axis=1)).tolist() == [3]
    assert "train/103.png" in caplog.text


def test_names_of_absent_or_dropped_images_stay_text():
    write_listed_images("other/{}.png")
    assert isinstance(load("d/train.csv", target="y").columns["photo"], Text)
    write_listed_images("train/{}.png")
    assert not load("d/train.csv", "dataset.drop=photo", target="y").columns


def test_a_model_of_listed_images_reads_tables_folders_and_frames():
    write_listed_images("train/{}.png")
    run = train("d/train.csv", *QUICK, target="y")
    assert summary(run)["test"]["accuracy"] == 1
    cli("evaluate", run)
    expected = [str(i % 2) for i in range(40)]
    for source in ("d/train.csv", "d/train", "d"):
        rows = predict(run, source)
        assert [row["prediction"] for row in rows] == expected
        assert rows[1]["photo"].endswith("101.png")
    frame = pl.DataFrame({"photo": ["d/train/100.png", "d/train/101.png"]})
    assert list(map(str, mlpcls.load(run).model.predict(frame))) == ["0", "1"]


def test_a_table_of_labels_comes_before_folders_that_are_no_classes():
    write_listed_images("{}.png", "d/metadata.csv", "d/part_1")
    Path("d/part_2").mkdir()
    for i in range(20):
        Path(f"d/part_1/{i + 100}.png").rename(f"d/part_2/{i + 100}.png")
    assert load("d", target="y").classes == ["0", "1"]
    with pytest.raises(InputError, match=r"metadata\.csv.*--target"):
        load("d")


def test_a_table_that_repeats_the_folders_classes_needs_no_target():
    write_layout("a b")
    files = [f"{label}/{i}.png" for label in "ab" for i in range(N_FILES)]
    pl.DataFrame({"path": files, "kind": [file[0] for file in files]}).write_csv("d/index.csv")
    assert load("d").classes == ["a", "b"]


@pytest.mark.parametrize(
    ("train_name", "test_name"),
    [("train", "test"), ("x/blood_test_train", "x/blood_test_val"), ("train/1", "test/1")],
)
def test_a_further_table_joins_neither_split(train_name, test_name, caplog):
    write_rows(f"d/{train_name}.csv", range(40))
    write_rows(f"d/{test_name}.csv", range(40, 50))
    write_rows("d/all.csv", range(50))
    data = load("d", target="y")
    assert data.columns["a"].tolist() == [row + 0.5 for row in range(50)]
    assert data.rows_of(TEST).tolist() == list(range(40, 50))
    assert "all.csv" in caplog.text


def test_a_test_table_tests_even_if_no_name_says_train():
    write_rows("d/rows.csv", range(40))
    write_rows("d/test.csv", range(40, 50))
    assert load("d", target="y").rows_of(TEST).tolist() == list(range(40, 50))


def test_a_competition_trains_on_its_labelled_rows_and_predicts_the_others():
    write_rows("d/train.csv", range(40))
    write_rows("d/test.csv", range(40, 47), ("a", "b"))
    write_rows("d/sample_submission.csv", range(40, 47), ("a", "y"))
    run = train("d", *QUICK, "dataset.repeats=apart", target="y")
    assert sum(summary(run)[split]["rows"] for split in ("train", "dev", "test")) == 40
    assert len(predict(run, "d")) == 7
    cli("evaluate", run)


def test_a_column_that_one_month_gained_is_missing_in_the_others(caplog):
    write_rows("d/blood_test_1.csv", range(20))
    write_rows("d/blood_test_2.csv", range(20, 40), ("B", "c", "a", "y"))
    columns = read("d", "dataset.repeats=apart")
    numbers = [row + 0.5 for row in range(40)]
    assert (columns["b"], columns["c"]) == (numbers, [None] * 20 + numbers[20:])
    assert "not all files have c" in caplog.text


def test_labels_in_a_second_file_are_refused_with_both_names():
    write_rows("d/features.csv", range(40), ("id", "a", "b"))
    write_rows("d/labels.csv", range(40), ("id", "y"))
    with pytest.raises(InputError, match=r"in labels\.csv, but not in features\.csv.*join"):
        load("d", target="y")


def test_earlier_readers_list_and_read_a_folder_as_they_did():
    write_layout("a_train/x a_train/y a_test/x a_test/y")
    assert load("d", version=3).classes == ["a_test", "a_train"]

    for name, rows in {"train": range(20), "test": range(20, 30), "more": range(30, 40)}.items():
        write_rows(f"t/{name}.csv", rows)
    assert len(load("t", target="y", version=3).labels) == 40


def test_a_folders_tables_are_read_by_the_runs_version_of_the_reader():
    rows = "".join(f"{i},{'pq'[i % 2]},{{2}}\n" for i in range(20))
    Path("d").mkdir()
    header = "@relation r\n@attribute a real\n@attribute y {p,q}\n@data\n"
    Path("d/t.csv").write_text(header + rows)
    assert load("d", target="y", version=3).weights is None
    assert load("d", target="y").weights.tolist() == [2] * 20


def test_figures_beside_a_table_are_no_data():
    write_layout("figures")
    pl.DataFrame({"a": [i / 3 for i in range(20)], "label": [0, 1] * 10}).write_csv("d/rows.csv")
    assert list(load("d", target="label").columns) == ["a"]


def test_a_note_beside_new_tables_is_no_text_to_predict():
    texts = [f"film {i} was {['awful', 'lovely'][i % 2]}" for i in range(40)]
    Path("d").mkdir()
    pl.DataFrame({"text": texts, "y": [0, 1] * 20}).write_csv("d/rows.csv")
    Path("d/notes.txt").write_text("Collected in May.")
    assert len(predict(train("d", *QUICK, target="y"), "d")) == 40
