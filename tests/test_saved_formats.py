"""
Files that a release saved must open, whole, in every later one.

When the format changes, run ``python -m tests.test_saved_formats`` to add a folder. Never rewrite an old one.
"""

import numpy as np
import pytest
import torch as th
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.envs import BitFlippingEnv

from sb3_aisac import AISAC, ActiveSAC, ActiveTD3, ActiveTQC
from sb3_aisac.common.files import FORMAT_VERSION
from sb3_aisac.common.snapshots import torch_state
from sb3_aisac.diagnostics.inspection import behavior_owner
from tests.helpers import ROOT, small

DATA = ROOT / "tests/data"
CASES = {
    "aisac": (AISAC, "Pendulum-v1"),
    "discrete": (AISAC, "CartPole-v1"),
    "her": (AISAC, None),
    "active_sac": (ActiveSAC, "Pendulum-v1"),
    "active_td3": (ActiveTD3, "Pendulum-v1"),
    "active_tqc": (ActiveTQC, "Pendulum-v1"),
}


def make_env(name):
    return CASES[name][1] or BitFlippingEnv(3, continuous=True, max_steps=3)


def fingerprint(model):
    """Numbers that depend on the networks, the statistics, the optimisers and the buffer."""
    buffer, owner = model.replay_buffer, behavior_owner(model)
    stored = buffer.observations
    observations = {key: rows[:5, 0] for key, rows in stored.items()} if isinstance(stored, dict) else stored[:5, 0]
    tensors = model.policy.obs_to_tensor(observations)[0]
    with th.no_grad():
        values = {
            "actions": model.predict(observations, deterministic=True)[0],
            "baseline": owner.states(tensors).baseline().numpy(),
            "target_q": model.critic_target(tensors, th.tensor(buffer.actions[:5, 0]))[0].numpy(),
        }
        if owner.behavior_head is not None:
            values["behavior"] = owner.behavior_head(owner.states(tensors), owner.behavior_rule).mean.numpy()
    for name, state_dict in torch_state(model)[0].items():
        if name.endswith("optimizer"):
            values[name] = sum(float(state["exp_avg"].abs().sum()) for state in state_dict["state"].values())
    columns = ("rewards", "raw_actions", "behavior_log_probs", "importance_ratios", "continues")
    return values | {name: getattr(buffer, name) for name in columns if hasattr(buffer, name)}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("name", CASES)
def test_saved_files_open_whole_and_train_on(version, name):
    folder, algorithm = DATA / f"format_{version}", CASES[name][0]
    model = algorithm.load(
        folder / name, small(make_env(name), policy="MultiInputPolicy" if name == "her" else "MlpPolicy").env
    )
    model.load_replay_buffer(folder / name, truncate_last_traj=False)
    found = fingerprint(model)
    for key, expected in np.load(folder / f"{name}.npz").items():
        np.testing.assert_allclose(found[key], expected, rtol=1e-4, atol=1e-5, err_msg=key)
    assert model.learn(4, reset_num_timesteps=False)._n_updates == 16


if __name__ == "__main__":
    folder = DATA / f"format_{FORMAT_VERSION}"
    folder.mkdir()
    for name, (algorithm, _) in CASES.items():
        kwargs = {"policy": "MultiInputPolicy", "replay_buffer_class": HerReplayBuffer} if name == "her" else {}
        model = small(make_env(name), algorithm, buffer_size=32, **kwargs).learn(20)
        model.save(folder / name)
        model.save_replay_buffer(folder / name)
        np.savez(folder / f"{name}.npz", **fingerprint(model))
