"""Learn a goal-conditioned task with sparse rewards: flip bits until they match the goal."""

import argparse

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv

from sb3_aisac import AISAC

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=3000)
args = parser.parse_args()


def make_env(seed: int) -> VecEnv:
    return make_vec_env(lambda: BitFlippingEnv(n_bits=6, continuous=True, max_steps=6), seed=seed)


def success_rate(model: AISAC) -> float:
    returns, lengths = evaluate_policy(model, make_env(seed=1), n_eval_episodes=100, return_episode_rewards=True)
    # Every step costs 1, except one that reaches the goal.
    return float(np.mean(np.add(returns, lengths) > 0))


model = AISAC(
    "MultiInputPolicy",
    make_env(seed=0),
    replay_buffer_class=HerReplayBuffer,
    buffer_size=args.steps,
    learning_starts=500,
    gamma=0.9,
    seed=0,
)
print(f"Success rate before: {success_rate(model):.2f}")
print(f"Success rate after: {success_rate(model.learn(args.steps)):.2f}")
