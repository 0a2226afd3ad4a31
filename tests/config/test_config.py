import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, cli, make_config, pets, refusal, sets, train, write_table
from typer.testing import CliRunner

from mlpcls.cli import app
from mlpcls.config.schema import Config, DataSpec
from mlpcls.config.sources import shipped_configs
from mlpcls.config.validation import SYNONYMS_BY_KEY, UNSUPPORTED_LAYERS


def test_a_config_as_people_type_it():
    lines = [
        "dataset: Moons",
        "lr: 1e-2",
        "activation: ReLU",
        "epochs: 1e3",
        "name: 010",
        "class_weight: {no: 2}",
    ]
    text = "\r\n".join([*lines, "bias: off"])
    for encoding in ("utf-8-sig", "utf-16"):
        Path("c.yaml").write_bytes(text.encode(encoding))
        config = make_config("c.yaml")
        assert (config.lr, config.activation, config.epochs, config.name) == (
            0.01,
            "relu",
            1000,
            "010",
        )
        assert (config.class_weight, config.bias) == ({"no": 2}, False)


def test_every_bad_key_is_reported_at_once_with_its_nearest_spelling():
    Path("c.yaml").write_text(
        "dataset: {name: moons, nose: 1}\nhiden_size: 3\nactivation: rleu\n"
        "lr: -1\nlearning_rate: 1\nnoise: 2"
    )
    message = refusal("train", "c.yaml")
    assert all(
        part in message
        for part in (
            "c.yaml",
            "'dataset.noise'",
            "'hidden_size'",
            "mean 'relu'",
            "lr: should be",
            "mean 'lr'",
        )
    )
    assert message.count("\n  ") == 6


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("dataset: moons\nlr: 1\nlr: 2", "line 3: the key 'lr' is repeated"),
        ("dataset: iris\nloss: bce", "bce is for two classes"),
        ("dataset: {name: iris, split: [200, 10, 10]}", "dataset.split asks for 220"),
        ("dataset: {name: iris, split: [0.5, 0.2]}", "dataset.split"),
        ("dataset: {name: iris, split: [0.5, 0.2, 0.1]}", "add up to 1"),
        ("dataset: {name: iris, noise: 1}", "noise can't be set for iris"),
        ("dataset: moons\nhidden_size: [1000000, 1000000]", "too large for memory"),
        ("dataset: moons\nclass_weight: {2: 1}", "no class '2'"),
        ("dataset: {path: gone.csv, target: y}", "gone.csv: no such file"),
        ("dataset: {path: ~gone.csv, target: y}", "~gone.csv: no such file"),
        ("dataset: moons\nepochs: 1e", "epochs: should be a valid integer"),
        ("dataset: moons\nlr: .nan", "lr:"),
        ("dataset:\n\tname: moons", "not tabs"),
        ("lr: 1", "dataset: missing"),
        ("", "lines of `key: value`"),
        ("dataset: !!python/object/apply:os.mkdir [made]", "dataset:"),
        ("dataset: " + "[" * 20_000, "nesting"),
        ("a: &a [*a]", "nesting"),
        (
            "a0: &a0 [1]\n"
            + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 40}]\n" for i in range(6)),
            "values in a config",
        ),
        ("#" * 200_000, "bytes in a config"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_config_is_refused(text, cause):
    Path("c.yaml").write_text(text)
    message = refusal("train", "c.yaml")
    assert cause in message
    assert "c.yaml" in message


def test_a_missing_or_empty_run_is_refused():
    Path("empty").mkdir()
    assert "no finished run" in refusal("evaluate")
    assert "no such run" in refusal("plot", "nowhere")
    assert "no checkpoint" in refusal("predict", "empty", "--data", "t.csv")
    assert "Did you mean 'moons'" in refusal("train", "mons")


def test_paths_are_relative_to_the_yaml_file_and_a_preset_fills_only_what_is_unsaid():
    Path("sub").mkdir()
    write_table("sub/t.csv", pets())
    Path("sub/c.yaml").write_text(
        "dataset: {path: t.csv, target: -1}\nactivation: tanh\nepochs: 2\nfolds: 1"
    )
    stored = yaml.safe_load((train("sub/c.yaml") / "config.yaml").read_text())
    assert (stored["preset"], stored["optimizer"], stored["activation"], stored["folds"]) == (
        "tabular",
        "adamw",
        "tanh",
        1,
    )
    assert stored.keys() == Config.model_fields.keys() - {"module_keys"}


def test_a_path_given_as_the_dataset_takes_further_keys():
    dataset = make_config("moons", "dataset=t.csv", "dataset.target=y").dataset
    assert (dataset.path, dataset.target) == (str(Path("t.csv").absolute()), "y")


def test_init_lists_and_writes_but_never_overwrites():
    assert all(name in cli("init").stdout for name in shipped_configs())
    cli("init", "moons")
    assert Path("moons.yaml").read_bytes() == (ROOT / "configs/moons.yaml").read_bytes()
    assert "already exists" in refusal("init", "moons")
    Path("net.py").symlink_to("moved.py")
    assert "already exists" in refusal("init", "net")


def test_the_schema_accepts_real_configs_and_refuses_bad_ones():
    validator = jsonschema.Draft202012Validator(json.loads(cli("schema").stdout))
    for path in (*shipped_configs().values(), train("moons", "epochs=1") / "config.yaml"):
        validator.validate(yaml.safe_load(path.read_text()))
    for bad in (
        {"hiden_size": 1},
        {"activation": "rleu"},
        {"lr": -1},
        {"epochs": 0},
        {"dataset": {"nme": "moons"}},
    ):
        assert not validator.is_valid({"dataset": "moons"} | bad)


def test_the_reference_lists_every_key_with_its_meaning_and_default():
    lines = (ROOT / "docs/config.md").read_text(encoding="utf-8").splitlines()
    rows = [line.split(" | ") for line in lines if line.startswith("| `")]
    documented = {row[0].strip("|` "): [cell.strip("| ") for cell in row[1:]] for row in rows}
    fields = Config.model_fields | {
        f"dataset.{key}": field for key, field in DataSpec.model_fields.items()
    }
    assert documented.keys() == fields.keys()
    for key, field in fields.items():
        assert documented[key][-1].startswith(field.description.replace("\n", " "))
    write_table("t.csv", pets(1_000))
    runs = (train("iris", "patience=1"), train("t.csv", "patience=1", target="y"))
    for column, run in enumerate(runs):
        assert_has_stated_defaults(run, documented, column)


def assert_has_stated_defaults(run, documented, column):
    """Compare a run's config with the defaults in one column of the reference's table."""
    stored = yaml.safe_load((run / "config.yaml").read_text())
    stated = {
        key: cells[column]
        for key, cells in documented.items()
        if len(cells) == 3 and cells[column].endswith("`")
    }
    assert len(stated) > 15
    for key, cell in stated.items():
        if key != "patience" and cell != "`auto`":
            assert stored[key] == yaml.safe_load(cell.strip("`"))


@pytest.mark.parametrize(
    "args", [["--help"], ["--version"], ["init"], ["train", "moons", "--set", "lr=x"]]
)
def test_quick_commands_import_nothing_heavy(args):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "mlpcls", *args], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "sklearn", "matplotlib", "polars", "numba"}


