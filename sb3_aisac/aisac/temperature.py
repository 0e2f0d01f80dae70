"""The entropy coefficient, fixed or learned. Its value is the policy's ``ent_coef``, which the behavior policy follows."""

import torch as th

from sb3_aisac.guards.arguments import is_learned
from sb3_aisac.networks.optimizers import make_optimizer

# ent_coef="auto" starts at this share of the root mean square reward.
INITIAL_SHARE = 0.5


class FixedTemperature:
    log_value: th.Tensor | None = None
    optimizer: th.optim.Optimizer | None = None

    def __init__(self, value: th.Tensor, setting: str | float) -> None:
        self.value, self.setting = value, setting
        self.start()

    def start(self, reward_scale: float | None = None) -> None:
        """Take the first value. It is called again once the size of the rewards is known."""
        if reward_scale is None:
            self.value.fill_(float(self.setting))

    def follow_weights(self) -> None:
        """Weights were loaded. A fixed coefficient is an argument, so the one stored with them does not override it."""
        self.start()


class LearnedTemperature(FixedTemperature):
    log_value: th.Tensor

    def __init__(self, value: th.Tensor, setting: str, learning_rate: float) -> None:
        self.log_value = value.new_zeros(1, requires_grad=True)
        self.optimizer = make_optimizer([self.log_value], learning_rate)
        super().__init__(value, setting)

    def start(self, reward_scale: float | None = None) -> None:
        given = str(self.setting).partition("_")[2]
        self.value.fill_(float(given) if given else INITIAL_SHARE * (reward_scale or 1.0))
        self.follow_weights()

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
