import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from hypothesis import example, given
from hypothesis import strategies as st
from stable_baselines3 import SAC, HerReplayBuffer
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack, VecNormalize

from sb3_aisac import AISAC
from tests.helpers import ALGORITHMS, CountingEnv, SpaceEnv, counting_envs, small, take_collected, weights

IMAGE = spaces.Box(0, 255, (36, 36, 1), np.uint8)
SIMPLE_SPACES = [
    spaces.Box(-1, 1, (3,)),
    spaces.Box(-1e6, 1e6, (2, 2), np.float64),
    spaces.Box(0, 9, (2,), np.int64),
    spaces.Box(0, 1, (2,), np.bool_),
    spaces.Box(-1, 1, (2,), np.float16),
    spaces.Discrete(4),
    spaces.MultiDiscrete([2, 3]),
    spaces.MultiBinary(3),
    spaces.MultiBinary((2, 2)),
]
observation_spaces = st.sampled_from(SIMPLE_SPACES) | st.dictionaries(
    st.sampled_from("abc"), st.sampled_from([*SIMPLE_SPACES, IMAGE]), min_size=1
).map(spaces.Dict)


@st.composite
def boxes(draw):
    dtype = draw(st.sampled_from([np.float32, np.float64]))
    shape = draw(st.sampled_from([(1,), (3,), (2, 2), (1, 2, 1)]))
    size = 2 * int(np.prod(shape))
    ends = np.sort(
        np.array(draw(st.lists(st.floats(-1e30, 1e30), min_size=size, max_size=size)), dtype).reshape(2, *shape), axis=0
    )
    return spaces.Box(*ends, dtype=dtype)


def assert_trains_saves_and_predicts(observation_space, action_space, n_envs, policy="MlpPolicy", **kwargs):
    env = DummyVecEnv([lambda: SpaceEnv(observation_space, action_space)] * n_envs)
    model = small(env, policy="MultiInputPolicy" if isinstance(observation_space, spaces.Dict) else policy, **kwargs)
    before = weights(model.actor)
    model.learn(8 + 4 * n_envs).save("model")
    assert not th.equal(weights(model.actor), before)
    observation = observation_space.sample()
    action = model.predict(observation, deterministic=True)[0]
    assert action_space.contains(action)
    np.testing.assert_array_equal(type(model).load("model").predict(observation, deterministic=True)[0], action)


@given(
    observation_spaces, boxes() | st.builds(spaces.Discrete, st.integers(2, 4), start=st.integers(-2, 2)), st.integers(1, 3)
)
def test_any_spaces_and_any_number_of_envs(observation_space, action_space, n_envs):
    assert_trains_saves_and_predicts(observation_space, action_space, n_envs)


@pytest.mark.parametrize("observation_space", [*SIMPLE_SPACES, spaces.Dict(a=spaces.Discrete(4), b=IMAGE)], ids=str)
def test_every_observation_space_with_the_costliest_options(observation_space):
    assert_trains_saves_and_predicts(
        observation_space, spaces.Box(-1, 1, (2,)), 2, behavior_objective="parameter", advantage="gae"
    )


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_images(algorithm):
    assert_trains_saves_and_predicts(IMAGE, spaces.Box(-1, 3, (2, 1)), 2, "CnnPolicy", algorithm=algorithm)


@given(boxes(), st.sampled_from([-50.0, 50.0]))
@example(spaces.Box(np.float32([-0.1]), np.float32([0.3])), 50.0)
def test_a_saturated_action_is_on_its_bound_and_never_beyond(space, mean):
    env = CountingEnv(action_space=space)
    model = small(env, learning_starts=0, gradient_steps=0)
    model.actor.mu.bias.data.fill_(mean)
    model.learn(2)
    for action in (*env.actions, model.predict(np.zeros(3))[0]):
        assert space.contains(action)
        assert (np.abs(action - (space.high if mean > 0 else space.low)) <= 1e-6 * (space.high - space.low)).all()


