"""One run, through the zoo's ``ExperimentManager``, in a process of its own."""

import argparse
import importlib
import os
import sys
import time
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch as th
import yaml
from rl_zoo3.exp_manager import ExperimentManager
from stable_baselines3.common.callbacks import CallbackList, EvalCallback
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecEnv

from sb3_aisac import AISAC, gradient_variance
from sb3_aisac.diagnostics.critic import critic_error
from sb3_aisac.study.plan import Run
from sb3_aisac.study.provenance import hardware, machine, versions
from sb3_aisac.study.results import Result
from sb3_aisac.study.results_file import CSV_NAME, add_results
from sb3_aisac.zoo.registration import register


class TimedEvaluation(CallbackList):
    """Runs the zoo's evaluation with the clock stopped, and notes the training episodes since the last one."""

    def __init__(self, evaluation: EvalCallback) -> None:
        super().__init__([evaluation])
        self.evaluation = evaluation
        self.diagnose: Callable[[], dict[str, float]] = dict
        self.diagnostics: list[dict[str, float]] = []
        self.seconds: list[float] = []
        self.updates: list[int] = []
        self.behavior_returns: list[float] = []
        self.episode_returns: list[float] = []

    def _on_training_start(self) -> None:
        super()._on_training_start()
        self.start = time.perf_counter()

    def _on_step(self) -> bool:
        self.episode_returns += [info["episode"]["r"] for info in self.locals.get("infos", ()) if "episode" in info]
        stopped = time.perf_counter()
        keep_going = super()._on_step()
        if len(self.evaluation.evaluations_timesteps) > len(self.seconds):
            self.seconds.append(stopped - self.start)
            self.updates.append(self.model._n_updates)
            self.behavior_returns.append(float(np.mean(self.episode_returns or np.nan)))
            self.episode_returns = []
            self.diagnostics.append(self.diagnose())
            self.start += time.perf_counter() - stopped
        return keep_going


def diagnose(model: AISAC, env: VecEnv) -> dict[str, float]:
    # The first evaluation may come before the first step is stored.
    variance = gradient_variance(model, n_states=128, n_draws=64) if model.replay_buffer.size() else None
    return {
        "on_policy_variance": variance.baseline.mean if variance else np.nan,
        "variance_reduction": variance.reduction.mean if variance else np.nan,
        "critic_error": critic_error(model, env, seed=model.num_timesteps),
    }


def train(run: Run, scratch: Path, destination: Path) -> None:
    """Train in ``scratch``. The run's folder appears at ``destination`` only when it is complete."""
    register()
    for module in run.imports:
        importlib.import_module(module)
    th.set_num_threads(1)
    set_random_seed(run.seed)
    # The entry is resolved already, and may hold Python objects, so it goes in as overrides.
    config = scratch / "empty.yml"
    config.write_text(yaml.dump({run.env: {"n_timesteps": run.n_timesteps}}))
    arguments: dict[str, Any] = {"seed": run.seed, "n_timesteps": run.n_timesteps, "eval_freq": run.eval_freq}
    manager = ExperimentManager(
        argparse.Namespace(algo=run.algo, env=run.env, env_kwargs=None, **arguments),
        run.algo,
        run.env,
        str(scratch),
        n_eval_episodes=run.eval_episodes,
        hyperparams=deepcopy(run.hyperparams),
        # The zoo gives an entry's env_kwargs to the training env alone.
        eval_env_kwargs=deepcopy(run.hyperparams.get("env_kwargs")),
        config=str(config),
        device=run.device,
        log_interval=-1,
        verbose=0,
        **arguments,
    )
    model, _ = manager.setup_experiment()  # type: ignore[misc]
    evaluation = manager.callbacks[-1]
    assert isinstance(evaluation, EvalCallback)
    timed = manager.callbacks[-1] = TimedEvaluation(evaluation)
    if run.diagnostics:
        assert isinstance(model, AISAC)
        timed.diagnose = partial(diagnose, model, manager.create_envs(2, eval_env=True, no_log=True))
    manager.learn(model)
    # A callback can end training early, and the zoo takes that for a normal end.
    if model.num_timesteps < run.n_timesteps:
        sys.exit(f"Stopped at step {model.num_timesteps} of {run.n_timesteps}.")
    if not timed.seconds:
        sys.exit("The algorithm never called the evaluation.")
    manager.save_trained_model(model)

    curves = (
        evaluation.evaluations_timesteps,
        timed.seconds,
        timed.updates,
        np.mean(evaluation.evaluations_results, 1),
        timed.behavior_returns,
    )
    # An algorithm that collects in long rollouts overshoots, and must not be credited with those steps.
    n_kept = max(int(np.searchsorted(evaluation.evaluations_timesteps, run.n_timesteps, side="right")), 1)
    steps, seconds, updates, returns, behavior_returns = (np.array(curve)[:n_kept] for curve in curves)
    diagnostics = {name: np.array([row[name] for row in timed.diagnostics[:n_kept]]) for name in timed.diagnostics[0]}
    measured = steps, seconds, updates, returns, behavior_returns
    result = Result(
        run.label, run.env, run.seed, *measured, machine(), hardware(model.device), versions(), run.settings(), diagnostics
    )
    add_results([result], Path(manager.save_path) / CSV_NAME)
    destination.parent.mkdir(parents=True, exist_ok=True)
    os.rename(manager.save_path, destination)
