"""Draw a study's figures and tables from its results.csv, with no training and no display."""

import argparse
import json
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sb3_aisac.study import statistics
from sb3_aisac.study.plan import StudyError
from sb3_aisac.study.results import CSV_NAME, Result, read_results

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

# The runs of each label, on each env.
Groups = dict[str, dict[str, list[Result]]]


def _group(results: list[Result]) -> Groups:
    groups: Groups = defaultdict(lambda: defaultdict(list))
    for result in sorted(results, key=lambda result: result.key):
        groups[result.env][result.label].append(result)
    return groups


def _finals(runs: list[Result]) -> np.ndarray:
    return np.array([run.returns[-1] for run in runs])


def _normalized_finals(env: str, by_label: dict[str, list[Result]], label: str) -> np.ndarray:
    seen = np.concatenate([run.returns for runs in by_label.values() for run in runs])
    zero, one = REFERENCE_RETURNS.get(env.rpartition("-")[0], (seen.min(), seen.max()))
    return (_finals(by_label[label]) - zero) / ((one - zero) or 1)


def _draw_curve(ax: Axes, runs: list[Result], x_name: str, label: str, color: str) -> None:
    # Seeds share their evaluation steps but not their times, so each evaluation stands at its mean time.
    length = min(len(run.steps) for run in runs)
    x = np.mean([getattr(run, x_name)[:length] for run in runs], axis=0)
    returns = np.array([run.returns[:length] for run in runs])
    value, low, high = np.array([statistics.mean(column) for column in returns.T]).T
    ax.plot(x, value, color=color, label=f"{label} (n={len(runs)})".replace("_", " "))
    ax.fill_between(x, low, high, color=color, alpha=0.2, linewidth=0)


def _save_curves(groups: Groups, labels: list[str], x_name: str, x_label: str, path: Path) -> None:
    figure = Figure(figsize=(4.8 * len(groups), 3.6), layout="constrained")
    for ax, (env, by_label) in zip(figure.subplots(1, len(groups), squeeze=False)[0], sorted(groups.items()), strict=True):
        for label, runs in by_label.items():
            _draw_curve(ax, runs, x_name, label, f"C{labels.index(label)}")
        ax.set(title=env, xlabel=x_label, ylabel="return")
        ax.legend()
    figure.savefig(path, dpi=110)


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def _final_rows(groups: Groups) -> list[list[str]]:
    rows = []
    for env, by_label in sorted(groups.items()):
        for label, runs in by_label.items():
            finals = _finals(runs)
            spec = ".0f" if np.abs(finals).max() >= 100 else ".3g"
            per_seed = ", ".join(f"{run.seed}: {final:{spec}}" for run, final in zip(runs, finals, strict=True))
            seconds = np.mean([run.seconds[-1] for run in runs])
            rows.append(
                [env, label, f"{runs[0].steps[-1]:.0f}", statistics.mean(finals).text(spec), per_seed, f"{seconds:.0f}"]
            )
    return rows


def _comparable_envs(groups: Groups, *labels: str) -> list[str]:
    """The envs on which all these labels ran, for the same number of steps."""
    present = [env for env, by_label in sorted(groups.items()) if all(label in by_label for label in labels)]
    return [
        env for env in present if len({json.loads(groups[env][label][0].settings)["n_timesteps"] for label in labels}) == 1
    ]


def _aggregate_rows(groups: Groups, labels: list[str]) -> list[list[str]]:
    rows = []
    for label in labels:
        envs = _comparable_envs(groups, label)
        scores = [_normalized_finals(env, groups[env], label) for env in envs]
        rows.append([label, statistics.interquartile_mean(scores).text(".2f"), ", ".join(envs)])
    return rows


def _improvement_rows(groups: Groups, labels: list[str]) -> list[list[str]]:
    rows = []
    for pair in combinations(labels, 2):
        if envs := _comparable_envs(groups, *pair):
            first, second = ([_finals(groups[env][label]) for env in envs] for label in pair)
            rows.append([*pair, statistics.probability_of_improvement(first, second).text(".2f"), ", ".join(envs)])
    return rows


def write_report(results: list[Result], out: Path) -> str:
    """Write the two figures and report.md, and return the report's text."""
    groups, labels = _group(results), sorted({result.label for result in results})
    _save_curves(groups, labels, "steps", "env steps", out / "steps.png")
    _save_curves(groups, labels, "seconds", "seconds of training", out / "time.png")
    sections = [
        "# Study report",
        "Returns are the deterministic policy's at the last evaluation. Brackets and bands are 95% bootstrap "
        "intervals over seeds, which are too narrow when seeds are few.",
        _table(["Env", "Label", "Steps", "Mean return", "By seed", "Seconds"], _final_rows(groups)),
        _table(["Label", "Interquartile mean of the normalised return", "Envs"], _aggregate_rows(groups, labels)),
        _table(["A", "B", "Probability that A beats B", "Envs"], _improvement_rows(groups, labels)),
        "![Return against steps](steps.png)",
        "![Return against training time](time.png)",
        "\n".join(sorted({f"- {result.hardware}; {result.versions}" for result in results})),
    ]
    text = "\n\n".join(sections) + "\n"
    (out / "report.md").write_text(text, encoding="utf-8")
    return text


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m sb3_aisac report", description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that holds results.csv")
    folder = parser.parse_args().folder
    try:
        results = read_results(folder / CSV_NAME)
    except (StudyError, OSError, UnicodeDecodeError) as error:
        parser.error(str(error))
    if not results:
        parser.error(f"{folder / CSV_NAME} lists no run.")
    print(write_report(results, folder))


if __name__ == "__main__":
    main()
