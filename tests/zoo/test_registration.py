import argparse
import os

import optuna
import pytest
import yaml
from rl_zoo3 import ALGOS
from rl_zoo3.exp_manager import ExperimentManager
from rl_zoo3.hyperparams_opt import HYPERPARAMS_CONVERTER, HYPERPARAMS_SAMPLER

from sb3_aisac import register
from sb3_aisac.zoo.registration import ALGORITHMS, HYPERPARAMS
from tests.helpers import python, small

register()


def manager(algo, env="Pendulum-v1", **kwargs):
    return ExperimentManager(argparse.Namespace(), algo, env, "logs", eval_freq=-1, verbose=0, **kwargs)


def test_only_our_algorithms_without_conf_get_our_files():
    assert manager("aisac").config == str(HYPERPARAMS / "aisac.yml")
    assert manager("aisac", config="hyperparams/aisac.yml").config == "hyperparams/aisac.yml"
    assert "rl_zoo3" in manager("sac").config


@pytest.mark.parametrize("name", [*ALGORITHMS, "aisac_paper", "aisac_large"])
def test_every_entry_builds_a_model(name):
    algo, path = name.removesuffix("_paper").removesuffix("_large"), HYPERPARAMS / f"{name}.yml"
    entries = yaml.safe_load(path.read_text())
    # Pusher-v4 does not run on MuJoCo 3 or later.
    assert all(entries[env.replace("-v5", "-v4")] == entry for env, entry in entries.items() if env != "Pusher-v5")
    for env in entries:
        if not env.endswith("-v4"):
            env = env.replace("default", "MountainCarContinuous-v0")
            model, _ = manager(algo, env, config=str(path), hyperparams={"buffer_size": 2000}).setup_experiment()
            assert type(model) is ALGOS[algo]


def test_the_papers_settings_are_algorithm_1():
    experiment = manager("aisac", "InvertedPendulum-v5", config=str(HYPERPARAMS / "aisac_paper.yml"))
    model, _ = experiment.setup_experiment()
    assert (model.n_envs * model.train_freq.frequency, model.n_action_samples, model.ent_coef) == (2000, 0, 0)
    assert experiment.n_timesteps == 2500 * 2000


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_sampled_hyperparameters_are_valid_and_can_be_read_back(algo):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    for _ in range(8):
        trial = study.ask()
        sampled = HYPERPARAMS_SAMPLER[algo](trial, 2, 1, {"using_her_replay_buffer": False})
        assert HYPERPARAMS_CONVERTER[algo](trial.params) == sampled
        assert small(algorithm=ALGOS[algo], **sampled).learn(12)._n_updates == 4


def test_a_diverging_trial_is_pruned(monkeypatch):
    monkeypatch.setitem(HYPERPARAMS_SAMPLER, "aisac", lambda *_: {"learning_rate": 1e30, "learning_starts": 5})
    experiment = manager("aisac", optimize_hyperparameters=True, n_timesteps=30)
    experiment.setup_experiment()
    with pytest.raises(optuna.TrialPruned):
        experiment.objective(optuna.create_study().ask())


def test_python_starts_without_loading_anything_heavy():
    assert (
        python("-c", "import sys; print([m for m in sys.modules if 'aisac' in m or m == 'torch'])")
        == "['sb3_aisac_zoo_hook']\n"
    )


def test_importing_the_package_loads_no_zoo_and_sets_nothing():
    code = (
        "import sys, torch; state = lambda: (torch.get_num_threads(), torch.initial_seed(), torch.get_default_dtype());"
        "before = state(); import sb3_aisac; assert state() == before; assert not {'rl_zoo3', 'optuna'} & set(sys.modules)"
    )
    python("-c", code)


def test_the_hook_can_be_switched_off_and_register_still_works():
    code = (
        "from rl_zoo3 import ALGOS; print('aisac' in ALGOS); import sb3_aisac; sb3_aisac.register(); print('aisac' in ALGOS)"
    )
    assert python("-c", code, env=os.environ | {"SB3_AISAC_NO_HOOK": "1"}).split() == ["False", "True"]


def test_a_broken_plugin_leaves_the_zoo_working():
    output = python(
        "-c", "import sys; sys.modules['sb3_aisac'] = None; from rl_zoo3 import ALGOS; print(ALGOS['sac'].__name__)"
    )
    assert output.startswith("SAC\n") and "could not add its algorithms" in output
