"""`mlpcls init`: copies a shipped config or a starter file into the working folder."""

from pathlib import Path

from mlpcls import files
from mlpcls.config.sources import shipped_configs
from mlpcls.errors import InputError
from mlpcls.messages import suggest

STARTERS_FOLDER = Path(__file__).parents[1] / "teaching" / "starters"
NEXT_STEP_BY_STARTER = {
    "net": "Train it with: mlpcls train moons --model net.py:Net",
    "layers": "Check its gradients with: python layers.py",
}


def init(name: str | None) -> None:
    """Copy the shipped file called `name` into the working folder. Without a name, list them."""
    starters = {starter: STARTERS_FOLDER / f"{starter}.py" for starter in NEXT_STEP_BY_STARTER}
    shipped = shipped_configs() | starters
    if name is None:
        _print_list(shipped)
        return

    stem = name.lower().removesuffix(".yaml").removesuffix(".py")
    if stem not in shipped:
        hint = suggest(name, shipped)
        raise InputError(f"No shipped file {name!r}.{hint} They are {', '.join(shipped)}.")
    destination = Path(shipped[stem].name)
    files.require_new_file(destination, "Rename it to get a new one.")
    files.write_bytes(destination, shipped[stem].read_bytes())
    next_step = NEXT_STEP_BY_STARTER.get(stem, f"Train it with: mlpcls train {destination}")
    print(f"Wrote {destination}. {next_step}")


def _print_list(shipped: dict[str, Path]) -> None:
    """Print each shipped file's name beside the first line of its comment or docstring."""
    for name, path in shipped.items():
        first_line = path.read_text(encoding="utf-8").splitlines()[0]
        summary = first_line.lstrip('#" ')
        print(f"{name:15}{summary}")
