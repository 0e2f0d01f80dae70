"""AISAC against MaskablePPO and PPO, all at their defaults. The same command goes on where it was stopped."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch as th
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from stable_baselines3 import PPO
from stable_baselines3.common import evaluation
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.discrete_tasks import masked_taxi, stepped_reacher
from sb3_aisac import AISAC
from sb3_aisac.study import statistics
from sb3_aisac.study.tables import markdown

# Each task, its peer and its evaluation.
TASKS: dict[str, Any] = {
    "Taxi, masked": (masked_taxi, MaskablePPO, evaluate_policy),
    "Reacher-v5, MultiDiscrete": (stepped_reacher, PPO, evaluation.evaluate_policy),
}
# A whole number of PPO's rollouts, and half as many steps.
PEER_STEPS, OUR_STEPS = 61_440, 30_720


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a JSON file of returns by task, algorithm and seed")
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    th.set_num_threads(1)
    results, rows = json.loads(args.out.read_text()) if args.out.exists() else {}, []
    for task, (make_env, peer, evaluate) in TASKS.items():
        for algorithm, n_steps in ((AISAC, OUR_STEPS), (peer, PEER_STEPS)):
            returns = results.setdefault(task, {}).setdefault(algorithm.__name__, [])
            for seed in range(len(returns), args.seeds):
                model = algorithm("MlpPolicy", make_env(), seed=seed, device="cpu").learn(n_steps)
                returns.append(round(float(evaluate(model, make_vec_env(make_env, 10, seed=800), 50)[0]), 2))
                args.out.write_text(json.dumps(results) + "\n")
            by_seed = ", ".join(f"{value:.1f}" for value in returns)
            rows.append([task, algorithm.__name__, str(n_steps), statistics.mean(np.array(returns)).text(".1f"), by_seed])
    print(markdown(["Task", "Algorithm", "Steps", "Mean return", "By seed"], rows))


if __name__ == "__main__":
    main()
