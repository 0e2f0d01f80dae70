"""Train several algorithms on several envs and seeds through rl-zoo3, and compare them."""

import argparse
import importlib
import os
import sys
from contextlib import closing
from pathlib import Path

from tqdm import tqdm

from sb3_aisac.study.launch import run_locally, run_on_slurm, slurm_executor
from sb3_aisac.study.plan import Arm, Run, StudyError, parse_pairs, parse_variant, plan_runs
from sb3_aisac.study.report import write_report
from sb3_aisac.study.results import CSV_NAME, check_compatible, collect_results, write_results


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, got {text}")
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m sb3_aisac study", description=__doc__)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    add = parser.add_argument
    add("--algos", nargs="+", default=[], help="zoo algorithms, with their zoo hyperparameters")
    add("--variant", nargs="+", action="append", default=[], metavar="WORD", help="LABEL ALGO [FILE.yml] [key:value ...]")
    add("--envs", nargs="+", required=True)
    add("--seeds", type=positive, default=5, help="how many seeds (default: 5)")
    add("--first-seed", type=int, default=0, help="to tune and to report on different seeds (default: 0)")
    add("--n-timesteps", type=positive, required=True)
    add("--eval-freq", type=positive, help="steps between evaluations (default: a tenth of the run)")
    add("--eval-episodes", type=positive, default=5)
    add("--out", type=Path, required=True)
    add("--jobs", type=positive, default=cores, help="local runs at a time (default: one per core)")
    add("--slurm", nargs="*", metavar="KEY:VALUE", help="run on Slurm, with these sbatch options")
    add("--device", default="cpu")
    add(
        "--diagnostics",
        action="store_true",
        help="at each evaluation of aisac, measure its gradient's variance and its critic",
    )
    add("--imports", nargs="+", default=[], metavar="MODULE", help="modules that register envs or algorithms")
    return parser


def plan(args: argparse.Namespace) -> list[Run]:
    for module in args.imports:
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise StudyError(f"Cannot import {module!r}: {error}") from error
    arms = [Arm(algo, algo, None, {}) for algo in args.algos] + [parse_variant(words) for words in args.variant]
    eval_freq = args.eval_freq or max(args.n_timesteps // 10, 1)
    for failed, message in (
        (not arms, "Give --algos or --variant."),
        (eval_freq > args.n_timesteps, "--eval-freq is above --n-timesteps, so nothing would be evaluated."),
        (args.first_seed < 0, "--first-seed must be at least 0."),
    ):
        if failed:
            raise StudyError(message)
    return plan_runs(
        arms,
        args.envs,
        range(args.first_seed, args.first_seed + args.seeds),
        args.diagnostics,
        n_timesteps=args.n_timesteps,
        eval_freq=eval_freq,
        eval_episodes=args.eval_episodes,
        device=args.device,
        imports=args.imports,
    )


def main(arguments: list[str] | None = None) -> None:
    parser = make_parser()
    args = parser.parse_args(arguments)
    out = args.out.resolve()
    try:
        runs, results = plan(args), collect_results(out)
        check_compatible(runs, results)
        slurm = None if args.slurm is None else slurm_executor(out, parse_pairs(args.slurm, "--slurm"))
        finished = {result.key for result in results}
        pending = [run for run in runs if run.key not in finished]
        if taken := [run.folder(out) for run in pending if run.folder(out).exists()]:
            raise StudyError(f"{taken[0]} holds a run that this study did not make. Use another --out.")
    except StudyError as error:
        parser.error(str(error))

    n_failed = 0
    outcomes = run_on_slurm(pending, out, slurm) if slurm and pending else run_locally(pending, out, args.jobs)
    with closing(outcomes):
        for run, failure in tqdm(outcomes, total=len(runs), initial=len(runs) - len(pending), unit="run"):
            if failure is None:
                write_results(collect_results(out), out / CSV_NAME)
            else:
                n_failed += 1
                tqdm.write(f"FAILED {run.label} on {run.env}, seed {run.seed}: {failure}", file=sys.stderr)
    if results := collect_results(out):
        write_results(results, out / CSV_NAME)
        print(write_report(results, out))
    if n_failed:
        sys.exit(f"{n_failed} of {len(runs)} runs failed. The same command tries them again.")


if __name__ == "__main__":
    main()
