"""The report's tables. Each takes runs of one length, except ``times``, which takes runs from one machine."""

import re
from itertools import combinations

import numpy as np

from sb3_aisac.study import statistics
from sb3_aisac.study.comparable import by_machine, marked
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


def literal(text: str) -> str:
    """The user's text, on one line and safe from Markdown."""
    return re.sub(r"[\\`*<\[\]$&~]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))


def _labels(groups: Groups) -> list[str]:
    return sorted({label for by_label in groups.values() for label in by_label})


def _name(groups: Groups, label: str, *tasks: str) -> str:
    return literal(marked(label, [run for task in tasks for run in groups[task][label]]))


def _finals(runs: list[Result]) -> np.ndarray:
    return np.array([run.returns[-1] for run in runs])


def _mean_and_seeds(runs: list[Result], returns: np.ndarray) -> list[str]:
    spec = ".0f" if np.abs(returns).max() >= 100 else ".3g"
    per_seed = ", ".join(f"{run.seed}: {value:{spec}}" for run, value in zip(runs, returns, strict=True))
    return [statistics.mean(returns).text(spec), per_seed]


def final_returns(groups: Groups) -> str:
    rows = [
        [literal(task), _name(groups, label, task), f"{runs[0].steps[-1]:.0f}", *_mean_and_seeds(runs, _finals(runs))]
        for task, by_label in groups.items()
        for label, runs in by_label.items()
    ]
    return markdown(["Env", "Label", "Steps", "Mean return", "By seed"], rows)


def _mean_seconds(runs: list[Result], step: float) -> float:
    return float(np.mean([run.seconds[run.steps == step] for run in runs]))


def _rounded(seconds: float) -> str:
    return f"{seconds:.0f}" if seconds >= 10 else f"{seconds:.2g}"


def _time_shares(runs: list[Result], step: float, baseline: list[Result]) -> str:
    """The time to reach ``step`` over the baseline's whole time, on each machine that ran both."""
    ours, theirs, last = by_machine(runs), by_machine(baseline), baseline[0].steps[-1]
    shares = [
        f"{_mean_seconds(ours[key], step) / _mean_seconds(theirs[key], last):.2f} on {literal(ours[key][0].machine)}"
        for key in ours
        if key in theirs
    ]
    return ", ".join(shares) or "no shared machine"


def race_to_baseline(groups: Groups) -> str:
    """The first evaluation at which a label's mean return is at least the baseline's final mean."""
    rows = []
    for task, by_label in groups.items():
        baseline = by_label.get(BASELINE, [])
        for label, runs in by_label.items():
            if not baseline or label == BASELINE:
                continue
            steps = share = "never"
            if len(reached := stack(runs, "steps")[0][stack(runs, "returns").mean(0) >= _finals(baseline).mean()]):
                steps, share = f"{reached[0]:.0f}", _time_shares(runs, reached[0], baseline)
            below = f"{(_finals(runs) < np.median(_finals(baseline))).sum()} of {len(runs)}"
            rows.append([literal(task), _name(groups, label, task), _name(groups, BASELINE, task), steps, share, below])
    header = ["Steps to its final mean", "Share of its time", "Seeds that end below its median"]
    return markdown(["Env", "Label", "Against", *header], rows)


def times(groups: Groups) -> str:
    """Each label's time, and its return at the moment when the quickest run ended, interpolated between evaluations."""
    rows = []
    for task, by_label in groups.items():
        moment = min(run.seconds[-1] for runs in by_label.values() for run in runs)
        for label, runs in by_label.items():
            returns = np.array([np.interp(moment, run.seconds, run.returns, left=np.nan) for run in runs])
            cells = ["not yet evaluated", ""] if np.isnan(returns).any() else _mean_and_seeds(runs, returns)
            if cells[1] and any(np.interp(moment, run.seconds, run.updates) == 0 for run in runs):
                cells[0] += " (no update yet)"
            last = runs[0].steps[-1]
            whole_run = [f"{last:.0f}", _rounded(_mean_seconds(runs, last))]
            rows.append([literal(task), _name(groups, label, task), *whole_run, _rounded(moment), *cells])
    return markdown(["Env", "Label", "Steps", "Seconds", "Equal time", "Mean return at equal time", "By seed"], rows)


def _normalized_finals(task: str, by_label: dict[str, list[Result]], label: str) -> np.ndarray:
    seen = np.concatenate([run.returns for runs in by_label.values() for run in runs])
    zero, one = REFERENCE_RETURNS.get(re.sub(r"-v\d+$", "", task), (seen.min(), seen.max()))
    return (_finals(by_label[label]) - zero) / ((one - zero) or 1)


def _shared_tasks(groups: Groups, *labels: str) -> tuple[str, ...]:
    return tuple(task for task, by_label in groups.items() if all(label in by_label for label in labels))


def interquartile_means(groups: Groups) -> str:
    """A table for each set of envs that some label ran on, with every label that ran on all of them."""
    tables = []
    for tasks in sorted({_shared_tasks(groups, label) for label in _labels(groups)}, key=lambda tasks: (-len(tasks), tasks)):
        rows = []
        for label in _labels(groups):
            if all(label in groups[task] for task in tasks):
                scores = [_normalized_finals(task, groups[task], label) for task in tasks]
                rows.append([_name(groups, label, *tasks), statistics.interquartile_mean(scores).text(".2f")])
        tables.append(markdown(["Label", f"Interquartile mean of the normalised return on {literal(', '.join(tasks))}"], rows))
    return "\n\n".join(tables)


def improvements(groups: Groups) -> str:
    rows = []
    for pair in combinations(_labels(groups), 2):
        if tasks := _shared_tasks(groups, *pair):
            first, second = ([_finals(groups[task][label]) for task in tasks] for label in pair)
            chance = statistics.probability_of_improvement(first, second).text(".2f")
            rows.append([*(_name(groups, label, *tasks) for label in pair), chance, literal(", ".join(tasks))])
    return markdown(["A", "B", "Probability that A beats B", "Envs"], rows)