VALUES = {
    "hidden_size": ["[]", "1", "[3,2]", "0", "1e9", "x"],
    "activation": ["SELU", "identity", "relu", "5"],
    "init": ["zeros", "normal", "he", "tabular"],
    "init_std": ["1e-30", "1e30", "0"],
    "bias": ["false", "maybe"],
    "bias_init": ["-5", "1e30", "null"],
    "loss": ["bce", "cross_entropy"],
    "optimizer": ["adamw"],
    "lr": ["1e-30", "1e30", "5"],
    "momentum": ["0", "1"],
    "weight_decay": ["1e30", "0.5"],
    "schedule": ["cosine"],
    "warmup": ["0.99"],
    "epochs": ["1", "2.5"],
    "batch_size": ["1", "full", "1e12", "-1"],
    "patience": ["1"],
    "dropout": ["0.99"],
    "label_smoothing": ["0.99"],
    "class_weight": ["balanced", "{0: 1e30}", "[1]"],
    "monitor": ["loss", "balanced_accuracy"],
    "folds": ["2", "31", "200"],
    "preset": ["tabular"],
    "scaling": ["robust", "ranked", "none"],
    "embedding": ["2"],
    "calibrate": ["true"],
    "engine": ["autograd", "backprop"],
    "name": ["../up", "a/b", "."],
    "dataset.split": ["[1,1,0]", "[2,1,1]", "[0.98,0.01,0.01]", "[0,1,1]"],
    "dataset.noise": ["0", "1e6"],
    "dataset.n_samples": ["4", "3"],
    "dataset.centers": ["2", "[[1],[2]]", "[[1e300],[0]]", "[]"],
}


