"""The data side of AISAC: its replay buffer, and the collector that fills it."""

import copy
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.type_aliases import RolloutReturn
from stable_baselines3.common.utils import obs_as_tensor

from sb3_aisac.aisac.policies import AISACPolicy
from sb3_aisac.aisac.rollout import Draw, Rollout, draw_actions, draw_warm_up_actions
from sb3_aisac.common.buffers import DensityBuffer, MultiStepDictReplayBuffer, MultiStepReplayBuffer, with_densities
from sb3_aisac.common.graphs import Output, Recorder
from sb3_aisac.common.guarded import GuardedAlgorithm
from sb3_aisac.common.persistence import STOCK_BUFFERS

DEFAULT_N_STEPS = 3


class CollectingAlgorithm(GuardedAlgorithm):
    """Acts with the behavior policy, and stores each action's density beside it."""

    policy: AISACPolicy
    replay_buffer: DensityBuffer
    state_ratio_decay: float
    compile: bool

    # The last draw, until it is stored, and whether the actor may learn from it.
    _drawn: tuple[Draw, bool] | None = None
    _n_stored = 0
    # The length of the latest iteration, in buffer rows.
    _latest_rows: int | None = None
    # The step until which a resumed run only collects.
    _refill_until = 0

    def _sampling_class(self) -> type[ReplayBuffer]:
        if self.replay_buffer_class not in (None, *STOCK_BUFFERS):
            return super()._sampling_class()
        return MultiStepDictReplayBuffer if isinstance(self.observation_space, spaces.Dict) else MultiStepReplayBuffer

    def _build(self) -> None:
        buffer_class, asked_class, asked_kwargs = self._sampling_class(), self.replay_buffer_class, self.replay_buffer_kwargs
        n_steps, kwargs = self.n_steps, dict(asked_kwargs)
        if buffer_class in STOCK_BUFFERS:
            # The returns are uncorrected, and the discrete closed form favours the very actions that pi avoids.
            default = 1 if isinstance(self.action_space, spaces.Discrete) else DEFAULT_N_STEPS
            n_steps = kwargs.get("n_steps", n_steps or default)
            kwargs |= {"n_steps": n_steps, "gamma": self.gamma}
        elif n_steps not in (None, 1):
            warnings.warn(
                f"The critic ignores n_steps={n_steps}: {buffer_class.__name__} does its own sampling.", stacklevel=4
            )
        # SB3 builds the buffer from these three. The user's own values go back after, since those are what is saved.
        self.replay_buffer_class, self.replay_buffer_kwargs, self.n_steps = with_densities(buffer_class), kwargs, 1
        try:
            super()._build()
        finally:
            self.replay_buffer_class, self.replay_buffer_kwargs, self.n_steps = asked_class, asked_kwargs, n_steps or 1
        self._rollout = Rollout(self.replay_buffer)
        self._recorder = Recorder(self.policy)

    def _call(self, function: Callable[..., Output], *arguments: Any) -> Output:
        """``function(policy, *arguments)``, from a recording if the model is compiled."""
        if not self.compile:
            return function(self.policy, *arguments)
        return self._recorder.call(function, (self.policy, *arguments), self.policy.behavior_rule)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_rollout", "_recorder", "_drawn", "_latest_rows", "_refill_until"]

    def _adopt_buffer(self, buffer: ReplayBuffer) -> ReplayBuffer:
        had_densities = isinstance(buffer, DensityBuffer)
        buffer = super()._adopt_buffer(buffer)
        buffer.__class__ = with_densities(type(buffer))
        assert isinstance(buffer, DensityBuffer)
        if not had_densities:
            buffer.create_columns()
        return buffer

    def _follow_replay_buffer(self) -> None:
        """Notice a buffer that was loaded or assigned since the last step, or a new ``gamma``."""
        if self.replay_buffer is not self._rollout.buffer:
            # Another algorithm's buffer is copied, so that it goes on sampling as its owner expects.
            buffer = self.replay_buffer if isinstance(self.replay_buffer, DensityBuffer) else copy.deepcopy(self.replay_buffer)
            self.replay_buffer = self._adopt_buffer(buffer)  # type: ignore[assignment]
            self._rollout = Rollout(self.replay_buffer)
        if isinstance(self.replay_buffer, MultiStepReplayBuffer):
            self.replay_buffer.gamma = self.gamma

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        self._follow_replay_buffer()
        self._recorder.follow_module()
        setup = super()._setup_learn(*args, **kwargs)
        # Resumed without its buffer, a trained critic would forget the task while it fitted the first few rows.
        missing = min(self.learning_starts, self.buffer_size) - self.replay_buffer.size() * self.n_envs
        self._refill_until = self.num_timesteps + missing if self._n_updates > 0 and missing > 0 else 0
        return setup

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> RolloutReturn:
        rollout = super().collect_rollouts(*args, **kwargs)
        self._latest_rows = rollout.episode_timesteps // self.n_envs
        return rollout

    def _end_trajectories(self) -> None:
        super()._end_trajectories()
        self.replay_buffer.trajectory_is_open = False
        # A checkpoint does not hold the actions that await the actor, and a model must go on as its checkpoint would.
        self._rollout.steps.clear()

    def _explore(self, learning_starts: int, action_noise: ActionNoise | None, n_envs: int) -> tuple[np.ndarray, np.ndarray]:
        assert self._last_obs is not None
        warming_up = self.num_timesteps < learning_starts
        observations = obs_as_tensor(self._last_obs, self.device)
        tensors = draw_warm_up_actions(self.policy, observations) if warming_up else self._call(draw_actions, observations)
        drawn = Draw(*(values.cpu().numpy() for values in tensors))
        # The critic is not trained during the warm-up, and a trained pi can be far from uniform.
        self._drawn = drawn, not warming_up
        if isinstance(self.action_space, spaces.Discrete):
            actions = drawn.raw_actions + self.action_space.start
            return actions, actions
        scaled = np.tanh(drawn.raw_actions).reshape(n_envs, *self.action_space.shape)  # type: ignore[misc]
        if action_noise is not None:
            # Clipped noise has no density.
            scaled, self._drawn = np.clip(scaled + action_noise(), -1, 1), None
        return self.policy.unscale_action(scaled), scaled

    def _store_transition(self, replay_buffer: ReplayBuffer, *args: Any, **kwargs: Any) -> None:
        row = replay_buffer.pos
        super()._store_transition(replay_buffer, *args, **kwargs)
        self._n_stored += self.n_envs
        if self._drawn is not None and replay_buffer is self._rollout.buffer:
            self._rollout.record(row, self._drawn[0], self.state_ratio_decay, for_actor=self._drawn[1])
        self._drawn = None
