import numpy as np
import pytest
import yaml
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise

from sb3_aisac import AISAC, ActiveTD3, ActiveTQC
from tests.helpers import ALGORITHMS, CountingEnv, counting_envs, small

SHARED = [
    *(("gamma", 1.5), ("gamma", np.nan), ("gamma", None), ("tau", 2), ("batch_size", 0), ("batch_size", 2.5)),
    *(("batch_size", True), ("defensive_coef", -0.1), ("learning_rate", -1), ("learning_rate", "1e-3")),
    *(("behavior_learning_rate", "fast"), ("buffer_size", 0), ("learning_starts", -1), ("train_freq", 0)),
    *(("train_freq", (1, "epoch")), ("gradient_steps", -2), ("n_steps", 0), ("behavior", "greedy"), ("seed", -1)),
    *(("behavior_objective", "best"), ("action_noise", 0.1), ("replay_buffer_class", "HerReplayBuffer")),
]
OWN = [
    *(("ent_coef", "auto_0"), ("ent_coef", -1), ("ent_coef", "automatic"), ("target_entropy", "low")),
    *(("n_action_samples", -1), ("advantage", "TD"), ("gae_lambda", 2), ("state_ratio_decay", 1.1)),
    *(("critic_data", "new"), ("policy_delay", 0), ("target_update_interval", 0), ("actor_learning_rate", -1)),
    *(("compile", "yes"), ("gradient_steps", "all"), ("learning_starts", "soon"), ("acting_share", 1.5)),
]
NOISE = NormalActionNoise(np.zeros(2), np.ones(2))


class CustomBuffer(ReplayBuffer):
    pass


@pytest.mark.parametrize(("algorithm", "cases"), [(AISAC, OWN), *((algorithm, SHARED) for algorithm in ALGORITHMS)])
def test_bad_values_are_named_at_construction_and_at_load(algorithm, cases):
    small(algorithm=algorithm).save("model")
    for name, value in cases:
        with pytest.raises(ValueError, match=f"^{name} must be"):
            small(algorithm=algorithm, **{name: value})
        with pytest.raises(ValueError, match=f"^{name} must be"):
            algorithm.load("model", **{name: value})
        with pytest.raises(ValueError, match=f"^{name} must be"):
            algorithm.load("model", custom_objects={name: value})


@pytest.mark.parametrize(
    ("name", "value"),
    [("net_arch", [0]), ("net_arch", {"pi": [4]}), ("n_critics", 0), ("n_bins", 1), ("activation_fn", "relu")],
)
def test_bad_policy_kwargs_are_named(name, value):
    with pytest.raises(ValueError, match=f"^{name} must be"):
        small(policy_kwargs={name: value})


@pytest.mark.parametrize(
    ("line", "advice"), [("tau: 1e-1", "write 0.1 or !!float 1e-1"), ("buffer_size: 1e6", "write 1000000.")]
)
def test_a_yaml_number_that_became_a_string_gets_its_fix(line, advice):
    with pytest.raises(ValueError, match=f"{line.split(':')[0]} must be .*{advice}"):
        small(**yaml.safe_load(line))


def test_numpy_numbers_are_numbers():
    model = small(gamma=np.float32(0.5), batch_size=np.int64(4), train_freq=2, learning_starts=4.0, seed=np.int64(1))
    assert model.learn(10)._n_updates == 3


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"action_noise": NOISE, "n_action_samples": 0}, "n_action_samples=0.*action_noise"),
        ({"use_sde": True, "n_action_samples": 0}, "n_action_samples=0.*use_sde"),
        ({"action_noise": NOISE, "advantage": "gae"}, "advantage='gae'.*action_noise"),
        ({"action_noise": NOISE, "state_ratio_decay": 0.5}, "state_ratio_decay=0.5.*action_noise"),
        ({"action_noise": NOISE, "env": CountingEnv(action_space=spaces.Discrete(2))}, "action_noise.*Discrete"),
        ({"target_entropy": -1, "env": CountingEnv(action_space=spaces.Discrete(2))}, "target_entropy.*log"),
        ({"critic_data": "latest", "replay_buffer_class": CustomBuffer}, "critic_data.*replay_buffer_class"),
        ({"n_action_samples": 0, "train_freq": 500}, "buffer_size=400.*train_freq=500"),
        ({"train_freq": (1, "episode"), "env": counting_envs(2)}, "train_freq.*one env"),
        (
            {"algorithm": ActiveTD3, "action_noise": OrnsteinUhlenbeckActionNoise(np.zeros(2), np.ones(2))},
            "action_noise.*behavior",
        ),
        ({"behavior": "isotropic", "env": "CartPole-v1"}, "isotropic.*Discrete"),
        ({"algorithm": ActiveTQC, "top_quantiles_to_drop_per_net": 25}, "top_quantiles_to_drop_per_net.*n_quantiles"),
    ],
)
def test_invalid_combinations_are_refused_by_name(kwargs, message):
    with pytest.raises(ValueError, match=message):
        small(**kwargs)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("name", ["policy_kwargs", "verbose"])
def test_arguments_that_sb3s_constructor_uses_are_named_too(algorithm, name):
    with pytest.raises(ValueError, match=f"^{name} must be"):
        small(algorithm=algorithm, **{name: "1"})


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_misspelt_name_is_refused_on_both_routes_of_a_load(algorithm):
    small(algorithm=algorithm).save("model")
    for route in ({"gama": 0.5}, {"custom_objects": {"gama": 0.5}}):
        with pytest.raises(ValueError, match=r"no setting 'gama'. Did you mean 'gamma'"):
            algorithm.load("model", **route)
    # What the zoo passes to every algorithm.
    assert algorithm.load("model", custom_objects={"clip_range": 0.0, "learning_rate": 0.0}).lr_schedule(1) == 0


def test_custom_objects_cannot_switch_the_kind_of_coefficient_either():
    small().save("model")
    with pytest.raises(ValueError, match="learned and a fixed"):
        AISAC.load("model", custom_objects={"ent_coef": 0.1})


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_gamma_n_steps_and_the_window_take_effect_at_load(algorithm):
    small(algorithm=algorithm, n_steps=3).save("model")
    model = algorithm.load("model", CountingEnv(length=99), gamma=0.5, n_steps=2, stats_window_size=7).learn(20)
    assert model.replay_buffer.sample(99).discounts.min() == 0.25 and model.ep_info_buffer.maxlen == 7


@pytest.mark.parametrize(
    ("kwargs", "name"),
    [
        ({"n_action_samples": 10**8}, "n_action_samples"),
        ({"batch_size": 10**11}, "batch_size"),
        ({"buffer_size": 10**14}, "buffer_size"),
        ({"policy_kwargs": {"net_arch": [10**6, 10**6]}}, "net_arch"),
    ],
)
def test_a_size_that_cannot_fit_in_memory_is_refused_by_name(kwargs, name):
    with pytest.raises(ValueError, match=f"^Lower {name}"):
        AISAC("MlpPolicy", CountingEnv(), **kwargs)


def test_mps_is_refused_by_name():
    with pytest.raises(ValueError, match="device='mps' is not supported"):
        small(device="mps")
