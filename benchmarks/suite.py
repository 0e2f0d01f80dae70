"""Train AISAC at the constructor's defaults on every task of the suite. The same command goes on where it was stopped."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.control_suite import TASKS
from benchmarks.figures import curve_panels, returns_curve
from benchmarks.publishing import publish
from benchmarks.tables import mean_and_seeds
from sb3_aisac import register
from sb3_aisac.study import command
from sb3_aisac.study.results import Groups, Result, group, stack
from sb3_aisac.study.results_file import CSV_NAME, read_results
from sb3_aisac.study.tables import markdown

# The steps of each task, and the episodes in each of its ten evaluations.
SUITE = {
    **dict.fromkeys(("Humanoid-v5", "Ant-v5", "HalfCheetah-v5", "Hopper-v5", "Walker2d-v5"), (100_000, 3)),
    **dict.fromkeys((f"dmc-{task}-v0" for task in TASKS), (50_000, 5)),
    # An episode scores nearly all or nothing, and few score at first.
    "dmc-finger-turn_hard-v0": (250_000, 10),
    "MountainCarContinuous-v0": (50_000, 5),
    **dict.fromkeys(("Acrobot-v1", "CartPole-v1"), (30_000, 10)),
    **dict.fromkeys(("Reacher-v5", "Pusher-v5"), (15_000, 30)),
}


def late_shortfall(runs: list[Result]) -> float:
    """How far the return lies below its best so far, as a share of that, over the last third of the runs."""
    returns = stack(runs, "returns")
    best, late = np.maximum.accumulate(returns, axis=1), slice(-(returns.shape[1] // 3), None)
    return float(((best - returns) / np.maximum(np.abs(best), 1e-9))[:, late].mean())


def table(groups: Groups) -> str:
    rows = []
    for task, by_label in groups.items():
        for label, runs in by_label.items():
            finals = np.array([run.returns[-1] for run in runs])
            spec = ".0f" if np.abs(finals).max() >= 50 else ".1f"
            rows.append(
                [
                    task,
                    label,
                    f"{runs[0].steps[-1]:.0f}",
                    *mean_and_seeds(finals, spec),
                    f"{late_shortfall(runs):.0%}",
                ]
            )
    return markdown(["Task", "Label", "Steps", "Mean return", "By seed", "Late shortfall"], rows)


def figure(groups: Groups) -> Figure:
    return curve_panels(
        [(task, {label: returns_curve(runs) for label, runs in arms.items()}) for task, arms in groups.items()]
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options go to the study command, such as --seeds or --variant."
    )
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--tasks", nargs="*", choices=SUITE, default=list(SUITE), help="with none, it only draws")
    args, others = parser.parse_known_args(arguments)
    register()
    shared = [
        "--out",
        str(args.out),
        "--imports",
        "benchmarks.control_suite",
        *others,
        *([] if "--variant" in others else ["--algos", "aisac"]),
    ]
    studies = [
        command.make_parser().parse_args(
            [*shared, "--envs", task, "--n-timesteps", str(SUITE[task][0]), "--eval-episodes", str(SUITE[task][1])]
        )
        for task in args.tasks
    ]
    with command.reporting_errors(parser):
        if studies:
            command.run_study(
                studies[0], sorted((run for study in studies for run in command.plan(study)), key=lambda run: run.seed)
            )
        groups = group(read_results(args.out / CSV_NAME))
    publish(args.out, "returns", table(groups), figure(groups))


if __name__ == "__main__":
    main()
