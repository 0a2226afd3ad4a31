"""Texts as vectors from the sentence-transformers model that `dataset.text_encoder` names."""

import contextlib
import contextvars
import functools
import hashlib
import importlib.util
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mlpcls import gpus
from mlpcls.data.reading import spelling
from mlpcls.errors import InputError
from mlpcls.progress import progress

MODEL_FILES = ["*.json", "*.txt", "*.model", "*.safetensors"]  # no code, and no pickled weights
BATCH_SIZE = 256
MAX_CACHED_TEXTS = 500_000  # the cache is emptied beyond this, so that a long file fits in memory

log = logging.getLogger(__name__)
_asked_device = contextvars.ContextVar("asked_device", default="auto")


@dataclass(frozen=True)
class TextEncoder:
    """One revision of a pretrained model that turns texts into vectors."""

    name: str  # on the Hugging Face Hub, or a folder
    revision: str  # the commit, or a hash of the folder's files

    @classmethod
    def find(cls, name: str) -> "TextEncoder":
        """Return the newest revision of a model, which is downloaded if need be."""
        log.info(
            f"Loading the text encoder {name}. A model from the Hub is downloaded on first use."
        )
        _, revision = _locate(name, revision=None)
        if Path(name).is_dir():
            name = str(Path(name).resolve())  # to be found again from any working directory
        return cls(name, revision)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Return the texts' vectors, as `[texts, entries]`. That of a missing text is NaN."""
        model, cache = _load(self, _device())
        if len(cache) > MAX_CACHED_TEXTS:
            cache.clear()

        distinct = dict.fromkeys(texts)
        uncached = [text for text in distinct if text not in cache]
        to_encode = [text for text in uncached if not spelling.is_missing(text)]
        to_encode.sort(key=len, reverse=True)  # a batch of similar lengths needs little padding
        with progress(len(to_encode), "text") as advance:
            for start in range(0, len(to_encode), BATCH_SIZE):
                batch = to_encode[start : start + BATCH_SIZE]
                vectors = model.encode(batch, show_progress_bar=False)
                cache.update(zip(batch, vectors, strict=True))
                advance(start + len(batch), lambda: f"encoded by {Path(self.name).name}")

        missing = np.full(model.get_embedding_dimension(), np.nan)
        return np.array([cache.get(text, missing) for text in texts], np.float32)


@contextlib.contextmanager
def on_device(device: str) -> Iterator[None]:
    """Make text encoders run on a config's `device` during the block."""
    token = _asked_device.set(device)
    try:
        yield
    finally:
        _asked_device.reset(token)


def _device() -> str | None:
    """The device to load a model on. With None, the library takes a GPU if there is one."""
    device = _asked_device.get()
    if device == "auto":
        has_unusable_gpu = gpus.count_gpus() and not gpus.gpu_works()
        return "cpu" if has_unusable_gpu else None
    if device != "cpu":
        gpus.require_gpu(device)
    return device


@functools.lru_cache(maxsize=1)
def _load(encoder: TextEncoder, device: str | None) -> tuple[Any, dict[str, np.ndarray]]:
    """Load the model. Returns it with its cache of vectors by text."""
    folder, revision = _locate(encoder.name, encoder.revision)
    if revision != encoder.revision:
        raise InputError(
            f"{encoder.name} is not the text encoder that this model was trained with: "
            "its files differ."
        )
    from sentence_transformers import SentenceTransformer
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    try:
        model = SentenceTransformer(
            str(folder),
            device=device,
            trust_remote_code=False,
            model_kwargs={"use_safetensors": True},
        )
    except (OSError, ValueError) as error:
        first_line = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{encoder.name} can't be loaded from safetensors and without its own code: "
            f"{first_line}"
        ) from None
    return model, {}


def _locate(name: str, revision: str | None) -> tuple[Path, str]:
    """Return the folder that holds a model, and the revision that is in it."""
    if importlib.util.find_spec("sentence_transformers") is None:
        raise InputError(
            "A text encoder needs sentence-transformers. "
            "In mlpcls's folder, run: pip install '.[text]'"
        )
    folder = Path(name)
    if folder.is_dir():
        _refuse_pickled_weights(name)
        return folder, _hash_model_files(folder)
    folder = _download(name, revision)
    return folder, folder.name  # the Hub's cache names each folder after its commit


def _refuse_pickled_weights(folder: str) -> None:
    """Raise an InputError if the folder has any weights that exist only as a pickle."""
    for pickled in Path(folder).rglob("pytorch_model.bin"):
        if not any(pickled.parent.glob("*.safetensors")):
            raise InputError(
                f"{folder} has pickled weights, which could run code. Save them as safetensors."
            )


def _hash_model_files(folder: Path) -> str:
    """Return the SHA-256 of a model's settings, vocabulary and weights."""
    files: list[Path] = []
    for pattern in MODEL_FILES:
        files.extend(folder.rglob(pattern))
    digest = hashlib.sha256()
    for file in sorted(files):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def _download(name: str, revision: str | None) -> Path:
    """Download a model from the Hugging Face Hub, unless it is cached, and return its folder."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()  # they would show under --quiet, and for files that are already here
    repository = name if "/" in name else f"sentence-transformers/{name}"
    try:
        return Path(snapshot_download(repository, revision=revision, allow_patterns=MODEL_FILES))
    except (OSError, ValueError):
        raise InputError(
            f"The text encoder {name} is no folder here, and couldn't be downloaded from the "
            "Hugging Face Hub. Check its name and the network, or copy the model's folder here "
            "and name that in dataset.text_encoder."
        ) from None
