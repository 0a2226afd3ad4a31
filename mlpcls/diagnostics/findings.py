"""A finding: what went wrong in a run, and what to try.

The second process makes findings too, so this file must not load PyTorch.
"""

from dataclasses import dataclass, field
from typing import Any

from mlpcls.config.yaml_text import as_setting
from mlpcls.messages import shell_word

Changes = dict[str, Any]  # new values of config keys


@dataclass(frozen=True)
class Finding:
    code: str
    evidence: str
    changes: Changes = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Return the finding as `metrics.json` holds it, with the changes as `--set` options."""
        settings = [f"{key}={as_setting(value)}" for key, value in self.changes.items()]
        message = self.evidence
        if settings:
            options = " ".join(f"--set {shell_word(setting)}" for setting in settings)
            message += f" Try: {options}"
        return {"code": self.code, "message": message, "set": settings}
