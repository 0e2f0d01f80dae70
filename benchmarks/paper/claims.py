"""The table with a row per claim."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.paper import measures
from benchmarks.paper.measures import Runs, load, mean_return
from benchmarks.paper.stages import ARMS, CRITICS, PARENTS, by_rate
from sb3_aisac.study import statistics
from sb3_aisac.study.tables import markdown

Measure = Callable[[Runs], np.ndarray]
# For each of the paper's claims: its measure, and the sign that the claim predicts for active less on-policy.
PAPER_CLAIMS: dict[str, tuple[Measure, int]] = {
    "The gradient has less variance": (measures.median_variance_reduction, 1),
    "The target policy learns faster": (mean_return, 1),
    "The behavior policy earns more": (measures.mean_behavior_return, 1),
    "Learning is steadier": (measures.mean_setback, -1),
    "The critic is more accurate": (measures.median_critic_error, -1),
}


class Claim(NamedTuple):
    """That ``first`` less ``second`` has this sign. They hold one number each for the same seeds."""

    text: str
    first: np.ndarray
    second: np.ndarray
    sign: int = 1

    def cells(self) -> list[str]:
        effect = statistics.paired_difference(self.first, self.second)
        bounds = self.sign * np.array([effect.low, effect.high])
        verdict = "holds" if (bounds > 0).all() else "fails" if (bounds < 0).all() else "undecided"
        spec = ".0f" if max(abs(self.first.mean()), abs(self.second.mean())) >= 20 else ".2f"
        means = f"{self.first.mean():{spec}} against {self.second.mean():{spec}}"
        return [verdict, means, effect.text("+" + spec), str(len(self.first))]


def _on_shared_seeds(*sides: Runs) -> list[Runs]:
    """A seed sets the first weights and the envs of every arm alike, so arms are compared seed by seed."""
    shared = set.intersection(*({run.seed for run in side} for side in sides))
    return [[run for run in side if run.seed in shared] for side in sides] if shared else []


def _compare(
    text: str, runs: dict[str, Runs], first: str, second: str, measure: Measure = mean_return, sign: int = 1
) -> Iterator[Claim]:
    """Nothing, if a stage was cut short before both had run."""
    if sides := _on_shared_seeds(runs.get(first, []), runs.get(second, [])):
        yield Claim(text, measure(sides[0]), measure(sides[1]), sign)


def _figures(runs: dict[str, Runs]) -> Iterator[Claim]:
    for text, (measure, sign) in PAPER_CLAIMS.items():
        for critic in CRITICS:
            yield from _compare(f"{text}, {critic} critic", runs, f"active.{critic}", f"on-policy.{critic}", measure, sign)


def _tuning(runs: dict[str, Runs]) -> Iterator[Claim]:
    grids = [by_rate(runs, arm) for arm in ARMS]
    if not grids[0] or grids[0].keys() != grids[1].keys():
        return
    if cells := _on_shared_seeds(*grids[0].values(), *grids[1].values()):
        active, on_policy = np.split(np.array([mean_return(cell) for cell in cells]), 2)
        yield Claim("The target policy learns faster across actor rates", active.mean(0), on_policy.mean(0))
        yield Claim("The largest actor rate is tolerated better", active[-1], on_policy[-1])


def _confirmation(runs: dict[str, Runs]) -> Iterator[Claim]:
    for best in runs.keys() - {"on-policy", "more-draws"}:
        yield from _compare(f"The best behavior tried ({best}) learns faster on new seeds", runs, best, "on-policy")
    yield from _compare("Ten times the on-policy draws learn faster", runs, "more-draws", "on-policy")


def _online(runs: dict[str, Runs]) -> Iterator[Claim]:
    yield from _compare("The target policy learns faster, three actions per update", runs, "active", "on-policy")


def _ablation(runs: dict[str, Runs]) -> Iterator[Claim]:
    for other in ("on-policy", "isotropic"):
        yield from _compare(f"Default AISAC beats its {other} ablation", runs, "active", other)


def _variants(runs: dict[str, Runs]) -> Iterator[Claim]:
    for parent in PARENTS:
        yield from _compare(f"Active{parent.upper()} beats {parent.upper()}", runs, f"active_{parent}", parent)


CLAIMS_BY_STAGE = {
    "figures": _figures,
    "tuning": _tuning,
    "confirmation": _confirmation,
    "online": _online,
    "online_repeat": _online,
    "ablation": _ablation,
    "variants": _variants,
}


def claims_table(out: Path) -> str:
    rows = [
        [claim.text, env.rpartition("-")[0], *claim.cells(), f"`{stage}`"]
        for stage, claims in CLAIMS_BY_STAGE.items()
        for env, runs in reversed(load(out / stage).items())
        for claim in claims(runs)
    ]
    return markdown(["Claim", "Task", "Verdict", "Means", "Effect [95% interval]", "Seeds", "Stage"], rows)
