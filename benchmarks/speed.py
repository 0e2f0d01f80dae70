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
from typing import Any

from benchmarks.contenders import PEERS, WAYS_IN, Contender

ROUND_SECONDS = 1.0
WHOLE_RUN = 100_000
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


def compare(name: str, contender: Contender, baseline: Any, args: argparse.Namespace) -> None:
    with started(contender, args.device) as one_round:
        rounds = [(one_round(), baseline()) for _ in range(args.rounds)]
    rate, ratios = statistics.median(ours for ours, _ in rounds), [ours / theirs for ours, theirs in rounds]
    print(f"| {name} | {rate:.0f} | {statistics.median(ratios):.2f} | {min(ratios):.2f} to {max(ratios):.2f} |", flush=True)


def whole_runs(sac: Any, device: str) -> None:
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
                print(f"| {label} | {WHOLE_RUN / seconds:.0f} | {WHOLE_RUN / seconds / sacs:.2f} | |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["peers", "whole", "ways"], help="peers, whole or ways (default: all)")
    parser.add_argument("--only", nargs="+", default=[""], help="only the rows whose name holds one of these texts")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    if ALL_CORES and args.device == "cpu":
        # JAX has no reliable thread setting, and a build would otherwise borrow a second core.
        os.sched_setaffinity(0, {min(ALL_CORES)})

    print("| What runs | Steps per second | Against SAC | Range over rounds |\n|---|---|---|---|")
    with started(Contender("stable_baselines3.SAC"), args.device) as sac:
        print(f"| SAC | {statistics.median(sac() for _ in range(args.rounds)):.0f} | 1 | |", flush=True)
        for name, contender in PEERS.items() if "peers" in args.parts else ():
            if any(text in name for text in args.only) and importlib.util.find_spec(contender.algorithm.partition(".")[0]):
                compare(name, contender, sac, args)
        if "whole" in args.parts:
            whole_runs(sac, args.device)
    for name, (ours, theirs) in WAYS_IN.items() if "ways" in args.parts else ():
        if any(text in name for text in args.only):
            with started(theirs, args.device) as baseline:
                compare(name, ours, baseline, args)


if __name__ == "__main__":
    main()
