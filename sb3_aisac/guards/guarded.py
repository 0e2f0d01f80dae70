"""The training loop's guards: checked arguments, finite data, true transitions and repeatable runs."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import gymnasium as gym
import numpy as np
import torch as th
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import is_wrapped
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, RolloutReturn, Schedule
from stable_baselines3.common.utils import update_learning_rate
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.her import HerReplayBuffer

from sb3_aisac.actions.masks import FINAL_MASKS
from sb3_aisac.behavior.metrics import TrainingLog
from sb3_aisac.guards.arguments import NON_NEGATIVE, POLICY_ARGUMENTS, check_values
from sb3_aisac.guards.errors import DivergenceError
from sb3_aisac.guards.finite import find_non_finite
from sb3_aisac.guards.memory import check_memory
from sb3_aisac.guards.randomness import GLOBAL_GENERATORS, RandomStream, global_state
from sb3_aisac.guards.snapshots import Snapshot, all_finite, torch_state
from sb3_aisac.guards.spaces import check_action_bounds, check_observation_space
from sb3_aisac.networks.nests import map_nest
from sb3_aisac.saving.persistence import SafePersistence

# Steps between the copies of the weights that a diverged run goes back to.
SNAPSHOT_INTERVAL = 1000


class CopyingMonitor(Monitor):
    """Keeps an episode's final observation and action masks, which the reset that follows may overwrite."""

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = super().step(action)
        if truncated and self.has_wrapper_attr("action_masks"):
            info = info | {FINAL_MASKS: np.array(self.get_wrapper_attr("action_masks")())}
        return copy.deepcopy(observation) if terminated or truncated else observation, reward, terminated, truncated, info