def test_subprocess_envs_give_the_same_run():
    env = SubprocVecEnv([lambda i=i: CountingEnv(i, 5 + i) for i in range(2)], start_method="fork")
    assert th.equal(weights(small(env).learn(24).policy), weights(small(counting_envs(2)).learn(24).policy))
    env.close()


def test_vec_normalize_and_frame_stacking():
    env = VecNormalize(VecFrameStack(counting_envs(2), 2))
    model = small(env, gradient_steps=0, learning_starts=0).learn(20)
    assert model.replay_buffer.observations[2, 1].tolist() == [1, 1, 1, 1, 1, 2]
    collected = take_collected(model)
    np.testing.assert_allclose(
        collected.observations[:20], env.normalize_obs(model.replay_buffer.observations[:10]).reshape(20, 6)
    )
    model.gradient_steps = 1
    assert model.learn(20)._n_updates == 10


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_her_relabels_saves_and_resumes(algorithm):
    def her(algorithm):
        env = DummyVecEnv([lambda: BitFlippingEnv(4, continuous=True, max_steps=4)] * 2)
        return small(env, algorithm, "MultiInputPolicy", replay_buffer_class=HerReplayBuffer)

    model = her(algorithm).learn(42)
    buffer = model.replay_buffer
    assert isinstance(buffer, HerReplayBuffer)
    assert buffer.sample(500).rewards.mean() > buffer.rewards[: buffer.size()].mean() + 0.2
    model.save("model")
    model.save_replay_buffer("ours")
    her(SAC).learn(42).save_replay_buffer("sacs")
    for name in ("ours", "sacs"):
        loaded = algorithm.load("model", model.get_env())
        loaded.load_replay_buffer(name)
        assert loaded.learn(10, reset_num_timesteps=False)._n_updates == model._n_updates + 5
        if algorithm is AISAC:
            assert np.isnan(loaded.replay_buffer.behavior_log_probs[:21]).all() == (name == "sacs")

    small(model.get_env(), SAC, "MultiInputPolicy").save_replay_buffer("plain")
    with pytest.raises(ValueError, match="not a HerReplayBuffer"):
        model.load_replay_buffer("plain")


@pytest.mark.parametrize("algorithm", [AISAC, ALGORITHMS[1]])
@pytest.mark.parametrize(
    "space",
    [
        *(spaces.Text(3), spaces.Sequence(spaces.Discrete(2)), spaces.Tuple([spaces.Discrete(2)]), spaces.Dict()),
        *(spaces.Discrete(3, start=1), spaces.MultiDiscrete([2, 2], start=[0, -1]), spaces.MultiDiscrete([[2, 2], [2, 2]])),
        *(spaces.Box(0, 1, ()), spaces.Box(0, 1, (0,)), spaces.Dict(a=spaces.Dict(b=IMAGE))),
        *(spaces.Dict({key: spaces.Discrete(2)}) for key in ("arm.angle", "keys")),
    ],
    ids=str,
)
def test_other_observation_spaces_are_refused_by_name(algorithm, space):
    with pytest.raises(ValueError, match=r"^The observation space is not supported"):
        small(SpaceEnv(space), algorithm, "MultiInputPolicy")


@pytest.mark.parametrize(
    "space",
    [spaces.Discrete(3, dtype=np.int8), spaces.Box(-1, 1, (2,), np.float64), spaces.Box(-1, 1, (2,), np.float16)],
    ids=str,
)
def test_actions_have_the_spaces_dtype(space):
    env = CountingEnv(action_space=space)
    predicted = small(env).learn(20).predict(np.zeros(3))[0]
    assert {action.dtype for action in (*env.actions, predicted)} == {space.dtype}


def test_a_gymnasium_vector_env_gets_its_fix():
    with pytest.raises(ValueError, match="make_vec_env"):
        small(gym.make_vec("Pendulum-v1", 2))
