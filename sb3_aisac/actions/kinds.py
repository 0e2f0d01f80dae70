"""The action spaces that AISAC takes."""

from gymnasium import spaces

from sb3_aisac.actions.base import Actions
from sb3_aisac.actions.box import BoxActions
from sb3_aisac.actions.discrete import DiscreteActions
from sb3_aisac.actions.factored import FactoredActions

KINDS: dict[type[spaces.Space], type[Actions]] = {
    spaces.Box: BoxActions,
    spaces.Discrete: DiscreteActions,
    spaces.MultiDiscrete: FactoredActions,
    spaces.MultiBinary: FactoredActions,
}


def actions_of(space: spaces.Space) -> Actions:
    return next(kind(space) for space_class, kind in KINDS.items() if isinstance(space, space_class))
