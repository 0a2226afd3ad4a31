"""What the steps of a user's optimizer were seen to do. The findings are decided from this."""

from dataclasses import dataclass, field


@dataclass
class Moves:
    """Counts of the steps that were watched for one parameter."""

    n_moved: int = 0
    n_missed: int = 0  # which left it as it was, though its gradient called for a change
    n_uphill: int = 0  # which moved it along its gradient, and not against it
    has_grown: bool = False  # whether such a step took it away from 0, as weight decay never does


@dataclass
class StepRecord:
    """What an optimizer did to each parameter, and to the gradients."""

    moves: dict[str, Moves] = field(default_factory=dict)
    # Whether the user's code alone would add a step's gradients to those of the step before.
    keeps_gradients: bool = False
