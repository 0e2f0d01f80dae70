"""AISAC's own replay buffer, which knows which rows follow one another."""

from operator import itemgetter
from typing import Any

import numpy as np
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.type_aliases import DictReplayBufferSamples, ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from sb3_aisac.actions.masks import Masked, stand_in
from sb3_aisac.guards.finite import find_non_finite
from sb3_aisac.networks.nests import leaves, map_nest, to_tensors
from sb3_aisac.replay.densities import add_columns, clear_rows

# A row's chance of being replayed falls with its age, as (1 - age / horizon) ** RECENCY_POWER.
RECENCY_POWER = 2
# The horizon lies this many episodes beyond the oldest row. While episodes are few, that keeps replay nearly
# uniform, where the newest rows alone would teach the critic only the corner in which one episode got stuck.
EXTRA_EPISODES = 10
# One bit per action, set if it is illegal. In the second, a row with every bit set is not known.
MASK_COLUMNS = ("illegal_actions", "next_illegal_actions")


class MultiStepReplayBuffer(ReplayBuffer):
    """
    Samples n-step returns, and favours recent rows. ``continues`` says whether the next row is the same episode's next step.

    :param n_steps: the most rewards that a return sums
    :param gamma: the discount factor
    """

    # Whether the next row may continue the last, and whether the collector vouches that it does and is finite.
    trajectory_is_open = False
    next_is_vouched_for = False
    # Rows added so far, which tells a copy on a GPU what it lacks.
    n_added = 0

    def __init__(self, *args: Any, n_steps: int = 1, gamma: float = 0.99, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.n_steps, self.gamma = n_steps, gamma
        add_columns(self)
        self.link_rows()

    def link_rows(self, rows: np.ndarray | None = None) -> None:
        """Find which of these rows, or of all, are followed by their episode's next step."""
        if rows is None:
            self.continues, rows = np.zeros((self.buffer_size, self.n_envs), dtype=bool), np.arange(self.size())
        for start in range(0, len(rows), 1024):
            part = rows[start : start + 1024]
            self.continues[part] = self._leads_to(part, map_nest(itemgetter((part + 1) % self.buffer_size), self.observations))
        self.continues[self.pos - 1] = False

    def write(self, places: np.ndarray, rows: dict[str, Any]) -> None:
        """``add`` for many checked rows, by column name, at the next places."""

        def fill(column: np.ndarray, values: np.ndarray) -> None:
            column[places] = values.reshape(len(places), *column.shape[1:])

        for name in ("observations", "next_observations", "actions", "rewards", "dones", "timeouts"):
            map_nest(fill, getattr(self, name), rows[name])
        for column in self._mask_columns():
            column[places] = 0
        self.full = self.full or self.pos + len(places) >= self.buffer_size
        self.pos, self.n_added = (self.pos + len(places)) % self.buffer_size, self.n_added + len(places)
        self.trajectory_is_open = False
        self.link_rows(places)

    def _mask_columns(self) -> list[np.ndarray]:
        return [vars(self)[name] for name in MASK_COLUMNS if name in vars(self)]

    def add_mask_columns(self, n_bytes: int) -> None:
        for name in MASK_COLUMNS if not self._mask_columns() else ():
            setattr(self, name, np.zeros((self.buffer_size, self.n_envs, n_bytes), dtype=np.uint8))

    def set_masks(self, row: int, masks: np.ndarray, next_masks: np.ndarray) -> None:
        self.add_mask_columns(-(-masks.shape[1] // 8))
        for column, legal in zip(self._mask_columns(), (masks, next_masks), strict=True):
            column[row] = np.packbits(~legal, axis=-1)

    def _leads_to(self, rows: Any, observations: Any) -> np.ndarray:
        running = self.dones[rows] == 0
        column, rows = (
            ("observations", (rows + 1) % self.buffer_size) if self.optimize_memory_usage else ("next_observations", rows)
        )

        def equal(stored: np.ndarray, given: Any) -> np.ndarray:
            same = stored[rows] == np.asarray(given, dtype=stored.dtype).reshape(stored[rows].shape)
            return same.reshape(*running.shape, -1).all(-1)

        return np.logical_and.reduce([running, *leaves(map_nest(equal, getattr(self, column), observations))])

    def add(self, obs: Any, next_obs: Any, action: Any, reward: Any, done: Any, infos: list[dict[str, Any]]) -> None:
        row, previous = self.pos, (self.pos - 1) % self.buffer_size
        vouched, self.next_is_vouched_for = self.next_is_vouched_for, False
        if vouched:
            follows = self.dones[previous] == 0
        else:
            for name, value in (("observation", obs), ("next observation", next_obs), ("action", action), ("reward", reward)):
                if found := find_non_finite(name, value):
                    raise ValueError(f"Cannot add a row with a {found[0]} to the replay buffer.")
            # Rows added by hand may come in any order, so the observations decide.
            follows = self._leads_to(previous, obs)
            if self.optimize_memory_usage and self.size() > 0:
                self.dones[previous, ~follows] = 1
            clear_rows(self, row)
            for column in self._mask_columns():
                column[row] = 0
        super().add(obs, next_obs, action, reward, done, infos)
        self.continues[previous] = follows if self.trajectory_is_open else False
        self.continues[row] = False
        self.trajectory_is_open = True
        self.n_added += 1

    def reset(self) -> None:
        super().reset()
        self.trajectory_is_open = False

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> Any:
        return self.draw(batch_size, env, np.random.default_rng(np.random.randint(2**31)))

    def draw(
        self,
        batch_size: int,
        env: VecNormalize | None,
        generator: np.random.Generator,
        latest: int | None = None,
        source: Any = None,
        n_choices: int = 0,
    ) -> Any:
        """
        :param latest: draw uniformly from this many of the newest rows, and from no others
        :param source: a copy of the observations and actions to read instead
        :param n_choices: the length of an action mask, to get observations that are ``Masked`` if masks were stored
        """
        # With one array of observations, the newest row's next observation has replaced the oldest row's own.
        n_rows = self.size() - (self.full and self.optimize_memory_usage)
        if n_rows <= 0:
            raise ValueError("The replay buffer is empty.")
        if latest is None:
            continues = self.continues[: self.size()]
            horizon = n_rows * (1 + EXTRA_EPISODES / (continues.size - np.count_nonzero(continues)))
            # The inverse of the distribution function, over the ages that exist.
            quantiles = generator.uniform((1 - n_rows / horizon) ** (RECENCY_POWER + 1), 1, batch_size)
            ages = np.minimum((horizon * (1 - quantiles ** (1 / (RECENCY_POWER + 1)))).astype(int), n_rows - 1)
        else:
            ages = generator.integers(min(latest, n_rows), size=batch_size)
        envs = generator.integers(self.n_envs, size=batch_size) if self.n_envs > 1 else 0
        return self._gather((self.pos - 1 - ages) % self.buffer_size, envs, env, source or self, n_choices)

    def _gather(self, rows: np.ndarray, envs: Any, env: VecNormalize | None, source: Any, n_choices: int) -> Any:
        def cells(array: Any, index: np.ndarray) -> Any:
            flat = array.reshape(-1, *array.shape[2:])
            return flat.take(index, axis=0) if isinstance(flat, np.ndarray) else flat[index]

        def observations(column: str, index: np.ndarray) -> Any:
            return self._normalize_obs(map_nest(lambda part: cells(part, index), getattr(source, column)), env)

        # Cells are counted row by row, and env by env within a row.
        first = last = rows * self.n_envs + envs
        returns = self._normalize_reward(self.rewards.take(first), env)
        discounts: np.ndarray = np.full(len(first), self.gamma, np.float32)
        for _ in range(self.n_steps - 1):
            goes_on = self.continues.take(last)
            last = (last + goes_on * self.n_envs) % self.rewards.size
            returns = returns + goes_on * discounts * self._normalize_reward(self.rewards.take(last), env)
            discounts = np.where(goes_on, discounts * np.float32(self.gamma), discounts)
        following = (
            ("observations", (last + self.n_envs) % self.rewards.size)
            if self.optimize_memory_usage
            else ("next_observations", last)
        )
        fields = (
            observations("observations", first),
            cells(source.actions, first),
            observations(*following),
            (self.dones.take(last) * (1 - self.timeouts.take(last)))[:, None],
            returns[:, None],
            discounts[:, None],
        )
        samples_class = DictReplayBufferSamples if isinstance(self.observations, dict) else ReplayBufferSamples
        samples: Any = samples_class(*to_tensors(fields, self.device))
        if not (n_choices and (columns := self._mask_columns())):
            return samples

        def with_masks(tensors: Any, column: np.ndarray, index: np.ndarray) -> Masked:
            return Masked(tensors, to_tensors(np.unpackbits(cells(column, index), axis=1, count=n_choices) == 0, self.device))

        reached = with_masks(samples.next_observations, columns[1], last)
        if not reached.masks.any(1).all():
            reached = stand_in(
                reached, with_masks(to_tensors(observations("observations", last), self.device), columns[0], last)
            )
        return samples._replace(observations=with_masks(samples.observations, columns[0], first), next_observations=reached)


class MultiStepDictReplayBuffer(MultiStepReplayBuffer, DictReplayBuffer):
    """``MultiStepReplayBuffer`` for Dict observations."""