class GuardedAlgorithm(SafePersistence):
    """The base of every algorithm in this package. A subclass chooses its actions in ``_explore``."""

    # True from the choice of an action until its transition is stored.
    _step_is_open = False
    _stream: RandomStream

    @staticmethod
    def _wrap_env(env: GymEnv, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        if isinstance(env, gym.vector.VectorEnv):
            raise ValueError(
                "A Gymnasium VectorEnv resets its envs otherwise than SB3 expects. Pass one env, or "
                "stable_baselines3.common.env_util.make_vec_env(env_id, n_envs)."
            )
        if isinstance(getattr(env, "observation_space", None), gym.Space):
            check_observation_space(env.observation_space)
        if monitor_wrapper and isinstance(env, gym.Env) and not is_wrapped(env, Monitor):
            env = CopyingMonitor(env)
        wrapped = SafePersistence._wrap_env(env, verbose, monitor_wrapper)
        check_action_bounds(wrapped.action_space)
        return wrapped

    def _check_arguments(self) -> None:
        check_values({**vars(self), "stats_window_size": self._stats_window_size})
        check_values(self.policy_kwargs, POLICY_ARGUMENTS)
        check_memory(self)
        if self.device.type == "mps":
            raise ValueError(
                "device='mps' is not supported: it has no float64, which observations and statistics need. Use 'cpu'."
            )
        if isinstance(self.train_freq, tuple) and self.n_envs > 1 and "episode" in str(self.train_freq[1]).lower():
            raise ValueError(f"train_freq in episodes needs one env, got {self.n_envs}.")

    def _setup_model(self) -> None:
        # Here rather than in the constructor, whose arguments load() replaces.
        self._check_arguments()
        self._log = TrainingLog()
        seeds = list(getattr(self.env and self.env.unwrapped, "_seeds", ()))
        saved_stream, action_generator = vars(self).get("_stream"), copy.deepcopy(self.action_space.np_random)
        with GLOBAL_GENERATORS:
            try:
                self._build()
            except MemoryError as error:
                raise ValueError(f"Lower buffer_size: the replay buffer does not fit in memory. {error}") from error
            self._restart_stream(self.seed)
        if saved_stream is not None:
            # SB3 has just seeded everything as at the start of the run.
            self._stream = saved_stream
            self.action_space.np_random.bit_generator.state = action_generator.bit_generator.state
            self._restore_env_generators(seeds)

    def _build(self) -> None:
        """Create the buffer, the networks and the optimisers."""
        super()._setup_model()

    def set_random_seed(self, seed: int | None = None) -> None:
        if seed is not None:
            with GLOBAL_GENERATORS:
                super().set_random_seed(int(seed))
                self._restart_stream(seed)

    def _restart_stream(self, seed: int | None) -> None:
        # A seeded model lends the state that an SB3 algorithm would now draw from. Unseeded models must not share one.
        self._stream = (
            RandomStream(int(th.randint(2**31, ()))) if seed is None else RandomStream(int(seed), global_state(self.device))
        )

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_snapshot", "_log", "_env_statistics"]

    def _set_learning_rate(self, optimizer: th.optim.Optimizer | None, schedule: float | Schedule | None) -> float:
        """Give an optimiser its own rate, or the model's when it has none."""
        schedule = self.lr_schedule if schedule is None else schedule
        rate = float(schedule(self._current_progress_remaining) if callable(schedule) else schedule)
        if optimizer is not None:
            update_learning_rate(optimizer, rate)
        return rate

    def _update_current_progress_remaining(self, num_timesteps: int, total_timesteps: int) -> None:
        # A last rollout can overshoot, and a linear schedule would then give a negative rate.
        super()._update_current_progress_remaining(min(num_timesteps, total_timesteps), total_timesteps)

    def learn(
        self,
        total_timesteps: int = 100_000,
        callback: MaybeCallback = None,
        log_interval: int = 4,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """
        Train the model, with the arguments of SB3's ``learn``.

        :raises DivergenceError: when the model stops being finite. It then holds its last finite weights.
        """
        check_values({"total_timesteps": total_timesteps}, {"total_timesteps": NON_NEGATIVE})
        name, n_updates = tb_log_name or self.algorithm_name, self._n_updates
        with self._rolling_back_divergence():
            super().learn(total_timesteps, callback, log_interval, name, reset_num_timesteps, progress_bar)
        self._log.flush(self.logger)
        if self._n_updates == n_updates and self.num_timesteps >= self._total_timesteps and self._own_settings_held_back():
            settings = ", ".join(f"{name}={getattr(self, name)}" for name in ("learning_starts", "gradient_steps"))
            warnings.warn(f"learn({total_timesteps}) made no update, with {settings}.", stacklevel=2)
        return self

    def _own_settings_held_back(self) -> bool:
        return self.num_timesteps > self._num_timesteps_at_start and (
            self.gradient_steps == 0 or self.num_timesteps <= self.learning_starts
        )

    def dump_logs(self) -> None:
        self._log.flush(self.logger)
        super().dump_logs()

    @contextmanager
    def _rolling_back_divergence(self) -> Iterator[None]:
        self._snapshot = Snapshot(self)
        try:
            yield
        except (ValueError, RuntimeError) as error:
            # SB3's own networks report NaN weights as a bad argument to a distribution.
            if isinstance(error, DivergenceError) or not self._is_finite():
                raise self._roll_back() from error
            raise
        if not self._is_finite():
            raise self._roll_back()

    def _is_finite(self) -> bool:
        if not all_finite(torch_state(self)):
            return False
        if self._last_obs is None:
            return True
        # Finite weights can still be large enough to overflow.
        self.policy.set_training_mode(False)
        with th.no_grad():
            return all_finite(self._probe(self.policy.obs_to_tensor(self._last_obs)[0]))

    def _probe(self, observations: Any) -> list[th.Tensor]:
        """The actor's and the critic's outputs, computed with no random draw."""
        raise NotImplementedError

    def _roll_back(self) -> DivergenceError:
        self._snapshot.restore(self)
        return DivergenceError(
            f"Training diverged by step {self.num_timesteps}: the networks are no longer finite. The model is back at "
            f"its weights of step {self._snapshot.step}. Try a lower learning_rate."
        )

    def _setup_learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        reset_num_timesteps: bool = True,
        tb_log_name: str = "run",
        progress_bar: bool = False,
    ) -> tuple[int, BaseCallback]:
        normalizer = self._vec_normalize_env
        if normalizer is not None and normalizer.observation_space.shape != self.observation_space.shape:
            raise ValueError(
                "VecNormalize must be the outermost wrapper that changes observations, because the replay buffer stores "
                "its raw ones. Write VecNormalize(VecFrameStack(env, n))."
            )
        if self._step_is_open:
            # An error cut the last step short, so the env may have moved on from the observation we hold.
            self._last_obs, self._step_is_open = None, False
        self._remember_env_statistics()
        resets = reset_num_timesteps or self._last_obs is None
        setup = super()._setup_learn(total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar)
        self._snapshot.step = self.num_timesteps
        if resets:
            self._check_finite("observation", self._last_obs if normalizer is None else self._last_original_obs)
            self._end_trajectories()
        return setup

    def _end_trajectories(self) -> None:
        """The env was reset, so the next row will not follow the last."""
        buffer = self.replay_buffer
        if isinstance(buffer, HerReplayBuffer):
            buffer.truncate_last_trajectory()
        elif buffer is not None and buffer.size() > 0:
            last = buffer.pos - 1
            if buffer.optimize_memory_usage:
                # The next row will overwrite this one's next observation, so it must not bootstrap.
                buffer.dones[last] = 1
            elif isinstance(buffer, NStepReplayBuffer) and buffer.handle_timeout_termination:
                buffer.timeouts[last, buffer.dones[last] == 0] = 1

    def _remember_env_statistics(self) -> None:
        """VecNormalize takes in a NaN before we see it, and would never recover. It replaces its arrays, so none is copied."""
        if self._vec_normalize_env is None:
            self._env_statistics = []
            return
        observations = getattr(self._vec_normalize_env, "obs_rms", None)
        running = [*observations.values()] if isinstance(observations, dict) else [observations]
        running.append(getattr(self._vec_normalize_env, "ret_rms", None))
        self._env_statistics = [(statistics, dict(vars(statistics))) for statistics in running if statistics is not None]

    def _check_finite(self, name: str, value: Any, env_index: int | None = None) -> None:
        if found := find_non_finite(name, value):
            self._last_obs = None
            for statistics, attributes in self._env_statistics:
                vars(statistics).update(attributes)
            raise ValueError(
                f"The env returned a {found[0]} at step {self.num_timesteps}, "
                f"env index {found[1] if env_index is None else env_index}. It was not stored or trained on."
            )

    def _explore(self, learning_starts: int, action_noise: ActionNoise | None, n_envs: int) -> tuple[np.ndarray, np.ndarray]:
        """The actions for the env, and the same as the buffer stores them."""
        return super()._sample_action(learning_starts, action_noise, n_envs)

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        actions, buffer_actions = self._explore(learning_starts, action_noise, n_envs)
        if self.num_timesteps >= self._snapshot.step + SNAPSHOT_INTERVAL:
            if not self._is_finite():
                raise DivergenceError("The networks are not finite.")
            self._snapshot = Snapshot(self)
        self._remember_env_statistics()
        # A vector env may write the next observation into the same array.
        self._last_obs, self._step_is_open = map_nest(np.array, self._last_obs), True
        return actions, buffer_actions

    def _store_transition(
        self,
        replay_buffer: ReplayBuffer,
        buffer_action: np.ndarray,
        new_obs: np.ndarray | dict[str, np.ndarray],
        reward: np.ndarray,
        dones: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        # VecNormalize spreads one env's NaN to all of them, so look at what it received.
        normalizer = self._vec_normalize_env
        self._check_finite("observation", new_obs if normalizer is None else normalizer.old_obs)
        self._check_finite("reward", reward if normalizer is None else normalizer.old_reward)
        for index in dones.nonzero()[0]:
            self._check_finite("final observation", infos[index].get("terminal_observation"), int(index))
        super()._store_transition(replay_buffer, buffer_action, new_obs, reward, dones, infos)
        self._step_is_open = False

    def collect_rollouts(self, env: VecEnv, callback: BaseCallback, *args: Any, **kwargs: Any) -> RolloutReturn:
        rollout = super().collect_rollouts(env, callback, *args, **kwargs)
        if not rollout.continue_training:
            # SB3 drops the step on which a callback stops, although the env has taken it.
            step = [
                callback.locals[name] for name in ("replay_buffer", "buffer_actions", "new_obs", "rewards", "dones", "infos")
            ]
            self._update_info_buffer(step[5], step[4])
            self._store_transition(*step)
            self._episode_num += int(step[4].sum())
        return rollout
