"""Which findings a run gets. Silence is better than a false alarm.

Causes come before symptoms: a broken network is slow and linear too, and saying so would distract.
"""

from mlpcls.diagnostics import curve_findings, layer_findings, optimizer_findings, score_findings
from mlpcls.diagnostics.advice import with_other_repairs, without_ignored_keys
from mlpcls.diagnostics.curve_findings import SLOW_FALL, STEEP_FALL
from mlpcls.diagnostics.dev_comparison import DevEvidence
from mlpcls.diagnostics.evidence import Evidence
from mlpcls.diagnostics.findings import Finding


def diagnose(run: Evidence) -> list[Finding]:
    """Return the findings of a run that has trained to its end."""
    return _completed(run, _faults_in_code(run) or _faults_in_training(run))


def diagnose_diverged(run: Evidence) -> list[Finding]:
    """Return the findings of a run that has diverged. A fault in the user's code explains that."""
    faults = " ".join(finding.evidence for finding in _faults_in_code(run))
    return _completed(run, [curve_findings.diverged(run, faults)])


def _faults_in_code(run: Evidence) -> list[Finding]:
    """Return what was measured to be wrong in the user's model, loss and optimizer."""
    findings = []
    if run.module_problems:
        findings.append(Finding("module", " ".join(run.module_problems)))
    wrong_update = optimizer_findings.wrong_update(run)
    if wrong_update:
        findings.append(wrong_update)
    return findings


def _faults_in_training(run: Evidence) -> list[Finding]:
    """Return the first cause that the layers or the curves show, or else the symptoms."""
    cause = (
        layer_findings.bounded(run)
        or layer_findings.symmetric(run)
        or layer_findings.dead(run)
        or layer_findings.vanishing(run)
        or curve_findings.unstable(run)
    )
    if cause:
        return [cause]
    if run.dev is None:
        return []
    return [finding for finding in _symptoms(run, run.dev) if finding]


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


def _completed(run: Evidence, findings: list[Finding]) -> list[Finding]:
    """Finish each suggestion. Every finding passes here, so none advises a key without effect."""
    findings = [with_other_repairs(run, finding) for finding in findings]
    kept_gradients = optimizer_findings.kept_gradients(run)
    if kept_gradients:  # which did this run no harm, and so explains nothing else
        findings.append(kept_gradients)
    return [without_ignored_keys(run, finding) for finding in findings]
