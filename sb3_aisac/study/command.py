"""Train several algorithms on several envs and seeds through rl-zoo3, and compare them."""

import argparse
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tqdm import tqdm

from sb3_aisac.study.arms import Arm, parse_pairs, parse_variant
from sb3_aisac.study.errors import StudyError
from sb3_aisac.study.folder import collect_results, locked, pending_runs
from sb3_aisac.study.launch import run_locally
from sb3_aisac.study.plan import Run, plan_runs
from sb3_aisac.study.report import write_report
from sb3_aisac.study.results_file import CSV_NAME, add_results, read_results
from sb3_aisac.study.slurm import run_on_slurm, slurm_executor

MAX_SEEDS = 1000
# NumPy's limit.
LAST_SEED = 2**32 - 1
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, got {text}")
    return int(text)


def add_launch_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jobs", type=positive, default=CORES, help="local runs at a time (default: one per core)")
    parser.add_argument("--slurm", nargs="*", metavar="KEY:VALUE", help="run on Slurm, with these sbatch options")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m sb3_aisac study", description=__doc__)
    add = parser.add_argument
    add("--algos", nargs="+", default=[], help="zoo algorithms, with their zoo hyperparameters")
    add("--variant", nargs="+", action="append", default=[], metavar="WORD", help="LABEL ALGO [FILE.yml] [key:value ...]")
    add("--envs", nargs="+", required=True, help="ids, as Env-v0 or module:Env-v0")
    add("--seeds", type=positive, default=5, help="how many seeds (default: 5)")
    add("--first-seed", type=int, default=0, help="to tune and to report on different seeds (default: 0)")
    add("--n-timesteps", type=positive, required=True)
    add("--eval-freq", type=positive, help="steps between evaluations (default: a tenth of the run)")
    add("--eval-episodes", type=positive, default=5)
    add("--out", type=Path, required=True)
    add_launch_options(parser)
    add("--device", default="cpu")
    add(
        "--diagnostics",
        action="store_true",
        help="at each evaluation of aisac, measure its gradient's variance and its critic",
    )
    add("--imports", nargs="+", default=[], metavar="MODULE", help="modules that register envs or algorithms")
    return parser


def plan(args: argparse.Namespace) -> list[Run]:
    arms = [Arm(algo, algo, None, {}) for algo in args.algos] + [parse_variant(words) for words in args.variant]
    eval_freq = args.eval_freq or max(args.n_timesteps // 10, 1)
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    for failed, message in (
        (not arms, "Give --algos or --variant."),
        (eval_freq > args.n_timesteps, "--eval-freq is above --n-timesteps, so nothing would be evaluated."),
        (args.seeds > MAX_SEEDS, f"--seeds is how many seeds to run, at most {MAX_SEEDS}. To choose them, use --first-seed."),
        (seeds[0] < 0 or seeds[-1] > LAST_SEED, f"--first-seed must keep every seed between 0 and {LAST_SEED}."),
    ):
        if failed:
            raise StudyError(message)
    protocol = {"n_timesteps": args.n_timesteps, "eval_freq": eval_freq, "eval_episodes": args.eval_episodes}
    return plan_runs(arms, args.envs, seeds, args.imports, args.diagnostics, device=args.device, **protocol)


class Stopped(BaseException):
    """Its argument is the signal."""


@contextmanager
def _exiting_on_signals() -> Iterator[None]:
    """Ctrl-C and SIGTERM unwind the block, which stops the workers, and then exit with one line."""

    def stop(number: int, frame: object) -> None:
        # A second signal must not cut the clean-up short.
        for each in previous:
            signal.signal(each, signal.SIG_IGN)
        raise Stopped(signal.Signals(number))

    previous = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    except Stopped as stopped:
        (received,) = stopped.args
        print(f"Stopped by {received.name}. Finished runs are kept, and the same command runs the rest.", file=sys.stderr)
        sys.exit(128 + received)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def reporting_errors(parser: argparse.ArgumentParser) -> Iterator[None]:
    """A mistake or a signal in the block ends the program with one line."""
    try:
        with _exiting_on_signals():
            yield
    except (StudyError, OSError) as error:
        parser.exit(2, f"{parser.prog}: error: {error}\n")


def _record(run: Run, out: Path) -> None:
    try:
        add_results(read_results(run.folder(out) / CSV_NAME), out / CSV_NAME)
    except (StudyError, OSError) as error:
        # The user may be editing the file. The run is safe in its folder, and the others need not stop.
        tqdm.write(str(error), file=sys.stderr)


def run_study(args: argparse.Namespace, runs: list[Run]) -> None:
    out = args.out.resolve()
    slurm = None if args.slurm is None else slurm_executor(out, parse_pairs(args.slurm, "--slurm"))
    with locked(out):
        pending, n_failed = pending_runs(runs, collect_results(out), out), 0
        outcomes = run_on_slurm(pending, out, slurm) if slurm and pending else run_locally(pending, out, args.jobs)
        progress = tqdm(outcomes, total=len(runs), initial=len(runs) - len(pending), unit="run", disable=None, leave=False)
        with closing(outcomes), progress:
            for run, failure in progress:
                if failure is None:
                    _record(run, out)
                else:
                    n_failed += 1
                    tqdm.write(f"FAILED {run.label} on {run.env}, seed {run.seed}: {failure}", file=sys.stderr)
        if results := collect_results(out):
            add_results(results, out / CSV_NAME)
            print(write_report(read_results(out / CSV_NAME), out))
    if n_failed:
        sys.exit(f"{n_failed} of {len(runs)} runs failed. The same command tries them again.")


def main(arguments: list[str] | None = None) -> None:
    parser = make_parser()
    args = parser.parse_args(arguments)
    with reporting_errors(parser):
        run_study(args, plan(args))


if __name__ == "__main__":
    main()
