"""Line 8 as the env sees it: the behavior policy's draw, or the noise that takes its place."""

from typing import Any

import numpy as np
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.vec_env import VecEnv

from sb3_aisac.actions.base import Draws
from sb3_aisac.actions.masks import Masked, checked_masks
from sb3_aisac.aisac.engine import Engine
from sb3_aisac.aisac.holds import Holds
from sb3_aisac.guards.errors import DivergenceError
from sb3_aisac.guards.randomness import RandomStream


class Explorer:
    """Chooses each step's actions. It is saved with the model."""

    def __init__(self, n_envs: int) -> None:
        self.n_envs, self.holds = n_envs, Holds(n_envs)
        self.start()

    def start(self) -> None:
        # The legal actions now, if the env has masks.
        self.masks: np.ndarray | None = None
        # gSDE's noise, and the number of the reset that it belongs to.
        self.sde_noise: tuple[int, np.ndarray] | None = None
        # The last actions' densities, if they are known, and whether the actor may learn from them.
        self.draws: Draws | None = None
        self.is_for_actor = False

    def read_masks(self, env: VecEnv, sizes: list[int], step: int) -> np.ndarray:
        self.masks = checked_masks(
            get_action_masks(env).reshape(self.n_envs, -1), sizes, f"At step {step}, the action mask of env"
        )
        return self.masks

    def _held_noise(self, actor: Any, stream: RandomStream) -> np.ndarray:
        if self.sde_noise is None or self.sde_noise[0] != actor.n_resets:
            self.sde_noise = actor.n_resets, stream.generator.standard_normal((self.n_envs, *actor.log_std.shape), np.float32)
        return self.sde_noise[1]

    def act(
        self,
        engine: Engine,
        stream: RandomStream,
        observations: Any,
        uniform: bool,
        action_noise: ActionNoise | None,
        may_hold: bool,
    ) -> np.ndarray:
        """The actions as a buffer stores them."""
        policy = engine.learner.policy
        held_noise = self._held_noise(policy.actor, stream) if policy.use_sde and not uniform else None
        fields: Any = engine.draw(
            observations if self.masks is None else Masked(observations, self.masks), held_noise, uniform, stream
        )
        if np.isnan(fields[-1]).any():
            raise DivergenceError("The policy gave a non-finite action.")
        # The critic is not trained during the warm-up, and a trained pi can be far from uniform.
        self.draws, self.is_for_actor = Draws(*fields) if held_noise is None else None, not uniform
        stored = policy.actions.to_stored(fields[0])
        if action_noise is not None:
            with stream.lent(engine.device):
                # Clipped noise has no density.
                stored, self.draws = np.clip(stored + action_noise(), -1, 1), None
        elif self.holds.is_on and may_hold and self.masks is None and not policy.use_sde:
            held = self.holds.choose(policy.actions.to_hold(self.n_envs, stream.generator), stream.generator)
            if held.any():
                # Nor has a held action.
                stored[held], self.draws = self.holds.actions[held], None
        return stored
