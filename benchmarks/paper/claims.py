"""The table with a row for each of the paper's claims."""

from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.paper import measures
from benchmarks.paper.measures import Runs, load, mean_return, on_shared_seeds
from benchmarks.paper.scales import FIGURES
from benchmarks.paper.stages import ARMS, CRITICS, by_value
from sb3_aisac.study import statistics
from sb3_aisac.study.tables import markdown

Measure = Callable[[Runs], np.ndarray]
# For each claim: its measure, and the sign that the claim predicts for active less on-policy.
CLAIMS: dict[str, tuple[Measure, int]] = {
    "The gradient has less variance": (measures.median_variance_reduction, 1),
    "The target policy learns faster": (mean_return, 1),
    "The behavior policy earns more": (measures.mean_behavior_return, 1),
    "Learning is steadier": (measures.mean_setback, -1),
    "The critic is more accurate": (measures.median_critic_error, -1),
}


def verdict(first: np.ndarray, second: np.ndarray, sign: int = 1) -> str:
    """Whether ``first`` less ``second`` has this sign. They hold one number each for the same seeds."""
    effect = statistics.paired_difference(first, second)
    bounds = sign * np.array([effect.low, effect.high])
    word = "holds" if (bounds > 0).all() else "fails" if (bounds < 0).all() else "undecided"
    return f"{word}: {effect.text('+.0f' if max(abs(first.mean()), abs(second.mean())) >= 20 else '+.2f')}"


def _at_the_best_rate(runs: dict[str, Runs], critic: str, measure: Measure, sign: int) -> str:
    sides = on_shared_seeds(*(runs.get(f"{arm}.{critic}", []) for arm in ARMS))
    return verdict(measure(sides[0]), measure(sides[1]), sign) if sides else ""


def _across_rates(runs: dict[str, Runs]) -> str:
    active, on_policy = (by_value(runs, arm) for arm in ARMS)
    if not (
        active and active.keys() == on_policy.keys() and (cells := on_shared_seeds(*active.values(), *on_policy.values()))
    ):
        return ""
    first, second = np.split(np.array([mean_return(cell) for cell in cells]), 2)
    return verdict(first.mean(0), second.mean(0))


def claims_table(out: Path) -> str:
    """A cell is empty until both its arms have run."""
    figures, tuning = load(out / "figures"), load(out / "long_tuning")
    columns = list(product((budget.env for budget in FIGURES), CRITICS))
    rows = [
        [text, *(_at_the_best_rate(figures.get(env, {}), critic, *claim) for env, critic in columns)]
        for text, claim in CLAIMS.items()
    ]
    across = [_across_rates(tuning.get(env, {})) if critic == "replay" else "" for env, critic in columns]
    rows.append(["It learns faster across actor rates", *across])
    header = ["Claim", *(f"{env.rpartition('-')[0]}, {critic} critic" for env, critic in columns)]
    return markdown(header, [row for row in rows if any(row[1:])])
