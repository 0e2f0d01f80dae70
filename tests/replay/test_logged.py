import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.vec_env import DummyVecEnv

from tests.helpers import ALGORITHMS, CountingEnv, MaskedEnv, SpaceEnv, counting_envs, small
from tests.replay.test_buffers import LEAN, assert_returns_are_true


def log(n_rows=23):
    """Episodes of five steps of CountingEnv, which end by termination and by time limit in turn."""
    episodes, steps = np.divmod(np.arange(n_rows), 5)
    observations = np.stack([0 * steps, episodes, steps], axis=1)
    return {
        "observations": observations,
        "actions": np.tile([2.0, -1.0], (n_rows, 1)),
        "rewards": steps + 1.0,
        "next_observations": observations + np.array([0, 0, 1]),
        "terminations": (steps == 4) & (episodes % 2 == 0),
        "truncations": (steps == 4) & (episodes % 2 == 1),
    }


def transitions(buffer):
    rows = slice(buffer.size())
    columns = (
        buffer.observations[rows],
        buffer.actions[rows],
        buffer.rewards[rows, :, None],
        (buffer.dones - buffer.timeouts)[rows, :, None],
    )
    return {tuple(row) for row in np.concatenate(columns, axis=-1).reshape(-1, 7).tolist()}


@pytest.mark.parametrize("n_envs", [1, 4])
@pytest.mark.parametrize("kwargs", [{"n_steps": 3}, {"replay_buffer_class": ReplayBuffer}], ids=["own", "sb3's"])
def test_every_row_arrives_scaled_and_without_a_density(n_envs, kwargs):
    model, data = small(counting_envs(n_envs), gamma=0.5, **kwargs), log()
    model.add_transitions(**data)
    buffer = model.replay_buffer
    assert transitions(buffer) == {
        (*o, 1, -0.5, r, t) for o, r, t in zip(data["observations"], data["rewards"], data["terminations"], strict=True)
    }
    assert np.isnan(buffer.importance_ratios[: buffer.size()]).all()
    if "n_steps" in kwargs:
        assert_returns_are_true(buffer, 3, 0.5)


def test_train_needs_no_other_set_up_and_learn_no_new_warm_up():
    model = small(gamma=0.0, learning_rate=0.01, learning_starts="auto")
    model.add_transitions(**log())
    model.train(150, 16)
    assert model.critic(th.tensor([[0.0, 1, 1], [0, 1, 3]]), th.tensor([[1, -0.5]] * 2))[0][:, 0].tolist() == pytest.approx(
        [2, 4], abs=0.3
    )
    untrained = small(learning_starts="auto")
    untrained.add_transitions(**log())
    assert (model.learn(40)._n_updates, untrained.learn(40)._n_updates) == (190, 40)


def changed(name, row, value):
    array = log()[name].astype(float)
    array[row] = value
    return {name: array}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (changed("rewards", 3, np.nan), "rewards has a non-finite value .* at row 3"),
        (changed("next_observations", 7, np.inf), "next_observations has a non-finite value .* at row 7"),
        (changed("actions", 22, 2.01), "actions has .* at row 22, which is outside"),
        (changed("truncations", 1, 0.5), "truncations has 0.5 at row 1"),
        ({"actions": np.zeros((23, 3))}, r"actions must have the shape \(23, 2\)"),
        ({"observations": np.zeros((22, 3))}, r"observations must have the shape \(23, 3\)"),
        ({"terminations": ["no"] * 23}, "terminations must be an array of numbers"),
        (log(401), "Raise buffer_size"),
    ],
)
def test_bad_data_is_named_and_nothing_is_added(change, message):
    model = small()
    with pytest.raises(ValueError, match=message):
        model.add_transitions(**log() | change)
    assert model.replay_buffer.size() == 0


def test_dicts_images_and_discrete_actions():
    space = spaces.Dict(image=spaces.Box(0, 255, (36, 37, 3), np.uint8), gear=spaces.Discrete(3))
    model = small(SpaceEnv(space, spaces.Discrete(2, start=4)), policy="MultiInputPolicy")
    observations = {"image": np.random.randint(256, size=(2, 36, 37, 3)), "gear": [0, 2]}
    with pytest.raises(ValueError, match="actions has 6 at row 1"):
        model.add_transitions(observations, [4, 6], [0, 1], observations, [0, 1], [0, 0])
    model.add_transitions(observations, [4, 5], [0, 1], observations, [0, 1], [0, 0])
    np.testing.assert_array_equal(model.replay_buffer.observations["image"][1, 0, 2], observations["image"][1, :, :, 2])
    model.train(3, 4)
    assert model._n_updates == 3


def test_a_masked_env_needs_the_masks_too():
    model, data = small(MaskedEnv()), log() | {"actions": np.ones(23)}
    with pytest.raises(ValueError, match="action_masks must have the shape"):
        model.add_transitions(**data)
    masks = {f"{when}action_masks": np.arange(3) != data[f"{when}observations"][:, 2:] % 3 for when in ("", "next_")}
    model.add_transitions(**data, **masks)
    observations, found = model._sampler.batch(1, 100, 0.9, model._stream).next_observations
    assert th.equal(found, th.arange(3) != observations[:, 2:] % 3)


@pytest.mark.parametrize("algorithm", ALGORITHMS[:2])
@pytest.mark.parametrize(("saved_envs", "n_envs"), [(3, 1), (1, 4), (2, 3)])
def test_a_buffer_loads_into_a_model_with_another_number_of_envs(algorithm, saved_envs, n_envs):
    source = small(counting_envs(saved_envs, terminates=True), algorithm, buffer_size=30).learn(42)
    source.save_replay_buffer("buffer")
    model = small(counting_envs(n_envs), algorithm, n_steps=2, gamma=0.5)
    model.load_replay_buffer("buffer")
    assert transitions(model.replay_buffer) == transitions(source.replay_buffer)
    assert_returns_are_true(model.replay_buffer, 2, 0.5)
    if algorithm is ALGORITHMS[0]:
        assert set(model.replay_buffer.importance_ratios[: model.replay_buffer.size()].flat) == set(
            source.replay_buffer.importance_ratios.flat
        )
    assert model.learn(12 * n_envs)._n_updates > 0


def test_so_does_one_with_a_single_array_of_observations():
    small(counting_envs(2), **LEAN).learn(30).save_replay_buffer("buffer")
    model = small(CountingEnv(), gamma=0.5, **LEAN)
    model.load_replay_buffer("buffer")
    assert_returns_are_true(model.replay_buffer, 1, 0.5)


def test_and_hers():
    def her(n_envs):
        env = DummyVecEnv([lambda: BitFlippingEnv(4, continuous=True, max_steps=4)] * n_envs)
        return small(env, policy="MultiInputPolicy", replay_buffer_class=HerReplayBuffer)

    her(2).learn(42).save_replay_buffer("buffer")
    model = her(3)
    model.load_replay_buffer("buffer")
    lengths = model.replay_buffer.ep_length[:14]
    assert lengths.min() >= 1 and lengths.max() == 4
