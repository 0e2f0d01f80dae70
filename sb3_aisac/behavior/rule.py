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
    acting_share: float = 1.0

    @classmethod
    def of(
        cls, behavior: str, defensive_coef: float, objective: str, advantage: str = "baseline", acting_share: float = 1.0
    ) -> "BehaviorRule":
        return cls(
            behavior != "target",
            float(defensive_coef),
            objective,
            advantage == "q",
            behavior == "isotropic",
            advantage == "tangent",
            float(acting_share),
        )

    def acting(self) -> "BehaviorRule":
        """The rule for the env's actions. Mixing more of pi into b gives b with a larger defensive share."""
        return self._replace(
            active=self.active and self.acting_share > 0,
            defensive_coef=self.defensive_coef + (1 - self.acting_share) * (1 - self.defensive_coef),
        )
