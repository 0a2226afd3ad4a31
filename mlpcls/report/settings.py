"""A run's settings, as its report lists them."""

from collections.abc import Iterable

from mlpcls.config.schema import Config
from mlpcls.config.yaml_text import as_typed, to_yaml
from mlpcls.messages import count
from mlpcls.report.plots.figure_data import FigureData
from mlpcls.runs import folders

NETWORK_KEYS = ("init", "dropout")
OPTIMIZER_KEYS = (
    "optimizer",
    "lr",
    "momentum",
    "nesterov",
    "weight_decay",
    "l1",
    "schedule",
    "warmup",
)
LOOP_KEYS = ("clip", "batch_size", "epochs")  # which apply with any optimizer
OTHER_KEYS = ("loss", "monitor", "seed")

# Keys that are made for tables. A lab's report has them only where the run uses them.
TABLE_KEYS = (
    "class_weight",
    "costs",
    "folds",
    "fold_size",
    "recipes",
    "minutes",
    "embedding",
    "frequencies",
    "steps",
    "step_kind",
    "token_fdr",
    "input_scale",
    "layer_rates",
    "calibrate",
)


def describe_network(run: FigureData) -> str:
    """Describe the network, as in "2-16-1 tanh with batch norm, init torch"."""
    layers = run.classifier.architecture.describe()
    if run.classifier.needs_users_code:
        return layers
    return f"{layers}, {_list_keys(run.config, NETWORK_KEYS)}"


def describe_kept_networks(run: FigureData) -> str:
    """Describe each recipe in the model, as in "base, 5 members of 75-64-64-64-1 silu"."""
    phrases = []
    for ensemble in run.classifier.ensembles:
        members = count(len(ensemble.members), "member")
        phrases.append(f"{ensemble.name}, {members} of {ensemble.architecture.describe()}")
    return "; ".join(phrases)


def describe_engine(run: FigureData) -> str:
    """Say what computed the gradients, as in "backprop on cpu"."""
    engine = run.classifier.architecture.engine_name(run.summary.engine)
    return f"{engine} on {run.summary.device}"


def describe_training(run: FigureData) -> str:
    """Describe the training, as in "optimizer sgd, lr 0.2, momentum 0.9, ..."."""
    own_functions = folders.read_record(run.folder).get("own_functions")
    if own_functions:
        return f"your own {own_functions}; {_list_keys(run.config, LOOP_KEYS)}"
    return _list_keys(run.config, OPTIMIZER_KEYS + LOOP_KEYS + OTHER_KEYS)


def lab_yaml(run: FigureData) -> str:
    """Return the config as YAML, without the keys for tables that it doesn't use."""
    unused_values = {key: Config.model_fields[key].default for key in TABLE_KEYS}
    unused_values["recipes"] = 1  # which is what a lab's default comes to
    values = run.config.to_dict()
    unused_keys = {key for key, unused in unused_values.items() if values[key] == unused}
    return to_yaml(run.config, unused_keys | folders.replaced_keys(run.folder))


def _list_keys(config: Config, keys: Iterable[str]) -> str:
    """List the keys with their values, without those that are turned off."""
    values = config.to_dict()
    phrases = []
    for key in keys:
        # A momentum of 0 is worth stating, since the default is not 0.
        if values[key] not in (0, None, "constant") or key == "momentum":
            phrases.append(f"{key} {as_typed(values[key])}")
    return ", ".join(phrases)
