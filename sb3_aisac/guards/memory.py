"""Refusing sizes that cannot fit in memory, before the system kills the process for them."""

from itertools import pairwise
from typing import Any

import psutil
import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_flattened_obs_dim


def check_memory(model: Any) -> None:
    """The estimates are lower bounds, so nothing that would run is refused."""
    net_arch = model.policy_kwargs.get("net_arch") or [128, 128]
    actor, widths = (net_arch["pi"], net_arch["qf"]) if isinstance(net_arch, dict) else (net_arch, net_arch)
    n_critics, n_inputs = model.policy_kwargs.get("n_critics", 2), get_flattened_obs_dim(model.observation_space)
    n_weights = sum(n * a * b for n, layers in ((1, actor), (n_critics, widths)) for a, b in pairwise([1, *layers]))
    per_row = n_critics * (sum(widths) + (model.policy_kwargs.get("n_bins") or 1))
    n_draws = (
        getattr(model, "n_action_samples", 0)
        * (not isinstance(model.action_space, spaces.Discrete))
        * max(model.batch_size // 2, 1)
    )
    # A weight comes with its gradient, its target and Adam's two moments.
    needs = {"net_arch and n_critics": 20 * n_weights, "batch_size": model.batch_size * (8 * per_row + 2 * n_inputs)}
    needs["n_action_samples"] = 4 * n_draws * per_row
    memory = (
        th.cuda.get_device_properties(model.device).total_memory
        if model.device.type == "cuda"
        else psutil.virtual_memory().total
    )
    for name, size in needs.items():
        if size > memory:
            raise ValueError(
                f"Lower {name}: an update would need over {size / 1e9:.0f} GB, and {model.device} has {memory / 1e9:.0f}."
            )
