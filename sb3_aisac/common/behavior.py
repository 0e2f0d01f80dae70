"""The behavior policy: lines 7 and 8 of Algorithm 1."""

from typing import NamedTuple

import torch as th
from gymnasium import spaces
from torch import nn
from torch.distributions import Categorical, Distribution

from sb3_aisac.common.states import CategoricalStates, GaussianStates, States
from sb3_aisac.estimators.discrete import closed_form_behavior
from sb3_aisac.estimators.gaussian import DefensiveMixture, StretchedGaussian, unit_vector
from sb3_aisac.estimators.importance import importance_ratio
from sb3_aisac.estimators.objectives import cross_entropy

# The head's shift, log stretch and log scales stay within this, so a bad fit cannot run away.
HEAD_LIMIT = 1.5
# The fit normalises its weights per state, so it learns nothing from one draw and little from two.
MIN_FIT_DRAWS = 4
DEFAULT_OBJECTIVE = "norm"


def default_defensive_coef(action_space: spaces.Space) -> float:
    # The discrete closed form mostly takes what pi avoids. Unchecked, it never reaches the states that pi visits.
    return 0.75 if isinstance(action_space, spaces.Discrete) else 0.1


class BehaviorRule(NamedTuple):
    """The algorithm's arguments that say what the behavior policy is."""

    active: bool = True
    defensive_coef: float = 0.1
    objective: str = DEFAULT_OBJECTIVE
    raw_q: bool = False
    isotropic: bool = False

    def advantages(self, states: States, raw_actions: th.Tensor, log_probs: th.Tensor | None = None) -> th.Tensor:
        """The critic's signal for each action: Q, less the baseline unless the rule asks for raw Q."""
        q_values = states.soft_q_values(raw_actions, log_probs)
        return q_values if self.raw_q else q_values - states.baseline()

    def ideal_ratios(self, states: States, raw_actions: th.Tensor, advantages: th.Tensor) -> th.Tensor:
        return states.ideal_ratios(states.scores(raw_actions), advantages, self.objective)


class BehaviorHead(nn.Module):
    """
    Reads the actor's last hidden layer, and says how far to shift and stretch the target policy.

    It starts at zero, where it equals the target, and its creation draws no random number.
    """

    optimizer: th.optim.Optimizer

    def __init__(self, latent_dim: int, action_dim: int) -> None:
        super().__init__()
        self.sizes = [1, 1, action_dim]
        self.weight = nn.Parameter(th.zeros(latent_dim, sum(self.sizes)))
        self.bias = nn.Parameter(th.zeros(sum(self.sizes)))

    def forward(self, states: GaussianStates, rule: BehaviorRule) -> DefensiveMixture:
        direction = unit_vector(states.std * states.slope)
        # At unit length, one learning rate suits the head whatever the actor's width and scale.
        outputs = th.addmm(self.bias, nn.functional.normalize(states.latent, dim=-1), self.weight)
        # Where the critic is flat there is no direction to favour, and b = pi.
        outputs = outputs.tanh() * (HEAD_LIMIT * direction.any(-1, keepdim=True))
        shift, log_stretch, log_scale = outputs.split(self.sizes, dim=-1)
        if rule.isotropic:
            # The ablation: the same fit, with one width for every direction.
            shift, log_stretch, log_scale = 0 * shift, 0 * log_stretch, log_stretch.expand_as(log_scale)
        head = StretchedGaussian.along(direction, shift, log_stretch, log_scale)
        return DefensiveMixture(states.mean, states.log_std, head, rule.defensive_coef)


def behavior_distribution(states: States, rule: BehaviorRule, head: BehaviorHead | None) -> Distribution:
    """Line 8's b, over raw actions."""
    if not rule.active:
        return states.target()
    if isinstance(states, CategoricalStates):
        # A finite set of actions needs no head: line 7 is a closed form.
        ideal_ratios = rule.ideal_ratios(states, states.all_actions, rule.advantages(states, states.all_actions))
        return Categorical(closed_form_behavior(states.probs, ideal_ratios, rule.defensive_coef).T, validate_args=False)
    assert head is not None
    return head(states, rule)


def draw(states: States, rule: BehaviorRule, head: BehaviorHead | None) -> tuple[th.Tensor, th.Tensor]:
    """Line 8: one raw action per state, with a leading axis of length 1, and log b of each."""
    behavior = behavior_distribution(states, rule, head)
    raw_actions = behavior.sample((1,))
    # Through the same arithmetic as log pi, so that the on-policy ratio is exactly 1.
    return raw_actions, behavior.log_prob(raw_actions) if rule.active else states.log_prob(raw_actions)


class BehaviorSamples(NamedTuple):
    """
    Actions at a batch of states, scored by the critic, shaped (sample, state).

    Box actions are drawn from the behavior policy. Discrete actions are all listed.
    """

    states: States
    raw_actions: th.Tensor
    log_probs: th.Tensor  # log pi, differentiable
    ratios: th.Tensor  # pi / b
    target_shares: th.Tensor  # summing a function against these gives its mean under pi
    scores: th.Tensor
    advantages: th.Tensor
    head_log_probs: th.Tensor | None  # differentiable


def sample_behavior(
    states: States,
    rule: BehaviorRule,
    head: BehaviorHead | None,
    n_draws: int,
    stored: tuple[th.Tensor, th.Tensor] | None = None,
) -> BehaviorSamples:
    """
    Draw from the behavior policy and score all the draws in one call of the critic.

    :param stored: raw actions collected at the last states, and log b of each as it was then.
        Each takes the place of its state's first sample.
    """
    behavior = behavior_distribution(states, rule, head)
    listed = isinstance(states, CategoricalStates)
    raw_actions = states.all_actions.clone() if isinstance(states, CategoricalStates) else behavior.sample((n_draws,))
    if stored is not None:
        raw_actions[0, -len(stored[0]) :] = stored[0]

    log_probs, head_log_probs = states.log_prob(raw_actions), None
    if isinstance(behavior, DefensiveMixture):
        behavior_log_probs, head_log_probs = behavior.log_probs(raw_actions)
    else:
        behavior_log_probs = (behavior.log_prob(raw_actions) if rule.active else log_probs).detach().clone()
    if stored is not None:
        behavior_log_probs[0, -len(stored[1]) :] = stored[1]

    ratios = importance_ratio(log_probs, behavior_log_probs)
    target_shares = log_probs.detach().exp() if listed else ratios / n_draws
    advantages = rule.advantages(states, raw_actions, log_probs)
    scores = states.scores(raw_actions)
    return BehaviorSamples(states, raw_actions, log_probs, ratios, target_shares, scores, advantages, head_log_probs)


def behavior_loss(samples: BehaviorSamples, rule: BehaviorRule) -> th.Tensor | None:
    """Line 7: the cross-entropy from the ideal behavior to the head, if there is one. It trains the head alone."""
    if samples.head_log_probs is None:
        return None
    with th.no_grad():
        ideal_ratios = samples.states.ideal_ratios(samples.scores, samples.advantages, rule.objective)
    return cross_entropy(samples.head_log_probs, samples.ratios, ideal_ratios)
