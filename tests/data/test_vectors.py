"""Vector columns, and arrays and images as tables that have one."""

import gzip
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
import torch
from PIL import Image
from support import cli, make_config, predict, train

import mlpcls
from mlpcls import limits
from mlpcls.data.encoding import fit_encoder
from mlpcls.data.load import load_file
from mlpcls.data.splits import TEST, TRAIN
from mlpcls.errors import InputError
from mlpcls.export.onnx_model import to_onnx
from mlpcls.prediction.model_file import load_classifier

RNG = np.random.default_rng(0)
VECTORS = RNG.normal(size=(120, 12)).astype(np.float32)
LABELS = (VECTORS[:, :2].sum(axis=1) > 0).astype(int)
IMAGES = RNG.integers(256, size=(120, 5, 4), dtype=np.uint8)
QUICK = {"preset": "textbook", "epochs": 30, "plots": False, "quiet": True}


def load(path, *sets):
    return load_file(make_config(str(path), *sets).dataset)


def write_cells(cells, path="t.csv"):
    pd.DataFrame({"v": cells, "y": LABELS}).to_csv(path, index=False)
    return path


def write_images(folder, rows):
    for row in rows:
        Path(folder, "ab"[LABELS[row]]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(IMAGES[row]).save(f"{folder}/{'ab'[LABELS[row]]}/{row}.png")


@pytest.mark.parametrize(
    "printed",
    [str, repr, lambda v: str(v.tolist()), lambda v: str(list(v)), lambda v: str(tuple(v.tolist())),
     lambda v: str(v[None]), lambda v: str(torch.tensor(v))],
)  # fmt: skip
def test_printed_vectors_are_read(printed):
    cells = list(map(printed, VECTORS))
    cells[3] = ""
    expected = np.where(np.arange(120)[:, None] == 3, np.nan, VECTORS)
    np.testing.assert_allclose(
        load(write_cells(cells), "dataset.target=y").columns["v"], expected, atol=1e-4
    )


@pytest.mark.parametrize("write", [pl.DataFrame.write_parquet, pl.DataFrame.write_ndjson])
@pytest.mark.parametrize("vectors", [VECTORS, VECTORS.tolist(), VECTORS.reshape(-1, 3, 4).tolist()])
def test_lists_and_arrays_are_read(write, vectors):
    write(pl.DataFrame({"v": vectors, "y": LABELS}), "table")
    np.testing.assert_allclose(load("table", "dataset.target=y").columns["v"], VECTORS, atol=1e-6)


@pytest.mark.parametrize(
    "cells",
    [["[1]", "[1, 3]", "[2, 3, 4]"], ["[0, 18]", "[18, 65]", "[65, 99]"], ["[a]", "[b]", "[c]"]],
)
def test_ticked_answers_and_intervals_are_no_vectors(cells):
    assert load(write_cells(cells * 40), "dataset.target=y").formats["v"].kind == "text"


@pytest.mark.parametrize(
    ("cell", "fault"),
    [
        ("[0.5 0.5]", "each must have 12 values"),
        (str(np.ones(2000)), "values are lost"),
        (f"[x{' 1' * 11}]", "other than numbers"),
    ],
)
def test_a_faulty_vector_stops_with_its_line(cell, fault):
    cells = list(map(str, VECTORS))  # NumPy wraps these over several lines
    cells[50] = cell
    line = 2 + sum(earlier.count("\n") + 1 for earlier in cells[:50])
    with pytest.raises(InputError, match=f"line {line}: column 'v' .*{fault}"):
        load(write_cells(cells), "dataset.target=y")


def test_a_vector_is_scaled_as_a_whole_on_training_rows():
    vectors = VECTORS * np.arange(12) + 3
    data = load(write_cells(list(map(str, vectors.tolist()))), "dataset.target=y")
    rows = data.rows_of(TRAIN)
    centred = vectors - vectors[rows].mean(axis=0)
    encoded = fit_encoder(data, rows, "robust", "auto").encode(data.columns)
    np.testing.assert_allclose(encoded, centred / centred[rows].std(), atol=1e-5)


def test_a_pixel_table_keeps_its_blank_pixels():
    pixels = np.pad(IMAGES[:, :2, :2], [(0, 0), (1, 1), (1, 1)]).reshape(-1, 16)
    pd.DataFrame(pixels).add_prefix("pixel").assign(y=LABELS).to_csv("t.csv", index=False)
    data = load("t.csv", "dataset.target=y")
    encoded = fit_encoder(data, data.rows_of(TRAIN), "standard", "auto").encode(data.columns)
    assert (encoded.any(axis=0) == pixels.any(axis=0)).all()


@pytest.mark.parametrize(
    "keys",
    [
        "x_train y_train x_test y_test",
        "train_images train_labels test_images test_labels",
        "xtrain ytrain xval yval",
        "idx",
    ],
)
def test_a_given_test_part_is_the_test_split(keys):
    parts = [IMAGES[:100], LABELS[:100].astype("u1"), IMAGES[100:], LABELS[100:].astype("u1")]
    if keys == "idx":
        names = [
            f"{part}-{kind}-ubyte.gz"
            for part in ("train", "t10k")
            for kind in ("images-idx3", "labels-idx1")
        ]
        for name, array in zip(names, parts, strict=True):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            Path(name).write_bytes(gzip.compress(header + array.tobytes()))
    else:
        np.savez("a.npz", **dict(zip(keys.split(), parts, strict=True)))
    data = load("." if keys == "idx" else "a.npz")
    assert data.rows_of(TEST).tolist() == list(range(100, 120))
    assert (data.columns["X"] == IMAGES.reshape(120, -1)).all()
    assert (data.labels == LABELS).all()


def test_a_given_test_part_is_not_taken_for_training_rows():
    np.savez(
        "a.npz",
        x_train=VECTORS[:100],
        y_train=LABELS[:100],
        x_test=VECTORS[100:],
        y_test=LABELS[100:],
    )
    runs = [
        train("a.npz", "preset=textbook", f"epochs={epochs}", out=f"run{epochs}")
        for epochs in (1, 2)
    ]
    shown = cli("evaluate", runs[0], "--data", "a.npz").stdout
    assert "20 rows" in shown and "trained on this file" not in shown
    assert "optimistic" not in cli("compare", *runs, "--data", "a.npz").stderr


def test_an_array_with_columns_on_their_own_scales_is_a_table():
    np.savez("a.npz", X=VECTORS * 10.0 ** np.arange(12), y=np.eye(2)[LABELS])
    data = load("a.npz")
    assert len(data.columns) == 12
    assert (data.labels == LABELS).all()


@pytest.mark.parametrize(
    ("arrays", "fault"),
    [
        ({"X": VECTORS, "y": LABELS.astype(object)}, "pickled"),
        ({"X": VECTORS, "y": LABELS[1:]}, "one label for each"),
        ({"a": VECTORS, "b": LABELS}, "Name them X and y"),
    ],
)
def test_faulty_arrays_are_refused(arrays, fault):
    np.savez("a.npz", **arrays)
    with pytest.raises(InputError, match=fault):
        load("a.npz")


def test_images_are_predicted_by_file_name_as_their_arrays_are():
    write_images("images/train", range(100))
    write_images("images/test", range(100, 120))
    run = mlpcls.train("images", **QUICK)
    assert run.metrics["test"]["rows"] == 20
    assert "test/" in (run.folder / "rows.csv").read_text(encoding="utf-8")
    result = predict(run.folder, "images/test")
    rows = [int(Path(row["file"]).stem) for row in result]
    np.testing.assert_allclose(
        [float(row["p_b"]) for row in result],
        run.model.predict_proba(IMAGES[rows])[:, 1],
        atol=1e-6,
    )


def test_photographs_are_shrunk_within_limits(caplog, monkeypatch):
    write_images("images", range(20))
    Image.new("RGBA", (90, 70)).save("images/a/clear.png")
    data = load("images")
    assert data.formats["image"].shape == [32, 32, 3]
    assert (data.columns["image"] == 255).all(axis=1).sum() == 1  # what is transparent is white
    assert "pretrained" in caplog.text
    for limit in ("IMAGE_PIXELS", "FILES"):
        monkeypatch.setattr(limits, limit, 20)
        with pytest.raises(InputError, match=f"{limit.split('_')[-1].lower()} in a.* limit"):
            load("images")


def test_a_folder_of_tables_is_one_table():
    frame = pl.DataFrame({"a": VECTORS[:, 0], "y": LABELS})
    frame[:50].write_csv("1.csv")
    frame[50:].select("y", "a").write_parquet("2.parquet")
    np.testing.assert_allclose(load(".", "dataset.target=y").columns["a"], VECTORS[:, 0], atol=1e-6)
    frame.rename({"a": "b"}).write_csv("3.csv")
    with pytest.raises(InputError, match="differ in their columns: a"):
        load(".", "dataset.target=y")


def test_a_pair_and_a_data_loader_train_alike():
    dataset = torch.utils.data.TensorDataset(torch.tensor(VECTORS), torch.tensor(LABELS))
    loader = torch.utils.data.DataLoader(dataset, 16, shuffle=True)
    pair, loaded = (mlpcls.train(source, **QUICK) for source in ((VECTORS, LABELS), loader))
    assert pair.metrics["features"]["vectors"] == ["X"]
    assert pair.metrics["test"] == loaded.metrics["test"]
    assert pair.metrics["test"]["accuracy"] > 0.8
    for source in (loader, torch.utils.data.TensorDataset(torch.tensor(VECTORS))):
        np.testing.assert_array_equal(
            pair.model.predict_proba(source), pair.model.predict_proba(VECTORS)
        )


@pytest.mark.parametrize("shape", [(4, 4), (4, 4, 3), (3, 4, 4)])
def test_the_figures_for_pixels_show_arrays(shape):
    images = np.random.default_rng(0).integers(256, size=(120, *shape), dtype=np.uint8)
    run = mlpcls.train((images, LABELS), **QUICK)
    shown = run.plot("mistakes").axes[0].images[0].get_array()[::-1]
    originals = np.moveaxis(images, 1, 3) if shape[0] == 3 else images
    assert max(np.corrcoef(shown.ravel(), image.ravel())[0, 1] for image in originals) > 0.999
    assert run.plot("weights").axes[0].images[0].get_array().shape == (4, 4)


def test_copies_of_a_vector_stay_in_one_split():
    np.savez("a.npz", X=np.tile(VECTORS, (2, 1)), y=np.tile(LABELS, 2))
    splits = load("a.npz").splits
    assert (splits[:120] == splits[120:]).all()


def test_a_vector_beside_a_number_stays_one_column(caplog):
    frame = pd.DataFrame({"v": list(VECTORS), "n": RNG.normal(size=120), "y": LABELS})
    run = mlpcls.train(frame, target="y", embedding=4, steps=2, **QUICK)
    classifier = load_classifier(run.folder / "model.safetensors")
    assert classifier.architecture.widths[0] == 12 + 1 + 3 + 2
    session = onnxruntime.InferenceSession(to_onnx(classifier))
    exported = session.run(["probabilities"], {"v": VECTORS, "n": frame.n.to_numpy()})[0]
    np.testing.assert_allclose(exported, run.model.predict_proba(frame), atol=1e-5)
    assert "unlike training's" not in caplog.text
    run.model.predict(frame.assign(v=list(VECTORS * 5)))
    assert "  v: " in caplog.text


def test_the_pretrained_text_encoder_knows_words_that_training_lacks():
    import sentence_transformers

    words = ["dog cat horse cow sheep goat rabbit pig", "car bus truck train tram van bike taxi"]
    patterns = ["I saw a {} today", "there is a {} outside", "look at that {} there"]
    rows = []
    for label in (0, 1):
        for word in words[label].split():
            rows += [(pattern.format(word), label) for pattern in patterns]
    pl.DataFrame(rows, ["note", "y"], orient="row").write_csv("t.csv")
    name = "sentence-transformers/all-MiniLM-L6-v2"
    run = mlpcls.train("t.csv", target="y", dataset={"text_encoder": name}, **QUICK)
    new = pl.DataFrame({"note": ["I saw a donkey today", "I saw a minibus today"]})
    assert run.model.predict(new).tolist() == [0, 1]

    classifier = load_classifier(run.folder / "model.safetensors")
    encoder = classifier.encoder.text_encoder
    assert (encoder.name, len(encoder.revision)) == (name, 40)
    model = sentence_transformers.SentenceTransformer(name)
    np.testing.assert_allclose(encoder.encode(["a donkey"]), model.encode(["a donkey"]), atol=1e-5)

    texts = new["note"].to_list()
    feeds = {"note": np.array(texts, object), "note (vector)": model.encode(texts)}
    exported = onnxruntime.InferenceSession(to_onnx(classifier)).run(["probabilities"], feeds)[0]
    np.testing.assert_allclose(exported, run.model.predict_proba(new), atol=1e-4)
