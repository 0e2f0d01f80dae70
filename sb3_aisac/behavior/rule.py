"""The arguments that say what the behavior policy is."""

from typing import NamedTuple

DEFAULT_OBJECTIVE = "norm"


class BehaviorRule(NamedTuple):
    active: bool = True
    defensive_coef: float = 0.1
    objective: str = DEFAULT_OBJECTIVE
    raw_q: bool = False
    isotropic: bool = False
    tangent: bool = False

    @classmethod
    def of(cls, behavior: str, defensive_coef: float, objective: str, advantage: str = "baseline") -> "BehaviorRule":
        return cls(
            behavior != "target",
            float(defensive_coef),
            objective,
            advantage == "q",
            behavior == "isotropic",
            advantage == "tangent",
        )
