"""The pretrained text encoder: long texts, other copies of it, and a network that refuses."""

import dataclasses
import json
import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from support import cli, column, predict, refusal, train_table, write_table

from mlpcls.data import pretrained
from mlpcls.data.encoding import Encoder
from mlpcls.data.load import with_text_encoder
from mlpcls.data.pretrained import TextEncoder
from mlpcls.errors import InputError

NAME = "sentence-transformers/all-MiniLM-L6-v2"
PIECE_LENGTH = 254  # this model reads 256 tokens, of which two mark the start and the end


@pytest.fixture(scope="module")
def encoder():
    return TextEncoder.find(NAME)


@pytest.fixture(scope="module")
def model(encoder):
    return SentenceTransformer(NAME, revision=encoder.revision, local_files_only=True)


def test_a_long_text_is_the_weighted_mean_of_its_pieces(encoder, model):
    first = " ".join(["dog"] * PIECE_LENGTH)
    last = " ".join(["car"] * 100)
    mean = np.average(model.encode([first, last]), axis=0, weights=[PIECE_LENGTH, 100])
    expected = [mean / np.linalg.norm(mean), *model.encode([first, "cat"])]
    vectors = encoder.encode([f"{first} {last}", first, "cat"])
    np.testing.assert_allclose(vectors, expected, atol=1e-5)


def test_a_stored_encoder_without_pieces_reads_only_the_start_and_says_so(encoder, model, caplog):
    text = "dog " * 300 + "car"
    stored = TextEncoder(encoder.name, encoder.revision)
    np.testing.assert_allclose(stored.encode([text]), model.encode([text]), atol=1e-5)
    assert f"first {PIECE_LENGTH} tokens of 1 long text" in caplog.text


def test_a_copy_is_accepted_and_a_changed_model_is_not(encoder, model):
    model.save("copy")
    trained = Encoder([], [], {}, "y", [], text_encoder=encoder)
    stored = Encoder.from_dict(dataclasses.asdict(trained))
    moved = with_text_encoder(stored, "copy").text_encoder
    assert moved.name == str(Path("copy").resolve())
    np.testing.assert_allclose(moved.encode(["a donkey"]), model.encode(["a donkey"]), atol=1e-5)
    assert moved.moved_to(NAME) == encoder

    tuned = SentenceTransformer("copy")
    with torch.no_grad():
        next(tuned.parameters()).mul_(1.05)
    tuned.save("tuned")
    with pytest.raises(InputError, match=r"tuned is not the text encoder.*other vectors"):
        encoder.moved_to("tuned")

    shutil.move("copy", "elsewhere")
    pretrained._open.cache_clear()  # as in a new process
    with pytest.raises(InputError, match=r"is not here.*dataset\.text_encoder=FOLDER"):
        moved.encode(["a"])


def test_the_commands_take_the_encoders_new_folder(model):
    model.save("first")
    animals = ["dog", "cat", "horse", "car", "bus", "train"] * 10
    table = {
        "note": [f"I saw a {animal} on day {day}" for day, animal in enumerate(animals)],
        "y": ["animal"] * 3 + ["vehicle"] * 3,
    }
    table["y"] *= 10
    run = train_table(
        write_table("t.csv", table), "dataset.text=note", "dataset.text_encoder=first"
    )
    probabilities = column(predict(run, "t.csv"), "p_animal")
    sources = ([], ["--data=t.csv"])
    scores = [json.loads(cli("evaluate", run, *source, "--json").stdout) for source in sources]

    shutil.move("first", "second")
    pretrained._open.cache_clear()  # as in a new process
    assert "dataset.text_encoder=FOLDER" in refusal("predict", run, "--data=t.csv")
    moved = "--set=dataset.text_encoder=second"
    np.testing.assert_allclose(
        column(predict(run, "t.csv", moved), "p_animal"), probabilities, 1e-4
    )
    for source, before in zip(sources, scores, strict=True):
        after = json.loads(cli("evaluate", run, *source, moved, "--json").stdout)
        assert after["confusion"] == before["confusion"]
        assert after["loss"] == pytest.approx(before["loss"], abs=1e-5)


def test_without_a_fingerprint_the_files_must_be_the_same():
    Path("encoder").mkdir()
    Path("encoder/config.json").write_text('{"hidden_size": 8}')
    stored = TextEncoder("/old/place", pretrained._hash_model_files(Path("encoder")))
    assert stored.moved_to("encoder").revision == stored.revision
    Path("encoder/config.json").write_text('{"hidden_size": 9}')
    with pytest.raises(InputError, match="its files differ"):
        stored.moved_to("encoder")


def test_pickled_weights_are_refused():
    Path("encoder").mkdir()
    Path("encoder/pytorch_model.bin").touch()
    with pytest.raises(InputError, match="pickled"):
        TextEncoder.find("encoder")


def test_a_model_without_a_text_encoder_takes_none():
    with pytest.raises(InputError, match="trained without"):
        with_text_encoder(Encoder([], [], {}, "y", []), NAME)


def test_when_a_proxy_refuses_the_cache_is_used(encoder, monkeypatch):
    class ProxyError(Exception):
        """Like the HTTP library's, it is neither an OSError nor a ValueError."""

    download = huggingface_hub.snapshot_download

    def download_behind_proxy(*args, local_files_only=False, **options):
        if not local_files_only:
            raise ProxyError("403 Forbidden")
        return download(*args, local_files_only=True, **options)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download_behind_proxy)
    assert TextEncoder.find(NAME) == encoder
    with pytest.raises(InputError, match=r"couldn't be downloaded.*\(ProxyError\)"):
        TextEncoder.find("nobody/not-cached")
