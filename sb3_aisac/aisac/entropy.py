"""The entropy coefficient's settings, in SAC's forms."""

import math

from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_action_dim

# ent_coef="auto" starts at this share of the root mean square reward.
INITIAL_SHARE = 0.5
# target_entropy="auto" is this share of a uniform policy's entropy, for discrete actions.
DISCRETE_SHARE = 0.2


def initial_ent_coef(ent_coef: str | float, reward_scale: float = 1.0) -> float:
    if ent_coef == "auto":
        return INITIAL_SHARE * reward_scale
    return float(ent_coef.removeprefix("auto_") if isinstance(ent_coef, str) else ent_coef)


def resolve_target_entropy(target_entropy: str | float, action_space: spaces.Space) -> float:
    if isinstance(action_space, spaces.Box):
        return -float(get_action_dim(action_space)) if target_entropy == "auto" else float(target_entropy)
    assert isinstance(action_space, spaces.Discrete)
    most = math.log(action_space.n)
    if target_entropy == "auto":
        return DISCRETE_SHARE * most
    if not 0 <= float(target_entropy) <= most:
        raise ValueError(f"target_entropy must be from 0 to log(n) = {most:.3f} for {action_space}, got {target_entropy}.")
    return float(target_entropy)
