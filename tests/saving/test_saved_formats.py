"""
Files that a release saved must open, whole, in every later one.

When the format changes, run ``python -m tests.saving.test_saved_formats`` to add a folder. Never rewrite an old one.
"""

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.envs import BitFlippingEnv

from sb3_aisac import AISAC, ActiveSAC, ActiveTD3, ActiveTQC
from sb3_aisac.diagnostics.inspection import behavior_owner
from sb3_aisac.guards.snapshots import torch_state
from sb3_aisac.replay.buffer import MASK_COLUMNS
from sb3_aisac.saving.files import FORMAT_VERSION
from sb3_aisac.saving.migrations import READER
from tests.helpers import ROOT, MaskedEnv, SpaceEnv, small

DATA = ROOT / "tests/data"
IMAGE = spaces.Box(0, 255, (1, 36, 36), np.uint8)
PARTS = spaces.Dict(position=spaces.Box(-50, 90, (2,)), gear=spaces.Discrete(3))
SMALL_CNN = {"net_arch": [8], "features_extractor_kwargs": {"features_dim": 4}}
CASES = {
    "aisac": (AISAC, lambda: "Pendulum-v1", {}),
    "discrete": (AISAC, lambda: "CartPole-v1", {}),
    "her": (
        AISAC,
        lambda: BitFlippingEnv(3, continuous=True, max_steps=3),
        {"policy": "MultiInputPolicy", "replay_buffer_class": HerReplayBuffer},
    ),
    "dict": (AISAC, lambda: SpaceEnv(PARTS), {"policy": "MultiInputPolicy", "ent_coef": 0.1}),
    "cnn": (
        AISAC,
        lambda: SpaceEnv(IMAGE),
        {
            "policy": "CnnPolicy",
            "policy_kwargs": SMALL_CNN | {"share_features_extractor": True, "optimizer_kwargs": {"eps": 1e-6}},
        },
    ),
    "gsde": (AISAC, lambda: "Pendulum-v1", {"use_sde": True}),
    "masked": (AISAC, lambda: MaskedEnv(spaces.MultiDiscrete([3, 2])), {}),
    "active_sac": (ActiveSAC, lambda: "Pendulum-v1", {}),
    "active_td3": (ActiveTD3, lambda: "Pendulum-v1", {}),
    "active_tqc": (ActiveTQC, lambda: "Pendulum-v1", {}),
}
SINCE = {"gsde": 2, "masked": 2}
# The cases whose policy and actor are also saved alone.
ALONE = ["aisac", "discrete", "dict"]


def build(name, **others):
    algorithm, make_env, kwargs = CASES[name]
    return small(make_env(), algorithm, buffer_size=32, **kwargs | others)


def first_observations(buffer):
    stored = buffer.observations
    return {key: rows[:5, 0] for key, rows in stored.items()} if isinstance(stored, dict) else stored[:5, 0]


def fingerprint(model):
    """Numbers that depend on the networks, the statistics, the optimisers and the buffer."""
    buffer, owner = model.replay_buffer, behavior_owner(model)
    observations = first_observations(buffer)
    tensors = model.policy.obs_to_tensor(observations)[0]
    with th.no_grad():
        values = {
            "actions": model.predict(observations, deterministic=True)[0],
            "baseline": owner.states(tensors).baseline().numpy(),
            "target_q": model.critic_target(tensors, th.tensor(buffer.actions[:5, 0]))[0].numpy(),
        }
        if owner.behavior_head is not None:
            values["behavior"] = owner.states(tensors).behavior().mean.numpy()
    for name, state_dict in torch_state(model)[0].items():
        if name.endswith("optimizer"):
            values[name] = sum(float(state["exp_avg"].abs().sum()) for state in state_dict["state"].values())
    columns = ("rewards", "raw_actions", "behavior_log_probs", "importance_ratios", "continues", *MASK_COLUMNS)
    return values | {name: getattr(buffer, name) for name in columns if hasattr(buffer, name)}


def load(version, name):
    folder = DATA / f"format_{version}"
    model = CASES[name][0].load(folder / name, build(name).env, device="cpu")
    model.load_replay_buffer(folder / name, truncate_last_traj=False)
    return model, np.load(folder / f"{name}.npz")


every_version = pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))


