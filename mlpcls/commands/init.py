"""`mlpcls init`: copies a shipped config or a starter file into the working folder."""

import re
from pathlib import Path

from mlpcls import files
from mlpcls.config.sources import shipped_configs
from mlpcls.errors import InputError
from mlpcls.messages import suggest

PACKAGE = Path(__file__).parents[1]
PYTHON_FILES = {
    "net": PACKAGE / "teaching" / "starters" / "net.py",
    "layers": PACKAGE / "teaching" / "starters" / "layers.py",
    "runner": PACKAGE / "training" / "runner.py",
}
NEXT_STEPS = {
    "net": "Train it with: mlpcls train moons --model net.py:Net",
    "layers": "Check its gradients with: python layers.py",
    "runner": "It needs only PyTorch. Use it with: from runner import Runner",
}


def init(name: str | None) -> None:
    """Copy the shipped file called `name` into the working folder. Without a name, list them."""
    shipped = shipped_configs() | PYTHON_FILES
    if name is None:
        _print_list(shipped)
        return

    stem = name.lower().removesuffix(".yaml").removesuffix(".py")
    if stem not in shipped:
        hint = suggest(name, shipped)
        raise InputError(f"No shipped file {name!r}.{hint} They are {', '.join(shipped)}.")
    destination = Path(shipped[stem].name)
    files.require_new_file(destination, "Rename it to get a new one.")
    text = shipped[stem].read_text(encoding="utf-8")
    if stem == "runner":
        text = _with_epoch_log(text)
    files.write_bytes(destination, text.encode())
    next_step = NEXT_STEPS.get(stem, f"Train it with: mlpcls train {destination}")
    print(f"Wrote {destination}. {next_step}")


def _with_epoch_log(runner: str) -> str:
    """Replace the Runner's one import from mlpcls by that module's code, without its docstring."""
    module = (PACKAGE / "training" / "epoch_log.py").read_text(encoding="utf-8")
    _, _, code = module.partition("\n\n")
    before, after = re.split(r"from mlpcls\.training\.epoch_log import .*\n", runner)
    return f"{before}{code}\n{after}"


def _print_list(shipped: dict[str, Path]) -> None:
    """Print each shipped file's name beside the first line of its comment or docstring."""
    for name, path in shipped.items():
        first_line = path.read_text(encoding="utf-8").splitlines()[0]
        summary = first_line.lstrip('#" ')
        print(f"{name:15}{summary}")
