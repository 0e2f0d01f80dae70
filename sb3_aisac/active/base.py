"""Adds the behavior policy to an SB3 algorithm, whose own updates stay as they are."""

from functools import partial
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.preprocessing import get_action_dim
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from stable_baselines3.common.utils import obs_as_tensor

from sb3_aisac.actions.box import GaussianStates, gaussian_outputs
from sb3_aisac.behavior.head import BehaviorHead
from sb3_aisac.behavior.metrics import WeightedSamples
from sb3_aisac.behavior.rule import DEFAULT_OBJECTIVE, BehaviorRule
from sb3_aisac.behavior.samples import MIN_FIT_DRAWS, behavior_loss, sample_behavior
from sb3_aisac.guards.arguments import NON_NEGATIVE, SHARE, check_values, integer
from sb3_aisac.guards.errors import DivergenceError
from sb3_aisac.guards.finite import check_finite_observation
from sb3_aisac.guards.guarded import GuardedAlgorithm
from sb3_aisac.guards.randomness import GLOBAL_GENERATORS
from sb3_aisac.guards.spaces import clip_action, unscale_action
from sb3_aisac.networks.jacobian import jacobian_kernel
from sb3_aisac.networks.nests import map_nest
from sb3_aisac.networks.optimizers import is_plain_adam, make_optimizer

# The parent's gradient steps per step of the behavior head, and the states in each such step.
FIT_INTERVAL = 8
FIT_STATES = 64


