"""
A replayed model must do what the plain one does. These run on the GPU too, where there is one.

A build takes about a minute, so most cases run the recording's own source in its place.
"""

import copy
import gc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from sb3_aisac import AISAC
from sb3_aisac.compiling import backends
from tests.compiling.helpers import interpret_instead_of_building, needs_compiler
from tests.helpers import CountingEnv, MaskedEnv, OnStep, SpaceEnv, assert_same, counting_envs, every_device, needs_gpu, small

SETTINGS = {"factor": 1.0}


class Extractor(BaseFeaturesExtractor):
    def __init__(self, observation_space, function=lambda self, x: x):
        super().__init__(observation_space, 4)
        self.layers = nn.Sequential(nn.Linear(3, 4, bias=False), nn.BatchNorm1d(4))
        self.function, self.factor = function, 1.0

    def forward(self, observations):
        return self.function(self, self.layers(observations))


def extractor(**kwargs):
    return {"policy_kwargs": {"net_arch": [8], "features_extractor_class": Extractor, "features_extractor_kwargs": kwargs}}


CASES = {
    "box": lambda: {"env": counting_envs(2)},
    "discrete": lambda: {"env": CountingEnv(action_space=spaces.Discrete(3))},
    "her, with the paper's objective": lambda: {
        "env": BitFlippingEnv(3, continuous=True, max_steps=3),
        "policy": "MultiInputPolicy",
        "replay_buffer_class": HerReplayBuffer,
        "behavior_objective": "parameter",
    },
    "batch norm, with adamw": lambda: {
        "env": counting_envs(2),
        "policy_kwargs": extractor()["policy_kwargs"] | {"optimizer_class": th.optim.AdamW},
    },
    "factored, with masks": lambda: {"env": MaskedEnv(spaces.MultiDiscrete([3, 2]))},
    "masks": lambda: {"env": MaskedEnv()},
    "gsde": lambda: {"use_sde": True},
    "algorithm 1": lambda: {"n_action_samples": 0, "ent_coef": 0, "advantage": "gae", "gradient_steps": 1},
    "on-policy, with a schedule": lambda: {"behavior": "target", "learning_rate": lambda left: 0.002 * left},
    "images": lambda: {
        "env": SpaceEnv(spaces.Box(0, 255, (1, 36, 36), np.uint8)),
        "policy": "CnnPolicy",
        "learning_rate": 1e-5,
    },
    "constants in a layer": lambda: extractor(
        function=lambda self, x: x[:, [3, 1, 2, 0]] * x.new_tensor([1, 2, 3, 4]).add_(1)
    ),
    "discrete observations": lambda: {"env": SpaceEnv(spaces.MultiDiscrete([2, 3]))},
}
# The batch norm case has all that the box case has.
BUILT_CASES = list(CASES)[1:5]


@pytest.fixture
def interpreted(monkeypatch):
    return interpret_instead_of_building(monkeypatch)


def paced(**kwargs):
    return small(**{"gradient_steps": "auto"} | kwargs)


def n_replayed(model):
    return sum(replay.run is not None for replay in model._engine.replayer.replays.values())


def n_notices(caught):
    # Others can arrive meanwhile, as when an earlier test's objects are collected.
    return sum("runs uncompiled" in str(warning.message) for warning in caught)


def assert_trains_as_the_plain_one(case, device):
    def run(compile):
        model = paced(**CASES[case](), device=device, compile=compile)
        model.learn(68 * model.n_envs, log_interval=None)
        # Weights that arrive from outside must reach the recordings.
        model.set_parameters(paced(**CASES[case](), device=device, seed=1).get_parameters())
        return model.learn(12 * model.n_envs, log_interval=None, reset_num_timesteps=False)

    plain, compiled = run(False), run(True)
    assert n_replayed(compiled) >= 2 and n_replayed(plain) == 0
    th.testing.assert_close(compiled.policy.state_dict(), plain.policy.state_dict(), rtol=1e-3, atol=2e-4)
    for column in ("raw_actions", "behavior_log_probs", "importance_ratios"):
        th.testing.assert_close(
            *(getattr(model.replay_buffer, column) for model in (compiled, plain)), rtol=2e-3, atol=2e-3, equal_nan=True
        )
    assert dict(compiled.logger.name_to_value) == pytest.approx(dict(plain.logger.name_to_value), rel=1e-2, abs=1e-3)


@every_device
@pytest.mark.parametrize("case", CASES)
def test_a_recording_trains_as_the_plain_model_does(interpreted, device, case):
    assert_trains_as_the_plain_one(case, device)


@needs_compiler
@pytest.mark.parametrize("case", BUILT_CASES)
def test_a_built_library_trains_as_the_plain_model_does(case):
    assert_trains_as_the_plain_one(case, "cpu")


