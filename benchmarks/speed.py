"""
Steps per second of AISAC and its peers. Run it on an idle machine, and trust the ratios rather than the rates.

Each contender has a process of its own on one core, and they take turns. SBX and RLtools join in if they are installed.
"""

import argparse
import importlib.util
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from benchmarks.contenders import ON_A_GPU, PEERS, WAYS_IN, Contender

ROUND_SECONDS = 1.0
WHOLE_RUN = 100_000
# A row's table, its name, and the steps per second in each round, ours first and then SAC's.
Row = tuple[str, str, list[tuple[float, float]]]
ALL_CORES = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None


def serve(contender: Contender, device: str, connection: Any) -> None:
    if ALL_CORES and contender.every_core:
        os.sched_setaffinity(0, connection.recv())
        del os.environ["OMP_NUM_THREADS"]
    advance, n_steps = contender.start(device), 6
    while connection.recv():
        start, total = time.perf_counter(), 0
        while (seconds := time.perf_counter() - start) < ROUND_SECONDS:
            total += advance(n_steps)
            n_steps *= 2 if time.perf_counter() - start - seconds < ROUND_SECONDS / 8 else 1
        connection.send(total / seconds)


@contextmanager
def started(contender: Contender, device: str) -> Iterator[Any]:
    """Gives a function that times one round."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=serve, args=(contender, device, theirs))
    process.start()
    theirs.close()
    if ALL_CORES and contender.every_core:
        ours.send(ALL_CORES)

    def one_round() -> float:
        ours.send(True)
        return ours.recv()

    try:
        one_round()
        yield one_round
    finally:
        process.kill()


def compare(contender: Contender, baseline: Any, device: str, n_rounds: int) -> list[tuple[float, float]]:
    with started(contender, device) as one_round:
        return [(one_round(), baseline()) for _ in range(n_rounds)]


def whole_runs(sac: Any, device: str) -> Iterator[Row]:
    """From the start of ``learn``, or of the command, to its end."""
    script = (
        "import time; from sb3_aisac import AISAC\n"
        f"model, start = AISAC('MlpPolicy', 'HalfCheetah-v5', seed=0, device={device!r}), time.perf_counter()\n"
        f"model.learn({WHOLE_RUN}); print(time.perf_counter() - start)"
    )
    with tempfile.TemporaryDirectory() as folder:
        zoo = ["-m", "rl_zoo3.train", "--algo", "aisac", "--env", "HalfCheetah-v5", "-n", str(WHOLE_RUN), "--device", device]
        for name, arguments in (("first", ["-c", script]), ("second", ["-c", script]), ("The zoo's train command", zoo)):
            before, start = [sac() for _ in range(3)], time.perf_counter()
            environment = os.environ | {"XDG_CACHE_HOME": folder}
            output = subprocess.run(
                [sys.executable, *arguments], env=environment, cwd=folder, capture_output=True, check=True
            ).stdout
            rows = {name if arguments is zoo else f"The {name} run's whole script": time.perf_counter() - start}
            rows |= {} if arguments is zoo else {f"The {name} run's `learn`": float(output)}
            sacs = statistics.median(before + [sac() for _ in range(3)])
            for label, seconds in rows.items():
                yield "peers", label, [(WHOLE_RUN / seconds, sacs)]


def timed_rows(args: argparse.Namespace) -> Iterator[Row]:
    if {"peers", "whole"} & set(args.parts):
        with started(Contender("stable_baselines3.SAC"), args.device) as sac:
            yield "peers", "SAC", [(rate := sac(), rate) for _ in range(args.rounds)]
            for name, contender in PEERS.items() if "peers" in args.parts else ():
                if any(text in name for text in args.only) and importlib.util.find_spec(contender.algorithm.partition(".")[0]):
                    yield "peers", name, compare(contender, sac, args.device, args.rounds)
            if "whole" in args.parts:
                yield from whole_runs(sac, args.device)
    for table, pairs, device in (("ways", WAYS_IN, args.device), ("gpu", ON_A_GPU, "cuda")):
        rows = [
            (name, *pair) for name, pair in pairs.items() if table in args.parts and any(text in name for text in args.only)
        ]
        for theirs, sharing in groupby(rows, itemgetter(2)):
            with started(theirs, device) as baseline:
                yield from ((table, name, compare(ours, baseline, device, args.rounds)) for name, ours, _ in sharing)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", default=["peers", "whole", "ways"], help="peers, whole, ways or gpu (default: all but gpu)"
    )
    parser.add_argument("--only", nargs="+", default=[""], help="only the rows whose name holds one of these texts")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--out", type=Path, help="a folder for the timings, tables and figures")
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    if ALL_CORES and args.device == "cpu" and "gpu" not in args.parts:
        # JAX has no reliable thread setting, and a build would otherwise borrow a second core.
        os.sched_setaffinity(0, {min(ALL_CORES)})

    # Each contender's process imports this file, and RLtools' must not load torch.
    from benchmarks import speed_report

    print(*speed_report.HEADER, sep=" | ")
    for table, name, rounds in timed_rows(args):
        print(*speed_report.cells(name, rounds), sep=" | ", flush=True)
        if args.out:
            speed_report.save(args.out, table, name, rounds)
    if args.out:
        speed_report.draw(args.out)


if __name__ == "__main__":
    main()
