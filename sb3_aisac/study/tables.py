"""The report's tables."""

import json
from itertools import combinations

import numpy as np

from sb3_aisac.study import statistics
from sb3_aisac.study.results import Groups, Result, stack

# The returns that count as 0 and 1: a random policy's over 30 episodes, and SAC's in rl-zoo3's benchmark.
REFERENCE_RETURNS = {
    "HalfCheetah": (-263, 9535),
    "Hopper": (19, 2326),
    "Walker2d": (1, 3863),
    "Ant": (-60, 4616),
    "Humanoid": (112, 6232),
    "Swimmer": (0, 346),
    "Pendulum": (-1193, -157),
}
# The label whose final return the others race to.
BASELINE = "sac"


def markdown(header: list[str], rows: list[list[str]]) -> str:
    """A table, or nothing if there are no rows."""
    lines = [header, ["---"] * len(header), *rows] if rows else []
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def _labels(groups: Groups) -> list[str]:
    return sorted({label for by_label in groups.values() for label in by_label})


def _finals(runs: list[Result]) -> np.ndarray:
    return np.array([run.returns[-1] for run in runs])


def _mean_and_seeds(runs: list[Result], returns: np.ndarray) -> list[str]:
    spec = ".0f" if np.abs(returns).max() >= 100 else ".3g"
    per_seed = ", ".join(f"{run.seed}: {value:{spec}}" for run, value in zip(runs, returns, strict=True))
    return [statistics.mean(returns).text(spec), per_seed]


def final_returns(groups: Groups) -> str:
    rows = [
        [env, label, f"{runs[0].steps[-1]:.0f}", *_mean_and_seeds(runs, _finals(runs)), f"{_mean_seconds(runs):.0f}"]
        for env, by_label in groups.items()
        for label, runs in by_label.items()
    ]
    return markdown(["Env", "Label", "Steps", "Mean return", "By seed", "Seconds"], rows)


def _mean_seconds(runs: list[Result]) -> float:
    return float(np.mean([run.seconds[-1] for run in runs]))


def _hardware(*lists: list[Result]) -> set[str]:
    return {run.hardware for runs in lists for run in runs}


def race_to_baseline(groups: Groups) -> str:
    """The first evaluation at which a label's mean return is at least the baseline's final mean."""
    rows = []
    for env, by_label in groups.items():
        baseline = by_label.get(BASELINE, [])
        for label, runs in by_label.items():
            if not baseline or label == BASELINE:
                continue
            steps = share = "never"
            if len(reached := np.flatnonzero(stack(runs, "returns").mean(0) >= _finals(baseline).mean())):
                seconds = stack(runs, "seconds").mean(0)[reached[0]]
                steps = f"{runs[0].steps[reached[0]]:.0f}"
                share = f"{seconds / _mean_seconds(baseline):.2f}" if len(_hardware(runs, baseline)) == 1 else "other hardware"
            rows.append([env, label, steps, share, f"{(_finals(runs) < np.median(_finals(baseline))).sum()} of {len(runs)}"])
    header = [f"Steps to {BASELINE}'s final mean", f"Share of {BASELINE}'s time", f"Seeds that end below {BASELINE}'s median"]
    return markdown(["Env", "Label", *header], rows)


def returns_at_equal_time(groups: Groups) -> str:
    """Every run at the moment when the quickest ended, interpolated between its evaluations."""
    rows = []
    for env, by_label in groups.items():
        everyone = [run for runs in by_label.values() for run in runs]
        moment = min(run.seconds[-1] for run in everyone)
        if len(by_label) < 2 or len(_hardware(everyone)) > 1:
            continue
        for label, runs in by_label.items():
            returns = np.array([np.interp(moment, run.seconds, run.returns, left=np.nan) for run in runs])
            cells = ["not yet evaluated", ""] if np.isnan(returns).any() else _mean_and_seeds(runs, returns)
            rows.append([env, label, f"{moment:.0f}", *cells])
    return markdown(["Env", "Label", "Seconds", "Mean return at equal time", "By seed"], rows)


def _normalized_finals(env: str, by_label: dict[str, list[Result]], label: str) -> np.ndarray:
    seen = np.concatenate([run.returns for runs in by_label.values() for run in runs])
    zero, one = REFERENCE_RETURNS.get(env.rpartition("-")[0], (seen.min(), seen.max()))
    return (_finals(by_label[label]) - zero) / ((one - zero) or 1)


def _comparable_envs(groups: Groups, *labels: str) -> list[str]:
    """The envs on which all these labels ran, for the same number of steps."""
    present = [env for env, by_label in groups.items() if all(label in by_label for label in labels)]
    return [
        env for env in present if len({json.loads(groups[env][label][0].settings)["n_timesteps"] for label in labels}) == 1
    ]


def interquartile_means(groups: Groups) -> str:
    rows = []
    for label in _labels(groups):
        envs = _comparable_envs(groups, label)
        scores = [_normalized_finals(env, groups[env], label) for env in envs]
        rows.append([label, statistics.interquartile_mean(scores).text(".2f"), ", ".join(envs)])
    return markdown(["Label", "Interquartile mean of the normalised return", "Envs"], rows)


def improvements(groups: Groups) -> str:
    rows = []
    for pair in combinations(_labels(groups), 2):
        if envs := _comparable_envs(groups, *pair):
            first, second = ([_finals(groups[env][label]) for env in envs] for label in pair)
            rows.append([*pair, statistics.probability_of_improvement(first, second).text(".2f"), ", ".join(envs)])
    return markdown(["A", "B", "Probability that A beats B", "Envs"], rows)
