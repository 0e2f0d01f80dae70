import re
import shutil
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

from sb3_aisac.study import command, report
from sb3_aisac.study.errors import StudyError
from sb3_aisac.study.folder import pending_runs
from sb3_aisac.study.provenance import machine, versions
from sb3_aisac.study.results_file import read_results
from tests.helpers import python
from tests.study.helpers import OUT, TINY, plan, result

VARIANT = ["--variant", "on-policy", "aisac", "behavior:'target'", "learning_starts:5"]
# It overshoots to the end of its first rollout. Under its own name, a variant has the plain layout.
PPO = ["--variant", "ppo", "ppo", "n_envs:1", "n_steps:64"]
KILLER = """
import os, signal
from stable_baselines3.common.callbacks import BaseCallback

class Kill(BaseCallback):
    def _on_step(self):
        os.kill(os.getpid(), signal.SIGKILL)
"""
# Every copy of the env notes how it was made.
OWN_ENV = """
import gymnasium as gym
from gymnasium.envs.classic_control import PendulumEnv

class Noting(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        with open("made.txt", "a") as file:
            print(env.unwrapped.g, env.spec.max_episode_steps, file=file)

gym.register("Own-v0", PendulumEnv, max_episode_steps=200)
"""


def test_the_whole_pipeline(capsys, monkeypatch):
    Path("killer.py").write_text(KILLER)
    killed = ["--variant", "killed", "aisac", "callback:'killer.Kill'"]
    output = python("-m", "sb3_aisac", "study", *PPO, *VARIANT, *killed, *TINY, *OUT, succeeds=False)
    assert "FAILED killed on Pendulum-v1, seed 0: killed by signal 9" in output and "1 of 3 runs failed" in output

    out = Path("my study")
    variant, ppo = read_results(out / "results.csv")
    for run, folder in ((ppo, out / "ppo"), (variant, out / "variants/on-policy/aisac")):
        evaluations = np.load(folder / "Pendulum-v1_1/evaluations.npz")
        np.testing.assert_allclose(run.returns, evaluations["results"][:2, 0], rtol=1e-5)
        assert run.steps.tolist() == [10, 20] and 0 < run.seconds[0] < run.seconds[1]
        assert (run.versions, run.machine) == (versions(), machine())
    assert str(Path.cwd()) not in (out / "results.csv").read_text() + (out / "report.md").read_text()
    enjoy = ["--algo", "aisac", "--env", "Pendulum-v1", "-f", out / "variants/on-policy", "-n", 200, "--no-render"]
    assert "Mean reward" in python("-m", "sb3_aisac", "enjoy", *enjoy)

    # The CSV alone redraws the report, and marks its runs as done.
    Path("copy").mkdir()
    shutil.copy(out / "results.csv", "copy")
    monkeypatch.setattr(sys, "argv", ["report", "copy"])
    report.main()
    for name in ("report.md", "steps.png", "time.png"):
        assert Path("copy", name).read_bytes() == (out / name).read_bytes()
    assert f"| Pendulum-v1 | ppo (no update) | 20 | {ppo.returns[-1]:.0f} |" in (out / "report.md").read_text()
    assert "| Pendulum-v1 | on-policy | 20 |" in (out / "report.md").read_text()
    command.main([*PPO, *VARIANT, *TINY, "--out", "copy"])
    assert not list(Path("copy").rglob("*.zip"))

    for change, message in (
        (["gamma:0.5"], "gamma was 0.99, is 0.5"),
        (["--eval-episodes", "2"], "eval_episodes was 1, is 2"),
    ):
        with pytest.raises(SystemExit):
            command.main([*TINY, *OUT, *VARIANT, *change, "--seeds", "2"])
        assert message in capsys.readouterr().err


def test_training_evaluation_and_diagnostics_get_the_same_env_from_a_module(monkeypatch):
    Path("own_env.py").write_text(OWN_ENV)
    monkeypatch.syspath_prepend(Path.cwd())
    env = ["env_kwargs:dict(g=3.5, max_episode_steps=5)", "env_wrapper:'own_env.Noting'", "frame_stack:2"]
    variants = ["--variant", "ours", "aisac", *env, "--variant", "peer", "sac", *env]
    command.main([*TINY, *OUT, *variants, "--envs", "own_env:Own-v0", "--diagnostics", "--eval-freq", "20"])
    # Each run trains in one copy and is evaluated in another, and the diagnostics have two.
    assert Path("made.txt").read_text().splitlines() == ["3.5 5"] * 6
    lengths = [np.load(path)["ep_lengths"].tolist() for path in Path("my study").glob("variants/*/*/Own-v0_1/evaluations.npz")]
    assert lengths == [[[5]]] * 2


def test_a_run_that_is_in_its_folder_only_is_recorded_and_not_repeated():
    command.main([*TINY, *OUT, *VARIANT])
    (sheet := Path("my study/results.csv")).rename("first.csv")
    command.main([*TINY, *OUT, *VARIANT])
    assert sheet.read_text() == Path("first.csv").read_text()


def test_a_new_release_may_add_seeds_to_its_peers_only():
    for algo, outcome in (("sac", nullcontext()), ("aisac", pytest.raises(StudyError, match=r"sb3-aisac=0\.0\.1"))):
        first, second = plan("--algos", algo, "--seeds", "2")
        older = re.sub(r"sb3-aisac=\S+", "sb3-aisac=0.0.1", versions())
        with outcome:
            finished = result(algo, env=first.env, versions=older, settings=first.settings())
            assert pending_runs([first, second], [finished], Path("out")) == [second]


def test_runs_that_were_evaluated_without_their_env_kwargs_are_not_extended():
    first, second = plan("--variant", "a", "sac", "env_kwargs:dict(g=5)", "--seeds", "2")
    settings = {name: value for name, value in first.settings().items() if name != "eval_env_kwargs"}
    with pytest.raises(StudyError, match="eval_env_kwargs was None"):
        pending_runs([second], [result(env=first.env, versions=versions(), settings=settings)], Path("out"))
