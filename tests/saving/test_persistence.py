import io
import os
import pickle
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import SAC

from sb3_aisac import AISAC, ActiveSAC, DivergenceError
from sb3_aisac.guards.snapshots import torch_state
from sb3_aisac.saving import files
from tests.helpers import ALGORITHMS, CountingEnv, MaskedEnv, SpaceEnv, assert_same, python, small, weights

every_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)


class CtrlC:
    def __reduce__(self):
        raise KeyboardInterrupt


@every_algorithm
@pytest.mark.parametrize(("obstacle", "error"), [(threading.Lock(), TypeError), (CtrlC(), KeyboardInterrupt)])
def test_a_failed_save_leaves_the_previous_files_whole(algorithm, obstacle, error):
    model = small(algorithm=algorithm).learn(10)
    model.save("run/model")
    model.save_replay_buffer("run/buffer")
    before = {path.name: path.read_bytes() for path in Path("run").iterdir()}
    model.obstacle = model.replay_buffer.obstacle = obstacle
    with pytest.raises(error):
        model.save("run/model")
    with pytest.raises(error):
        model.save_replay_buffer("run/buffer")
    assert before.keys() == {"model.zip", "buffer.pkl"}
    assert {path.name: path.read_bytes() for path in Path("run").iterdir()} == before


def test_non_finite_weights_are_never_written():
    model = small()
    model.actor.mu.bias.data[0] = np.nan
    with pytest.raises(DivergenceError):
        model.save("model")
    assert not Path("model.zip").exists()


def test_saving_follows_a_link_and_keeps_the_files_mode():
    small().save("real.zip")
    Path("real.zip").chmod(0o640)
    Path("link.zip").symlink_to("real.zip")
    small(gamma=0.5).save("link.zip")
    assert AISAC.load("real.zip").gamma == 0.5 and Path("real.zip").stat().st_mode & 0o777 == 0o640


@every_algorithm
def test_loading_restores_every_weight_optimiser_and_statistic(algorithm):
    model, stream = small(algorithm=algorithm).learn(30), io.BytesIO()
    model.save(stream)
    loaded = algorithm.load(stream, CountingEnv())
    assert_same(torch_state(loaded), torch_state(model))
    assert any("behavior_head.optimizer" in name and state["state"] for name, state in loaded.get_parameters().items())
    assert loaded.learn(20, reset_num_timesteps=False)._n_updates > model._n_updates


@pytest.mark.parametrize("action_space", [None, spaces.Discrete(3)])
@pytest.mark.parametrize("ent_coef", ["auto", 0.2])
@pytest.mark.parametrize("n_steps", [5, 29, 30], ids=["in the warm-up", "at an actor update", "between two"])
@pytest.mark.parametrize("gradient_steps", ["auto", 1])
def test_a_resumed_run_goes_on_exactly_as_the_original(action_space, ent_coef, n_steps, gradient_steps):
    model = small(CountingEnv(action_space=action_space), ent_coef=ent_coef, gradient_steps=gradient_steps).learn(n_steps)
    model.save("model")
    model.save_replay_buffer("buffer")
    loaded = AISAC.load("model")
    loaded.load_replay_buffer("buffer")
    for each in (model, loaded):
        each.set_env(CountingEnv(action_space=action_space))
        each.learn(100, reset_num_timesteps=False)
    assert_same(torch_state(loaded), torch_state(model))


@pytest.mark.parametrize(("n_steps", "n_collected_first"), [(300, 60), (160, 40)], ids=["learning_starts", "a quarter"])
def test_resumed_without_its_buffer_a_model_collects_before_it_updates(n_steps, n_collected_first):
    model = small(learning_starts=60).learn(100)
    model.save("model")
    loaded = AISAC.load("model", CountingEnv()).learn(n_steps, reset_num_timesteps=False)
    assert loaded._n_updates == model._n_updates + n_steps - n_collected_first + 1


def test_arguments_given_at_load_reach_the_buffer_and_the_policy():
    model = small().learn(20)
    model.save("model")
    model.save_replay_buffer("buffer")
    loaded = AISAC.load("model", gamma=0.5, n_steps=2, defensive_coef=0.7, acting_share=1)
    loaded.load_replay_buffer("buffer")
    assert loaded.replay_buffer.sample(100).discounts.unique().tolist() == [0.25, 0.5]
    assert loaded.policy.get_behavior_distribution(th.zeros(1, 3)).defensive_coef == 0.7
    with pytest.raises(ValueError, match="ent_coef"):
        AISAC.load("model", ent_coef=0.1)


def test_a_fixed_entropy_coefficient_can_be_changed_at_load():
    small(ent_coef=0.5).learn(10).save("model")
    assert AISAC.load("model", ent_coef=0.25).ent_coef_tensor.item() == 0.25


@pytest.mark.parametrize("part", ["policy", "actor"])
def test_the_policy_and_the_actor_load_alone(part):
    model = small(defensive_coef=0.3).learn(30)
    original, observations = getattr(model, part), 5 * np.random.rand(6, 3)
    assert original.state_dict()[f"{'actor.' * (part == 'policy')}latent_pi.0.input_scale.centre"][2] > 1
    original.save("alone.pt")
    loaded = type(original).load("alone.pt")
    np.testing.assert_array_equal(
        loaded.predict(observations, deterministic=True)[0], model.predict(observations, deterministic=True)[0]
    )
    if part == "policy":
        inputs = th.tensor(observations), th.randn(6, 2)
        assert th.equal(*(each.get_behavior_distribution(inputs[0]).log_prob(inputs[1]) for each in (loaded, original)))


