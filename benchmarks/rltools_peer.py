"""One run of RLtools' SAC, whose curves it prints as JSON. RLtools' MKL cannot share a process with torch."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

ACTOR_DELAY = 4


def start(make_env: Callable[[], gym.Env], seed: int) -> Any:
    """A training state at AISAC's sizes and actor delay. The first one is built with a C++ compiler."""
    from rltools import SAC

    sizes = {f"{network}_{name}": 128 for network in ("ACTOR", "CRITIC") for name in ("HIDDEN_DIM", "BATCH_SIZE")}
    limits = {"STEP_LIMIT": 10**7, "REPLAY_BUFFER_CAP": 10**6, "EPISODE_STEP_LIMIT": 1000}
    return SAC(make_env, enable_evaluation=False, ACTOR_TRAINING_INTERVAL=ACTOR_DELAY, **limits, **sizes).State(seed)


def episode_return(state: Any, env: gym.Env) -> float:
    (observation, _), total, done = env.reset(), 0.0, False
    while not done:
        observation, reward, terminated, truncated, _ = env.step(state.action(observation.astype(np.float32)))
        total, done = total + float(reward), terminated or truncated
    return total


def train(env: str, seed: int, n_timesteps: int, eval_freq: int, eval_episodes: int) -> dict[str, list[float]]:
    def make_env() -> gym.Env:
        made = gym.wrappers.RescaleAction(gym.make(env), np.float32(-1), np.float32(1))
        made.reset(seed=seed)
        return made

    state, eval_env, seconds = start(make_env, seed), make_env(), 0.0
    curves: dict[str, list[float]] = {"steps": [], "seconds": [], "returns": []}
    for steps in range(eval_freq, n_timesteps + 1, eval_freq):
        began = time.perf_counter()
        for _ in range(eval_freq):
            state.step()
        seconds += time.perf_counter() - began
        mean_return = float(np.mean([episode_return(state, eval_env) for _ in range(eval_episodes)]))
        for curve, value in zip(curves.values(), (steps, seconds, mean_return), strict=True):
            curve.append(value)
    return curves


if __name__ == "__main__":
    print(json.dumps(train(**json.loads(sys.argv[1]))))
