"""Which findings a run gets. Silence is better than a false alarm.

Causes come before symptoms: a broken network is slow and linear too, and saying so would distract.
"""

from mlpcls.diagnostics import curve_findings, layer_findings, score_findings
from mlpcls.diagnostics.advice import with_other_repairs
from mlpcls.diagnostics.curve_findings import SLOW_FALL, STEEP_FALL
from mlpcls.diagnostics.dev_comparison import DevEvidence
from mlpcls.diagnostics.evidence import Evidence
from mlpcls.diagnostics.findings import Finding


def diagnose(run: Evidence) -> list[Finding]:
    """Return the findings of a run that has trained to its end."""
    if run.module_problems:
        return [Finding("module", " ".join(run.module_problems))]
    cause = (
        layer_findings.bounded(run)
        or layer_findings.symmetric(run)
        or layer_findings.dead(run)
        or layer_findings.vanishing(run)
        or curve_findings.unstable(run)
    )
    if cause:
        return [with_other_repairs(run, cause)]
    if run.dev is None:
        return []
    return [with_other_repairs(run, finding) for finding in _symptoms(run, run.dev) if finding]


def diverged(run: Evidence) -> Finding:
    """Return the finding of a run that has diverged."""
    return with_other_repairs(run, curve_findings.diverged(run))


def _symptoms(run: Evidence, dev: DevEvidence) -> list[Finding | None]:
    """Look for what the dev rows show, in a network that is not broken."""
    if run.is_portfolio:  # one recipe's curves say little about the whole
        return [score_findings.guessing(run, dev) or score_findings.imbalance(run, dev)]

    # A loss that falls steeply explains a linear boundary, which in turn explains a slow fall.
    underfitting = (
        curve_findings.undertrained(run, dev, STEEP_FALL)
        or score_findings.linear(run, dev)
        or curve_findings.undertrained(run, dev, SLOW_FALL)
    )
    if underfitting:
        return [underfitting, curve_findings.overfit(run)]
    guessing = score_findings.guessing(run, dev)
    if guessing:
        return [guessing]
    return [curve_findings.overfit(run), score_findings.imbalance(run, dev)]
