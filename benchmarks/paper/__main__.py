"""Run the paper's experiments and the ablations, then draw their figures and judge each claim."""

import argparse
from pathlib import Path

from benchmarks.paper.claims import claims_table
from benchmarks.paper.plots import save_figures
from benchmarks.paper.scales import SCALES
from benchmarks.paper.stages import STAGES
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
    train.add_argument("--jobs", help="as in the study command")
    train.add_argument("--slurm", nargs="*", metavar="KEY:VALUE", help="as in the study command")
    actions.add_parser("draw", help="draw from the results.csv files alone").add_argument("out", type=Path)
    return parser


def train(args: argparse.Namespace) -> None:
    register()
    scale = SCALES[args.scale]
    where = [*(["--jobs", args.jobs] if args.jobs else []), *([] if args.slurm is None else ["--slurm", *args.slurm])]
    for name in sorted(set(args.stages), key=list(STAGES).index):
        for task in scale.tasks:
            for study in STAGES[name](args.out, scale, task):
                command.main([*study, f"--out={args.out / name}", *where])


def draw(out: Path) -> None:
    save_figures(out)
    if not (table := claims_table(out)):
        raise StudyError(f"{out} holds no stage with runs to compare.")
    (out / "claims.md").write_text(table + "\n", encoding="utf-8")
    print(table)


def main(arguments: list[str] | None = None) -> None:
    parser = make_parser()
    args = parser.parse_args(arguments)
    try:
        if args.action == "train":
            train(args)
        draw(args.out)
    except StudyError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
