"""Findings on the learning curves: divergence, instability, too little training and overfitting."""

import math

import numpy as np

from mlpcls.config.schema import RECIPE_KEYS
from mlpcls.diagnostics.advice import (
    USUAL_WIDTH,
    Advice,
    faster,
    large_init,
    more_epochs,
    unscaled_inputs,
    usual_lr,
)
from mlpcls.diagnostics.dev_comparison import DevEvidence
from mlpcls.diagnostics.evidence import Evidence
from mlpcls.diagnostics.findings import Finding
from mlpcls.training.update_settings import DECOUPLED

# The train loss is still falling if it loses this fraction of itself in the late epochs.
STEEP_FALL = 0.15
SLOW_FALL = 0.03
# It is also falling if this fraction of its whole fall is that late, however small the fall is.
LATE_PART_OF_FALL = 0.1
MIN_FALL = 1e-4  # less wouldn't show in the message's four decimals

# Factors of the loss.
NOISE_FACTOR = 1.1  # a loss this far above its lowest has risen again
JUMP_FACTOR = 1.5  # after a jump of this size, a fall is only a recovery
SPIKE_FACTOR = 2  # times the loss at the start, or that of guessing
ABOVE_CHANCE_FACTOR = 1.05

MIN_CALM_EPOCHS = 5  # after so many without a rise, a sudden overflow is not due to large steps
EXTREME_LR_FACTOR = 50  # times the usual rate. Such steps can saturate units with no visible spike.

# Overfitting: the dev loss ends well above its lowest, though the train loss went on falling.
DEV_RISE_FACTOR = 1.25
MIN_DEV_RISE = 0.05  # beyond that factor, since a loss near 0 doubles by chance
TRAIN_FALL_FACTOR = 0.8

# The weight decay to try first. Too much straightens the boundary, so it starts low and triples.
MILD_WEIGHT_DECAY = 0.0005  # for a lone hidden layer, which bends only by large weights
USUAL_WEIGHT_DECAY = 0.003
DECOUPLED_WEIGHT_DECAY = 0.5


def diverged(run: Evidence, faults_in_code: str) -> Finding:
    """Describe how the loss and the gradient grew, and name the likely cause."""
    if faults_in_code:  # which no setting mends
        cause, changes = Advice(faults_in_code, {})
    else:
        cause, changes = unscaled_inputs(run) or large_init(run) or _overshooting(run)
    sentences = [f"Training diverged in epoch {len(run.history):,}."]
    sentences.append(_loss_growth(run.history.train_loss))
    sentences.append(_gradient_growth(run.gradient_sizes.max(axis=1)))
    sentences.append(cause)
    if run.is_portfolio and changes.keys() & RECIPE_KEYS:
        sentences.append("With such a setting, one network trains in place of the portfolio.")
    return Finding("diverged", " ".join(filter(None, sentences)), changes)


def unstable(run: Evidence) -> Finding | None:
    """Find a learning rate that is too high. A suitable one lowers the loss, and keeps it low."""
    lr = run.config.lr
    usual = usual_lr(run.config)
    if run.is_portfolio or (lr <= usual and not run.has_own_optimizer):
        return None

    losses = run.history.train_loss
    middle = len(losses) // 2
    late_loss = np.median(losses[middle:])
    has_risen = late_loss > NOISE_FACTOR * losses[: middle + 1].min()
    has_spiked = losses.max() > SPIKE_FACTOR * max(run.chance_loss, losses[0])
    overshoots = has_risen or has_spiked or lr > EXTREME_LR_FACTOR * usual
    if run.has_own_optimizer:  # whose usual rate is unknown, so it takes a sudden spike to be sure
        overshoots = has_spiked and (losses[1:] > SPIKE_FACTOR * losses[:-1]).any()

    is_worse_than_chance = late_loss > ABOVE_CHANCE_FACTOR * run.chance_loss
    is_stuck = run.underfits and not _is_falling(run, STEEP_FALL)
    if not overshoots or not (is_worse_than_chance or is_stuck):
        return None
    text = (
        "The learning rate is too high, so the steps overshoot. "
        f"The train loss ended at {losses[-1]:.3f}, and guessing gets {run.chance_loss:.3f}."
    )
    return Finding("unstable", text, {"lr": min(usual, lr / 4)})


def undertrained(run: Evidence, dev: DevEvidence, min_fall: float) -> Finding | None:
    """Find that a network which underfits was still improving when its epochs ran out."""
    config = run.config
    has_stopped_early = len(run.history) < config.epochs
    if has_stopped_early or not _is_falling(run, min_fall):
        return None
    losses = run.history.train_loss
    n_late = _n_late_epochs(run)
    text = (
        f"The train loss was still falling at the end, from {losses[-1 - n_late]:.4f} to "
        f"{losses[-1]:.4f} in the last {n_late:,} of {len(losses):,} epochs. "
        f"Its dev {dev.score}, and {dev.better_baseline}."
    )
    if config.lr < usual_lr(config) / 4 and not run.has_own_optimizer:
        return Finding("undertrained", text, faster(run))
    return Finding("undertrained", text, more_epochs(config))


