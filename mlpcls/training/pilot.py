"""How long a large table needs. Some are learnt in a few epochs, and others gain from every one, so a pilot looks."""

import logging
from typing import Any

import numpy as np

from mlpcls.config.schema import ResolvedConfig
from mlpcls.cores import usable_cores
from mlpcls.model.architecture import Architecture
from mlpcls.training.encoded_dataset import EncodedDataset

N_EPOCHS = 4
STILL_LEARNING = 0.05  # the share by which the train loss falls in the pilot's second half
SHORT = 0.35  # of the usual epochs
FEWEST_EPOCHS = 4

log = logging.getLogger(__name__)


def shortcut(
    config: ResolvedConfig, shape: Architecture, encoded: EncodedDataset, class_weights: np.ndarray
) -> dict[str, Any]:
    """The keys to change, if one member's first epochs show that there is little left to learn. It sees no dev row."""
    from mlpcls.training.ensemble.members import train_members  # planning otherwise needs no PyTorch
    from mlpcls.training.job import Job, Member
    from mlpcls.training.state import initial_state

    log.info(f"Trying {N_EPOCHS} epochs of one member, to see how many this table needs.")
    train_rows = encoded.member_rows(0)[0]
    member = Member(train_rows, train_rows[:0], seed=(0, 0), lr=config.lr)
    trial = config.model_copy(update={"epochs": N_EPOCHS, "schedule": "constant"})
    job = Job(
        trial,
        shape,
        [member],
        encoded.inputs,
        encoded.labels,
        encoded.weights,
        class_weights,
        usable_cores(config.threads),
    )
    (state,) = train_members(job, initial_state(job)).members
    losses = [train.loss for train, _ in state.history]
    if state.diverged or losses[-1] < (1 - STILL_LEARNING) * losses[N_EPOCHS // 2 - 1]:
        return {}
    # Waves that start slow take many epochs to find fine detail, so a short run starts them spread out.
    return {"epochs": max(FEWEST_EPOCHS, round(SHORT * config.epochs)), "frequencies": (0.05, 5.0)}
