"""RLtools' SAC, whose MKL cannot share a process with torch."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym

ACTOR_DELAY = 4


def start(make_env: Callable[[], gym.Env], seed: int) -> Any:
    """A training state at AISAC's sizes and actor delay. The first one is built with a C++ compiler."""
    from rltools import SAC

    sizes = {f"{network}_{name}": 128 for network in ("ACTOR", "CRITIC") for name in ("HIDDEN_DIM", "BATCH_SIZE")}
    limits = {"STEP_LIMIT": 10**7, "REPLAY_BUFFER_CAP": 10**6, "EPISODE_STEP_LIMIT": 1000}
    return SAC(make_env, enable_evaluation=False, ACTOR_TRAINING_INTERVAL=ACTOR_DELAY, **limits, **sizes).State(seed)
