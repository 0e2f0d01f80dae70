"""One run of the race, against the clock. Libraries are imported late, because RLtools cannot share a process with torch."""

import json
import os
import pydoc
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from benchmarks import rltools_peer

# Of the locomotion tasks, this is the one where SAC starts best.
ENV, EVAL_EPISODES = "HalfCheetah-v5", 3
# Seeds that no run trains on.
FIRST_EVAL_SEED = 800

Act = Callable[[np.ndarray], np.ndarray]


def mean_return(env: gym.Env, act: Act) -> float:
    total = 0.0
    for episode in range(EVAL_EPISODES):
        (observation, _), done = env.reset(seed=FIRST_EVAL_SEED + episode), False
        while not done:
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            total, done = total + float(reward), terminated or truncated
    return total / EVAL_EPISODES


class Stopwatch:
    """Evaluates at each of the given seconds of training, with the clock stopped."""

    def __init__(self, seconds: list[float], evaluate: Callable[[], float]) -> None:
        self.seconds, self.evaluate = seconds, evaluate
        self.steps: list[int] = []
        self.returns: list[float] = []
        self.start = time.perf_counter()

    def has_time_left(self, n_steps: int) -> bool:
        """Call it at every step. One that waits for a build may pass several of the seconds."""
        stopped = time.perf_counter()
        while len(self.steps) < len(self.seconds) and stopped - self.start >= self.seconds[len(self.steps)]:
            self.steps.append(n_steps)
            self.returns.append(self.evaluate())
            resumed = time.perf_counter()
            self.start, stopped = self.start + resumed - stopped, resumed
        return len(self.steps) < len(self.seconds)


class Racer(NamedTuple):
    algorithm: str
    arguments: dict[str, Any]
    normalizes: bool = False

    def run(self, seed: int, seconds: list[float]) -> Stopwatch:
        return (self._run_rltools if self.algorithm.startswith("rltools") else self._run_sb3)(seed, seconds)

    def _run_sb3(self, seed: int, seconds: list[float]) -> Stopwatch:
        from stable_baselines3.common.env_util import make_vec_env
        from stable_baselines3.common.vec_env import VecNormalize

        env: Any = make_vec_env(ENV, seed=seed)
        if self.normalizes:
            env = VecNormalize(env, norm_reward=False)
        algorithm: Any = pydoc.locate(self.algorithm)
        model = algorithm("MlpPolicy", env, seed=seed, device="cpu", **self.arguments)

        def act(observation: np.ndarray) -> np.ndarray:
            return model.predict(env.normalize_obs(observation) if self.normalizes else observation, deterministic=True)[0]

        watch = Stopwatch(seconds, partial(mean_return, gym.make(ENV), act))
        model.learn(10**8, lambda *_: watch.has_time_left(model.num_timesteps))
        return watch

    def _run_rltools(self, seed: int, seconds: list[float]) -> Stopwatch:
        def make_env() -> gym.Env:
            env = gym.make(ENV)
            env.reset(seed=seed)
            return env

        state, n_steps = rltools_peer.start(make_env, seed), 0
        watch = Stopwatch(seconds, partial(mean_return, gym.make(ENV), lambda seen: state.action(seen.astype(np.float32))))
        while watch.has_time_left(n_steps):
            state.step()
            n_steps += 1
        return watch


# The zoo's settings for SAC and TQC on this task.
ZOO = {"learning_starts": 10_000}
LIKE_AISAC = {
    "learning_rate": 7e-4,
    # With AISAC's 0.1, SAC starts more slowly and ends level, on seeds 100 and 101.
    "tau": 0.02,
    "learning_starts": 2000,
    "batch_size": 128,
    "policy_kwargs": {"net_arch": [128, 128]},
}
RACERS = {
    "AISAC": Racer("sb3_aisac.AISAC", {}),
    "RLtools' SAC": Racer("rltools.SAC", {}),
    "SBX's SAC": Racer("sbx.SAC", ZOO),
    "SAC, set like AISAC": Racer("stable_baselines3.SAC", LIKE_AISAC, normalizes=True),
    "SAC": Racer("stable_baselines3.SAC", ZOO),
    "TQC": Racer("sb3_contrib.TQC", ZOO),
}


def main(racer: list[Any], seed: int, seconds: list[float], core: int) -> None:
    # JAX has no reliable thread setting, and a build would otherwise borrow another run's core.
    os.sched_setaffinity(0, {core})
    watch = Racer(*racer).run(seed, seconds)
    print(json.dumps({"steps": watch.steps, "returns": watch.returns}))


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
