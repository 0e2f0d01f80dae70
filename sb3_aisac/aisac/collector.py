"""Lines 8 and 9: drawing actions from the behavior policy, and remembering them for the actor."""

from collections import deque
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch as th
from stable_baselines3.common.type_aliases import PyTorchObs
from stable_baselines3.common.vec_env import VecNormalize

from sb3_aisac.actions.base import Draws, Noise
from sb3_aisac.actions.masks import Masked
from sb3_aisac.aisac.policies import AISACPolicy
from sb3_aisac.estimators.advantages import generalized_advantages, n_step_advantages, td_errors
from sb3_aisac.estimators.importance import next_state_ratio
from sb3_aisac.networks.nests import map_nest, to_tensors

MULTI_STEP_ADVANTAGES = ("td", "n_step", "mc", "gae")
# Draws that estimate V(s) for the multi-step advantages.
VALUE_DRAWS = 16


@th.inference_mode()
def draw_actions(
    policy: AISACPolicy, uniform: bool, noise: Noise, observations: PyTorchObs, held: th.Tensor | None
) -> tuple[th.Tensor, ...]:
    """
    Line 8: ``A ~ b(a|s)``, with log b and pi / b.

    :param held: gSDE's standard normal matrices. Those two are then not known.
    """
    states: Any = policy.states(observations, acting=True)
    if held is not None:
        return (states.draw_held(held * policy.actor.get_std()),)  # type: ignore[operator]
    return tuple(field[0] for field in (states.draw_uniformly(noise) if uniform else states.draw(noise))[:3])


class Step(NamedTuple):
    """One transition per env, in the env's own units. Only the multi-step advantages need its outcome."""

    observations: Any
    draws: Draws
    state_ratios: np.ndarray
    next_observations: Any = None
    rewards: Any = None
    terminated: Any = None
    continues: Any = None


def outcome_of(
    new_obs: Any, rewards: Any, dones: Any, infos: list[dict[str, Any]], env: VecNormalize | None
) -> tuple[Any, ...]:
    """The last fields of a ``Step``, from what a vector env returned."""
    following = map_nest(np.array, new_obs) if env is None else env.get_original_obs()
    for index in dones.nonzero()[0]:
        if (final := infos[index].get("terminal_observation")) is not None:
            map_nest(
                lambda rows, row, index=index: rows.__setitem__(index, row),
                following,
                final if env is None else env.unnormalize_obs(final),
            )
    terminated = dones & ~np.array([info.get("TimeLimit.truncated", False) for info in infos], dtype=bool)
    return following, np.array(rewards) if env is None else env.get_original_reward(), terminated, ~dones


def _normalized(observations: Any, env: VecNormalize) -> Any:
    if isinstance(observations, Masked):
        return observations._replace(observations=env.normalize_obs(observations.observations))
    return env.normalize_obs(observations)


class Collected(NamedTuple):
    """The transitions for one actor update. Rows of weight 0 pad them to a power of two, so that shapes repeat."""

    observations: PyTorchObs
    draws: Draws
    weights: th.Tensor  # line 12's state ratio
    advantages: th.Tensor | None  # only if they are multi-step
    count: th.Tensor  # type: ignore[assignment]


class AdvantageRule(NamedTuple):
    """The algorithm's arguments that say how collected actions are scored."""

    name: str | None
    gamma: float
    n_steps: int
    gae_lambda: float


class Collector:
    """The steps since the last actor update, and the trace of state ratios along each episode. It is saved with the model."""

    def __init__(self, n_envs: int) -> None:
        self.steps: deque[Step] = deque()
        self.state_ratios: np.ndarray = np.ones(n_envs, dtype=np.float32)

    def record(
        self, observations: Any, draws: Draws, dones: np.ndarray, decay: float, outcome: tuple[Any, ...], limit: int
    ) -> None:
        """:param limit: the most steps to keep"""
        last = self.steps[-1] if self.steps else None
        if last and (
            (last.rewards is None) == bool(outcome)
            or isinstance(last.observations, Masked) != isinstance(observations, Masked)
        ):
            # Another advantage or another env needs other fields.
            self.steps.clear()
        self.steps.append(Step(observations, draws, self.state_ratios, *outcome))
        if len(self.steps) > limit:
            self.steps.popleft()
        if decay:
            self.state_ratios = np.where(dones, np.float32(1), next_state_ratio(self.state_ratios, draws.ratios, decay))

    def end_episodes(self) -> None:
        self.state_ratios = np.ones_like(self.state_ratios)
        if self.steps and self.steps[-1].continues is not None:
            self.steps[-1].continues[:] = False

    def take(
        self, n_parts: int, policy: AISACPolicy, rule: AdvantageRule, noise: Noise, env: VecNormalize | None, device: th.device
    ) -> list[Collected | None]:
        """Hand over each transition once, in order, shared out among the next actor updates."""
        if not (self.steps and n_parts):
            return [None] * n_parts
        steps, n_steps = map_nest(lambda *parts: np.concatenate(parts), *self.steps), len(self.steps)
        self.steps.clear()
        if env is not None:
            steps = steps._replace(observations=_normalized(steps.observations, env))
        advantages = None if steps.rewards is None else _advantages(steps, n_steps, policy, rule, noise, env)
        n_rows, parts = len(steps.state_ratios), []
        size = max(4, 1 << (-(-n_rows // n_parts) - 1).bit_length())
        for start, stop in pairwise(n_rows * part // n_parts for part in range(n_parts + 1)):
            rows: np.ndarray = np.arange(start, start + size)
            weights = steps.state_ratios.take(rows, mode="clip") * (rows < stop)
            rows = rows.clip(max=stop - 1)
            observations, draws, own = map_nest(itemgetter(rows), (steps.observations, steps.draws, advantages))
            part = Collected(observations, draws, weights, own, np.array(stop - start, dtype=np.float32))  # type: ignore[arg-type]
            parts.append(to_tensors(part, device) if start < stop else None)
        return parts


@th.no_grad()
def _advantages(
    steps: Step, n_steps: int, policy: AISACPolicy, rule: AdvantageRule, noise: Noise, env: VecNormalize | None
) -> np.ndarray:
    if env is not None:
        steps = steps._replace(
            next_observations=_normalized(steps.next_observations, env), rewards=env.normalize_reward(steps.rewards)
        )
    steps = to_tensors(steps, policy.device)
    states, raw_actions = policy.states(steps.observations), steps.draws.raw_actions.unsqueeze(0)
    bonuses = -states.ent_coef * states.action_log_prob(raw_actions, states.log_prob(raw_actions))[0]
    values, next_values = (each.value(VALUE_DRAWS, noise) for each in (states, policy.states(steps.next_observations)))
    errors = td_errors(steps.rewards.float() + bonuses, values, next_values, steps.terminated, rule.gamma)
    errors, ratios, continues = (field.view(n_steps, -1) for field in (errors, steps.draws.ratios, steps.continues))
    if rule.name == "n_step":
        return n_step_advantages(errors, ratios, continues, rule.gamma, rule.n_steps).flatten().cpu().numpy()
    gae_lambda = rule.gae_lambda if rule.name == "gae" else float(rule.name == "mc")
    return generalized_advantages(errors, ratios, continues, rule.gamma, gae_lambda).flatten().cpu().numpy()