class ActiveAlgorithm(GuardedAlgorithm):
    """
    The parent's arguments come first. The methods below read an actor built like SAC's.

    :param behavior: ``"active"``, or ``"target"`` to collect exactly as the parent does
    :param defensive_coef: the target's share in the behavior policy
    :param behavior_objective: ``"parameter"``, ``"output"`` or ``"norm"``, as in AISAC
    :param behavior_learning_rate: a rate or schedule in place of ``learning_rate`` for the behavior head
    """

    action_space: spaces.Box
    actor: Any
    critic: Any
    squashes = True

    def __init__(
        self,
        *args: Any,
        behavior: str = "active",
        defensive_coef: float = 0.1,
        behavior_objective: str = DEFAULT_OBJECTIVE,
        behavior_learning_rate: float | Schedule | None = None,
        **kwargs: Any,
    ) -> None:
        # The parent's constructor uses these before _setup_model can check them.
        check_values({name: kwargs[name] for name in ("policy_kwargs", "verbose") if kwargs.get(name) is not None})
        self.behavior = behavior
        self.defensive_coef = defensive_coef
        self.behavior_objective = behavior_objective
        self.behavior_learning_rate = behavior_learning_rate
        super().__init__(*args, **kwargs)

    def _check_arguments(self) -> None:
        super()._check_arguments()
        check_values(
            vars(self),
            {"n_steps": integer(1), "gradient_steps": integer(-1), "learning_starts": NON_NEGATIVE, "defensive_coef": SHARE},
        )

    def _build(self) -> None:
        self._sb3_chose_buffer = self.replay_buffer_class is None
        super()._build()
        self.behavior_rule = BehaviorRule.of(self.behavior, self.defensive_coef, self.behavior_objective)
        if self.behavior_rule.active and not {"fused", "foreach", "differentiable"} & self.policy.optimizer_kwargs.keys():
            # The same steps in one kernel, which offsets some of the behavior policy's work.
            for optimizer in filter(is_plain_adam, (self.actor.optimizer, self.critic.optimizer)):
                optimizer.param_groups[0]["fused"] = True
        self.behavior_head = BehaviorHead(self._latent_dim(), get_action_dim(self.action_space)).to(self.device)
        self.behavior_head.optimizer = make_optimizer(self.behavior_head.parameters(), self.lr_schedule(1))

    def _latent_dim(self) -> int:
        return len(self.actor.log_std) if self.use_sde else self.actor.mu.in_features

    def _outputs(self, features: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        return gaussian_outputs(self.actor, features)

    def _ent_coef(self: Any) -> th.Tensor | float:
        return self.ent_coef_tensor if self.log_ent_coef is None else self.log_ent_coef.detach()[0].exp()

    def _actor_objective(self, observations: PyTorchObs, actions: th.Tensor) -> th.Tensor:
        """The one value per row that the parent's actor climbs."""
        raise NotImplementedError

    def states(self, observations: PyTorchObs) -> GaussianStates:
        """The target policy and its critic, at these observations."""

        def q_function(actions: th.Tensor) -> th.Tensor:
            repeated = map_nest(lambda part: th.cat([part] * len(actions)), observations)
            return self._actor_objective(repeated, actions.flatten(0, 1)).view(actions.shape[:2])

        with th.no_grad():
            outputs, latent = self._outputs(self.actor.extract_features(observations, self.actor.features_extractor))
        kernel = jacobian_kernel(self.actor, self._outputs, observations)
        return GaussianStates(
            outputs, latent, kernel, q_function, self._ent_coef(), self.behavior_rule, self.behavior_head, squash=self.squashes
        )

    def _explore(self, learning_starts: int, action_noise: ActionNoise | None, n_envs: int) -> tuple[np.ndarray, np.ndarray]:
        space = self.action_space
        if self.use_sde and (noise := self.actor.action_dist).exploration_matrices is not vars(self).get("_sde_noise"):
            # SB3 has just drawn it from the global generator, which others may have moved.
            with self._stream.lent(self.device), th.no_grad():
                self.actor.reset_noise(n_envs)
            self._sde_noise = noise.exploration_matrices
        if not self.behavior_rule.active or (
            self.num_timesteps < learning_starts and not (self.use_sde and self.use_sde_at_warmup)
        ):
            # The parent divides by zero in a dimension with low == high.
            with np.errstate(invalid="ignore"), self._stream.lent(self.device):
                actions, scaled = super()._explore(learning_starts, action_noise, n_envs)
            held = space.low == space.high
            if np.isnan(np.where(held, 0, scaled)).any():
                raise DivergenceError("The policy gave a non-finite action.")
            return clip_action(np.where(held, space.low, actions), space), np.where(held, 0, scaled)
        assert self._last_obs is not None
        with th.no_grad():
            states = self.states(obs_as_tensor(self._last_obs, self.device))
            if self.use_sde:
                raw_actions = states.draw_held(self._sde_noise)
            else:
                raw_actions = states.draw(partial(self._stream.normal, self.device)).raw_actions[0]
        scaled = states.bound(raw_actions).cpu().numpy().reshape(n_envs, *space.shape)
        # TD3's noise is its target policy, which the behavior policy has already drawn from.
        if action_noise is not None and self.squashes:
            with self._stream.lent(self.device):
                scaled = np.clip(scaled + action_noise(), -1, 1)
        return unscale_action(scaled, space), scaled

    def train(self, gradient_steps: int, batch_size: int = 256) -> None:
        """The parent's update, then line 7's fit of the behavior head."""
        n_fits = (self._n_updates % FIT_INTERVAL + gradient_steps) // FIT_INTERVAL
        with self._stream.lent(self.device):
            super().train(gradient_steps, batch_size)
            for _ in range(n_fits if self.behavior_rule.active else 0):
                self._fit_head()
        self._log.flush_if_due(self.logger, self._n_updates)

    def _fit_head(self) -> None:
        assert self.replay_buffer is not None
        # The fit must not move the parent's batch-norm statistics.
        self.policy.set_training_mode(False)
        optimizer = self.behavior_head.optimizer
        self._set_learning_rate(optimizer, self.behavior_learning_rate)
        states = self.states(self.replay_buffer.sample(FIT_STATES, env=self._vec_normalize_env).observations)
        samples = sample_behavior(states, MIN_FIT_DRAWS, partial(self._stream.normal, self.device))
        loss = behavior_loss(samples)
        assert loss is not None
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        self._log.keep({"behavior_loss": loss.detach()}, WeightedSamples.of(samples))

    def predict(self, observation: Any, *args: Any, **kwargs: Any) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        check_finite_observation(observation)
        with GLOBAL_GENERATORS:
            actions, state = super().predict(observation, *args, **kwargs)
        return clip_action(actions, self.action_space), state

    def _probe(self, observations: Any) -> list[th.Tensor]:
        states = self.states(observations)
        return [states.outputs, states.q_values(states.mean.unsqueeze(0))]

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "behavior_rule", "_sde_noise"]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        state_dicts, tensors = super()._get_torch_save_params()
        return [*state_dicts, "behavior_head", "behavior_head.optimizer"], tensors
