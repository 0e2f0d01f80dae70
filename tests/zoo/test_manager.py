import argparse
from pathlib import Path

import optuna
import pytest
from rl_zoo3 import ALGOS
from rl_zoo3.exp_manager import ExperimentManager

from sb3_aisac import register
from sb3_aisac.zoo.registration import ALGORITHMS
from sb3_aisac.zoo.search_spaces import SPACES, convert
from tests.compiling.helpers import interpret_instead_of_building

register()

DEFAULT = "default:\n  policy: MlpPolicy\n  n_timesteps: 20\n"
QUICK = {"learning_starts": 8, "policy_kwargs": "dict(net_arch=[8])", "env_kwargs": {"max_episode_steps": 5}}
TUNING = {"optimize_hyperparameters": True, "n_timesteps": 20, "n_eval_episodes": 1, "no_optim_plots": True}


def set_up(algo="aisac", **kwargs):
    manager = ExperimentManager(argparse.Namespace(), algo, "Pendulum-v1", "logs", verbose=0, **kwargs)
    manager.setup_experiment()
    return manager


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_a_search_leaves_alone_what_params_has_pinned(monkeypatch, algo):
    pinned = {"gamma": 0.5, "batch_size": 4, "learning_rate": 0.25}
    manager, models, trial = set_up(algo, hyperparams=QUICK | pinned, **TUNING), [], optuna.create_study().ask()
    monkeypatch.setitem(ALGOS, algo, lambda **kwargs: models.append(ALGORITHMS[algo](**kwargs)) or models[0])
    manager.objective(trial)
    (model,) = models
    assert (model.gamma, model.batch_size, model.lr_schedule(1), model.tau) == (0.5, 4, 0.25, trial.params["tau"])
    assert trial.params.keys() == SPACES[algo].keys() - {"one_minus_gamma", "batch_size_pow", "learning_rate"}
    assert convert(trial.params) == trial.params


def test_two_jobs_finish_every_trial(monkeypatch):
    recordings = interpret_instead_of_building(monkeypatch)
    storage = {"storage": "sqlite:///trials.db", "study_name": "threads"}
    search = TUNING | storage | {"n_timesteps": 60, "n_jobs": 2, "n_trials": 6, "pruner": "none"}
    set_up(hyperparams=QUICK | {"compile": True}, device="cpu", **search).hyperparameters_optimization()
    trials = optuna.load_study(**storage).trials
    assert [trial.state.name for trial in trials] == ["COMPLETE"] * 6
    assert len({trial.params["tau"] for trial in trials}) == 6
    # Each trial records its draw and its update.
    assert len(recordings) >= 12


@pytest.mark.parametrize(
    ("options", "gravity"), [({}, 3), ({"env_kwargs": {"g": 4}}, 4), ({"eval_env_kwargs": {"g": 5}}, 5), (TUNING, 3)]
)
def test_evaluation_gets_the_entrys_env_kwargs_unless_told_otherwise(options, gravity):
    Path("mine.yml").write_text(DEFAULT + "  env_kwargs: {g: 3}")
    assert set_up(config="mine.yml", **options).create_envs(1, eval_env=True).get_attr("g") == [gravity]


@pytest.mark.parametrize(
    ("line", "message"), [("  learning_rate: 1e-3", "!!float 1e-3"), ("pendulum-v1: {}", "'pendulum-v1' but none for")]
)
def test_mistakes_in_a_file_are_named(line, message):
    Path("mine.yml").write_text(DEFAULT + line)
    with pytest.raises(ValueError, match=message):
        set_up(config="mine.yml")
