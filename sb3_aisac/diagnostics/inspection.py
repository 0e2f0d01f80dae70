"""Looking at a model without disturbing it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch as th

from sb3_aisac.actions.base import Noise
from sb3_aisac.active.base import ActiveAlgorithm
from sb3_aisac.aisac.aisac import AISAC
from sb3_aisac.aisac.policies import AISACPolicy
from sb3_aisac.guards.randomness import RandomStream


def behavior_owner(model: Any) -> AISACPolicy | ActiveAlgorithm:
    """The object that has the model's ``states``, ``behavior_rule`` and ``behavior_head``."""
    if isinstance(model, AISAC):
        return model.policy
    if isinstance(model, ActiveAlgorithm):
        return model
    raise ValueError(f"model must be an AISAC, ActiveSAC, ActiveTD3 or ActiveTQC, got {type(model).__name__}.")


@contextmanager
def inspecting(model: AISAC | ActiveAlgorithm, seed: int) -> Iterator[Noise]:
    """Evaluation mode, no gradients, and random numbers that nothing else sees."""
    was_training, stream = model.policy.training, RandomStream(seed)
    model.policy.set_training_mode(False)
    try:
        with stream.lent(model.device), th.no_grad():
            yield partial(stream.normal, model.device)
    finally:
        model.policy.set_training_mode(was_training)
