import shutil
from pathlib import Path

import gymnasium as gym
import pytest
from stable_baselines3 import PPO

from benchmarks import discrete
from sb3_aisac import AISAC
from tests.helpers import ROOT


def test_the_committed_data_redraws_the_manuals_table():
    published = ROOT / "benchmarks/results/discrete"
    shutil.copy(published / "returns.json", ".")
    discrete.main(["--out", "."])
    assert (table := Path("returns.md").read_text()) == (published / "returns.md").read_text()
    assert Path("returns.png").exists() and table in (ROOT / "docs/results.md").read_text()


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