@every_algorithm
def test_bad_checkpoints_are_named_and_change_nothing(algorithm, monkeypatch):
    model = small(algorithm=algorithm)
    model.save("good")
    Path("truncated.zip").write_bytes(Path("good.zip").read_bytes()[:-500])
    small(algorithm=SAC).save("sac")
    small(algorithm=ActiveSAC if algorithm is AISAC else AISAC).save("sibling")
    with monkeypatch.context() as patch:
        patch.setattr(files, "FORMAT_VERSION", files.FORMAT_VERSION + 1)
        model.save("newer")
    before = weights(model.policy)
    for name, message in (
        ("truncated", "truncated"),
        ("sac", "another algorithm"),
        ("sibling", "another algorithm"),
        ("newer", "newer than"),
    ):
        for load in (algorithm.load, model.set_parameters):
            with pytest.raises(ValueError, match=f"^{name} .*{message}"):
                load(name)
    small(algorithm=algorithm, seed=1, policy_kwargs={"net_arch": {"pi": [8], "qf": [9]}}).save("wider")
    with pytest.raises(RuntimeError, match="size mismatch"):
        model.set_parameters("wider")
    assert th.equal(weights(model.policy), before)


@every_algorithm
def test_bad_buffers_are_named_and_the_old_one_stays(algorithm, monkeypatch):
    model = small(algorithm=algorithm).learn(5)
    buffer = model.replay_buffer
    model.save_replay_buffer("good")
    Path("truncated.pkl").write_bytes(Path("good.pkl").read_bytes()[:-500])
    Path("list.pkl").write_bytes(pickle.dumps([]))
    small(SpaceEnv(spaces.Box(0, 1, (4,)))).save_replay_buffer("observations")
    small(CountingEnv(action_space=spaces.Box(-1, 1, (2,)))).save_replay_buffer("actions")
    small(CountingEnv(fault=(3, "reward", np.nan)), SAC).learn(5).save_replay_buffer("nan")
    with monkeypatch.context() as patch:
        patch.setattr(files, "FORMAT_VERSION", files.FORMAT_VERSION + 1)
        model.save_replay_buffer("newer")
    for name, message in (
        ("truncated", "truncated"),
        ("list", "not a replay buffer"),
        ("observations", "does not fit.*observation space"),
        ("actions", "does not fit.*action space"),
        ("nan", r"rewards \(nan\) at row 2"),
        ("newer", "newer than"),
    ):
        with pytest.raises(ValueError, match=message):
            model.load_replay_buffer(name)
        assert model.replay_buffer is buffer


def test_weights_copied_into_a_new_model_keep_their_statistics():
    trained = small().learn(30)
    model = small(CountingEnv(length=2), learning_rate=0.0)
    model.set_parameters(trained.get_parameters())
    model.learn(10)
    inputs = th.tensor([[0.0, 2.0, 3.0]]), th.zeros(1, 2)
    th.testing.assert_close(model.critic(*inputs), trained.critic(*inputs), atol=1e-3, rtol=0)
    th.testing.assert_close(model.log_ent_coef, trained.log_ent_coef)


@pytest.mark.parametrize("space", [spaces.Discrete(3), spaces.MultiDiscrete([3, 2]), spaces.MultiBinary(2)], ids=str)
def test_a_masked_run_resumes_exactly(space):
    model = small(MaskedEnv(space), gradient_steps="auto").learn(31)
    model.save("model")
    model.save_replay_buffer("buffer")
    loaded = AISAC.load("model", MaskedEnv(space))
    loaded.load_replay_buffer("buffer")
    model.set_env(MaskedEnv(space))
    assert_same(*(torch_state(each.learn(20, reset_num_timesteps=False)) for each in (model, loaded)))


def test_a_resumed_runs_episodes_start_where_the_originals_would():
    model = small("Pendulum-v1").learn(20)
    model.save("model")
    model.save_replay_buffer("buffer")
    loaded = AISAC.load("model", gym.make("Pendulum-v1"), device="cpu")
    loaded.load_replay_buffer("buffer")
    model.set_env(model.get_env())
    assert_same(*(torch_state(each.learn(20, reset_num_timesteps=False)) for each in (model, loaded)))
    assert not np.array_equal(*loaded.replay_buffer.observations[[0, 20]])


@pytest.mark.parametrize("ent_coef", [0, 0.3])
def test_anothers_parameters_leave_a_learned_coefficient_finite(ent_coef):
    model = small()
    model.set_parameters(small(ent_coef=ent_coef).learn(20).get_parameters(), exact_match=False)
    assert model.log_ent_coef.exp().item() == pytest.approx(ent_coef or 0.5) == model.ent_coef_tensor.item()
    assert model.learn(20).log_ent_coef.isfinite()


def test_a_read_only_file_stays():
    model = small()
    for save, name in ((model.save, "a.zip"), (model.save_replay_buffer, "a.pkl"), (model.policy.save, "a.pt")):
        Path(name).write_text("precious")
        Path(name).chmod(0o444)
        with pytest.raises(PermissionError, match="read-only"):
            save(name)
        assert Path(name).read_text() == "precious"


def test_a_save_clears_what_a_killed_one_left_and_nothing_else():
    killed = "import os; from sb3_aisac.saving.files import atomic_write; w = atomic_write('x'); w.__enter__(); os._exit(1)"
    python("-c", killed, succeeds=False)
    assert len(os.listdir()) == 1
    Path(".notes.partial").touch()
    with files.atomic_write("in progress"):
        small().save("model")
    assert sorted(os.listdir()) == [".notes.partial", "in progress", "model.zip"]
