"""Which findings a run gets. Silence is better than a false alarm.

Causes come before symptoms: a broken network is slow and linear too, and saying so would distract.
"""

from dataclasses import replace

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
        return [_completed(run, cause)]
    if run.dev is None:
        return []
    return [_completed(run, finding) for finding in _symptoms(run, run.dev) if finding]


def diverged(run: Evidence) -> Finding:
    """Return the finding of a run that has diverged."""
    return _completed(run, curve_findings.diverged(run))


def _symptoms(run: Evidence, dev: DevEvidence) -> list[Finding | None]:
    """Look for what the dev rows show, in a network that is not broken."""
    if run.is_portfolio:  # one recipe's curves say little about the whole
        return [score_findings.guessing(run, dev) or score_findings.imbalance(run, dev)]

    if run.underfits:
        # A steep fall of the loss explains a linear boundary, which in turn explains a slow fall.
        cause = (
            curve_findings.undertrained(run, dev, STEEP_FALL)
            or score_findings.linear(run, dev)
            or curve_findings.undertrained(run, dev, SLOW_FALL)
            or score_findings.guessing(run, dev)
            or score_findings.underfit(run, dev)
        )
        return [cause or score_findings.imbalance(run, dev)]

    # Any network overfits pure noise. That matters only if there was something to learn.
    overfit = curve_findings.overfit(run)
    guessing = score_findings.guessing(run, dev)
    if guessing and not (overfit and run.trails_a_baseline):
        return [guessing]
    return [overfit, score_findings.imbalance(run, dev)]


def _completed(run: Evidence, finding: Finding) -> Finding:
    """Add other repairs to a suggestion, and drop any key that the user's own code ignores."""
    finding = with_other_repairs(run, finding)
    changes = {key: value for key, value in finding.changes.items() if run.can_set(key)}
    return replace(finding, changes=changes)
