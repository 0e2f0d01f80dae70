"""Tools that show whether active sampling helps on a task. None of them changes a model or its training run."""

from sb3_aisac.diagnostics.callback import GradientVarianceCallback
from sb3_aisac.diagnostics.plot import plot_behavior
from sb3_aisac.diagnostics.variance import gradient_variance

__all__ = ["GradientVarianceCallback", "gradient_variance", "plot_behavior"]
