"""Texts as vectors from the sentence-transformers model that `dataset.text_encoder` names."""

import contextlib
import contextvars
import functools
import hashlib
import importlib.util
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from mlpcls import gpus
from mlpcls.data.reading import spelling
from mlpcls.errors import InputError
from mlpcls.messages import count
from mlpcls.progress import progress

MODEL_FILES = ["*.json", "*.txt", "*.model", "*.safetensors"]  # no code, and no pickled weights
BATCH_SIZE = 256
MAX_CACHED_TEXTS = 500_000  # the cache is emptied beyond this, so that a long file fits in memory
MAX_PIECES = 16  # of a text that is longer than the model reads at once. Each costs a forward pass.

# A model is known by the vector that it gives this text, since saving it again changes its files.
PROBE_TEXT = "On 3 May, Zoë's parcel didn't arrive in São Paulo. 包裹还没到!"
N_FINGERPRINT_ENTRIES = 64
FINGERPRINT_TOLERANCE = 1e-3  # relative to its length; another device changes the last digits

log = logging.getLogger(__name__)
_asked_device = contextvars.ContextVar("asked_device", default="auto")


class ModelFiles(NamedTuple):
    """A pretrained model on this computer."""

    folder: Path
    revision: str


@dataclass(frozen=True)
class TextEncoder:
    """One revision of a pretrained model that turns texts into vectors."""

    name: str  # on the Hugging Face Hub, or a folder
    revision: str  # the commit, or a hash of the folder's files
    # The defaults are those of the model files that lack these fields.
    max_pieces: int = 1
    fingerprint: tuple[float, ...] = ()  # the start of its vector for PROBE_TEXT

    @classmethod
    def find(cls, name: str) -> "TextEncoder":
        """Return the newest revision of a model, which is downloaded if need be."""
        log.info(
            f"Loading the text encoder {name}. A model from the Hub is downloaded on first use."
        )
        files = _locate(name, revision=None)
        fingerprint = _fingerprint(_load(files, _device()))
        return cls(_lasting_name(name), files.revision, MAX_PIECES, tuple(fingerprint.tolist()))

    def moved_to(self, name: str) -> "TextEncoder":
        """Return this model under another folder or name. Raise if another model is there."""
        revision = self.revision if name == self.name else None
        files = _locate(name, revision)
        self.require_same_model(name, files)
        return replace(self, name=_lasting_name(name), revision=files.revision)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Return the texts' vectors, as `[texts, entries]`. That of a missing text is NaN."""
        model, cache = _open(self, _device())
        if len(cache) > MAX_CACHED_TEXTS:
            cache.clear()

        distinct = dict.fromkeys(texts)
        uncached = [text for text in distinct if text not in cache]
        to_encode = [text for text in uncached if not spelling.is_missing(text)]
        to_encode.sort(key=len, reverse=True)  # a batch of similar lengths needs little padding
        n_cut = 0
        with progress(len(to_encode), "text") as advance:
            for start in range(0, len(to_encode), BATCH_SIZE):
                batch = to_encode[start : start + BATCH_SIZE]
                pieces = _cut_into_pieces(model, batch)
                n_cut += sum(len(of_text) > self.max_pieces for of_text in pieces)
                vectors = _mean_vectors(model, [of_text[: self.max_pieces] for of_text in pieces])
                cache.update(zip(batch, vectors, strict=True))
                advance(start + len(batch), lambda: f"encoded by {Path(self.name).name}")
        if n_cut:
            n_tokens = self.max_pieces * _piece_length(model)
            log.warning(
                f"The text encoder read only the first {n_tokens:,} tokens "
                f"of {count(n_cut, 'long text')}."
            )

        missing = np.full(model.get_embedding_dimension(), np.nan)
        return np.array([cache.get(text, missing) for text in texts], np.float32)

    def require_same_model(self, name: str, files: ModelFiles) -> None:
        """Raise unless these are this model's files, or give the same vectors as those."""
        if self.revision in (files.revision, files.folder.name):  # or a copy from the Hub's cache
            return
        difference = "its files differ"
        if self.fingerprint:
            stored = np.array(self.fingerprint)
            found = _fingerprint(_load(files, _device()))
            tolerance = FINGERPRINT_TOLERANCE * np.linalg.norm(stored)
            if found.shape == stored.shape and np.linalg.norm(found - stored) <= tolerance:
                return
            difference = "it gives other vectors"
        raise InputError(
            f"{name} is not the text encoder that this model was trained with: {difference}. "
            f"That was {self.name}, at revision {self.revision[:12]}."
        )


class Piece(NamedTuple):
    """As much of a text as the model reads at once."""

    text: str
    n_tokens: int


def _piece_length(model: Any) -> int:
    """Return how many of a text's tokens the model reads at once."""
    return int(model.max_seq_length - model.tokenizer.num_special_tokens_to_add())


