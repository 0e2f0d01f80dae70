"""Actor-Critic with Active Importance Sampling for Stable-Baselines3."""

from importlib.metadata import version

from sb3_aisac.aisac.aisac import AISAC
from sb3_aisac.common.errors import DivergenceError

__version__ = version("sb3-aisac")