@needs_compiler
def test_a_compiled_run_is_the_same_with_a_cold_cache_in_a_thread_and_resumed(monkeypatch, tmp_path):
    monkeypatch.setattr(backends, "user_cache_path", lambda name: tmp_path / name)

    def run(n_steps=90, **kwargs):
        # Wide enough for bfloat16.
        return paced(**{"compile": True, "policy_kwargs": {"net_arch": [64, 64]}} | kwargs).learn(n_steps)

    with ThreadPoolExecutor(2) as pool:
        cold, neighbour = pool.submit(run), pool.submit(run, seed=1, compile=False)
    assert len(list((tmp_path / "sb3-aisac").iterdir())) == n_replayed(cold.result()) == 2
    monkeypatch.setattr(backends.subprocess, "Popen", None)
    warm = run()
    assert_same(cold.result().get_parameters(), warm.get_parameters())
    assert_same(neighbour.result().get_parameters(), run(seed=1, compile=False).get_parameters())

    monkeypatch.undo()
    monkeypatch.setattr(backends, "user_cache_path", lambda name: tmp_path / name)
    warm.save(tmp_path / "model")
    warm.save_replay_buffer(tmp_path / "buffer")
    loaded = AISAC.load(tmp_path / "model", CountingEnv(), device="cpu")
    loaded.load_replay_buffer(tmp_path / "buffer")
    warm.set_env(CountingEnv())
    assert_same(*(model.learn(20, reset_num_timesteps=False).get_parameters() for model in (warm, loaded)))
    assert loaded.compile is True and AISAC.load(tmp_path / "model", compile=False).compile is False


@pytest.mark.parametrize(("planned", "n_built"), [(1000, 0), (100_000, 2)])
def test_auto_builds_only_for_a_run_that_repays_it(interpreted, planned, n_built):
    model = paced(compile="auto").learn(planned, OnStep(lambda model: model.num_timesteps < 80))
    assert len(interpreted) == n_replayed(model) == n_built


def test_auto_builds_once_many_short_runs_add_up(interpreted, monkeypatch):
    monkeypatch.setattr("sb3_aisac.aisac.engine.REPAID_AFTER", 60)
    model, found = paced(compile="auto"), []
    for _ in range(15):
        found.append(n_replayed(model.learn(10, reset_num_timesteps=False)))
    assert (found[4], found[-1]) == (0, 2)


def saved_and_loaded(model, **kwargs):
    model.save("model")
    return AISAC.load("model", CountingEnv(), device="cpu", **kwargs)


def copied(model):
    model._logger = None
    return copy.deepcopy(model)


@pytest.mark.parametrize("renew", [saved_and_loaded, copied])
@pytest.mark.parametrize(("planned", "n_built"), [(200, 0), (20_000, 2)])
def test_auto_judges_a_resumed_run_by_its_length(interpreted, renew, planned, n_built):
    model = renew(paced(compile="auto").learn(200))
    model.learn(planned, OnStep(lambda model: model.num_timesteps < 300), reset_num_timesteps=False)
    assert len(interpreted) == n_built


def test_auto_builds_at_once_for_a_long_run_of_a_model_that_ran_plain(interpreted, monkeypatch):
    monkeypatch.setattr("sb3_aisac.aisac.engine.REPAID_AFTER", 200)
    model = saved_and_loaded(paced(compile=False).learn(400), compile="auto")
    model.learn(400, OnStep(lambda model: model.num_timesteps < 480), reset_num_timesteps=False)
    assert n_replayed(model) == 2


@needs_gpu
def test_auto_does_not_capture_on_cuda():
    assert not n_replayed(paced(compile="auto", device="cuda").learn(100_000, OnStep(lambda model: model.num_timesteps < 80)))


@needs_gpu
def test_a_model_on_cuda_outlives_others_that_were_captured_on_its_stream(monkeypatch):
    def start(seed):
        return paced(compile=True, device="cuda", seed=seed, batch_size=256, policy_kwargs={"net_arch": [256, 256]}).learn(80)

    expected = start(0).learn(20, reset_num_timesteps=False).get_parameters()
    with monkeypatch.context() as patch:
        stream, make = th.cuda.Stream(), th.cuda.Stream
        patch.setattr(th.cuda, "Stream", lambda **kwargs: make(**kwargs) if kwargs else stream)
        model = start(0)
        start(1)
    gc.collect()
    th.cuda.empty_cache()
    assert_same(model.learn(20, reset_num_timesteps=False).get_parameters(), expected)


CPU_NUMBER = th.tensor(2.0)


@needs_gpu
@pytest.mark.parametrize(
    "function",
    [lambda self, x: x.cpu().cuda(), lambda self, x: x * th.tensor(2.0).cuda(), lambda self, x: x * CPU_NUMBER],
    ids=["round trip", "copy", "held"],
)
def test_a_layer_that_uses_the_cpu_runs_plain_on_cuda(function):
    with pytest.warns(UserWarning, match="runs uncompiled.*a tensor on the cpu"):
        model = paced(**extractor(function=function), compile=True, device="cuda").learn(80)
    assert n_replayed(model) == 0 and model._n_updates == 72


