"""`mlpcls init`."""

from pathlib import Path

from mlpcls import files
from mlpcls.config.loading import shipped_configs
from mlpcls.errors import InputError
from mlpcls.messages import suggest

STARTERS = Path(__file__).parents[1] / "teaching" / "starters"
NEXT_STEPS = {
    "net": "Train it with: mlpcls train moons --model net.py:Net",
    "layers": "Check its gradients with: python layers.py",
}


def init(name: str | None) -> None:
    shipped = shipped_configs() | {each: STARTERS / f"{each}.py" for each in NEXT_STEPS}
    if name is None:
        for each, path in shipped.items():
            first_line = path.read_text(encoding="utf-8").splitlines()[0]
            print(f"{each:15}" + first_line.lstrip('#" '))
        return
    chosen = shipped.get(name.lower().removesuffix(".yaml").removesuffix(".py"))
    if chosen is None:
        raise InputError(
            f"No shipped file {name!r}.{suggest(name, shipped)} They are {', '.join(shipped)}."
        )
    files.require_new_file(Path(chosen.name), "Rename it to get a new one.")
    files.write_bytes(Path(chosen.name), chosen.read_bytes())
    next_step = NEXT_STEPS.get(chosen.stem, f"Train it with: mlpcls train {chosen.name}")
    print(f"Wrote {chosen.name}. {next_step}")
