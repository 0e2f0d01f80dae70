"""Measuring a task's units on samples from replay, so that one set of defaults suits any way of stating its numbers."""

import numpy as np
import torch as th

from sb3_aisac.actions.base import Noise
from sb3_aisac.actions.masks import unmask
from sb3_aisac.aisac.moments import FeatureMoments, common_reach, rounding_spread
from sb3_aisac.aisac.policies import AISACPolicy
from sb3_aisac.aisac.temperature import FixedTemperature
from sb3_aisac.networks.scaling import MAX_INPUT, Scaling
from sb3_aisac.replay.sampling import Batch

SAMPLE_SIZE = 1024
# A measurement is due when the updates have grown by an eighth, within these bounds.
MIN_INTERVAL, MAX_INTERVAL = 12, 500
# The least share that a new sample has in the statistics.
MIN_WEIGHT = 0.1
# This share of the rewards or values at either end counts as outliers.
TAIL = 0.005
# The reward's scale stays put while its measurements are within this factor.
SLACK = 4.0
# Stands in for the scale of rewards that never vary, and is too small for the entropy bonus to distort their value.
SILENT_SCALE = 1e-3
# The critic's support reaches at least this many reward scales, times the horizon, to either side.
LEAST_REACH = 1.5
# Rewards are sparse if their two commonest values make up this share of them.
SPARSE_SHARE = 0.9


class Units:
    """The running statistics. They are saved with the model, and the networks hold only what they compute with."""

    # By feature, the largest gain that the networks have been given.
    peak_gains = np.zeros(())

    def __init__(self) -> None:
        self.features, self.n_samples, self.due_at = FeatureMoments(), 0, 0
        self.reward_variance = 0.0
        # None until the rewards have said something.
        self.reward_scale: float | None = None
        # Whether some steps terminate and others do not. A constant reward then matters.
        self.ends_matter = False
        self.critic_is_blank = False

    @th.no_grad()
    def measure(self, policy: AISACPolicy, temperature: FixedTemperature, sample: Batch, n_updates: int, noise: Noise) -> None:
        self.n_samples += 1
        self.due_at = n_updates + min(max(n_updates // 8, MIN_INTERVAL), MAX_INTERVAL)
        weight = max(1 / self.n_samples, MIN_WEIGHT)
        policy.set_training_mode(False)
        critics = [policy.critic, policy.critic_target] if policy.critic.is_learning() else []
        critic_is_new = policy.critic.is_untrained()
        self._scale_inputs(policy, sample, weight, critic_is_new)

        # What a critic learns from silent rewards is the entropy bonus in arbitrary units, so it stays as good as new.
        was_blank = critic_is_new or self.critic_is_blank
        rewards, discounts = (field.double().cpu().numpy() for field in (sample.rewards, sample.discounts))
        self._measure_rewards(rewards, discounts, weight, temperature, was_blank)
        self.critic_is_blank = was_blank and self.reward_scale is None
        # A constant reward for staying alive is not sparse.
        are_sparse = not self.ends_matter and _are_sparse(rewards)
        for critic in critics:
            critic.follow_rewards(are_sparse)
        horizon = 1 / max(1 - discounts.mean(), 1e-3)
        scale = self.reward_scale or SILENT_SCALE * (float(np.abs(rewards).max()) or 1.0)
        if critic_is_new and self.critic_is_blank:
            temperature.start(scale, restart=True)
        least_reach = LEAST_REACH * scale * horizon
        restarts = critic_is_new or (was_blank and not self.critic_is_blank)
        if restarts:
            values = rewards + discounts * _winsorized(rewards).mean() * horizon
        else:
            next_values = policy.states(sample.next_observations, bootstrap=True).value(1, noise)
            values = rewards + discounts * next_values.double().cpu().numpy()[:, None]
        low, high = np.quantile(values, [TAIL, 1 - TAIL])
        low, high = (min(low, 0), max(high, 0)) if self.ends_matter else (low, high)
        for critic in critics:
            critic.cover(float(low), float(high), least_reach, keep_values=not restarts)

    def _scale_inputs(self, policy: AISACPolicy, sample: Batch, weight: float, critic_is_new: bool) -> None:
        actor, actor_is_new = policy.actor, policy.actor.is_untrained()
        if actor_is_new and critic_is_new:
            # No layer can make up for a change ahead of a custom extractor, so these are measured once.
            actor.normalizer.measure(unmask(sample.observations)[0])
        if policy.scaled_dtypes is None:
            return
        features, scaled = actor.features(sample.observations).cpu().numpy(), policy.scaled_dtypes != ""
        self.features.update(features, weight)
        mean = self.features.mean
        fine, coarse = (rounding_spread(mean, np.dtype(name)) for name in ("float64", "float32"))
        gains = np.where(scaled, self.features.gain(np.where(policy.scaled_dtypes == "float64", fine, coarse)), 1)
        reach = common_reach(features, mean)
        # Weights that came trained on large raw inputs are right to read them so.
        outgrown = reach * (scaled & (reach * self.peak_gains > MAX_INPUT))
        self.peak_gains = np.maximum(self.peak_gains, gains)
        fields = mean * scaled, gains, outgrown, self.features.limit(gains * scaled)
        scaling = Scaling(*(th.as_tensor(values, device=policy.device) for values in fields))
        if actor.is_learning():
            actor.scale_inputs(scaling, keep_outputs=not actor_is_new)
        if policy.critic.is_learning():
            policy.critic.scale_inputs(scaling, keep_outputs=not critic_is_new)
            # The target averages the critic's weights, so it must read its inputs in the same way.
            scaling = scaling._replace(gain=policy.critic.input_scale.gain.double())
            policy.critic_target.scale_inputs(scaling, not critic_is_new, exactly=True)

    def _measure_rewards(
        self, rewards: np.ndarray, discounts: np.ndarray, weight: float, temperature: FixedTemperature, restart: bool
    ) -> None:
        self.ends_matter |= bool(0 < np.count_nonzero(discounts) < len(discounts))
        typical = _winsorized(rewards)
        # Sparse rewards are all outliers.
        typical = typical if np.ptp(typical) > 0 else rewards
        variance = float(np.square(typical).mean() if self.ends_matter else typical.var()) * bool(
            self.ends_matter or np.ptp(typical) > 0
        )
        if variance == 0:
            return
        if self.reward_scale is None:
            self.reward_variance, self.reward_scale = variance, variance**0.5
            temperature.start(self.reward_scale, restart)
            return
        self.reward_variance += weight * (variance - self.reward_variance)
        spread = self.reward_variance**0.5
        scale = min(max(self.reward_scale, spread / SLACK), spread * SLACK)
        temperature.follow_scale(scale, scale / self.reward_scale)
        self.reward_scale = scale


def _are_sparse(rewards: np.ndarray) -> bool:
    counts = np.unique_counts(rewards).counts
    return bool(np.sort(counts)[-2:].sum() >= SPARSE_SHARE * rewards.size)


def _winsorized(rewards: np.ndarray) -> np.ndarray:
    return rewards.clip(*np.quantile(rewards, [TAIL, 1 - TAIL]))
