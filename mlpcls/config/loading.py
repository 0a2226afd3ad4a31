"""Makes a validated Config from a source and the changes that a command line asks for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlpcls.config import sources
from mlpcls.config.overrides import override, parse_overrides
from mlpcls.config.schema import Config
from mlpcls.config.validation import validate


@dataclass(frozen=True)
class Request:
    """The arguments of a command line that decide a run's config."""

    source: str  # a YAML file, a table, a folder, or a shipped config's name
    target: str | None = None
    sets: Sequence[str] = ()  # each is KEY=VALUE
    device: str | None = None
    minutes: float | None = None
    is_shipped: bool = False  # mlpcls chose this shipped config, so no file of the user's is meant

    def settings(self) -> dict[str, Any]:
        """Return the source's settings with the changes applied, but not yet validated."""
        changes = parse_overrides(self.sets)
        if self.device is not None:
            changes["device"] = self.device
        if self.minutes is not None:
            changes["minutes"] = self.minutes
        sources.warn_if_builtin_hides_path(changes.get("dataset"), Path())

        source = self.source
        if self.is_shipped:
            source = str(sources.shipped_configs()[source])
        return override(sources.read_source(source, self.target), changes)

    def config(self) -> Config:
        """Return the validated config that these arguments ask for."""
        return make_config(self.settings(), self.source)


def make_config(settings: Mapping[str, Any], origin: str, folder: Path = Path()) -> Config:
    """Validate settings as a Config. Relative paths start from `folder`; errors name `origin`."""
    return validate(Config, sources.with_absolute_paths(dict(settings), folder), origin)
