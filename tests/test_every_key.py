"""Every config key goes through every command that takes a config, until training would start.

Keys and values come from the schema, and commands from the CLI, so new ones are covered too.
"""

import json
from pathlib import Path

import pytest
import typer
from support import pets, sets, write_table
from typer.testing import CliRunner

from mlpcls.cli import app
from mlpcls.config.schema import json_schema
from mlpcls.ensemble.members import RecipeTraining
from mlpcls.playground import server
from mlpcls.playground.session import Session

SCHEMA = json_schema()
DATASET_SCHEMA = SCHEMA["$defs"]["DataSpec"]
FIELDS = {key: field for key, field in SCHEMA["properties"].items() if key != "dataset"}
FIELDS |= {f"dataset.{key}": field for key, field in DATASET_SCHEMA["properties"].items()}

# Each key is tried with the first of these that takes it.
SOURCES = [
    ["pets.csv", "--target=y", *sets("preset=textbook", "hidden_size=2")],
    ["pets.csv", "--target=y", *sets("folds=2", "engine=autograd")],
    ["blobs.yaml"],
]
# Values for the keys whose type doesn't tell what they accept. Any other text is the column "c".
VALUES = {
    "device": ["cpu"],
    "class_weight": ["balanced", {"cat": 2}],
    "costs": ["balanced", {"cat": 2}],
    "module_keys": [["hidden_size"]],
    "dataset.path": ["pets.csv"],
    "dataset.test_path": ["pets.csv"],
    "dataset.target": ["y", -1],
    "dataset.split": [[0.6, 0.2, 0.2], [40, 10, 10]],
    "dataset.n_samples": [50],
    "dataset.centers": [2, [[0, 0], [1, 1]]],
    "dataset.encoding": ["utf-8"],
    "dataset.separator": [","],
    "dataset.missing": [[-999], {"a": [-999]}],
    "dataset.drop": ["c", ["c", "colour"]],
    "dataset.categorical": [["c"]],
    "dataset.numeric": [["c"]],
    "dataset.text": [["colour"]],
    "dataset.text_encoder": ["./no-model"],  # a folder, so that nothing is downloaded
}
REFUSED_KEYS = {"dataset.text_encoder"}


class ReadyToTrain(BaseException):
    """Ends a command. Being no Exception, it passes the commands' handlers."""


def commands_with_a_config():
    names = []
    for name, command in typer.main.get_command(app).commands.items():
        if {"source", "sets"} <= {parameter.name for parameter in command.params}:
            names.append(name)
    return names


def values_of(field, default=None):
    """A value of each type that a JSON Schema allows, other than the default where it can."""
    default = field.get("default", default)
    if "anyOf" in field:
        return [value for option in field["anyOf"] for value in values_of(option, default)]
    if "const" in field:
        return [field["const"]]
    if "enum" in field:
        return [value for value in field["enum"] if value != default][:1]
    match field["type"]:
        case "boolean":
            return [not default]
        case "integer":
            return [2]
        case "number":
            return [0.25]
        case "string":
            return ["c"]
        case "array":
            item_fields = field.get("prefixItems") or [field["items"]]
            return [[values_of(item)[0] for item in item_fields]]
        case "object":
            return [{"c": values_of(field["additionalProperties"])[0]}]
    return []


@pytest.fixture(autouse=True)
def stop_before_training(monkeypatch):
    def stop(*arguments):
        raise ReadyToTrain

    def answer_first_request(start):
        answer = json.loads(Session(start).answer('{"do": "open"}'))
        assert "message" in answer or answer["frame"]["images"]
        raise ReadyToTrain

    monkeypatch.setattr(RecipeTraining, "train", stop)
    monkeypatch.setattr(server, "make_server", answer_first_request)


def is_accepted(command, arguments):
    """Whether the command gets as far as training. If not, it must say what is wrong."""
    if command == "play":
        arguments = [*arguments, "--no-browser", "--port=0"]
    try:
        result = CliRunner().invoke(app, [command, *arguments], catch_exceptions=False)
    except ReadyToTrain:
        return True
    assert result.exit_code in (0, 2), result.stderr
    return result.exit_code == 0


def test_the_commands_are_found():
    assert set(commands_with_a_config()) >= {"train", "sweep", "trace", "play"}


@pytest.mark.parametrize("key", FIELDS)
def test_no_command_ends_in_a_traceback(key):
    write_table("pets.csv", {"c": [1 + i % 20 for i in range(60)]} | pets(60))
    Path("blobs.yaml").write_text("dataset: blobs\nhidden_size: 2")
    commands = commands_with_a_config()
    n_accepted = 0
    for value in VALUES.get(key) or values_of(FIELDS[key]):
        assignment = f"--set={key}={json.dumps(value)}"
        for source in SOURCES:
            arguments = [*source, assignment]
            accepted = [is_accepted(command, arguments) for command in commands]
            if any(accepted):
                n_accepted += 1
                break
    assert n_accepted or key in REFUSED_KEYS, f"Add a value that {key} accepts to VALUES."
