"""A beginner's mistake gets its true cause or no diagnosis, and correct code gets none."""

import numpy as np
import pytest
import submissions
import torch
from torch import nn

import mlpcls

# Each submission's only finding, and the words in it that name the cause.
DIAGNOSED = {
    "final_relu": ("bounded", "activation after the last layer"),
    "relu_before_the_softmax": ("bounded", "activation after the last layer"),
    "no_activation": ("linear", "Without activations"),
    "softmax_before_cross_entropy": ("module", "softmax is applied twice"),
    "softmax_over_the_rows": ("module", "wrong axis"),
    "weights_start_at_zero": ("symmetric", "random initial values"),
    "dropout_takes_the_share_to_keep": ("underfit", "too much dropout"),
    "update_rebinds_the_name": ("optimizer", "never changes the weights"),
    "update_adds_the_gradient": ("diverged", "update has the wrong sign"),
    "parameters_kept_as_a_generator": ("optimizer", "keep list(parameters)"),
    "zero_grad_clears_nothing": ("zero_grad", "Set them to zero"),
    "rate_far_too_high": ("diverged", "Lower your optimizer's learning rate, which was 1000"),
    "scheduler_ends_the_training": ("linear", "next to nothing after epoch"),
    "loss_of_the_positive_rows_only": ("module", "a term for each of the two labels"),
    "gradients_accumulate": ("zero_grad", "Set them to zero"),
    "derivative_of_the_input_not_the_output": ("diverged", "wrong backward"),
    "update_by_hand_is_not_stored": ("optimizer", "never changes the weights"),
}
REFUSED = {
    "layers_in_a_plain_list": "not a plain list",
    "layer_made_in_forward": "Make each layer in __init__",
    "optimizer_of_another_model": "holds none of this model's parameters",
    "loss_without_its_minus": "loss_fn has the wrong sign",
    "loss_gradient_has_the_wrong_sign": "backward pass of loss_fn gives every gradient the wrong",
}
# At most, these are told the symptom and where to look.
UNDIAGNOSED = ["rate_far_too_low", "weight_decay_far_too_strong", "update_replaces_the_weights"]


def findings_of(submission, source="moons", **settings):
    torch.manual_seed(0)
    np.random.seed(0)
    settings = {"epochs": 300, **settings, **submission()}
    return mlpcls.train(source, plots=False, quiet=True, **settings).findings


@pytest.mark.filterwarnings("ignore:overflow encountered")  # in a submission that diverges
@pytest.mark.parametrize("name", DIAGNOSED)
def test_a_mistake_gets_its_true_cause(name):
    code, cause = DIAGNOSED[name]
    (finding,) = findings_of(getattr(submissions, name))
    assert finding["code"] == code
    assert cause in finding["message"]
    assert finding["set"] == []  # no key mends a mistake in the code


@pytest.mark.parametrize("name", REFUSED)
def test_a_mistake_is_refused_with_its_true_cause(name):
    with pytest.raises(mlpcls.InputError, match=REFUSED[name]):
        findings_of(getattr(submissions, name))


@pytest.mark.parametrize("name", UNDIAGNOSED)
def test_a_mistake_that_is_not_measured_gets_no_false_cause(name):
    for finding in findings_of(getattr(submissions, name)):
        assert finding["code"] in ("linear", "guessing")
        assert "Check your optimizer" in finding["message"]
        assert finding["set"] == []


def with_batch_norm_and_weight_decay():
    """The bias before batch norm has a gradient of rounding errors, so only the decay moves it."""
    hidden = [nn.Linear(2, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.1)]
    model = nn.Sequential(*hidden, nn.Linear(16, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02, weight_decay=1e-3)
    return {"model": model, "optimizer": optimizer}


def with_plain_descent():
    return submissions.with_optimizer(submissions.GradientDescent)


@pytest.mark.parametrize(
    "submission", [with_plain_descent, with_batch_norm_and_weight_decay, submissions.by_hand]
)
def test_correct_code_gets_no_finding(submission):
    assert findings_of(submission) == []


def test_an_optimizer_without_zero_grad_is_told_who_clears_the_gradients(capsys):
    class Bare(submissions.GradientDescent):
        zero_grad = None

    run = mlpcls.train("moons", epochs=300, plots=False, **submissions.with_optimizer(Bare))
    assert run.findings == []
    assert "call model.zero_grad()" in capsys.readouterr().err


def test_advice_on_a_replaced_key_is_given_in_words():
    def adam():
        return {"optimizer": lambda parameters: torch.optim.Adam(parameters, lr=0.02)}

    (finding,) = findings_of(adam, "moons-noisy", epochs=1000)
    assert finding["code"] == "overfit"
    assert finding["set"] == []
    assert "weight decay in your optimizer" in finding["message"]
