"""Train the zoo's SAC on three tasks of the suite, and set it beside AISAC's runs there. It resumes."""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.figures import Curves, curve_panels, returns_curve
from benchmarks.publishing import publish
from benchmarks.tables import mean_and_seeds
from sb3_aisac import register
from sb3_aisac.study import command
from sb3_aisac.study.errors import StudyError
from sb3_aisac.study.results import Result, group
from sb3_aisac.study.results_file import CSV_NAME, read_results
from sb3_aisac.study.tables import markdown

ENVS, STEPS = ("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5"), 50_000
NAMES = {"aisac": "AISAC", "sac": "SAC"}


def early_curve(runs: list[Result]) -> tuple[np.ndarray, np.ndarray]:
    """The suite's runs go on past SAC's."""
    steps, returns = returns_curve(runs)
    end = list(steps).index(STEPS) + 1
    return steps[:end], returns[:, :end]


def table(tasks: list[tuple[str, Curves]]) -> str:
    rows = [[env, name, *mean_and_seeds(returns[:, -1])] for env, curves in tasks for name, (_, returns) in curves.items()]
    return markdown(["Task", "Algorithm", "Mean return", "By seed"], rows)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.against_sac", description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--suite", type=Path, required=True, help="the folder that benchmarks.suite wrote")
    parser.add_argument("--envs", nargs="*", choices=ENVS, default=list(ENVS), help="with none, it only draws")
    command.add_launch_options(parser)
    args = parser.parse_args(arguments)
    register()
    with command.reporting_errors(parser):
        ours = read_results(args.suite / CSV_NAME)
        if missing := set(ENVS) - {run.env for run in ours if run.label == "aisac"}:
            raise StudyError(f"{args.suite} has no run of AISAC on {', '.join(sorted(missing))}.")
        if args.envs:
            study = ["--out", str(args.out), "--algos", "sac", "--n-timesteps", str(STEPS), "--envs", *args.envs]
            command.run_study(args, command.plan(command.make_parser().parse_args(study)))
        groups = group(ours + read_results(args.out / CSV_NAME))
        if missing := {env for env in ENVS if "sac" not in groups[env]}:
            raise StudyError(f"{args.out} has no run of SAC on {', '.join(sorted(missing))} yet.")
    tasks = [(env, {name: early_curve(groups[env][label]) for label, name in NAMES.items()}) for env in ENVS]
    publish(args.out, "returns", table(tasks), curve_panels(tasks))


if __name__ == "__main__":
    main()
