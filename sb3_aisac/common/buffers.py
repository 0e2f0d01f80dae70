"""Replay buffers that know which policy drew each action, and which rows follow one another."""

from functools import cache
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.type_aliases import DictReplayBufferSamples, ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from sb3_aisac.common.spaces import find_non_finite, named_arrays

# A row's chance of being replayed falls with its age, as (1 - age / horizon) ** RECENCY_POWER.
RECENCY_POWER = 2
# The horizon lies this many episodes beyond the oldest row. While episodes are few, that keeps replay nearly
# uniform, where the newest rows alone would teach the critic only the corner in which one episode got stuck.
EXTRA_EPISODES = 10


def _index(observations: Any, *index: Any) -> Any:
    if isinstance(observations, dict):
        return {key: array[index] for key, array in observations.items()}
    return observations[index]


def _equal(first: Any, second: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Compare two arrays of observations, whose leading axes are ``shape``."""
    if isinstance(first, dict):
        return np.logical_and.reduce([_equal(array, second[key], shape) for key, array in first.items()])
    same = first == np.asarray(second, dtype=first.dtype).reshape(first.shape)
    return same.all(axis=tuple(range(len(shape), same.ndim)))


class DensityBuffer(ReplayBuffer):
    """
    Adds these columns to any replay buffer class:

    - ``raw_actions``: the action before tanh, or the index of a discrete action
    - ``behavior_log_probs``: log b of the raw action, NaN where it is not known
    - ``importance_ratios``: pi / b when the action was drawn, NaN where it is not known
    - ``continues``: whether the next row is the next step of the same episode
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.create_columns()

    def create_columns(self) -> None:
        """Mark the rows already stored as having no density, and find which of them follow one another."""
        shape = (self.buffer_size, self.n_envs)
        # Pages of zeros cost no memory until they are written.
        self.raw_actions = np.zeros((*shape, self.action_dim), dtype=np.float32)
        self.behavior_log_probs = np.zeros(shape, dtype=np.float32)
        self.importance_ratios = np.zeros(shape, dtype=np.float32)
        self.continues = np.zeros(shape, dtype=bool)
        self._clear_densities(slice(self.size()))
        self.trajectory_is_open = False
        for start in range(0, self.size(), 1024):
            rows = np.arange(start, min(start + 1024, self.size()))
            self.continues[rows] = self._leads_to(rows, _index(self.observations, (rows + 1) % self.buffer_size))
        self.continues[self.pos - 1] = False

    def _clear_densities(self, rows: int | slice) -> None:
        self.raw_actions[rows] = self.behavior_log_probs[rows] = self.importance_ratios[rows] = np.nan

    def _next_observations(self, rows: Any, *envs: Any) -> Any:
        if self.optimize_memory_usage:
            return _index(self.observations, (rows + 1) % self.buffer_size, *envs)
        return _index(self.next_observations, rows, *envs)

    def _leads_to(self, rows: Any, observations: Any) -> np.ndarray:
        running = self.dones[rows] == 0
        return running & _equal(self._next_observations(rows), observations, running.shape)

    def add(self, obs: Any, next_obs: Any, action: Any, reward: Any, done: Any, infos: list[dict[str, Any]]) -> None:
        """Add a row with no known density. ``set_densities`` gives it one."""
        for name, value in (("observation", obs), ("next observation", next_obs), ("action", action), ("reward", reward)):
            if found := find_non_finite(name, value):
                raise ValueError(f"Cannot add a row with a {found[0]} to the replay buffer.")
        row, previous = self.pos, (self.pos - 1) % self.buffer_size
        # Rows added by hand may come in any order, so the observations decide.
        follows = self._leads_to(previous, obs)
        overwrites_next_observation = self.optimize_memory_usage and self.size() > 0
        super().add(obs, next_obs, action, reward, done, infos)
        if overwrites_next_observation:
            self.dones[previous, ~follows] = 1
        self.continues[previous] = follows & self.trajectory_is_open
        self.continues[row] = False
        self.trajectory_is_open = True
        self._clear_densities(row)

    def set_densities(self, row: int, raw_actions: np.ndarray, behavior_log_probs: np.ndarray, ratios: np.ndarray) -> None:
        self.raw_actions[row] = raw_actions.reshape(self.n_envs, -1)
        self.behavior_log_probs[row] = behavior_log_probs
        self.importance_ratios[row] = ratios

    def reset(self) -> None:
        super().reset()
        self.trajectory_is_open = False

    def sample_transitions(self, batch_size: int, env: VecNormalize | None) -> Any:
        """Single steps from the whole buffer, to measure the task's units on."""
        return self.sample(batch_size, env=env)

    def observations_at(self, rows: np.ndarray, envs: np.ndarray, env: VecNormalize | None, following: bool = False) -> Any:
        """The observations of these rows, or those that they led to, as tensors."""
        stored = self._next_observations(rows, envs) if following else _index(self.observations, rows, envs)
        normalized = self._normalize_obs(stored, env)
        if isinstance(normalized, dict):
            return {key: self.to_torch(array, copy=False) for key, array in normalized.items()}
        return self.to_torch(normalized, copy=False)

    def rewards_at(self, rows: np.ndarray, envs: np.ndarray, env: VecNormalize | None) -> np.ndarray:
        return self._normalize_reward(self.rewards[rows, envs], env)

    def terminated_at(self, rows: np.ndarray, envs: np.ndarray) -> np.ndarray:
        return self.dones[rows, envs] * (1 - self.timeouts[rows, envs])


class MultiStepReplayBuffer(DensityBuffer):
    """
    AISAC's own buffer. It samples n-step returns, and favours recent rows.

    :param n_steps: the most rewards that a return sums
    :param gamma: the discount factor
    """

    def __init__(self, *args: Any, n_steps: int = 1, gamma: float = 0.99, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.n_steps = n_steps
        self.gamma = gamma

    def sample(self, batch_size: int, env: VecNormalize | None = None, latest: int | None = None) -> Any:
        """:param latest: sample uniformly from this many of the newest rows, and from no others"""
        ages = self._recent_ages(batch_size) if latest is None else self._uniform_ages(batch_size, latest)
        return self._get_samples(self._rows_aged(ages), env)

    def sample_transitions(self, batch_size: int, env: VecNormalize | None) -> Any:
        return self._get_samples(self._rows_aged(self._uniform_ages(batch_size, self.size())), env, n_steps=1)

    def _n_usable_rows(self) -> int:
        # With one array of observations, the newest row's next observation has replaced the oldest row's own.
        return self.size() - (self.full and self.optimize_memory_usage)

    def _rows_aged(self, ages: np.ndarray) -> np.ndarray:
        return (self.pos - 1 - ages) % self.buffer_size

    def _uniform_ages(self, batch_size: int, latest: int) -> np.ndarray:
        return np.random.randint(min(latest, self._n_usable_rows()), size=batch_size)

    def _recent_ages(self, batch_size: int) -> np.ndarray:
        n_rows, continues = self._n_usable_rows(), self.continues[: self.size()]
        if n_rows == 0:
            raise ValueError("The replay buffer is empty.")
        horizon = n_rows * (1 + EXTRA_EPISODES / (continues.size - np.count_nonzero(continues)))
        # The inverse of the distribution function, over the ages that exist.
        quantiles = np.random.uniform((1 - n_rows / horizon) ** (RECENCY_POWER + 1), 1, batch_size)
        return (horizon * (1 - quantiles ** (1 / (RECENCY_POWER + 1)))).astype(int).clip(max=n_rows - 1)

    def _get_samples(self, batch_inds: np.ndarray, env: VecNormalize | None = None, n_steps: int | None = None) -> Any:
        n_steps = n_steps or self.n_steps
        envs = np.random.randint(self.n_envs, size=len(batch_inds))
        rows = (batch_inds + np.arange(n_steps)[:, None]) % self.buffer_size
        reached = np.ones(rows.shape, dtype=bool)
        reached[1:] = np.logical_and.accumulate(self.continues[rows[:-1], envs])
        lengths = reached.sum(0)
        last_rows = (batch_inds + lengths - 1) % self.buffer_size
        powers = (self.gamma ** np.arange(n_steps + 1)).astype(np.float32)
        returns = powers[:-1] @ (self.rewards_at(rows, envs, env) * reached)
        samples_class = DictReplayBufferSamples if isinstance(self.observations, dict) else ReplayBufferSamples
        return samples_class(
            observations=self.observations_at(batch_inds, envs, env),
            actions=self.to_torch(self.actions[batch_inds, envs], copy=False),
            next_observations=self.observations_at(last_rows, envs, env, following=True),
            dones=self.to_torch(self.terminated_at(last_rows, envs)[:, None], copy=False),
            rewards=self.to_torch(returns[:, None], copy=False),
            discounts=self.to_torch(powers[lengths, None], copy=False),
        )


class MultiStepDictReplayBuffer(MultiStepReplayBuffer, DictReplayBuffer):
    """``MultiStepReplayBuffer`` for Dict observations."""


def _blank_buffer(buffer_class: type[ReplayBuffer]) -> DensityBuffer:
    return object.__new__(with_densities(buffer_class))


@cache
def with_densities(buffer_class: type[ReplayBuffer]) -> type[DensityBuffer]:
    """A subclass of the user's buffer class, such as ``HerReplayBuffer``, that has the density columns."""
    if issubclass(buffer_class, DensityBuffer):
        return buffer_class

    def reduce(buffer: DensityBuffer) -> tuple[Any, ...]:
        # The class has no importable name, so a pickle says how to make it again.
        get_state = getattr(buffer, "__getstate__", lambda: vars(buffer))
        return _blank_buffer, (buffer_class,), get_state()

    return type(buffer_class.__name__, (DensityBuffer, buffer_class), {"__reduce__": reduce})


def check_buffer_fits(buffer: ReplayBuffer, observation_space: spaces.Space, action_space: spaces.Space, n_envs: int) -> None:
    for name, in_buffer, in_model in (
        ("observation space", buffer.observation_space, observation_space),
        ("action space", buffer.action_space, action_space),
        ("number of envs", buffer.n_envs, n_envs),
    ):
        if in_buffer != in_model:
            raise ValueError(f"The replay buffer does not fit the model: its {name} is {in_buffer}, not {in_model}.")


def check_buffer_is_finite(buffer: ReplayBuffer) -> None:
    for column in ("observations", "next_observations", "actions", "rewards"):
        for name, array in named_arrays(column, getattr(buffer, column, ())):
            if found := find_non_finite(f"value in {name}", array[: buffer.size()]):
                raise ValueError(f"The replay buffer holds a {found[0]} at row {found[1]}.")
