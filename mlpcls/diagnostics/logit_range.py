"""Measures whether a module's logits are bounded, as they are by an activation at its end."""

import numpy as np
import torch

from mlpcls.diagnostics.layer_statistics import MIN_ROWS, training_rows
from mlpcls.ensemble.fit_result import FitResult
from mlpcls.model.architecture import Architecture, Weights
from mlpcls.model.layers import layer_passes
from mlpcls.model.modules import build_module, logits_of, restore_module, trained_parameters
from mlpcls.model.torch_state import seeded, torch_threads
from mlpcls.planning.encoded_dataset import EncodedDataset

# With large weights, all rows may get the same sign. So it takes many draws until a module that has
# no bound is sure to show both.
N_WEIGHT_DRAWS = 24
LARGE_WEIGHT_STD = 3.0
N_RANGE_ROWS = 16


@torch.no_grad()
def logit_range(fitted: FitResult, encoded: EncodedDataset) -> tuple[float, float]:
    """The lowest and the highest logit that the module gives under large random weights.

    A last linear layer then strays far in both directions, and an activation after it can't.
    """
    architecture = fitted.recipe.architecture
    inputs = encoded.inputs[training_rows(encoded, MIN_ROWS)[:N_RANGE_ROWS]]
    if _has_relu_before_softmax(architecture, fitted.main_result.snapshots[-1], inputs):
        return (0.0, np.inf)
    module = build_module(architecture)
    draws = []
    with torch_threads(1), seeded(0):
        for _ in range(N_WEIGHT_DRAWS):
            for parameter in trained_parameters(module).values():
                parameter.normal_(0, LARGE_WEIGHT_STD)
            draws.append(logits_of(module, architecture, inputs))
    logits = np.concatenate(draws)
    logits = logits[~np.isnan(logits)]
    if len(logits) == 0:
        return (-np.inf, np.inf)
    return float(logits.min()), float(logits.max())


def _has_relu_before_softmax(
    architecture: Architecture, weights: Weights, inputs: np.ndarray
) -> bool:
    """Whether the logits come from the last layer's outputs through a ReLU.

    A softmax hides their range, since it shifts each row's logits by a constant.
    """
    passes = layer_passes(architecture, weights, inputs)
    logits = logits_of(restore_module(architecture, weights), architecture, inputs)
    if not passes or passes[-1].outputs.shape != logits.shape:
        return False
    last_outputs = torch.tensor(passes[-1].outputs)
    probabilities = torch.tensor(logits).double().softmax(dim=1)
    fits_with_relu = torch.allclose(last_outputs.relu().softmax(dim=1), probabilities, atol=1e-4)
    fits_without = torch.allclose(last_outputs.softmax(dim=1), probabilities, atol=1e-4)
    return fits_with_relu and not fits_without
