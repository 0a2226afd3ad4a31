"""Gathers the evidence from a trained run, and returns its findings."""

import dataclasses

import numpy as np

from mlpcls import metrics
from mlpcls.diagnostics import layer_statistics
from mlpcls.diagnostics.background_checks import BackgroundChecks
from mlpcls.diagnostics.dev_comparison import compare_on_dev
from mlpcls.diagnostics.evidence import Evidence
from mlpcls.diagnostics.findings import Finding
from mlpcls.diagnostics.gradient_sizes import measure_gradient_sizes
from mlpcls.diagnostics.rules import diagnose, diagnose_diverged
from mlpcls.ensemble.fit_result import FitResult, combine
from mlpcls.ensemble.members import RecipeTraining
from mlpcls.ensemble.recipe_result import recipe_result
from mlpcls.planning.encoded_dataset import EncodedDataset

MAX_MEASURED_ROWS = 10_000  # enough to tell the size of the inputs


def training_findings(
    fitted: FitResult, checks: BackgroundChecks, gradient_sizes: np.ndarray
) -> list[Finding]:
    """Return the findings on how a run trained, which are all but those on leaks."""
    encoded = checks.encoded
    baselines = checks.baselines
    # The plan decides this, since a first recipe that diverges ends the portfolio.
    is_portfolio = len(checks.experiment.recipes) > 1
    evidence = Evidence(
        config=fitted.recipe.config,
        classes=encoded.classes,
        ignored_keys=fitted.experiment.ignored_keys,
        module_problems=fitted.recipe.architecture.problems,
        runs_users_code=bool(fitted.recipe.architecture.name or fitted.experiment.functions.names),
        is_portfolio=is_portfolio,
        history=fitted.main_result.history,
        chance_loss=_chance_loss(encoded.class_sizes),
        input_size=_largest_input_size(encoded),
        gradient_sizes=gradient_sizes,
        layers=[],
        dev=None,
    )
    step_records = fitted.experiment.functions.step_records
    if step_records:
        evidence = dataclasses.replace(evidence, steps=step_records[0])
    if fitted.main_result.diverged:
        return diagnose_diverged(evidence)

    if not is_portfolio:
        layers = layer_statistics.hidden_layers(fitted, encoded)
        evidence = dataclasses.replace(evidence, layers=layers)
    if not is_portfolio and not fitted.recipe.architecture.runs_in_numpy:  # else it is a plain MLP
        from mlpcls.diagnostics.logit_range import logit_range

        evidence = dataclasses.replace(evidence, logit_range=logit_range(fitted, encoded))
    if baselines is not None and len(fitted.held_out) > 0:
        evidence = dataclasses.replace(evidence, dev=compare_on_dev(fitted, encoded, baselines))
    return diagnose(evidence)


def final_findings(
    training: RecipeTraining, history: metrics.History, checks: BackgroundChecks
) -> list[Finding]:
    """Return the findings on one network's last weights, which are those the playground shows."""
    encoded = checks.encoded
    first_weights = training.snapshots[0]
    last_weights = training.trainer.weights(0)
    result = dataclasses.replace(
        recipe_result(training, encoded),
        members=[last_weights],
        history=history,
        snapshots=[first_weights, last_weights],
    )
    fitted = combine(checks.experiment, encoded, [result])
    return training_findings(fitted, checks, measure_gradient_sizes(fitted, encoded))


def _chance_loss(class_sizes: np.ndarray) -> float:
    """Return the loss of a model that knows only the classes' sizes, which is their entropy."""
    fractions = class_sizes[class_sizes > 0] / class_sizes.sum()
    return float(-fractions @ np.log(fractions))


def _largest_input_size(encoded: EncodedDataset) -> float:
    """Return the largest root mean square of a numeric input, over the training rows."""
    rows = encoded.rows["train"][:MAX_MEASURED_ROWS]
    numbers = encoded.inputs[rows, : encoded.encoder.n_numbers].astype(float)
    root_mean_squares = np.sqrt((numbers**2).mean(axis=0))
    return float(root_mean_squares.max(initial=0))