def _cut_into_pieces(model: Any, texts: list[str]) -> list[list[Piece]]:
    """Cut each text into pieces that fit the model. The first is the text, which the model cuts."""
    tokenizer = getattr(model, "tokenizer", None)
    if not getattr(tokenizer, "is_fast", False):  # only these say where each token starts
        return [[Piece(text, 1)] for text in texts]
    length = _piece_length(model)
    tokenized = model.tokenizer(
        texts, add_special_tokens=False, return_offsets_mapping=True, verbose=False
    )
    pieces = []
    for text, offsets in zip(texts, tokenized["offset_mapping"], strict=True):
        of_text = [Piece(text, max(1, min(len(offsets), length)))]
        for first in range(length, len(offsets), length):
            tokens = offsets[first : first + length]
            start, _ = tokens[0]
            _, end = tokens[-1]
            of_text.append(Piece(text[start:end], len(tokens)))
        pieces.append(of_text)
    return pieces


def _mean_vectors(model: Any, pieces: list[list[Piece]]) -> list[np.ndarray]:
    """Return each text's vector: the mean of its pieces', weighted by their numbers of tokens."""
    all_texts = [piece.text for of_text in pieces for piece in of_text]
    all_vectors = model.encode(all_texts, show_progress_bar=False)
    ends = np.cumsum([len(of_text) for of_text in pieces])
    means = []
    for of_text, vectors in zip(pieces, np.split(all_vectors, ends[:-1]), strict=True):
        if len(of_text) == 1:
            means.append(vectors[0])
            continue
        weights = [piece.n_tokens for piece in of_text]
        mean = np.average(vectors, axis=0, weights=weights)
        # A mean is shorter than its vectors, which would set long texts apart from short ones.
        norm = np.average(np.linalg.norm(vectors, axis=1), weights=weights)
        means.append(mean * norm / np.linalg.norm(mean))
    return means


def _fingerprint(model: Any) -> np.ndarray:
    """Return the start of the model's vector for PROBE_TEXT."""
    (vector,) = model.encode([PROBE_TEXT], show_progress_bar=False)
    return np.asarray(vector[:N_FINGERPRINT_ENTRIES], float)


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
def _open(encoder: TextEncoder, device: str | None) -> tuple[Any, dict[str, np.ndarray]]:
    """Find, check and load an encoder's model. Returns it with its cache of vectors by text."""
    files = _locate(encoder.name, encoder.revision)
    encoder.require_same_model(encoder.name, files)
    return _load(files, device), {}


@functools.lru_cache(maxsize=1)
def _load(files: ModelFiles, device: str | None) -> Any:
    """Load a model from its safetensors, without any code of its own."""
    from sentence_transformers import SentenceTransformer
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    try:
        return SentenceTransformer(
            str(files.folder),
            device=device,
            trust_remote_code=False,
            model_kwargs={"use_safetensors": True},
        )
    except (OSError, ValueError) as error:
        first_line = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{files.folder} can't be loaded from safetensors and without its own code: "
            f"{first_line}"
        ) from None


def _lasting_name(name: str) -> str:
    """Return a name that finds the model from any working directory."""
    if Path(name).is_dir():
        return str(Path(name).resolve())
    return name


def _locate(name: str, revision: str | None) -> ModelFiles:
    """Return the files of a folder, or of a revision on the Hub, which by default is the newest."""
    if importlib.util.find_spec("sentence_transformers") is None:
        raise InputError(
            "A text encoder needs sentence-transformers. "
            "In mlpcls's folder, run: pip install '.[text]'"
        )
    folder = Path(name)
    if folder.is_dir():
        _refuse_pickled_weights(name)
        return ModelFiles(folder.resolve(), _hash_model_files(folder))
    if PurePosixPath(name).is_absolute() or PureWindowsPath(name).is_absolute():
        raise InputError(
            f"The text encoder's folder {name} is not here. "
            "Name a copy of it with --set dataset.text_encoder=FOLDER."
        )
    folder = _download(name, revision)
    return ModelFiles(folder, folder.name)  # the Hub's cache names each folder after its commit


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
    """Return the folder of a model from the Hugging Face Hub: downloaded, or else as cached."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()  # they would show under --quiet, and for files that are already here
    repository = name if "/" in name else f"sentence-transformers/{name}"
    download = functools.partial(
        snapshot_download, repository, revision=revision, allow_patterns=MODEL_FILES
    )
    try:
        return Path(download())
    except Exception as error:  # the client passes on those of its HTTP library, such as a proxy's
        cause = type(error).__name__
    with contextlib.suppress(OSError, ValueError):
        return Path(download(local_files_only=True))
    raise InputError(
        f"The text encoder {name} is no folder here, and couldn't be downloaded from the Hugging "
        f"Face Hub ({cause}). Check its name, the network and any proxy. Or copy the model's "
        "folder here, and name it with --set dataset.text_encoder=FOLDER."
    )
