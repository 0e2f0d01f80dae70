"""Train the zoo's SAC on three tasks of the suite, and set it beside AISAC's runs there. It resumes."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.figures import label_steps, panels
from benchmarks.publishing import publish
from benchmarks.tables import mean_and_seeds
from sb3_aisac import register
from sb3_aisac.study import command
from sb3_aisac.study.errors import StudyError
from sb3_aisac.study.figures import draw_curve
from sb3_aisac.study.results import Groups, group, stack
from sb3_aisac.study.results_file import CSV_NAME, read_results
from sb3_aisac.study.tables import markdown

ENVS, STEPS = ("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5"), 50_000
NAMES = {"aisac": "AISAC", "sac": "SAC"}


def table(groups: Groups) -> str:
    rows = []
    for env in ENVS:
        for label, name in NAMES.items():
            runs = groups[env][label]
            rows.append([env, name, *mean_and_seeds(stack(runs, "returns")[:, list(stack(runs, "steps")[0]).index(STEPS)])])
    return markdown(["Task", "Algorithm", "Mean return", "By seed"], rows)


def figure(groups: Groups) -> Figure:
    drawn, axes = panels(len(ENVS))
    for ax, env in zip(axes, ENVS, strict=True):
        for place, (label, name) in enumerate(NAMES.items()):
            steps, returns = stack(groups[env][label], "steps")[0], stack(groups[env][label], "returns")
            draw_curve(ax, steps[steps <= STEPS], returns[:, steps <= STEPS], name, f"C{place}")
        label_steps(ax, env, "return")
    return drawn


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
    publish(args.out, "returns", table(groups), figure(groups))


if __name__ == "__main__":
    main()
