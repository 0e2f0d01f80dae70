"""AISAC against MaskablePPO and PPO, all at their defaults. The same command goes on where it was stopped."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch as th
from matplotlib.figure import Figure
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from stable_baselines3 import PPO
from stable_baselines3.common import evaluation
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.discrete_tasks import masked_taxi, stepped_reacher
from benchmarks.figures import curve_panels
from benchmarks.publishing import publish
from benchmarks.tables import mean_and_seeds
from sb3_aisac import AISAC
from sb3_aisac.study.command import positive
from sb3_aisac.study.tables import markdown

# Each task, its peer and its evaluation.
TASKS: dict[str, Any] = {
    "Taxi-v4 with masks": (masked_taxi, MaskablePPO, evaluate_policy),
    "Reacher-v5, MultiDiscrete": (stepped_reacher, PPO, evaluation.evaluate_policy),
}
# Three of PPO's rollouts lie between evaluations, and it takes twice as many steps.
INTERVAL, PEER_STEPS, OUR_STEPS = 6144, 61_440, 30_720
# By task, algorithm, seed and evaluation.
Returns = dict[str, dict[str, list[list[float]]]]


class Curve(BaseCallback):
    """It evaluates between rollouts, when PPO has learned from every step so far."""

    def __init__(self, evaluate: Callable[..., Any], make_env: Callable[[], Any]) -> None:
        super().__init__()
        self.evaluate, self.make_env = evaluate, make_env
        self.returns: list[float] = []

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:
        if self.model.num_timesteps >= INTERVAL * (len(self.returns) + 1):
            self.returns.append(round(float(self.evaluate(self.model, make_vec_env(self.make_env, 10, seed=800), 50)[0]), 2))

    _on_training_end = _on_rollout_start


def train(results: Returns, path: Path, n_seeds: int) -> None:
    th.set_num_threads(1)
    for task, (make_env, peer, evaluate) in TASKS.items():
        for algorithm, n_steps in ((AISAC, OUR_STEPS), (peer, PEER_STEPS)):
            curves = results.setdefault(task, {}).setdefault(algorithm.__name__, [])
            for seed in range(len(curves), n_seeds):
                algorithm("MlpPolicy", make_env(), seed=seed, device="cpu").learn(n_steps, curve := Curve(evaluate, make_env))
                curves.append(curve.returns)
                path.write_text(json.dumps(results) + "\n")


def table(results: Returns) -> str:
    rows = [
        [task, name, str(INTERVAL * len(curves[0])), *mean_and_seeds(np.array(curves)[:, -1], ".1f")]
        for task, by_algorithm in results.items()
        for name, curves in by_algorithm.items()
    ]
    return markdown(["Task", "Algorithm", "Steps", "Mean return", "By seed"], rows)


def figure(results: Returns) -> Figure:
    return curve_panels(
        [
            (task, {name: (INTERVAL * np.arange(1, len(curves[0]) + 1), np.array(curves)) for name, curves in arms.items()})
            for task, arms in results.items()
        ]
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.discrete", description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=positive, default=5)
    args = parser.parse_args(arguments)
    args.out.mkdir(parents=True, exist_ok=True)
    path = args.out / "returns.json"
    results = json.loads(path.read_text()) if path.exists() else {}
    train(results, path, args.seeds)
    publish(args.out, "returns", table(results), figure(results))


if __name__ == "__main__":
    main()
