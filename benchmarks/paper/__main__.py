"""Run the paper's experiments and the ablations, then draw their figures and tables."""

import argparse
from pathlib import Path

from benchmarks.paper.claims import claims_table
from benchmarks.paper.gains import gains_tables
from benchmarks.paper.plots import save_figures
from benchmarks.paper.scales import FULL, SCALES
from benchmarks.paper.stages import STAGES, plan_stage
from sb3_aisac import register
from sb3_aisac.study import command
from sb3_aisac.study.errors import StudyError


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.paper", description=__doc__)
    actions = parser.add_subparsers(dest="action", required=True)
    train = actions.add_parser("train", help="run what is missing, and draw")
    train.add_argument("--out", type=Path, required=True)
    train.add_argument("--scale", choices=SCALES, default="full", help="default: the paper's 2500 iterations")
    train.add_argument("--stages", nargs="+", choices=STAGES, default=list(STAGES))
    train.add_argument("--envs", nargs="+", choices=[budget.env for budget in FULL.budgets["ablation"]], help="default: all")
    command.add_launch_options(train)
    actions.add_parser("draw", help="draw from the results.csv files alone").add_argument("out", type=Path)
    return parser


def train(args: argparse.Namespace) -> None:
    register()
    for stage in sorted(set(args.stages), key=list(STAGES).index):
        if runs := plan_stage(args.out, SCALES[args.scale], stage, args.envs):
            command.run_study(argparse.Namespace(out=args.out / stage, jobs=args.jobs, slurm=args.slurm), runs)


def draw(out: Path) -> None:
    save_figures(out)
    if not (tables := {name: text for name, text in (gains_tables(out) | {"claims": claims_table(out)}).items() if text}):
        raise StudyError(f"{out} holds no stage with runs to compare.")
    for name, text in tables.items():
        (out / f"{name}.md").write_text(text + "\n", encoding="utf-8")
        print(text, end="\n\n")


def main(arguments: list[str] | None = None) -> None:
    parser = make_parser()
    args = parser.parse_args(arguments)
    with command.reporting_errors(parser):
        if args.action == "train":
            train(args)
        draw(args.out)


if __name__ == "__main__":
    main()
