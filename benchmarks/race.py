"""Return against training time, for AISAC and its peers. Run it on an idle Linux machine. It resumes on the same one."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np
import torch as th
from matplotlib.figure import Figure

from benchmarks.publishing import publish
from benchmarks.racers import ENV, RACERS, Racer
from benchmarks.tables import mean_and_seeds
from sb3_aisac.study import command, provenance
from sb3_aisac.study.errors import StudyError
from sb3_aisac.study.figures import draw_curve
from sb3_aisac.study.folder import locked
from sb3_aisac.study.launch import ONE_THREAD
from sb3_aisac.study.results import differences
from sb3_aisac.study.tables import markdown

SEEDS, MINUTES = range(3), (2, 5, 15)
SECONDS = list(range(0, 60 * MINUTES[-1] + 1, 30))
RUNS_NAME = "runs.jsonl"

Run = dict[str, Any]


def read_runs(out: Path) -> list[Run]:
    path = out / RUNS_NAME
    return list(map(json.loads, path.read_text(encoding="utf-8").splitlines())) if path.exists() else []


def conditions(name: str) -> Run:
    """What must not change between the runs of one race, as it reads back from the file."""
    return json.loads(json.dumps({"settings": RACERS[name], "seconds": SECONDS, "versions": provenance.versions()}))


def run_alone(racer: Racer, seed: int, seconds: list[int], core: int) -> Run:
    """In a process of its own, with an empty cache, so that each of AISAC's runs pays for its build."""
    program = [sys.executable, "-m", "benchmarks.racers", json.dumps([racer, seed, seconds, core])]
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | ONE_THREAD | {"XDG_CACHE_HOME": cache}
        done = subprocess.run(program, env=environment, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE)
    if done.returncode:
        raise StudyError(f"{racer.algorithm} failed on seed {seed}. Its error is above.")
    return json.loads(done.stdout.splitlines()[-1])


def train(out: Path, names: list[str], n_jobs: int) -> None:
    finished, machine, cores = read_runs(out), provenance.machine(), sorted(os.sched_getaffinity(0))
    if any(run["machine"] != machine for run in finished):
        raise StudyError(f"The runs in {out} are from another machine, and a race needs one. Use another --out.")
    for run in finished:
        now = conditions(run["racer"])
        if changed := differences({key: run[key] for key in now}, now):
            raise StudyError(f"{run['racer']} in {out} ran under other conditions: {changed}. Use another --out.")
    if n_jobs > len(cores):
        raise StudyError(f"Each job needs a core of its own, and there are {len(cores)}.")
    done = {(run["racer"], run["seed"]) for run in finished}
    pending = [(name, seed) for seed in SEEDS for name in names if (name, seed) not in done]
    free_cores: SimpleQueue[int] = SimpleQueue()
    for core in cores:
        free_cores.put(core)

    def on_a_free_core(name: str, seed: int, seconds: list[int]) -> Run:
        core = free_cores.get()
        try:
            return run_alone(RACERS[name], seed, seconds, core)
        finally:
            free_cores.put(core)

    def record(name: str, seed: int) -> None:
        origin = {"machine": machine, "hardware": provenance.hardware(th.device("cpu")), **conditions(name)}
        run = {"racer": name, "seed": seed, **origin, **on_a_free_core(name, seed, SECONDS)}
        with (out / RUNS_NAME).open("a", encoding="utf-8") as file:
            file.write(json.dumps(run) + "\n")

    with ThreadPoolExecutor(n_jobs) as pool:
        # A peer that cannot start fails now, and RLtools builds its library before two runs could both try to.
        list(pool.map(lambda name: on_a_free_core(name, 0, [0]), dict.fromkeys(name for name, _ in pending)))
        list(pool.map(lambda run: record(*run), pending))


def curves(runs: list[Run], name: str, curve: str) -> np.ndarray:
    """One racer's curve, shaped (seed, evaluation)."""
    return np.array([run[curve] for run in sorted(runs, key=lambda run: run["seed"]) if run["racer"] == name])


def table(runs: list[Run]) -> str:
    rows = []
    for name in RACERS:
        if len(returns := curves(runs, name, "returns")):
            cells = [mean_and_seeds(returns[:, SECONDS.index(60 * minutes)]) for minutes in MINUTES]
            steps = curves(runs, name, "steps")[:, -1].mean()
            rows.append([name, *(mean for mean, _ in cells), cells[-1][1], f"{steps:.0f}"])
    return markdown(["Algorithm", *(f"{minutes} minutes" for minutes in MINUTES), "By seed", "Steps taken"], rows)


def figure(runs: list[Run]) -> Figure:
    drawn = Figure(figsize=(7.5, 4), layout="constrained")
    ax = drawn.subplots()
    for place, name in enumerate(RACERS):
        if len(returns := curves(runs, name, "returns")):
            draw_curve(ax, np.array(SECONDS) / 60, returns, name, f"C{place}").set_label(name)
    ax.set(title=ENV, xlabel="minutes of training on one CPU core", ylabel="return", xlim=(0, MINUTES[-1]))
    ax.spines[["top", "right"]].set_visible(False)
    drawn.legend(loc="outside right center", frameon=False)
    return drawn


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.race", description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--racers", nargs="*", choices=RACERS, default=list(RACERS), help="with none, it only draws")
    parser.add_argument("--jobs", type=command.positive, default=1, help="runs at a time, alike for every racer")
    args = parser.parse_args(arguments)
    with command.reporting_errors(parser), locked(args.out):
        if args.racers:
            train(args.out, args.racers, args.jobs)
        if not (runs := read_runs(args.out)):
            raise StudyError(f"There are no runs in {args.out}.")
    publish(args.out, "returns", table(runs), figure(runs))


if __name__ == "__main__":
    main()
