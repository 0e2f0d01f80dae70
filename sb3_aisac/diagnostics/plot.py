"""A picture of the three distributions at one state."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch as th
from gymnasium import spaces

from sb3_aisac.actions.box import GaussianStates
from sb3_aisac.active.base import ActiveAlgorithm
from sb3_aisac.aisac.aisac import AISAC
from sb3_aisac.behavior.samples import BehaviorSamples, sample_behavior
from sb3_aisac.diagnostics.inspection import behavior_owner, inspecting
from sb3_aisac.estimators.gaussian import unit_vector
from sb3_aisac.estimators.objectives import normalize_per_state

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

N_DRAWS = 50_000
# Few enough at a time for a critic that reads an image with each.
DRAWS_PER_CALL = 1000
BIN_EDGES = np.linspace(-5, 5, 51)


def _shares(batches: list[BehaviorSamples]) -> dict[str, np.ndarray]:
    """The share of each distribution that each sample stands for."""
    target = th.cat([states.target_shares(draws) for states, draws, _ in batches])
    ideal_ratios = [states.ideal_ratios(draws.raw_actions, advantages) for states, draws, advantages in batches]
    ideal = normalize_per_state(target * th.cat(ideal_ratios), fallback=target)
    fitted = (target / th.cat([samples.draws.ratios for samples in batches])).nan_to_num(0.0)
    shares = {"target": target, "ideal behavior": ideal, "fitted behavior": fitted}
    return {name: (values / values.sum())[:, 0].cpu().numpy() for name, values in shares.items()}


def plot_behavior(model: AISAC | ActiveAlgorithm, observation: Any, ax: "Axes | None" = None, seed: int = 0) -> "Figure":
    """
    Plot the target, the ideal behavior and the fitted behavior at one state.

    For Box actions these are the marginal densities along the critic's slope. Discrete actions get bars.

    :param observation: one observation, as ``predict`` takes it
    :param ax: the axes to draw on. By default a new figure is made.
    """
    import matplotlib.pyplot as plt

    owner = behavior_owner(model)
    if not isinstance(model.action_space, spaces.Box | spaces.Discrete):
        raise ValueError(f"plot_behavior draws Box and Discrete actions, not {model.action_space}.")
    with inspecting(model, seed) as noise:
        states = owner.states(model.policy.obs_to_tensor(observation)[0])
        if len(states.outputs) != 1:
            raise ValueError(f"observation must be a single observation, got a batch of {len(states.outputs)}.")
        n_calls = N_DRAWS // DRAWS_PER_CALL if isinstance(states, GaussianStates) else 1
        batches = [sample_behavior(states, DRAWS_PER_CALL, noise) for _ in range(n_calls)]
        shares = _shares(batches)

    ax = ax or plt.subplots(layout="constrained")[1]
    if isinstance(states, GaussianStates):
        z = (th.cat([batch.draws.raw_actions for batch in batches]) - states.mean) / states.std
        positions = (z * unit_vector(states.std * states.slope)).sum(-1)[:, 0].cpu().numpy()
        for name, weights in shares.items():
            ax.stairs(np.histogram(positions, BIN_EDGES, weights=weights)[0] / np.diff(BIN_EDGES), BIN_EDGES, label=name)
        ax.set(xlabel="standard deviations from the target's mean, along the critic's slope", ylabel="density")
    else:
        indices = np.arange(len(shares["target"]))
        for offset, (name, probabilities) in enumerate(shares.items(), start=-1):
            ax.bar(indices + offset / 4, probabilities, width=1 / 4, label=name)
        ax.set(xlabel="action index", ylabel="probability", xticks=indices)
    ax.legend()
    return ax.figure  # type: ignore[return-value]