def overfit(run: Evidence) -> Finding | None:
    """Find a dev loss that rose again while the train loss went on falling."""
    train, dev = run.history.curves("loss")
    best = int(dev.argmin())
    # The last epoch and the median of the last tenth must agree, so no noisy epoch decides.
    n_late = max(1, len(dev) // 10)
    late_train = max(np.median(train[-n_late:]), train[-1])
    late_dev = min(np.median(dev[-n_late:]), dev[-1])
    if run.trails_a_baseline:  # the harm is proven, so a smaller change of the curves will do
        dev_has_risen = late_dev >= dev[best] + MIN_DEV_RISE
        train_has_fallen = late_train < train[best]
    else:
        dev_has_risen = late_dev >= DEV_RISE_FACTOR * dev[best] + MIN_DEV_RISE
        train_has_fallen = late_train <= TRAIN_FALL_FACTOR * train[best]
    if not (dev_has_risen and train_has_fallen):
        return None

    text = (
        f"Dev loss rose from {dev[best]:.3f} at epoch {best + 1:,} to {dev[-1]:.3f} at the end, "
        f"while train loss fell from {train[best]:.3f} to {train[-1]:.3f}. The saved checkpoint "
        "is the best one, but later epochs only memorised the training rows."
    )
    return Finding("overfit", text, {"weight_decay": _more_weight_decay(run)})


def _more_weight_decay(run: Evidence) -> float:
    """Return the weight decay to try next."""
    if run.config.optimizer in DECOUPLED:
        first = DECOUPLED_WEIGHT_DECAY
    elif len(run.layers) == 1 and not (run.dev and run.dev.prefers_a_line):
        relative_width = max(1, run.layers[0].width / USUAL_WIDTH)  # more units memorise more
        first = MILD_WEIGHT_DECAY * math.sqrt(relative_width)
    else:
        first = USUAL_WEIGHT_DECAY
    weight_decay = max(first, 3 * run.config.weight_decay)
    return float(f"{weight_decay:.2g}")


def _loss_growth(losses: np.ndarray) -> str:
    """Say how the train loss grew from its lowest, if there was more than one epoch."""
    if len(losses) < 2:
        return ""
    lowest = int(losses[:-1].argmin())
    at_lowest = f"{losses[lowest]:.3g} in epoch {lowest + 1:,}"
    if losses[-1] <= NOISE_FACTOR * losses[lowest]:  # only the weights or the dev loss overflowed
        return ""
    if np.isfinite(losses[-1]):
        return f"The train loss grew from {at_lowest} to {losses[-1]:.3g}."
    return f"The train loss grew from {at_lowest} until it overflowed."


def _gradient_growth(sizes: np.ndarray) -> str:
    """Say how large the gradient was at the start, and at its peak if that was far larger."""
    if not np.isfinite(sizes[0]):
        return ""
    start = f"The largest layer's gradient was {sizes[0]:.2g} at the start"
    peak = sizes[np.isfinite(sizes)].max()
    if peak > 2 * sizes[0]:
        return f"{start}, and grew to {peak:.2g}."
    return f"{start}."


def _overshooting(run: Evidence) -> Advice:
    """Advise smaller steps, which is what is left when divergence has no other cause."""
    changes = {"lr": min(run.config.lr / 10, usual_lr(run.config) / 2)}
    if not run.runs_users_code:
        return Advice("Each step overshoots, and so makes the next one larger.", changes)

    losses = run.history.train_loss
    earlier = losses[np.isfinite(losses)]
    if len(earlier) >= MIN_CALM_EPOCHS and earlier[-1] <= NOISE_FACTOR * earlier.min():
        cause = (
            "The loss was not growing before that, so look in your code for a log(0), a division "
            "by 0 or an exp that overflows. A probability rounds to 0 or 1 once the model is sure."
        )
        return Advice(cause, {})
    cause = (
        "Most often the steps overshoot. If smaller ones don't help, check the momentum, the "
        "initial weights, and any formula that you wrote for the loss or the update."
    )
    return Advice(cause, changes)


def _is_falling(run: Evidence, min_fall: float) -> bool:
    """Whether both losses fell in the late epochs, and the train loss did so steadily."""
    if len(run.history) < 2:
        return False
    train, dev = run.history.curves("loss")
    start = -1 - _n_late_epochs(run)
    late_fall = train[start] - train[-1]
    whole_fall = train[0] - train[-1]

    is_steep = late_fall > min_fall * train[start]
    is_late = late_fall > max(LATE_PART_OF_FALL * whole_fall, MIN_FALL)
    train_is_falling = whole_fall > 0 and (is_steep or is_late)

    ends_at_its_lowest = train[-1] <= NOISE_FACTOR * train.min()
    has_no_jump = train[start:].max() <= JUMP_FACTOR * train[start]
    return bool(train_is_falling and ends_at_its_lowest and has_no_jump and dev[-1] < dev[start])


def _n_late_epochs(run: Evidence) -> int:
    """Return a fifth of the epochs, or half under a schedule, whose curves end flat by design."""
    if run.config.schedule == "constant":
        return max(1, len(run.history) // 5)
    return max(1, len(run.history) // 2)
