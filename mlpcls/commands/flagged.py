"""What `predict` says of the rows that it flags: how many they are, and the hits to expect."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from mlpcls.messages import count
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.inference import PredictedChunk
from mlpcls.report.formatting import quoted

log = logging.getLogger(__name__)


@dataclass
class FlaggedTally:
    """Counts the rows that are predicted as the positive class, as they pass."""

    classifier: Classifier
    positive_class: int
    has_true_probabilities: bool  # if not, their sum is no estimate of the hits
    n_rows: int = 0
    n_flagged: int = 0
    expected_hits: float = 0.0

    def count(
        self, chunks: Iterable[PredictedChunk], only_flagged: bool
    ) -> Iterator[PredictedChunk]:
        """Count each chunk's rows, and yield all of them or only the flagged ones."""
        for chunk in chunks:
            flagged = np.flatnonzero(self._is_flagged(chunk))
            self.n_rows += len(chunk.inputs)
            self.n_flagged += len(flagged)
            self.expected_hits += self._probabilities(chunk)[flagged].sum()
            if only_flagged:
                yield chunk.take(flagged)
            else:
                yield chunk

    def log_total(self) -> None:
        """Say how many of the table's rows are flagged."""
        log.info(
            f"Flagged {self.n_flagged:,} of {count(self.n_rows, 'row')} as {self._class_name}."
            f"{self._hits_sentence(self.expected_hits, self.n_flagged)}"
        )

    def log_top(self, top: PredictedChunk) -> None:
        """Say what to expect of the likeliest rows, and warn if a threshold excludes some."""
        n_listed = len(top.inputs)
        n_flagged = int(self._is_flagged(top).sum())
        if n_listed == n_flagged == self.n_flagged:  # the total has said it all
            return
        hits = self._hits_sentence(self._probabilities(top).sum(), n_listed)
        log.info(f"The list has the likeliest {count(n_listed, 'row')}.{hits}")
        has_threshold = self.classifier.costs is not None
        if has_threshold and n_flagged < n_listed:
            log.warning(
                f"The threshold is met by only {n_flagged:,} of the {n_listed:,} listed rows. "
                "Add --flagged to leave out the rest."
            )

    @property
    def _class_name(self) -> str:
        return quoted(self.classifier.classes[self.positive_class])

    def _is_flagged(self, chunk: PredictedChunk) -> np.ndarray:
        return self.classifier.decide(chunk.log_probabilities) == self.positive_class

    def _probabilities(self, chunk: PredictedChunk) -> np.ndarray:
        return np.exp(chunk.log_probabilities[:, self.positive_class])

    def _hits_sentence(self, expected_hits: float, n_rows: int) -> str:
        """Return a further sentence on the hits among some rows, or "" if there is no estimate."""
        if n_rows == 0 or not self.has_true_probabilities:
            return ""
        return (
            f" Expect about {expected_hits:,.0f} of them ({expected_hits / n_rows:.0%}) "
            f"to be {self._class_name}."
        )
