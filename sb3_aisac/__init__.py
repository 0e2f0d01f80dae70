"""Actor-Critic with Active Importance Sampling for Stable-Baselines3."""

from importlib.metadata import version

from sb3_aisac.active.algorithms import ActiveSAC, ActiveTD3, ActiveTQC
from sb3_aisac.aisac.aisac import AISAC
from sb3_aisac.diagnostics import GradientVarianceCallback, gradient_variance, plot_behavior
from sb3_aisac.guards.errors import DivergenceError
from sb3_aisac.zoo.registration import register

__version__ = version("sb3-aisac")

__all__ = [
    "AISAC",
    "ActiveSAC",
    "ActiveTD3",
    "ActiveTQC",
    "DivergenceError",
    "GradientVarianceCallback",
    "gradient_variance",
    "plot_behavior",
    "register",
]
