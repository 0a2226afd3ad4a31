"""`mlpcls init`."""

from pathlib import Path

from mlpcls import files
from mlpcls.config.loading import shipped_configs
from mlpcls.errors import InputError, suggest


def init(name: str | None) -> None:
    shipped = shipped_configs()
    if name is None:
        for each, path in shipped.items():
            first_line = path.read_text(encoding="utf-8").splitlines()[0]
            print(f"{each:15}{first_line.removeprefix('# ')}")
        return
    chosen = shipped.get(name.lower().removesuffix(".yaml"))
    if chosen is None:
        raise InputError(f"No shipped config {name!r}.{suggest(name, shipped)} They are {', '.join(shipped)}.")
    files.require_new_file(Path(chosen.name))
    files.write_bytes(Path(chosen.name), chosen.read_bytes())
    print(f"Wrote {chosen.name}. Train it with: mlpcls train {chosen.name}")
