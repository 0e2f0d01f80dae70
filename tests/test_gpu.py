"""A model on a GPU must do what it does on a CPU, and its files must open on either."""

import os

import numpy as np
import pytest
import torch as th

from sb3_aisac import AISAC
from sb3_aisac.diagnostics import gradient_variance, plot_behavior
from tests.helpers import ALGORITHMS, ROOT, CountingEnv, assert_same, needs_gpu, python, small
from tests.saving.test_saved_formats import CASES, build, first_observations

pytestmark = needs_gpu
OPEN_WITHOUT_A_GPU = """
import numpy as np, torch as th
from tests.saving.test_saved_formats import CASES, build, first_observations
assert not th.cuda.is_available()
for name, (algorithm, *_) in CASES.items():
    model = algorithm.load(name, build(name).env)
    model.load_replay_buffer(name, truncate_last_traj=False)
    for each in (model, type(model.policy).load(f"{name}.pt")):
        actions = each.predict(first_observations(model.replay_buffer), deterministic=True)[0]
        np.testing.assert_allclose(actions, np.load(f"{name}.npy"), atol=1e-3, err_msg=name)
    assert model.learn(4, reset_num_timesteps=False)._n_updates == 16
"""


def actions(model):
    return model.predict(first_observations(model.replay_buffer), deterministic=True)[0]


def save(model, name):
    model.save(name)
    model.save_replay_buffer(name)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case[0] is AISAC])
def test_cuda_trains_as_the_cpu_does(name, monkeypatch):
    monkeypatch.setattr(th.backends.cudnn, "allow_tf32", False)
    on_cpu, on_gpu = (build(name, device=device, learning_rate=1e-4).learn(30) for device in ("cpu", "cuda"))
    th.testing.assert_close(on_gpu.policy.state_dict(), on_cpu.policy.state_dict(), rtol=1e-3, atol=1e-4, check_device=False)
    assert dict(on_gpu.logger.name_to_value) == pytest.approx(dict(on_cpu.logger.name_to_value), rel=1e-2, abs=1e-3)


def test_files_saved_on_cuda_open_on_a_machine_without_it():
    for name in CASES:
        model = build(name, device="cuda").learn(20)
        save(model, name)
        model.policy.save(f"{name}.pt")
        np.save(name, actions(model))
    python(
        "-c",
        OPEN_WITHOUT_A_GPU,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": f"{ROOT}{os.pathsep}{os.getenv('PYTHONPATH', '')}"},
    )


@pytest.mark.parametrize("name", CASES)
def test_files_saved_on_a_cpu_open_on_cuda(name):
    model = build(name).learn(20)
    save(model, name)
    loaded = type(model).load(name, build(name).env, device="cuda")
    loaded.load_replay_buffer(name, truncate_last_traj=False)
    np.testing.assert_allclose(actions(loaded), actions(model), atol=1e-3)
    assert loaded.learn(4, reset_num_timesteps=False)._n_updates == 16


@pytest.mark.parametrize(("algorithm", "kwargs"), [*((each, {}) for each in ALGORITHMS), (AISAC, {"compile": True})])
def test_a_run_on_cuda_repeats_and_resumes_exactly(algorithm, kwargs):
    model, twin = (small(algorithm=algorithm, device="cuda", **kwargs).learn(80) for _ in range(2))
    assert_same(model.get_parameters(), twin.get_parameters())
    save(model, "saved")
    loaded = algorithm.load("saved", CountingEnv(), device="cuda")
    loaded.load_replay_buffer("saved")
    model.set_env(CountingEnv())
    assert_same(*(each.learn(20, reset_num_timesteps=False).get_parameters() for each in (model, loaded)))


@pytest.mark.parametrize("name", ["aisac", "discrete", "active_sac", "active_td3"])
def test_the_diagnostics_on_cuda_agree_with_the_cpus(name):
    model = build(name).learn(20)
    model.save(name)
    observations = first_observations(model.replay_buffer)
    on_gpu = type(model).load(name, device="cuda")
    for ours, theirs in zip(*(gradient_variance(each, observations, n_draws=4096) for each in (on_gpu, model)), strict=True):
        assert ours is theirs is None or ours.mean == pytest.approx(theirs.mean, rel=0.2)
    assert plot_behavior(on_gpu, observations[0]).axes[0].has_data()