@needs_gpu
def test_models_in_threads_capture_on_cuda_as_they_do_alone():
    def run(seed):
        return paced(compile=True, device="cuda", seed=seed).learn(120).get_parameters()

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(run, range(8)))
    assert_same(together, list(map(run, range(8))))


@pytest.mark.parametrize("lack", ["a compiler", "Inductor", "the loader", "a cache"])
def test_a_machine_that_cannot_compile_runs_plain_and_says_so_once(monkeypatch, tmp_path, lack):
    (tmp_path / "file").write_text("pass" if lack == "the loader" else "raise ImportError('no Inductor')")
    monkeypatch.setattr(backends, "user_cache_path", lambda name: tmp_path / ("file" if lack == "a cache" else "") / name)
    monkeypatch.setattr(backends, "BUILD_SCRIPT", tmp_path / "file")
    if lack == "a compiler":
        monkeypatch.setenv("CXX", "no-such-compiler")
    stop = OnStep(lambda model: model.num_timesteps < 80)
    with pytest.warns(UserWarning, match="runs uncompiled") as caught:
        model = paced(compile="auto").learn(100_000, stop)
    assert n_notices(caught) == 1
    assert_same(model.get_parameters(), paced(compile=False).learn(100_000, stop).get_parameters())
    with pytest.raises(RuntimeError, match="compile=True cannot be met"):
        paced(compile=True).learn(80)


def count_calls(self, x):
    SETTINGS["factor"] *= 1.001
    return x * SETTINGS["factor"]


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda self, x: x if x.sum() > 0 else -x, "it calls aten"),
        (lambda self, x: x * float(x.detach().numpy().mean() > 0), "Tensor.numpy"),
        (lambda self, x: x + th.randn_like(x), "randn_like"),
        (lambda self, x: x * (np.random.rand() < 0.999), "random numbers"),
        (count_calls, "the same at every call"),
    ],
    ids=["branch", "numpy", "torch's noise", "numpy's noise", "global"],
)
def test_an_extractor_that_cannot_be_recorded_runs_plain_and_says_so_once(interpreted, function, reason):
    with pytest.warns(UserWarning, match=f"runs uncompiled.*{reason}") as caught:
        model = paced(**extractor(function=function), compile=True).learn(80)
    assert n_notices(caught) == 1 and n_replayed(model) == 0 and model._n_updates == 72


def anneal(model):
    model.actor.features_extractor.factor *= 0.99


@pytest.mark.parametrize("change", [anneal, lambda model: model.actor.load_from_vector(model.actor.parameters_to_vector())])
def test_a_model_that_keeps_changing_stops_being_built(interpreted, change):
    model = paced(**extractor(function=lambda self, x: self.factor * x), compile=True)
    with pytest.warns(UserWarning, match="cannot be recorded"):
        model.learn(150, OnStep(change))
    assert len(interpreted) < 25 and len({recording.source for recording in interpreted}) <= 8


def change_factor(model):
    model.actor.features_extractor.factor = 3.0


CHANGES = {
    "an attribute": change_factor,
    "the weights' memory": lambda model: model.policy.load_from_vector(0.5 * model.policy.parameters_to_vector()),
    "a frozen layer": lambda model: model.critic.hidden.requires_grad_(False),
    "a hook": lambda model: model.actor.mu.register_forward_hook(lambda module, inputs, output: 2 * output),
    "an optimiser": lambda model: setattr(model.actor, "optimizer", th.optim.SGD(model.actor.parameters())),
    "its state": lambda model: model.critic.optimizer.load_state_dict(model.critic.optimizer.state_dict() | {"state": {}}),
    "its betas": lambda model: model.critic.optimizer.param_groups[0].update(betas=(0.0, 0.5)),
    "settings": lambda model: vars(model).update(gamma=0.1, tau=0.9, target_entropy=5.0),
}


@every_device
@pytest.mark.parametrize("change", CHANGES)
def test_what_a_callback_changes_reaches_a_replayed_model(interpreted, device, change):
    def run(compile, change):
        model = paced(**extractor(function=lambda self, x: self.factor * x), compile=compile, device=device)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "AISAC runs uncompiled")
            # At this step an update is due.
            return model.learn(
                90, OnStep(lambda model: (model.num_timesteps == 71 and change(model)) or None)
            ).policy.state_dict()

    plain = run(False, CHANGES[change])
    th.testing.assert_close(run(True, CHANGES[change]), plain, atol=1e-4, rtol=0)
    with pytest.raises(AssertionError):
        th.testing.assert_close(run(False, id), plain, atol=1e-4, rtol=0)


@every_device
def test_a_copy_of_a_replayed_model_trains_its_own_weights(interpreted, device):
    model = paced(compile=True, device=device).learn(80)
    twin, before = copied(model), copy.deepcopy(model.get_parameters())
    twin.learn(20, reset_num_timesteps=False)
    assert_same(model.get_parameters(), before)
    assert_same(model.learn(20, reset_num_timesteps=False).get_parameters(), twin.get_parameters())
