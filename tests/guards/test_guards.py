import random

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from sb3_aisac import AISAC, DivergenceError, GradientVarianceCallback
from sb3_aisac.guards.snapshots import all_finite
from tests.helpers import ALGORITHMS, CountingEnv, OnStep, assert_same, counting_envs, small, weights

every_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)


def assert_rows_really_happened(buffer):
    rows = slice(buffer.size())
    np.testing.assert_array_equal(buffer.next_observations[rows], buffer.observations[rows] + [0, 0, 1])
    np.testing.assert_array_equal(buffer.rewards[rows], buffer.next_observations[rows, :, 2])


@every_algorithm
@pytest.mark.parametrize(
    ("fault", "what"),
    [
        ((12, "reward", np.nan), r"reward \(nan\)"),
        ((12, "reward", -np.inf), r"reward \(-inf\)"),
        ((12, "observation", np.inf), r"observation \(inf\)"),
        ((14, "observation", np.nan), r"final observation \(nan\)"),
    ],
)
def test_a_non_finite_last_step_is_named_and_changes_nothing(algorithm, fault, what):
    step = 2 * fault[0]
    model = small(DummyVecEnv([CountingEnv, lambda: CountingEnv(fault=fault)]), algorithm).learn(step - 2)
    before = weights(model.policy)
    with pytest.raises(ValueError, match=f"{what} at step {step}, env index 1") as caught:
        model.learn(2, reset_num_timesteps=False)
    assert not isinstance(caught.value, DivergenceError)
    assert th.equal(weights(model.policy), before)
    assert model.replay_buffer.size() == fault[0] - 1
    assert_rows_really_happened(model.learn(6, reset_num_timesteps=False).replay_buffer)


@pytest.mark.parametrize("part", ["reward", "observation"])
def test_vec_normalize_does_not_hide_which_env_failed(part):
    env = VecNormalize(DummyVecEnv([CountingEnv, lambda: CountingEnv(fault=(6, part, np.nan))]))
    model = small(env)
    with pytest.raises(ValueError, match=f"{part} .* at step 12, env index 1"):
        model.learn(20)
    assert env.obs_rms.mean[2] == pytest.approx(2.5, abs=1e-3)
    assert model.learn(10, reset_num_timesteps=False)._n_updates == 6


def test_a_non_finite_first_observation():
    with pytest.raises(ValueError, match=r"observation \(nan\) at step 0, env index 0"):
        small(CountingEnv(env_id=np.nan)).learn(5)


@every_algorithm
def test_predict_refuses_a_non_finite_observation(algorithm):
    with pytest.raises(ValueError, match="non-finite observation"):
        small(algorithm=algorithm).predict(np.array([0, np.inf, 0]))


@every_algorithm
@pytest.mark.parametrize("n_steps", [2, 30], ids=["on the last step", "midway"])
def test_divergence_raises_and_restores_the_last_finite_weights(algorithm, n_steps):
    model = small(algorithm=algorithm).learn(20)
    before = weights(model.policy)
    model.lr_schedule = lambda _: 1e30
    with pytest.raises(DivergenceError, match="diverged"):
        model.learn(n_steps, reset_num_timesteps=False)
    assert issubclass(DivergenceError, ValueError)
    assert th.equal(weights(model.policy), before) and all_finite(model.get_parameters())
    assert np.isfinite(model.replay_buffer.actions).all()


@pytest.mark.parametrize("behavior", ["active", "target"])
def test_divergence_with_discrete_actions(behavior):
    model = small(CountingEnv(action_space=spaces.Discrete(3)), learning_rate=1e30, behavior=behavior)
    with pytest.raises(DivergenceError):
        model.learn(40)
    assert all_finite(model.get_parameters())


def test_divergence_loses_only_the_steps_since_the_last_snapshot(monkeypatch):
    monkeypatch.setattr("sb3_aisac.guards.guarded.SNAPSHOT_INTERVAL", 10)
    model = small(learning_rate=lambda remaining: 1e-3 if remaining > 0.75 else 1e30)
    with pytest.raises(DivergenceError, match="weights of step 20"):
        model.learn(100)
    assert th.equal(weights(model.policy), weights(small(learning_rate=1e-3).learn(20).policy))


@every_algorithm
@pytest.mark.parametrize("stop", [3, 10, 12])
def test_stopping_from_a_callback_keeps_that_step(algorithm, stop):
    model = small(counting_envs(2), algorithm).learn(40, OnStep(lambda model: model.num_timesteps < stop))
    model.learn(20, reset_num_timesteps=False)
    assert model.replay_buffer.size() * 2 == model.num_timesteps
    assert model._episode_num == model.replay_buffer.dones.sum()
    assert_rows_really_happened(model.replay_buffer)


