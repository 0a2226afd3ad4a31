"""Texts as vectors from a pretrained sentence-transformers model, which `dataset.text_encoder` names."""

import functools
import hashlib
import importlib.util
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mlpcls.data.reading import spelling
from mlpcls.errors import InputError
from mlpcls.progress import progress

MODEL_FILES = ["*.json", "*.txt", "*.model", "*.safetensors"]  # no code, and no pickled weights
BATCH_SIZE = 256
MAX_CACHED_TEXTS = 500_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TextEncoder:
    name: str  # on the Hugging Face Hub, or a folder
    revision: str  # the commit, or a hash of the folder's files

    @classmethod
    def find(cls, name: str) -> "TextEncoder":
        """The newest revision."""
        log.info(
            f"Loading the text encoder {name}. A model from the Hub is downloaded on first use."
        )
        return cls(
            str(Path(name).resolve()) if Path(name).is_dir() else name, _locate(name, None)[1]
        )

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """`[texts, width]`, with NaN for a missing text."""
        model, known = _load(self)
        if len(known) > MAX_CACHED_TEXTS:
            known.clear()
        new = [
            text
            for text in dict.fromkeys(texts)
            if text not in known and not spelling.is_missing(text)
        ]
        new.sort(key=len, reverse=True)  # texts of one length need the least padding
        with progress(len(new), "text") as advance:
            for start in range(0, len(new), BATCH_SIZE):
                batch = new[start : start + BATCH_SIZE]
                known.update(zip(batch, model.encode(batch, show_progress_bar=False), strict=True))
                advance(start + len(batch), lambda: f"encoded by {Path(self.name).name}")
        missing = np.full(model.get_embedding_dimension(), np.nan)
        return np.array([known.get(text, missing) for text in texts], np.float32)


@functools.lru_cache(maxsize=1)
def _load(encoder: TextEncoder) -> tuple[Any, dict[str, np.ndarray]]:
    """The model, on a GPU if there is one, and the vectors that it has given so far."""
    folder, revision = _locate(encoder.name, encoder.revision)
    if revision != encoder.revision:
        raise InputError(
            f"{encoder.name} is not the text encoder that this model was trained with: its files differ."
        )
    from sentence_transformers import SentenceTransformer
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    try:
        model = SentenceTransformer(
            str(folder), trust_remote_code=False, model_kwargs={"use_safetensors": True}
        )
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{encoder.name} can't be loaded from safetensors and without its own code: {cause}"
        ) from None
    return model, {}


def _locate(name: str, revision: str | None) -> tuple[Path, str]:
    """The model's folder, downloaded if need be, and its revision."""
    if importlib.util.find_spec("sentence_transformers") is None:
        raise InputError(
            "A text encoder needs sentence-transformers. In mlpcls's folder, run: pip install '.[text]'"
        )
    if (folder := Path(name)).is_dir():
        if any(
            not any(file.parent.glob("*.safetensors")) for file in folder.rglob("pytorch_model.bin")
        ):
            raise InputError(
                f"{name} has pickled weights, which could run code. Save them as safetensors."
            )
        digest = hashlib.sha256()
        for file in sorted(file for pattern in MODEL_FILES for file in folder.rglob(pattern)):
            digest.update(file.read_bytes())
        return folder, digest.hexdigest()
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()  # they would show under --quiet, and for files that are already here
    repository = name if "/" in name else f"sentence-transformers/{name}"
    try:
        folder = Path(snapshot_download(repository, revision=revision, allow_patterns=MODEL_FILES))
    except (OSError, ValueError):
        raise InputError(
            f"The text encoder {name} is no folder here, and couldn't be downloaded from the Hugging Face Hub. "
            "Check its name and the network, or copy the model's folder here and name that in dataset.text_encoder."
        ) from None
    return folder, folder.name
