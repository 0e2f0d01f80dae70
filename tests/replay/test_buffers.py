import numpy as np
import pytest
import torch as th
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3 import SAC
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.noise import NormalActionNoise

from sb3_aisac import ActiveSAC
from sb3_aisac.networks.nests import leaves
from sb3_aisac.replay.sampling import DeviceCopy
from tests.helpers import CountingEnv, assert_same, counting_envs, every_device, small

LEAN = {"optimize_memory_usage": True, "replay_buffer_kwargs": {"handle_timeout_termination": False}}


def add_by_hand(buffer, step, reward=1.0):
    observation = np.array([[9, 9, step]], dtype=np.float32)
    buffer.add(observation, observation + np.array([0, 0, 1]), np.zeros((1, 2)), np.array([reward]), np.array([False]), [{}])


def assert_returns_are_true(buffer, n_steps, gamma):
    """Check sampled returns against CountingEnv's arithmetic, and return the samples with their lengths."""
    batch = buffer.sample(600)
    first, last = batch.observations.numpy(), batch.next_observations.numpy()
    # With one array of observations, an ended episode's last one is gone.
    kept = (batch.dones[:, 0].numpy() == 0) | (not buffer.optimize_memory_usage)
    lengths = np.round(np.log(batch.discounts[:, 0].numpy()) / np.log(gamma)).astype(int)
    np.testing.assert_array_equal(last[kept], (first + lengths[:, None] * [0, 0, 1])[kept])
    expected = [sum(gamma**k * (start + k + 1) for k in range(n)) for start, n in zip(first[:, 2], lengths, strict=True)]
    np.testing.assert_allclose(batch.rewards[:, 0], expected, rtol=1e-5)
    assert lengths.max() == n_steps
    return batch, lengths


@given(st.integers(1, 3), st.integers(1, 4), st.sampled_from([30, 400]), st.booleans(), st.booleans())
def test_returns_never_cross_an_episode_a_reset_or_the_write_position(n_envs, n_steps, size, terminates, lean):
    env = counting_envs(n_envs, terminates=terminates)
    model = small(env, n_steps=n_steps, gamma=0.5, buffer_size=size, gradient_steps=0, **(LEAN if lean else {}))
    model.learn(17 * n_envs).learn(8 * n_envs)
    batch, _ = assert_returns_are_true(model.replay_buffer, n_steps, 0.5)
    if not lean:
        at_the_end = batch.next_observations[:, 2] == 5 + batch.observations[:, 0]
        assert th.equal(batch.dones[:, 0].bool(), at_the_end & terminates)


def test_a_reset_to_the_very_same_observation_still_ends_the_return():
    env = CountingEnv(length=100)
    env.observe = lambda: np.zeros(3, dtype=np.float32)
    buffer = small(env, gradient_steps=0).learn(3).learn(3).replay_buffer
    assert buffer.continues[:6, 0].tolist() == [True, True, False, True, True, False]


def test_the_active_variants_returns_do_not_cross_a_reset_either():
    model = small(algorithm=ActiveSAC, n_steps=3, gamma=0.5, gradient_steps=0).learn(10).learn(10)
    assert_returns_are_true(model.replay_buffer, 3, 0.5)


def test_rows_added_by_hand_chain_only_when_they_follow_one_another():
    buffer = small().replay_buffer
    for step in (0, 1, 2, 7, 4, 5):
        add_by_hand(buffer, step)
    assert buffer.continues[:6, 0].tolist() == [True, True, False, False, True, False]


def test_a_row_added_by_hand_does_not_inherit_a_density():
    model = small(buffer_size=10, gradient_steps=0).learn(20)
    add_by_hand(model.replay_buffer, 0)
    for column in ("raw_actions", "behavior_log_probs", "importance_ratios"):
        assert np.isnan(getattr(model.replay_buffer, column)[0]).all()
        assert np.isfinite(getattr(model.replay_buffer, column)[1:]).all()


class WrappingBuffer(ReplayBuffer):
    """Its own arrays stay empty."""

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.inner, self.batch_sizes = ReplayBuffer(*args, **kwargs), set()

    def add(self, *args, **kwargs):
        self.inner.add(*args, **kwargs)
        self.pos, self.full = self.inner.pos, self.inner.full

    def sample(self, batch_size, env=None):
        self.batch_sizes.add(batch_size)
        return self.inner.sample(batch_size, env)


@pytest.mark.parametrize("advantage", ["baseline", "gae"])
def test_a_buffer_that_wraps_another_keeps_its_class_and_gets_the_densities(advantage):
    model, shown = small(replay_buffer_class=WrappingBuffer, buffer_size=20, advantage=advantage, gradient_steps="auto"), []
    model.actor.features_extractor.register_forward_pre_hook(lambda _, inputs: shown.append(inputs[0]))
    buffer = model.learn(30).replay_buffer
    assert type(buffer) is WrappingBuffer and 8 in buffer.batch_sizes and 24 not in buffer.batch_sizes
    assert model._n_updates == 21 and th.cat(shown).any(-1).all()
    np.testing.assert_allclose(np.tanh(buffer.raw_actions), buffer.inner.actions, atol=1e-6)
    add_by_hand(buffer, 0)
    assert np.isnan(model.learn(2).replay_buffer.importance_ratios[:, 0]).nonzero()[0].tolist() == [10]


