"""Tune AISAC on Pendulum-v1 with Optuna, pruning trials that fall behind or diverge."""

import argparse

import optuna
from rl_zoo3.callbacks import TrialEvalCallback
from stable_baselines3.common.env_util import make_vec_env

from sb3_aisac import AISAC, DivergenceError

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=4000)
parser.add_argument("--trials", type=int, default=10)
args = parser.parse_args()


def objective(trial: optuna.Trial) -> float:
    model = AISAC(
        "MlpPolicy",
        "Pendulum-v1",
        learning_rate=trial.suggest_float("learning_rate", 1e-4, 1e-2, log=True),
        defensive_coef=trial.suggest_float("defensive_coef", 0.05, 0.5, log=True),
        n_action_samples=trial.suggest_int("n_action_samples", 2, 8),
        learning_starts=args.steps // 4,
        seed=trial.number,
    )
    evaluation = TrialEvalCallback(make_vec_env("Pendulum-v1", seed=0), trial, eval_freq=args.steps // 4)
    try:
        model.learn(args.steps, callback=evaluation)
    except DivergenceError as error:
        raise optuna.TrialPruned from error
    if evaluation.is_pruned:
        raise optuna.TrialPruned
    return evaluation.last_mean_reward


study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
study.optimize(objective, n_trials=args.trials)
print(f"Best return {study.best_value:.0f} with {study.best_params}")