@settings(max_examples=120)
@given(
    st.lists(
        st.sampled_from([f"{key}={value}" for key, values in VALUES.items() for value in values]),
        max_size=5,
    )
)
def test_any_config_runs_or_gets_a_clean_error(assignments):
    Path("c.yaml").write_text("dataset: {name: blobs, n_samples: 40}\nepochs: 3")
    result = CliRunner().invoke(
        app, ["train", "c.yaml", "--no-plots", *sets(*assignments)], catch_exceptions=False
    )
    assert (
        "Files are in outputs" in result.stdout
        if result.exit_code == 0
        else "Error: " in result.stderr
    )
    assert all((folder / "metrics.json").exists() for folder in Path().glob("outputs/*"))


@pytest.mark.parametrize(
    ("key", "pointer"),
    [
        ("l2", "'weight_decay'"),
        ("alpha", "'weight_decay'"),
        ("max_iter", "'epochs'"),
        ("hidden_layer_sizes", "'hidden_size'"),
        ("Solver", "'optimizer'"),
        ("random_state", "'seed'"),
        ("n_jobs", "'threads'"),
        ("early_stoping", "'patience'"),
        ("test_size", "'dataset.split'"),
        ("dataset.sed", "'dataset.seed'"),
        ("BatchNorm", "norm"),
        ("conv", "mlpcls init net"),
    ],
)
def test_other_tools_names_get_the_right_pointer(key, pointer):
    assert pointer in refusal("train", "moons", f"--set={key}=1")


@pytest.mark.parametrize("key", ["dampening", "gamma", "verbose", "metric", "save_dir", "amsgrad"])
def test_a_key_with_no_near_spelling_gets_no_guess(key):
    assert "Did you mean" not in refusal("train", "moons", f"--set={key}=1")


def test_hints_point_to_real_keys_and_hide_none():
    keys = {*Config.model_fields, *(f"dataset.{name}" for name in DataSpec.model_fields)}
    assert keys >= SYNONYMS_BY_KEY.keys()
    for names in (*SYNONYMS_BY_KEY.values(), UNSUPPORTED_LAYERS):
        assert keys.isdisjoint(names)


def test_sgds_lack_of_momentum_does_not_become_adams_first_beta():
    assert make_config("moons-lab", "optimizer=AdamW").momentum == 0.9
    assert make_config("moons-lab", "optimizer=adamw", "momentum=0").momentum == 0
    assert make_config("moons-lab", "optimizer=sgd").momentum == 0
    assert "momentum 0," in cli("train", "moons-lab", "--set=epochs=1", "--no-plots").stderr


def test_a_mapping_may_be_typed_without_spaces():
    assert make_config("moons", "costs={yes:5,10:30: 2}").costs == {"yes": 5, "10:30": 2}
