"""What active sampling adds to the return, as a share of another arm's."""

from collections.abc import Iterator
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from scipy import stats

from benchmarks.paper.measures import Runs, load, mean_behavior_return, mean_return, on_shared_seeds
from benchmarks.paper.stages import ACTING_SHARES, ACTION_SAMPLES, PARENTS
from sb3_aisac.actions.box import BoxActions
from sb3_aisac.study.results import Groups
from sb3_aisac.study.statistics import Interval, paired_difference
from sb3_aisac.study.tables import markdown

SETTINGS = {
    "ablation": "Defaults",
    "replication": "Defaults, again",
    "algorithm_1": "Algorithm 1",
    "algorithm_1_replication": "Algorithm 1, again",
}
SHARES_COMPARED = dict(sorted((ACTING_SHARES | {"active": BoxActions.default_acting_share}).items(), key=itemgetter(1)))
POWER = 0.8


def gain(first: np.ndarray, second: np.ndarray) -> Interval:
    return Interval(*np.array(paired_difference(first, second)) / abs(second.mean()))


def visible_gain(first: np.ndarray, second: np.ndarray) -> float:
    """The true gain that this many seeds, with this spread, would put above zero four times in five."""
    return float(stats.t.ppf([0.975, POWER], len(first) - 1).sum() * stats.sem(first - second) / abs(second.mean()))


class Pair(NamedTuple):
    """Two arms' runs on the same seeds."""

    first: Runs
    second: Runs

    def gain(self) -> Interval:
        return gain(*map(mean_return, self))

    def cells(self) -> list[str]:
        means = list(map(mean_return, self))
        return [str(len(self.first)), _number(means[1]), self.gain().text("+.1%"), f"{visible_gain(*means):.1%}"]


def _number(values: np.ndarray) -> str:
    return f"{values.mean():{'.0f' if abs(values.mean()) >= 100 else '.1f'}}"


def pair(runs: dict[str, Runs], first: str, second: str) -> Pair | None:
    """None, if a stage was cut short before both had two seeds."""
    sides = on_shared_seeds(runs.get(first, []), runs.get(second, []))
    return Pair(*sides) if sides and len(sides[0]) > 1 else None


@cache
def dimension(env: str) -> int:
    return gym.spaces.flatdim(gym.make(env).action_space)


def by_dimension(groups: Groups) -> list[tuple[str, dict[str, Runs]]]:
    return sorted(groups.items(), key=lambda item: dimension(item[0]))


def beside_the_ablation(out: Path, stage: str) -> Groups:
    """A stage's runs, with those at the defaults on the same envs."""
    defaults = load(out / "ablation")
    return {env: defaults.get(env, {}) | runs for env, runs in load(out / stage).items()}


def by_action_samples(runs: dict[str, Runs]) -> list[Pair]:
    pairs = (pair(runs, f"active{suffix}", f"on-policy{suffix}") for suffix in ("", *(f"={n}" for n in ACTION_SAMPLES)))
    return sorted(filter(None, pairs), key=samples_per_update)


def samples_per_update(both: Pair) -> int:
    settings = both.first[0].settings
    return settings["n_action_samples"] * settings["batch_size"] // 2 + settings["policy_delay"]


def compared_tasks(out: Path, stage: str) -> Iterator[tuple[str, Pair, Pair | None]]:
    """Each task, with its active arm against the on-policy and the isotropic one."""
    for env, runs in by_dimension(load(out / stage)):
        if both := pair(runs, "active", "on-policy"):
            yield env, both, pair(runs, "active", "isotropic")


def _gains(out: Path) -> Iterator[list[str]]:
    for stage, setting in SETTINGS.items():
        for env, both, isotropic in compared_tasks(out, stage):
            task = [setting, env, str(dimension(env)), f"{both.first[0].steps[-1]:.0f}"]
            yield [*task, *both.cells(), isotropic.gain().text("+.1%") if isotropic else ""]


def _effects(out: Path) -> Iterator[list[str]]:
    for env, runs in by_dimension(beside_the_ablation(out, "effects")):
        for label, share in SHARES_COMPARED.items():
            if both := pair(runs, label, "on-policy"):
                training = " against ".join(_number(mean_behavior_return(side)) for side in both)
                yield [env, f"{share:g}", *both.cells(), training]


def _samples(out: Path) -> Iterator[list[str]]:
    for env, runs in by_dimension(beside_the_ablation(out, "samples")):
        for both in by_action_samples(runs):
            yield [env, str(both.first[0].settings["n_action_samples"]), str(samples_per_update(both)), *both.cells()]


def _variants(out: Path) -> Iterator[list[str]]:
    for parent in PARENTS:
        for env, runs in by_dimension(load(out / "variants")):
            if both := pair(runs, f"active_{parent}", parent):
                yield [f"Active{parent.upper()}", env, *both.cells()]


def gains_tables(out: Path) -> dict[str, str]:
    compared = ["Seeds", "On-policy", "Gain", "Visible gain"]
    return {
        "gains": markdown(["Setting", "Task", "Dimensions", "Steps", *compared, "Gain over isotropic"], list(_gains(out))),
        "effects": markdown(["Task", "`acting_share`", *compared, "Training episodes"], list(_effects(out))),
        "samples": markdown(["Task", "`n_action_samples`", "Samples per update", *compared], list(_samples(out))),
        "variants": markdown(["Variant", "Task", "Seeds", "Parent", "Gain", "Visible gain"], list(_variants(out))),
    }
