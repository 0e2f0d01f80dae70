"""Train AISAC on InvertedPendulum-v5, print its return, and leave a model and a learning curve."""

import argparse
from pathlib import Path

import numpy as np
import torch as th
from matplotlib.figure import Figure
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_aisac import AISAC

ENV = "InvertedPendulum-v5"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=12_000)
parser.add_argument("--out", type=Path, default=Path("logs/quick_start"))
args = parser.parse_args()

# Networks this small gain nothing from more threads.
th.set_num_threads(1)

eval_env = make_vec_env(ENV, seed=1)
evaluation = EvalCallback(eval_env, eval_freq=max(args.steps // 12, 1), n_eval_episodes=3, log_path=str(args.out), verbose=0)
model = AISAC("MlpPolicy", ENV, seed=0).learn(args.steps, callback=evaluation, progress_bar=True)
model.save(args.out / "model.zip")

figure = Figure(layout="constrained")
ax = figure.subplots()
ax.plot(evaluation.evaluations_timesteps, np.mean(evaluation.evaluations_results, axis=1), marker="o")
ax.set(title=f"AISAC on {ENV}", xlabel="env steps", ylabel="return")
figure.savefig(args.out / "learning_curve.png")

mean, std = evaluate_policy(AISAC.load(args.out / "model.zip"), eval_env, n_eval_episodes=10)
print(f"Return over 10 episodes: {mean:.0f} +- {std:.0f} (the most is 1000)")
print(f"Wrote {args.out / 'model.zip'} and {args.out / 'learning_curve.png'}")