def test_sb3s_plain_class_samples_as_it_does_for_sac():
    buffer = small(CountingEnv(length=2), replay_buffer_class=ReplayBuffer).learn(100).replay_buffer
    batch = buffer.sample(20_000)
    assert type(buffer) is ReplayBuffer and batch.discounts is None
    assert batch.observations[:, 1].mean().item() == pytest.approx(25.5, abs=0.5)


@every_device
@pytest.mark.parametrize("kwargs", [{}, LEAN], ids=["two arrays", "one array"])
def test_a_copy_on_the_device_follows_the_buffer(device, kwargs):
    model = small(counting_envs(2), buffer_size=20, gradient_steps=0, device=device, **kwargs).learn(6)
    buffer, copy = model.replay_buffer, DeviceCopy(model.replay_buffer)
    for n_steps in (2, 14, 50):
        model.learn(n_steps, reset_num_timesteps=False)
        batches = [buffer.draw(200, None, np.random.default_rng(0), source=source) for source in (None, copy.refreshed())]
        assert_same(*map(leaves, batches))


def test_a_non_finite_row_is_refused():
    buffer = small().replay_buffer
    with pytest.raises(ValueError, match="non-finite reward"):
        add_by_hand(buffer, 0, reward=np.nan)
    assert buffer.size() == 0


def test_rows_added_by_hand_train_the_critic_to_their_value():
    model = small(gamma=0.0, learning_starts=0, learning_rate=0.01)
    for step in range(20):
        add_by_hand(model.replay_buffer, step, reward=3.0)
    model.learn(0).train(gradient_steps=150, batch_size=16)
    for q_value in model.critic(th.tensor([[9.0, 9.0, 10.0]]), th.zeros(1, 2)):
        assert q_value.item() == pytest.approx(3, abs=0.3)


@pytest.mark.parametrize("by", ["file", "assignment"])
@pytest.mark.parametrize("sac_n_steps", [1, 2])
def test_a_sac_buffer_warm_starts_training(by, sac_n_steps):
    sac = small(algorithm=SAC, n_steps=sac_n_steps, gradient_steps=0).learn(10).learn(20)
    model = small(CountingEnv(env_id=1), n_steps=3, gamma=0.5, learning_starts=0)
    if by == "file":
        sac.save_replay_buffer("buffer")
        model.load_replay_buffer("buffer")
    else:
        model.replay_buffer = sac.replay_buffer
    model.learn(10)
    log_probs = model.replay_buffer.behavior_log_probs[:40, 0]
    assert np.isnan(log_probs[:30]).all() and np.isfinite(log_probs[30:]).all()
    assert model._n_updates == 10
    assert_returns_are_true(model.replay_buffer, 3, 0.5)
    assert sac.replay_buffer.size() == 30 and type(sac.replay_buffer) is sac.replay_buffer_class


def test_sb3s_n_step_class_keeps_its_meaning():
    model = small(replay_buffer_class=NStepReplayBuffer, replay_buffer_kwargs={"n_steps": 4, "gamma": 0.5}, gamma=0.5)
    assert_returns_are_true(model.learn(20).replay_buffer, 4, 0.5)


def test_noisy_actions_have_no_density():
    model = small(action_noise=NormalActionNoise(np.full(2, 5.0), np.zeros(2))).learn(20)
    assert (model.replay_buffer.actions[:20] == 1).all()
    assert np.isnan(model.replay_buffer.behavior_log_probs[:20]).all()


@pytest.mark.parametrize(("length", "horizon"), [(100, 1100), (10, 200), (2, 120)])
def test_recent_rows_are_replayed_more_once_episodes_are_many(length, horizon):
    buffer = small(CountingEnv(length=length), n_steps=1, gradient_steps=0).learn(100).replay_buffer
    _, episodes, steps = buffer.sample(100_000).observations.T.numpy()
    ages = 99 - ((episodes - 1) * length + steps).astype(int)
    chances = (1 - (np.arange(100) + 0.5) / horizon) ** 2
    np.testing.assert_allclose(np.bincount(ages).cumsum() / len(ages), chances.cumsum() / chances.sum(), atol=0.005)


def test_latest_means_only_the_newest_rows():
    buffer = small(CountingEnv(length=1000), n_steps=1, gradient_steps=0).learn(100).replay_buffer
    assert buffer.draw(200, None, np.random.default_rng(0), latest=4).observations[:, 2].unique().tolist() == [96, 97, 98, 99]


def test_a_row_costs_at_most_the_action_and_three_floats_more_than_sacs():
    def row_bytes(model):
        return sum(value.nbytes for value in vars(model.replay_buffer).values() if isinstance(value, np.ndarray)) / 400

    assert row_bytes(small()) - row_bytes(small(algorithm=SAC)) <= 4 * (2 + 3)


def test_an_assigned_buffer_of_the_users_own_class_stays_live():
    model = small()
    model.replay_buffer = buffer = WrappingBuffer(50, model.observation_space, model.action_space, "cpu")
    assert model.learn(20).replay_buffer is buffer and buffer.inner.size() == 20
