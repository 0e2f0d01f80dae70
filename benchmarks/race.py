"""Return against training time, for AISAC and its peers. Run it on an idle machine. It resumes."""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch as th
from matplotlib.figure import Figure

from benchmarks.publishing import publish
from benchmarks.tables import mean_and_seeds
from sb3_aisac import register
from sb3_aisac.study import command, provenance
from sb3_aisac.study.arms import Arm
from sb3_aisac.study.errors import StudyError
from sb3_aisac.study.figures import draw_curve
from sb3_aisac.study.folder import collect_results, locked
from sb3_aisac.study.launch import ONE_THREAD
from sb3_aisac.study.plan import plan_runs
from sb3_aisac.study.results import Result, group, stack
from sb3_aisac.study.results_file import CSV_NAME, add_results, read_results
from sb3_aisac.study.tables import markdown

# Of the locomotion tasks, this is the one where SAC starts best.
ENV, SEEDS, MINUTES = "HalfCheetah-v5", range(3), (2, 5, 15)
EVALUATIONS, EVAL_EPISODES = 20, 3


class Racer(NamedTuple):
    name: str
    # A little more than a fast core takes in the race's time. A run that ends early leaves an empty cell.
    steps: int
    arm: Arm | None = None
    imports: tuple[str, ...] = ()

    def protocol(self) -> dict[str, int]:
        return {"n_timesteps": self.steps, "eval_freq": self.steps // EVALUATIONS, "eval_episodes": EVAL_EPISODES}


LIKE_AISAC = {
    "normalize": {"norm_obs": True, "norm_reward": False},
    "learning_rate": 7e-4,
    "tau": 0.02,
    "learning_starts": 2000,
    "batch_size": 128,
    "policy_kwargs": {"net_arch": [128, 128]},
}
SBX_CONFIG = str(Path(__file__).with_name("sbx_peer.yml"))
RACERS = {
    "aisac": Racer("AISAC", 1_100_000, Arm("aisac", "aisac", None, {})),
    "rltools": Racer("RLtools' SAC", 1_200_000),
    "sbx_sac": Racer("SBX's SAC", 240_000, Arm("sbx_sac", "sbx_sac", SBX_CONFIG, {}), ("benchmarks.sbx_peer",)),
    "sac-like-aisac": Racer("SAC, set like AISAC", 200_000, Arm("sac-like-aisac", "sac", None, LIKE_AISAC)),
    "sac": Racer("SAC", 110_000, Arm("sac", "sac", None, {})),
    "tqc": Racer("TQC", 70_000, Arm("tqc", "tqc", None, {})),
}


def run_rltools(seed: int, protocol: dict[str, int]) -> Result:
    program = [sys.executable, "-m", "benchmarks.rltools_peer", json.dumps({"env": ENV, "seed": seed, **protocol})]
    output = subprocess.run(program, env=os.environ | ONE_THREAD, stdout=subprocess.PIPE, check=True).stdout
    steps, seconds, returns = map(np.array, json.loads(output.splitlines()[-1]).values())
    unknown = np.full(len(steps), np.nan)
    origin = provenance.machine(), provenance.hardware(th.device("cpu")), f"rltools={version('rltools')}"
    return Result("rltools", ENV, seed, steps, seconds, unknown, returns, unknown, *origin, protocol)


def train(args: argparse.Namespace) -> None:
    runs = [
        run
        for racer in map(RACERS.__getitem__, args.racers)
        if racer.arm
        for run in plan_runs([racer.arm], [ENV], SEEDS, list(racer.imports), False, device="cpu", **racer.protocol())
    ]
    if runs:
        command.run_study(argparse.Namespace(**vars(args), slurm=None), sorted(runs, key=lambda run: run.seed))
    if "rltools" in args.racers:
        with locked(args.out), ThreadPoolExecutor(args.jobs) as pool:
            done = {result.seed for result in collect_results(args.out) if result.label == "rltools"}
            if seeds := sorted(set(SEEDS) - done):
                # Runs that began together would each build into the same folder.
                run_rltools(0, Racer("", EVALUATIONS).protocol())
            for result in pool.map(partial(run_rltools, protocol=RACERS["rltools"].protocol()), seeds):
                add_results([result], args.out / CSV_NAME)


def returns_at(runs: list[Result], minutes: float) -> np.ndarray:
    """Interpolated between evaluations, and NaN outside them."""
    return np.array([np.interp(60 * minutes, run.seconds, run.returns, left=np.nan, right=np.nan) for run in runs])


def table(by_label: dict[str, list[Result]]) -> str:
    rows = []
    for label, racer in RACERS.items():
        if runs := by_label.get(label):
            returns = [returns_at(runs, minutes) for minutes in MINUTES]
            means, by_seed = zip(*(["", ""] if np.isnan(at).any() else mean_and_seeds(at) for at in returns), strict=True)
            rate = np.median([run.steps[-1] / run.seconds[-1] for run in runs])
            rows.append([racer.name, f"{rate:.0f}", *means, by_seed[-1]])
    return markdown(["Algorithm", "Steps per second", *(f"{minutes} minutes" for minutes in MINUTES), "By seed"], rows)


def figure(by_label: dict[str, list[Result]]) -> Figure:
    drawn = Figure(figsize=(7.5, 4), layout="constrained")
    ax = drawn.subplots()
    for place, (label, racer) in enumerate(RACERS.items()):
        if runs := by_label.get(label):
            line = draw_curve(ax, stack(runs, "seconds").mean(0) / 60, stack(runs, "returns"), racer.name, f"C{place}")
            line.set_label(racer.name)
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
    register()
    with command.reporting_errors(parser):
        train(args)
        results = read_results(args.out / CSV_NAME)
        if len({result.machine for result in results}) != 1:
            raise StudyError(f"The runs in {args.out} must all be from one machine.")
    by_label = group(results)[ENV]
    publish(args.out, "returns", table(by_label), figure(by_label))


if __name__ == "__main__":
    main()
