"""Combinations of AISAC's arguments that cannot do what they say."""

from typing import Any

from gymnasium import spaces

from sb3_aisac.actions.kinds import actions_of
from sb3_aisac.aisac.collector import MULTI_STEP_ADVANTAGES
from sb3_aisac.replay.buffer import MultiStepReplayBuffer
from sb3_aisac.replay.choosing import buffer_class


def check_combinations(model: Any) -> None:
    """Raise a ``ValueError`` that names the arguments in conflict."""
    if model.behavior == "isotropic" and not isinstance(model.action_space, spaces.Box):
        raise ValueError("behavior='isotropic' cannot be used with Discrete actions, which have no directions.")
    if model.advantage == "tangent" and not actions_of(model.action_space).has_slope:
        raise ValueError("advantage='tangent' cannot be used with Discrete actions, in which the critic has no slope.")
    for noise in ("action_noise", "use_sde"):
        if not getattr(model, noise):
            continue
        if not isinstance(model.action_space, spaces.Box):
            raise ValueError(f"{noise} cannot be used with Discrete actions.")
        for name, needs_densities in (
            ("n_action_samples", model.n_action_samples == 0),
            ("advantage", model.advantage in MULTI_STEP_ADVANTAGES),
            ("state_ratio_decay", model.state_ratio_decay > 0),
        ):
            if needs_densities:
                raise ValueError(
                    f"{name}={getattr(model, name)!r} cannot be used with {noise}: it acts on the collected "
                    "actions, and clipped or held noise leaves them with no density."
                )

    if model.policy_kwargs.get("n_bins") and isinstance(model.action_space, spaces.Discrete):
        raise ValueError("n_bins cannot be used with Discrete actions, whose critic gives one value for each.")

    own_buffer = issubclass(buffer_class(model), MultiStepReplayBuffer)
    if model.critic_data == "latest" and not own_buffer:
        raise ValueError("critic_data='latest' cannot be used with a replay_buffer_class that does its own sampling.")

    frequency, unit = model.train_freq if isinstance(model.train_freq, tuple) else (model.train_freq, "step")
    needs_whole_iteration = model.n_action_samples == 0 or model.critic_data == "latest"
    if needs_whole_iteration and getattr(unit, "value", unit) == "step" and frequency * model.n_envs > model.buffer_size:
        raise ValueError(
            f"buffer_size={model.buffer_size} cannot hold one iteration of train_freq={frequency} steps in "
            f"{model.n_envs} env(s), which n_action_samples=0 and critic_data='latest' train on."
        )
