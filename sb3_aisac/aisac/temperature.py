"""The entropy coefficient, fixed or learned. Its value is the policy's ``ent_coef``, which the behavior policy follows."""

import math

import torch as th

from sb3_aisac.guards.arguments import is_learned
from sb3_aisac.networks.optimizers import make_optimizer

# ent_coef="auto" starts at this share of the rewards' scale.
INITIAL_SHARE = 0.5
# A learned coefficient stays within these shares, so that an entropy out of reach cannot drive it away.
LEAST_SHARE, MOST_SHARE = 1e-5, 100.0
# It learns this many times as fast as learning_rate says.
SPEED = 3.0


class FixedTemperature:
    log_value: th.Tensor | None = None
    optimizer: th.optim.Optimizer | None = None

    def __init__(self, value: th.Tensor, setting: str | float) -> None:
        self.value, self.setting = value, setting
        self.follow_weights()

    def follow_weights(self) -> None:
        """Weights were loaded. A fixed coefficient is an argument, so the one stored with them does not override it."""
        self.value.fill_(float(self.setting))

    def start(self, reward_scale: float, restart: bool) -> None:
        """The rewards' scale is now known. ``restart`` is False for trained weights, which bring their own coefficient."""

    def follow_scale(self, reward_scale: float, growth: float) -> None:
        """The rewards' scale has grown by this factor."""


class LearnedTemperature(FixedTemperature):
    log_value: th.Tensor

    def __init__(self, value: th.Tensor, setting: str, learning_rate: float) -> None:
        self.log_value = value.new_zeros(1, requires_grad=True)
        self.optimizer = make_optimizer([self.log_value], learning_rate)
        self.given = float(setting.partition("_")[2] or 0)
        super().__init__(value.fill_(self.given or INITIAL_SHARE), setting)

    def start(self, reward_scale: float, restart: bool) -> None:
        if restart and not self.given:
            self.value.fill_(INITIAL_SHARE * reward_scale)
            self.follow_weights()

    def follow_scale(self, reward_scale: float, growth: float) -> None:
        least, most = math.log(LEAST_SHARE * reward_scale), math.log(max(MOST_SHARE * reward_scale, self.given))
        self.log_value.detach().add_(math.log(growth)).clamp_(least, most)
        self.publish()

    def follow_weights(self) -> None:
        # Weights from a model with no entropy bonus, or with noise on them, have no logarithm.
        if self.value > 0:
            self.log_value.detach().copy_(self.value.log())
        else:
            self.publish()

    def publish(self) -> None:
        self.value.copy_(self.log_value.detach()[0].exp())


def make_temperature(value: th.Tensor, setting: str | float, learning_rate: float) -> FixedTemperature:
    return LearnedTemperature(value, str(setting), learning_rate) if is_learned(setting) else FixedTemperature(value, setting)
