"""Train with the active behavior policy and with the target policy alone, and compare returns and gradient noise."""

import argparse

from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_aisac import AISAC, gradient_variance, plot_behavior

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--env", default="Pendulum-v1")
parser.add_argument("--steps", type=int, default=6000)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

for behavior in ("active", "target"):
    model = AISAC("MlpPolicy", args.env, behavior=behavior, learning_starts=args.steps // 4, seed=args.seed).learn(args.steps)
    eval_env = make_vec_env(args.env, seed=0)
    mean, std = evaluate_policy(model, eval_env)
    print(f"\nbehavior={behavior}: return {mean:.0f} +- {std:.0f}\n{gradient_variance(model)}")
    if behavior == "active":
        plot_behavior(model, eval_env.reset()).savefig("behavior.png")

print("\nWrote behavior.png. One seed cannot rank the two returns: `python -m sb3_aisac study` runs many.")
