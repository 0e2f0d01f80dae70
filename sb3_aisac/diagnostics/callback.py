"""Gradient variance over the course of training."""

from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from sb3_aisac.diagnostics.inspection import behavior_owner
from sb3_aisac.diagnostics.variance import GradientVariance, gradient_variance
from sb3_aisac.guards.arguments import check_values, integer


class GradientVarianceCallback(BaseCallback):
    """
    Logs ``gradient_variance`` under ``gradient_variance/``, and keeps it in ``history`` by step.

    :param eval_freq: env steps between measurements, counted over all envs
    :param n_states: states taken from replay
    :param n_draws: actions drawn per state and estimator
    """

    def __init__(self, eval_freq: int = 5000, n_states: int = 256, n_draws: int = 256) -> None:
        super().__init__()
        self.eval_freq, self.n_states, self.n_draws = eval_freq, n_states, n_draws
        check_values(vars(self), {"eval_freq": integer(1), "n_states": integer(2), "n_draws": integer(2)})
        self.history: dict[int, GradientVariance] = {}

    def _init_callback(self) -> None:
        behavior_owner(self.model)

    def _on_step(self) -> bool:
        model: Any = self.model
        if self.num_timesteps % self.eval_freq < model.n_envs and model._n_updates > 0 and model.replay_buffer.size() > 0:
            result = self.history[self.num_timesteps] = gradient_variance(model, None, self.n_states, self.n_draws)
            for name, estimate in result._asdict().items():
                if estimate is not None:
                    self.logger.record(f"gradient_variance/{name}", estimate.mean)
                    self.logger.record(f"gradient_variance/{name}_se", estimate.standard_error)
            self.logger.dump(self.num_timesteps)
        return True
