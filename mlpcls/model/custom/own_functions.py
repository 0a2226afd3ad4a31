"""The objects that a Python caller passes to `train`, and the config keys that they replace."""

import logging
import re
from dataclasses import dataclass, field
from typing import Any

from mlpcls.config.schema import Config
from mlpcls.errors import InputError
from mlpcls.model.custom.step_record import StepRecord

SCHEDULE_KEYS = frozenset({"schedule", "warmup"})
BASIC_OPTIMIZER_KEYS = frozenset({"optimizer", "lr", "momentum"})  # which most configs have
REPLACED_KEYS = {
    "loss_fn": frozenset({"label_smoothing", "class_weight"}),
    "optimizer": frozenset({"nesterov", "beta2", "weight_decay", "l1", "layer_rates"})
    | BASIC_OPTIMIZER_KEYS
    | SCHEDULE_KEYS,
    "scheduler": SCHEDULE_KEYS,
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OwnFunctions:
    """What takes the place of the config's loss, optimizer and schedule.

    The optimizer and the scheduler are each ready-made, or a function that makes one.
    """

    loss_fn: Any = None
    optimizer: Any = None
    scheduler: Any = None
    model: Any = None  # a ready-made one, which trains in place
    # Training adds one for each member's optimizer, and the findings read the first.
    step_records: list[StepRecord] = field(default_factory=list, compare=False)

    @property
    def names(self) -> dict[str, str]:
        """The name of each function that was passed, by its keyword."""
        names = {}
        for keyword in REPLACED_KEYS:
            function = getattr(self, keyword)
            if function is not None:
                names[keyword] = getattr(function, "__name__", type(function).__name__)
        return names

    @property
    def replaced_keys(self) -> frozenset[str]:
        """The config keys that have no effect beside these functions."""
        return frozenset().union(*(REPLACED_KEYS[keyword] for keyword in self.names))

    @property
    def neutral_settings(self) -> dict[str, Any]:
        """Values for the replaced keys under which they do nothing, whatever a preset has."""
        return {key: Config.model_fields[key].default for key in self.replaced_keys}

    def require_consistent(self) -> None:
        """Refuse objects that are not what their keyword takes, or that don't belong together."""
        if self.loss_fn is not None:
            _require_loss(self.loss_fn)
        if self.optimizer is not None:
            _require_optimizer(self.optimizer, self.model)
        if self.scheduler is not None:
            _require_scheduler(self.scheduler, self.optimizer)

    def applied_to(self, config: Config) -> Config:
        """The config of a run with these objects. It reports keys that are set in vain."""
        updates: dict[str, Any] = {}
        for keyword in self.names:
            _report_replaced_keys(keyword, config)
            updates |= {"engine": "autograd", "recipes": 1}  # only the Runner can call them
        if self.model is not None:
            updates |= _settings_for_ready_made(self.model, config)
        return config.model_copy(update=updates)


def is_made(value: Any) -> bool:
    """Whether a value is an optimizer or a scheduler itself, and not what makes one."""
    return hasattr(value, "step") and not isinstance(value, type)


def keys_replaced_in(described: str) -> frozenset[str]:
    """The replaced keys, from a run's record of its functions: "loss_fn=f, optimizer=SGD"."""
    keywords = re.findall(r"(\w+)=", described)
    return frozenset().union(*(REPLACED_KEYS.get(keyword, ()) for keyword in keywords))


def _require_loss(loss_fn: Any) -> None:
    if isinstance(loss_fn, type):
        name = loss_fn.__name__
        raise InputError(f"loss_fn: {name} is a class. Make a loss from it, as in {name}().")
    if not callable(loss_fn) and not hasattr(loss_fn, "forward"):
        raise InputError("loss_fn must be a function, or an object with forward and backward.")


def _require_optimizer(optimizer: Any, model: Any) -> None:
    if not is_made(optimizer):
        if not callable(optimizer):
            raise InputError(
                "optimizer must be a name, an object with a method step, or a function that makes "
                "one, as in lambda p: torch.optim.SGD(p, lr=0.1)."
            )
        return
    if model is None:
        raise InputError(
            "This optimizer is already made, so pass the model that it updates as model=. Or pass "
            "a function that makes an optimizer, as in lambda p: torch.optim.SGD(p, lr=0.1)."
        )
    if not hasattr(optimizer, "param_groups") or not hasattr(model, "parameters"):
        return
    updated = {id(parameter) for group in optimizer.param_groups for parameter in group["params"]}
    if updated.isdisjoint(map(id, model.parameters())):
        raise InputError(
            "The optimizer holds none of this model's parameters, so the model would never learn. "
            "After making a new model, make a new optimizer from its parameters."
        )


def _require_scheduler(scheduler: Any, optimizer: Any) -> None:
    if optimizer is None or not (is_made(scheduler) or callable(scheduler)):
        raise InputError(
            "scheduler is an object with a method step, or a function that makes one, and goes "
            'with an optimizer of your own. For a built-in one, pass a key such as schedule="step".'
        )
    if is_made(scheduler) and getattr(scheduler, "optimizer", optimizer) is not optimizer:
        raise InputError(
            "The scheduler was made for another optimizer than the one that was passed, so it "
            "would have no effect."
        )


def _report_replaced_keys(keyword: str, config: Config) -> None:
    """Refuse a replaced key that the caller passed, and warn of one in the config's file."""
    replaced = REPLACED_KEYS[keyword]
    passed = sorted(replaced.intersection(config.module_keys))
    if passed:
        raise InputError(
            f"Your {keyword} takes the place of {', '.join(passed)}, which would have no effect. "
            f"Leave that out, and set it in your {keyword}."
        )
    in_file = sorted(
        key
        for key in replaced - BASIC_OPTIMIZER_KEYS
        if getattr(config, key) != Config.model_fields[key].default
    )
    if in_file:
        log.warning(f"Your {keyword} takes the place of the config's {', '.join(in_file)}.")


def _settings_for_ready_made(model: Any, config: Config) -> dict[str, Any]:
    """A ready-made model is one network, and by default it trains where it is."""
    if config.folds > 1:
        raise InputError(
            f"folds: {config.folds} trains that many networks, and this model is already made. "
            "Pass its class or a function that makes it, or set folds=1."
        )
    settings: dict[str, Any] = {"folds": 1}
    if config.device == "auto":
        settings["device"] = "cpu"
        if hasattr(model, "state_dict"):
            for parameter in model.parameters():
                if parameter.is_cuda:
                    settings["device"] = str(parameter.device)
    return settings
