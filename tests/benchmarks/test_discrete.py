import shutil

import gymnasium as gym
import pytest
from stable_baselines3 import PPO

from benchmarks import discrete
from sb3_aisac import AISAC
from tests.benchmarks.helpers import RESULTS, assert_is_published


def test_the_committed_data_redraws_the_manuals_table():
    shutil.copy(RESULTS / "discrete/returns.json", ".")
    discrete.main(["--out", "."])
    assert_is_published("discrete")


@pytest.mark.parametrize(
    ("algorithm", "arguments", "updates"),
    [(PPO, {"n_steps": 8, "batch_size": 8, "n_epochs": 1}, [2, 4, 6]), (AISAC, {"learning_starts": 1000}, [0, 0, 0])],
)
def test_a_curve_has_a_point_after_each_interval_has_been_learned_from(monkeypatch, algorithm, arguments, updates):
    monkeypatch.setattr(discrete, "INTERVAL", 16)
    seen = []

    def evaluate(model, *_):
        seen.append(model._n_updates)
        return model.num_timesteps, 0

    curve = discrete.Curve(evaluate, lambda: gym.make("CartPole-v1"))
    algorithm("MlpPolicy", "CartPole-v1", seed=0, device="cpu", **arguments).learn(48, curve)
    assert (curve.returns, seen) == ([16, 32, 48], updates)
