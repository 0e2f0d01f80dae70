"""Holding random actions for a while, as long as the rewards say nothing about where to go."""

from typing import Any

import numpy as np

from sb3_aisac.actions.base import Actions

# The rewards are silent if this many of the latest transitions were. They are judged after each fifth of that.
WINDOW = 1000
# The chance that a hold starts at a step, and the longest hold. Lengths are log-uniform, so holds fill three steps of four.
HOLD_CHANCE, MAX_HOLD = 1 / 3, 32


def is_silent(actions: np.ndarray, rewards: np.ndarray) -> bool:
    """Whether the rewards are no more than a constant and a cost on the action's size."""
    sizes = np.abs(actions.reshape(len(rewards), -1).astype(np.float64))
    costs = np.stack([sizes.sum(1), np.square(sizes).sum(1)], axis=1)
    costs, rewards = costs - costs.mean(0), rewards - rewards.mean(dtype=np.float64)
    unexplained = rewards - costs @ np.linalg.lstsq(costs, rewards, rcond=None)[0]
    return bool(np.abs(unexplained).max() <= 1e-4 * np.abs(rewards).max())


class Holds:
    """Independent draws cancel out, and seldom reach a distant reward. It is saved with the model."""

    def __init__(self, n_envs: int) -> None:
        self.steps: list[tuple[np.ndarray, np.ndarray]] = []
        self.steps_left = np.zeros(n_envs, dtype=int)
        self.actions: Any = None
        self.is_on = False
        # Transitions since the rewards last said something, or None if they never have.
        self.n_silent: int | None = None

    def observe(
        self, kind: Actions, stored: np.ndarray, rewards: np.ndarray, dones: np.ndarray, infos: list[dict[str, Any]]
    ) -> None:
        self.steps.append((stored.copy(), rewards.copy()))
        for index in dones.nonzero()[0]:
            self.steps_left[index] = 0
            if not infos[index].get("TimeLimit.truncated"):
                self.steps, self.n_silent, self.is_on = [], 0, False
        if (n_rows := len(self.steps) * len(rewards)) >= WINDOW // 5:
            stored, rewards = map(np.concatenate, zip(*self.steps, strict=True))
            silent = is_silent(kind.to_env(stored), rewards)
            self.n_silent = (None if self.n_silent is None else self.n_silent + n_rows) if silent else 0
            self.steps, self.is_on = [], self.n_silent is None or self.n_silent >= WINDOW

    def choose(self, candidates: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """Start holds with some of these actions, and say which envs now take theirs from ``actions``."""
        starts = (self.steps_left == 0) & (generator.random(len(candidates)) < HOLD_CHANCE)
        self.actions = candidates.copy() if self.actions is None else self.actions
        self.actions[starts] = candidates[starts]
        self.steps_left[starts] = MAX_HOLD ** generator.random(starts.sum())
        held = self.steps_left > 0
        self.steps_left -= held
        return held
