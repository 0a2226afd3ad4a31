"""The examples in `--help`."""

import shlex

import pytest
import typer
from support import cli

from mlpcls.cli import app

COMMANDS = typer.main.get_command(app).commands


@pytest.mark.parametrize("name", COMMANDS)
def test_each_commands_help_has_examples_that_it_can_parse(name):
    lines = [line.strip() for line in cli(name, "--help").stdout.splitlines()]
    examples = [line for line in lines if line.startswith(f"mlpcls {name}")]
    assert examples
    for example in examples:
        command_line = example.partition(" > ")[0]
        arguments = shlex.split(command_line)[2:]
        COMMANDS[name].make_context(name, arguments)  # raises on an unknown option or a bad value
