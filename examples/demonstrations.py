"""Count the steps that AISAC needs to solve MountainCarContinuous-v0, alone and with noisy demonstrations."""

import argparse

import gymnasium as gym
import numpy as np
import torch as th
from stable_baselines3.common.callbacks import EvalCallback, StopTrainingOnRewardThreshold
from stable_baselines3.common.env_util import make_vec_env

from sb3_aisac import AISAC

ENV, SOLVED, MAX_STEPS = "MountainCarContinuous-v0", 90, 30_000

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()
th.set_num_threads(1)


def demonstrate(n_steps: int) -> list[np.ndarray]:
    """Push the way that the car is moving, clumsily."""
    env, generator, rows = gym.make(ENV), np.random.default_rng(args.seed), []
    observation, _ = env.reset(seed=args.seed)
    for _ in range(n_steps):
        action = np.clip(np.sign(observation[1:]) + generator.normal(size=1), -1, 1)
        following, reward, terminated, truncated, _ = env.step(action)
        rows.append((observation, action, reward, following, terminated, truncated))
        observation = env.reset()[0] if terminated or truncated else following
    return [np.array(column) for column in zip(*rows, strict=True)]


def steps_to_solve(model: AISAC) -> int:
    stop = StopTrainingOnRewardThreshold(SOLVED)
    return model.learn(
        MAX_STEPS, EvalCallback(make_vec_env(ENV, 3, seed=1), stop, eval_freq=500, n_eval_episodes=3, verbose=0)
    ).num_timesteps


model = AISAC("MlpPolicy", ENV, seed=args.seed)
model.add_transitions(*demonstrate(3000))
model.train(7000)
print(f"Steps with demonstrations: {steps_to_solve(model)}")
print(f"Steps without: {steps_to_solve(AISAC('MlpPolicy', ENV, seed=args.seed))}")
