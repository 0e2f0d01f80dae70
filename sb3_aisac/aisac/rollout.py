"""Lines 8 and 9: drawing actions from the behavior policy, and remembering them for the actor."""

from collections import deque
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch as th
from stable_baselines3.common.type_aliases import PyTorchObs
from stable_baselines3.common.vec_env import VecNormalize

from sb3_aisac.aisac.policies import AISACPolicy
from sb3_aisac.common.actors import map_observations
from sb3_aisac.common.behavior import draw
from sb3_aisac.common.buffers import DensityBuffer
from sb3_aisac.common.states import CategoricalStates, States
from sb3_aisac.estimators.advantages import generalized_advantages, n_step_advantages, td_errors
from sb3_aisac.estimators.gaussian import uniform_log_prob
from sb3_aisac.estimators.importance import importance_ratio, next_state_ratio

# Draws that estimate V(s) for the multi-step advantages.
VALUE_DRAWS = 16


class Draw(NamedTuple):
    """One raw action per env, with log b and pi / b."""

    raw_actions: np.ndarray
    behavior_log_probs: np.ndarray
    ratios: np.ndarray


def _uniform_draw(states: States) -> tuple[th.Tensor, th.Tensor]:
    if isinstance(states, CategoricalStates):
        n_actions, n_states = states.probs.shape
        raw_actions = th.randint(n_actions, (1, n_states), device=states.probs.device)
        return raw_actions, th.full_like(raw_actions, -np.log(n_actions), dtype=th.float32)
    # tanh(logit(p) / 2) = 2p - 1
    raw_actions = 0.5 * th.rand_like(states.outputs.chunk(2, dim=-1)[0]).unsqueeze(0).logit(eps=1e-7)
    return raw_actions, uniform_log_prob(raw_actions)


def _with_ratios(states: States, raw_actions: th.Tensor, behavior_log_probs: th.Tensor) -> tuple[th.Tensor, ...]:
    return raw_actions[0], behavior_log_probs[0], importance_ratio(states.log_prob(raw_actions), behavior_log_probs)[0]


@th.no_grad()
def draw_actions(policy: AISACPolicy, observations: PyTorchObs) -> tuple[th.Tensor, ...]:
    """Line 8: ``A ~ b(a|s)``, as the fields of a ``Draw``."""
    states = policy.states(observations)
    return _with_ratios(states, *draw(states, policy.behavior_rule, policy.behavior_head))


@th.no_grad()
def draw_warm_up_actions(policy: AISACPolicy, observations: PyTorchObs) -> tuple[th.Tensor, ...]:
    """The same, with b uniform over the action space."""
    states = policy.states(observations)
    return _with_ratios(states, *_uniform_draw(states))


class Collected(NamedTuple):
    """Transitions that the behavior policy gathered, in order. ``advantages`` is None unless they are multi-step."""

    observations: PyTorchObs
    raw_actions: th.Tensor
    behavior_log_probs: th.Tensor
    state_ratios: th.Tensor
    advantages: th.Tensor | None

    def split(self, n_parts: int) -> list["Collected | None"]:
        """Consecutive parts of nearly equal size. An empty part is None."""
        if n_parts == 1:
            return [self]
        bounds = np.linspace(0, len(self.raw_actions), n_parts + 1).astype(int)
        return [self._part(slice(start, stop)) if start < stop else None for start, stop in pairwise(bounds)]

    def _part(self, rows: slice) -> "Collected":
        return Collected(*(None if field is None else map_observations(lambda part: part[rows], field) for field in self))  # type: ignore[arg-type]


class AdvantageRule(NamedTuple):
    """The algorithm's arguments that say how collected actions are scored."""

    name: str
    gamma: float
    n_steps: int
    gae_lambda: float


class Rollout:
    """The buffer rows collected since the last actor update, and the trace of state ratios along each episode."""

    def __init__(self, buffer: DensityBuffer) -> None:
        self.buffer = buffer
        # Rows that the buffer has overwritten drop out here too.
        self.steps: deque[tuple[int, np.ndarray]] = deque(maxlen=buffer.buffer_size - buffer.optimize_memory_usage)
        self.next_state_ratios = np.ones(buffer.n_envs, dtype=np.float32)

    def record(self, row: int, drawn: Draw, state_ratio_decay: float, for_actor: bool) -> None:
        """Give the row that the buffer has just stored its density."""
        self.buffer.set_densities(row, *drawn)
        state_ratios = np.where(self.buffer.continues[row - 1], self.next_state_ratios, np.float32(1))
        self.next_state_ratios = next_state_ratio(state_ratios, drawn.ratios, state_ratio_decay)
        if for_actor:
            self.steps.append((row, state_ratios))

    def take(self, policy: AISACPolicy, rule: AdvantageRule, env: VecNormalize | None) -> Collected | None:
        """Hand over each collected transition once."""
        buffer = self.buffer
        # A row added by hand may have taken a collected row's place.
        steps = [step for step in self.steps if not np.isnan(buffer.behavior_log_probs[step[0], 0])]
        self.steps.clear()
        if not steps:
            return None
        step_rows = np.array([row for row, _ in steps])
        rows, envs = np.repeat(step_rows, buffer.n_envs), np.tile(np.arange(buffer.n_envs), len(steps))
        raw_actions = buffer.to_torch(buffer.raw_actions[rows, envs], copy=False)
        collected = Collected(
            buffer.observations_at(rows, envs, env),
            raw_actions if policy.behavior_head is not None else raw_actions[:, 0].long(),
            buffer.to_torch(buffer.behavior_log_probs[rows, envs], copy=False),
            buffer.to_torch(np.concatenate([state_ratios for _, state_ratios in steps]), copy=False),
            advantages=None,
        )
        if rule.name in ("q", "baseline"):
            return collected
        errors = self._td_errors(policy, collected, rows, envs, rule.gamma, env).view(len(steps), -1)
        return collected._replace(advantages=self._accumulate(errors, step_rows, rule).flatten())

    @th.no_grad()
    def _td_errors(
        self,
        policy: AISACPolicy,
        collected: Collected,
        rows: np.ndarray,
        envs: np.ndarray,
        gamma: float,
        env: VecNormalize | None,
    ) -> th.Tensor:
        buffer = self.buffer
        states, raw_actions = policy.states(collected.observations), collected.raw_actions.unsqueeze(0)
        bonuses = -states.ent_coef * states.action_log_prob(raw_actions, states.log_prob(raw_actions))[0]
        next_states = policy.states(buffer.observations_at(rows, envs, env, following=True))
        rewards = buffer.to_torch(buffer.rewards_at(rows, envs, env)) + bonuses
        terminated = buffer.to_torch(buffer.terminated_at(rows, envs) > 0)
        return td_errors(rewards, states.value(VALUE_DRAWS), next_states.value(VALUE_DRAWS), terminated, gamma)

    def _accumulate(self, errors: th.Tensor, step_rows: np.ndarray, rule: AdvantageRule) -> th.Tensor:
        buffer = self.buffer
        adjacent = np.roll(step_rows, -1) == (step_rows + 1) % buffer.buffer_size
        continues = buffer.to_torch(buffer.continues[step_rows] & adjacent[:, None])
        ratios = buffer.to_torch(buffer.importance_ratios[step_rows])
        if rule.name == "n_step":
            return n_step_advantages(errors, ratios, continues, rule.gamma, rule.n_steps)
        gae_lambda = {"td": 0.0, "mc": 1.0, "gae": rule.gae_lambda}[rule.name]
        return generalized_advantages(errors, ratios, continues, rule.gamma, gae_lambda)
