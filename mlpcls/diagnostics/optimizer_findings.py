"""Findings on a user's own optimizer, from what its steps were seen to do."""

from mlpcls.diagnostics.evidence import Evidence
from mlpcls.diagnostics.findings import Finding
from mlpcls.messages import brief
from mlpcls.model.custom.step_record import StepRecord

MIN_MISSED_STEPS = 10  # an optimizer may rightly collect a few gradients before it moves


def wrong_update(run: Evidence) -> Finding | None:
    """Find an optimizer that moves weights the wrong way, or doesn't move them."""
    text = _uphill_steps(run.steps) or _missed_steps(run.steps)
    if text is None:
        return None
    return Finding("optimizer", text)


def kept_gradients(run: Evidence) -> Finding | None:
    """Find gradients that would add up from step to step in the user's own loop."""
    # An optimizer that has lost hold of the weights can't clear their gradients either.
    if not run.steps.keeps_gradients or _missed_steps(run.steps):
        return None
    text = (
        "Each backward pass adds to the gradients of the one before, and neither your optimizer's "
        "step nor a zero_grad clears them. mlpcls has cleared them for you. In a loop of your own, "
        "each step would follow the sum of all gradients so far. Set them to zero in zero_grad."
    )
    return Finding("zero_grad", text)


def _uphill_steps(steps: StepRecord) -> str | None:
    """Name the parameters that every watched step moved along their gradient."""
    uphill = {name: moves for name, moves in steps.moves.items() if moves.n_uphill == moves.n_moved}
    if not any(moves.has_grown for moves in uphill.values()):
        return None
    names = [name for name, moves in uphill.items() if moves.n_moved > 0]
    return (
        f"Your optimizer's update has the wrong sign: it moves {brief(names)} along the gradient, "
        "which raises the loss. Subtract the learning rate times the gradient."
    )


def _missed_steps(steps: StepRecord) -> str | None:
    """Name the parameters that have a gradient, and yet moved in one step at most."""
    stuck = {
        name: moves
        for name, moves in steps.moves.items()
        if moves.n_moved <= 1 and moves.n_missed >= MIN_MISSED_STEPS
    }
    if not stuck:
        return None
    names = brief(stuck)
    if all(moves.n_moved == 1 for moves in stuck.values()):
        return (
            f"Your optimizer changed {names} in one step only. model.parameters() can be looped "
            "over only once, so keep list(parameters). Also check that the step changes the "
            "weights in place, and doesn't replace them."
        )
    if len(stuck) < len(steps.moves):
        return (
            f"Your optimizer never changes {names}, though there is a gradient. Check that it gets "
            "and updates every weight. To freeze a weight on purpose, set requires_grad to False."
        )
    return (
        "Your optimizer never changes the weights, though they have a gradient. Check that it "
        "holds this model's weights, and stores the new values there: p = p - lr * p.grad only "
        "gives the name p to a new array."
    )
