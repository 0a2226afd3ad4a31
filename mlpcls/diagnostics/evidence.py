"""All that findings are decided from. It comes from train and dev rows, never from test rows."""

from dataclasses import dataclass, field, replace

import numpy as np

from mlpcls.config.schema import Config
from mlpcls.diagnostics.dev_comparison import DevEvidence
from mlpcls.diagnostics.findings import Changes
from mlpcls.diagnostics.layer_statistics import Layer
from mlpcls.metrics import History
from mlpcls.model.custom.step_record import StepRecord


@dataclass(frozen=True)
class Evidence:
    config: Config
    classes: list[str]
    ignored_keys: frozenset[str]  # which have no effect, since the user's code takes their place
    is_portfolio: bool  # then the config, the history and the layers are only those of one recipe
    history: History
    chance_loss: float  # of a model that knows only the classes' sizes
    input_size: float  # the largest root mean square of a numeric input
    gradient_sizes: np.ndarray  # [snapshots, weight matrices]
    layers: list[Layer]  # the hidden ones
    dev: DevEvidence | None
    logit_range: tuple[float, float] = (-np.inf, np.inf)  # that the module can give at all
    module_problems: tuple[str, ...] = ()  # found in a user's module before training
    runs_users_code: bool = False  # a model, a loss or an optimizer
    steps: StepRecord = field(default_factory=StepRecord)  # of a user's optimizer

    def can_set(self, key: str) -> bool:
        """Whether this config key has any effect on the run."""
        if key == "epochs":
            return not self._has_run_out_of_patience
        return key not in self.ignored_keys

    @property
    def has_own_optimizer(self) -> bool:
        """Whether the user's optimizer trained. The config's `lr` then says nothing of the run."""
        return not self.can_set("lr")

    @property
    def _has_run_out_of_patience(self) -> bool:
        """Whether the run would stop at the same epoch, however many more it were given."""
        config = self.config
        follows_epochs = config.schedule != "constant" or config.warmup > 0
        has_stopped_early = config.patience is not None and len(self.history) < config.epochs
        return has_stopped_early and not follows_epochs

    def with_changes(self, changes: Changes) -> "Evidence":
        """Return the same measurements beside a changed config."""
        return replace(self, config=self.config.model_copy(update=changes))

    @property
    def has_hidden_layers(self) -> bool:
        return self.gradient_sizes.shape[1] > 1

    @property
    def trails_a_baseline(self) -> bool:
        """Whether a baseline is clearly better on the dev rows."""
        return self.dev is not None and self.dev.better_baseline is not None

    @property
    def underfits(self) -> bool:
        """Whether a baseline does better on the dev rows than the network even on its own rows.

        A network that has learnt the noise trails the baselines too, but only on the dev rows.
        """
        if self.dev is None:  # the train loss must tell
            return bool(self.history.train_loss[-1] > self.chance_loss / 2)
        if not self.trails_a_baseline:
            return False
        if self.dev.baseline_accuracy is None:
            return True
        return bool(self.history.train_accuracy[-1] < self.dev.baseline_accuracy)