@pytest.mark.parametrize(
    ("version", "name"), [(v, name) for name in CASES for v in range(SINCE.get(name, 1), FORMAT_VERSION + 1)]
)
def test_saved_files_open_whole_and_train_on(version, name):
    model, saved = load(version, name)
    found = fingerprint(model)
    for key, expected in saved.items():
        np.testing.assert_allclose(found[key], expected, rtol=1e-4, atol=1e-5, err_msg=key)
    assert model.learn(4, reset_num_timesteps=False)._n_updates == 16


@every_version
@pytest.mark.parametrize("name", ALONE)
@pytest.mark.parametrize("part", ["policy", "actor"])
def test_a_policy_or_actor_saved_alone_opens_whole(version, name, part):
    model, saved = load(version, name)
    original = getattr(model, part)
    loaded = type(original).load(DATA / f"format_{version}/{name}.{part}.pt", device="cpu")
    actions = loaded.predict(first_observations(model.replay_buffer), deterministic=True)[0]
    np.testing.assert_allclose(actions, saved["actions"], rtol=1e-4, atol=1e-5)
    th.testing.assert_close(loaded.state_dict(), original.state_dict(), rtol=0, atol=0)


def test_format_1_goes_on_acting_as_it_did():
    model, _ = load(1, "aisac")
    assert model.policy.get_behavior_distribution(th.zeros(1, 3)).defensive_coef == 0.1 and model.actor_tau == 1


@pytest.mark.parametrize("experience", [0, 9])
def test_format_1_keeps_its_statistics_unless_it_had_measured_none(experience):
    model, _ = load(1, "aisac")
    saved = th.load(DATA / "format_1/aisac.policy.pt", pickle_module=READER, weights_only=False)["state_dict"]
    model.policy.load_state_dict(saved | {"experience": th.tensor(experience)})
    mean = model.actor.normalizer.standardizers[0].mean
    before = mean.clone()
    model.learn(4, reset_num_timesteps=False)
    assert th.equal(mean, before) == bool(experience)


class Doubled(th.nn.Module):
    def forward(self, values):
        return 2 * th.tanh(values)


# Python 3.11 saved a script's own versions of these as bytecode.
OWN_CODE = {
    "learning_rate": lambda left: 1e-3 * left + 1e-5,
    "actor_learning_rate": lambda left: 2e-3 * left + 1e-5,
    "policy_kwargs": {"net_arch": [8], "activation_fn": Doubled},
}


@pytest.mark.parametrize("missing", OWN_CODE)
def test_another_pythons_bytecode_is_asked_for_by_name(missing):
    given = {name: value for name, value in OWN_CODE.items() if name != missing}
    with pytest.raises(ValueError, match=rf"Python 3.11 compiled.*load\(\.\.\., {missing}=\.\.\.\)"):
        AISAC.load(DATA / "format_1/own_code", **given)


@pytest.mark.parametrize("given", [OWN_CODE, {"custom_objects": OWN_CODE}], ids=["keywords", "custom_objects"])
def test_a_file_with_another_pythons_bytecode_opens_whole_with_that_code_passed_again(given):
    model = AISAC.load(DATA / "format_1/own_code", build("aisac").env, device="cpu", **given)
    saved = np.load(DATA / "format_1/own_code.npz")
    np.testing.assert_allclose(model.predict(saved["observations"], deterministic=True)[0], saved["actions"], atol=1e-5)
    assert model.lr_schedule(0.5) == pytest.approx(5.1e-4)
    assert model._n_updates == saved["n_updates"] < model.learn(40)._n_updates


def test_this_pythons_bytecode_opens_as_it_is():
    build("aisac", learning_rate=lambda left: left / 100).save("model")
    assert AISAC.load("model").lr_schedule(0.5) == 0.005


if __name__ == "__main__":
    folder = DATA / f"format_{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    for name in CASES:
        path = folder / name
        if not path.with_suffix(".zip").exists():
            model = build(name).learn(20)
            model.save(path)
            model.save_replay_buffer(path)
            np.savez(f"{path}.npz", **fingerprint(model))
        for part in ("policy", "actor") if name in ALONE else ():
            getattr(load(FORMAT_VERSION, name)[0], part).save(f"{path}.{part}.pt")
