"""A compiled model must do what the plain one does. These run on the GPU too, where there is one."""

import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.envs import BitFlippingEnv

from sb3_aisac import AISAC
from sb3_aisac.common import graphs
from sb3_aisac.common.graphs import Recorder
from tests.helpers import CountingEnv, counting_envs, small

pytestmark = pytest.mark.parametrize("device", ["cpu", *["cuda"] * th.cuda.is_available()])

CASES = {
    "box": lambda: {"env": counting_envs(2)},
    "discrete": lambda: {"env": CountingEnv(action_space=spaces.Discrete(3))},
    "her, with the paper's objective": lambda: {
        "env": BitFlippingEnv(3, continuous=True, max_steps=3),
        "policy": "MultiInputPolicy",
        "replay_buffer_class": HerReplayBuffer,
        "behavior_objective": "parameter",
    },
}


def logged(model):
    return {name: value for name, value in model.logger.name_to_value.items() if name.startswith("train/")}


@pytest.mark.parametrize("case", CASES)
def test_a_compiled_model_trains_as_the_plain_one_does(device, case):
    def run(compile):
        model = small(**CASES[case](), device=device, compile=compile)
        model.learn(44 * model.n_envs, log_interval=None)
        # Weights that arrive from outside must reach the recordings.
        model.set_parameters(small(**CASES[case](), device=device, seed=1).get_parameters())
        return model.learn(12 * model.n_envs, log_interval=None, reset_num_timesteps=False)

    plain, compiled = run(False), run(True)
    assert len(compiled._recorder._recordings) == 3 and not plain._recorder._recordings
    th.testing.assert_close(compiled.policy.state_dict(), plain.policy.state_dict(), rtol=1e-3, atol=1e-4)
    for column in ("raw_actions", "behavior_log_probs", "importance_ratios"):
        th.testing.assert_close(*(getattr(model.replay_buffer, column) for model in (compiled, plain)), rtol=1e-3, atol=1e-3)
    assert logged(compiled) == pytest.approx(logged(plain), rel=1e-2, abs=1e-3)

    compiled.save("model")
    assert AISAC.load("model", plain.env).compile and not AISAC.load("model", plain.env, compile=False).compile


def scaled(module, inputs, factor):
    return {"product": module.weight.detach() * inputs * factor, "nothing": None}


def test_a_recording_follows_numbers_shapes_and_replaced_weights(device, monkeypatch):
    monkeypatch.setattr(graphs, "CALLS_BEFORE_RECORDING", 1)
    monkeypatch.setattr(graphs, "MAX_RECORDINGS", 2)
    module = th.nn.Linear(1, 1).to(device)
    recorder = Recorder(module)

    def check(weight, factor, length):
        for start in range(3):
            inputs = th.arange(start, start + 2.0 * length, device=device)[::2]
            found = recorder.call(scaled, (module, inputs, factor))
            assert found["product"].tolist() == [(weight * inputs * factor).tolist()] and found["nothing"] is None

    module.weight.detach().fill_(2)
    for factor, length in ((1.0, 2), (3.0, 2), (3.0, 4), (1.0, 2)):
        check(2, factor, length)
    assert len(recorder._recordings) == 2
    module.weight = th.nn.Parameter(th.full((1, 1), 5.0, device=device))
    recorder.follow_module()
    check(5, 1.0, 2)