@every_algorithm
def test_continuing_after_ctrl_c_stores_only_true_transitions(algorithm):
    def interrupt(model):
        if model.num_timesteps == 10:
            raise KeyboardInterrupt

    model = small(algorithm=algorithm)
    with pytest.raises(KeyboardInterrupt):
        model.learn(20, OnStep(interrupt))
    assert_rows_really_happened(model.learn(10, reset_num_timesteps=False).replay_buffer)


@every_algorithm
def test_logging_evaluation_and_diagnostics_leave_the_run_alone(algorithm):
    quiet = small(algorithm=algorithm).learn(20, log_interval=None).learn(10, reset_num_timesteps=False)

    def meddle(model):
        if model.num_timesteps % 10 == 0:
            evaluate_policy(model, Monitor(CountingEnv()), 1, deterministic=False)
            model.save("checkpoint")
            algorithm.load("checkpoint")
            np.random.rand(), random.random()

    noisy = small(algorithm=algorithm, verbose=1, tensorboard_log="board")
    small(seed=5).learn(10)
    noisy.learn(20, [OnStep(meddle), GradientVarianceCallback(10, 4, 4)], log_interval=1, progress_bar=True)
    meddle(noisy)
    noisy.learn(10, reset_num_timesteps=False)
    assert_same(noisy.get_parameters(), quiet.get_parameters())
    assert not th.equal(weights(small(algorithm=algorithm, seed=1).learn(30).policy), weights(quiet.policy))


def test_unseeded_models_do_not_share_their_randomness():
    first, second = small(seed=None), small(seed=None)
    assert not np.array_equal(first.learn(5).replay_buffer.actions, second.learn(5).replay_buffer.actions)


def test_reseeding_a_model_changes_its_run():
    model = small()
    model.set_random_seed(7)
    assert not np.array_equal(model.learn(5).replay_buffer.actions, small().learn(5).replay_buffer.actions)


@every_algorithm
@pytest.mark.parametrize(
    "space",
    [spaces.Box(-np.inf, 1, (1,)), spaces.Box(-3e38, 3e38, (1,)), spaces.Box(0, 5, (1,), dtype=np.int64)],
    ids=["infinite", "overflowing", "integer"],
)
def test_bounds_that_cannot_be_scaled(algorithm, space):
    with pytest.raises(ValueError, match="action bounds cannot be scaled"):
        small(CountingEnv(action_space=space), algorithm)


@every_algorithm
def test_a_dimension_with_equal_bounds_is_held(algorithm):
    env = CountingEnv(action_space=spaces.Box(np.float32([0.1, -1]), np.float32([0.1, 1])))
    model = small(env, algorithm).learn(30)
    actions = np.array([*env.actions, model.predict(np.zeros(3))[0]])
    assert (actions[:, 0] == np.float32(0.1)).all() and actions[:, 1].std() > 0.1


def test_frame_stacking_outside_vec_normalize_gets_its_fix():
    with pytest.raises(ValueError, match=r"VecNormalize\(VecFrameStack"):
        AISAC("MlpPolicy", VecFrameStack(VecNormalize(counting_envs(1)), 2)).learn(5)


class ReusingVecEnv(DummyVecEnv):
    def _obs_from_buf(self):
        return self.buf_obs[None]

    def step_async(self, actions):
        super().step_async(actions.copy())
        actions[:] = 9

    def step_wait(self):
        observations, _, _, infos = super().step_wait()
        return observations, self.buf_rews, self.buf_dones, infos


class ReusingEnv(CountingEnv):
    def observe(self):
        array = vars(self).setdefault("array", np.zeros(3, np.float32))
        array[:] = super().observe()
        return array


@every_algorithm
@pytest.mark.parametrize("make_env", [lambda: ReusingVecEnv([CountingEnv]), ReusingEnv], ids=["vector env", "env"])
def test_what_is_stored_is_what_happened_when_the_env_reuses_its_arrays(algorithm, make_env):
    kwargs = {"advantage": "gae"} if algorithm is AISAC else {}
    model, honest = (small(env, algorithm, **kwargs).learn(30) for env in (make_env(), CountingEnv()))
    assert_rows_really_happened(model.replay_buffer)
    assert_same(model.get_parameters(), honest.get_parameters())
