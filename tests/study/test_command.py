import json
import re
import shutil
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

from sb3_aisac import register
from sb3_aisac.study import command, report
from sb3_aisac.study.plan import StudyError, versions
from sb3_aisac.study.results import Result, check_compatible, read_results
from tests.helpers import python

register()

TINY = ["--envs", "Pendulum-v1", "--seeds", "1", "--n-timesteps", "20", "--eval-freq", "10", "--eval-episodes", "1"]
OUT = ["--out", "my study"]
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


@pytest.fixture
def call(monkeypatch):
    def run(main, *arguments):
        monkeypatch.setattr(sys, "argv", ["study", *arguments])
        main()

    return run


def plan(*arguments):
    return command.plan(command.make_parser().parse_args([*TINY, *OUT, *arguments]))


def test_the_whole_pipeline(call, capsys, monkeypatch):
    Path("killer.py").write_text(KILLER)
    killed = ["--variant", "killed", "aisac", "callback:'killer.Kill'"]
    output = python("-m", "sb3_aisac", "study", *PPO, *VARIANT, *killed, *TINY, *OUT, succeeds=False)
    assert "FAILED killed on Pendulum-v1, seed 0: killed by signal 9" in output and "1 of 3 runs failed" in output

    out = Path("my study")
    variant, ppo = read_results(out / "results.csv")
    for result, folder in ((ppo, out / "ppo"), (variant, out / "variants/on-policy/aisac")):
        evaluations = np.load(folder / "Pendulum-v1_1/evaluations.npz")
        np.testing.assert_allclose(result.returns, evaluations["results"][:2, 0], rtol=1e-5)
        assert result.steps.tolist() == [10, 20] and 0 < result.seconds[0] < result.seconds[1] and "torch=" in result.versions
    enjoy = ["--algo", "aisac", "--env", "Pendulum-v1", "-f", out / "variants/on-policy", "-n", 200, "--no-render"]
    assert "Mean reward" in python("-m", "sb3_aisac", "enjoy", *enjoy)

    # The CSV alone redraws the report, and marks its runs as done.
    Path("copy").mkdir()
    shutil.copy(out / "results.csv", "copy")
    call(report.main, "copy")
    for name in ("report.md", "steps.png", "time.png"):
        assert Path("copy", name).read_bytes() == (out / name).read_bytes()
    assert f"| Pendulum-v1 | ppo | 20 | {ppo.returns[-1]:.0f} |" in (out / "report.md").read_text()
    monkeypatch.setattr("sb3_aisac.study.launch.execute", lambda *_: pytest.fail("a finished run was repeated"))
    call(command.main, *PPO, *VARIANT, *TINY, "--out", "copy")

    for change, message in (
        (["gamma:0.5"], "gamma was 0.99, is 0.5"),
        (["--eval-episodes", "2"], "eval_episodes was 1, is 2"),
    ):
        with pytest.raises(SystemExit):
            call(command.main, *TINY, *OUT, *VARIANT, *change, "--seeds", "2")
        assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--algos", "aisac", "asiac"], "Unknown algorithm 'asiac'. Did you mean 'aisac'?"),
        (["--algos", "sac", "--envs", "Pendulum-v1", "Hoper-v5"], "Did you mean 'Hopper-v5'?"),
        (["--algos", "sac", "sac"], "used twice"),
        (["--variant", "a", "aisac", "gama:0.9"], "Did you mean 'gamma'?"),
        (["--variant", "a", "aisac", "gamma:1.5"], "gamma must be"),
        (["--variant", "a", "aisac", "behavior:target"], "quote a string"),
        (["--variant", "../a", "aisac"], "takes a label"),
        (["--variant", "a", "aisac", "missing.yml"], "missing.yml"),
        (["--algos", "sac", "--eval-freq", "21"], "nothing would be evaluated"),
        (["--algos", "sac", "--slurm", "partition:cpu"], "Cannot read --slurm"),
        (["--variant", "a", "aisac", "normalize:True", "--diagnostics"], "cannot be used with normalize"),
        ([], "Give --algos or --variant"),
    ],
)
def test_mistakes_are_refused_before_anything_starts(call, capsys, arguments, message):
    with pytest.raises(SystemExit):
        call(command.main, *TINY, *OUT, *arguments)
    assert message in capsys.readouterr().err and not Path("my study").exists()


def test_a_new_release_may_add_seeds_to_its_peers_only():
    for algo, outcome in (("sac", nullcontext()), ("aisac", pytest.raises(StudyError, match=r"sb3-aisac=0\.0\.1"))):
        first, second = plan("--algos", algo, "--seeds", "2")
        older = re.sub(r"sb3-aisac=\S+", "sb3-aisac=0.0.1", versions())
        with outcome:
            check_compatible([first, second], [Result(*first.key, *[np.ones(1)] * 4, "", older, json.dumps(first.settings()))])


def test_peers_get_their_v4_settings_on_v5():
    assert plan("--algos", "sac", "--envs", "Hopper-v5")[0].hyperparams["learning_starts"] == 10_000


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_variants_own_file(encoding):
    Path("mine.yml").write_bytes("default:\r\n  policy: MlpPolicy  # é\r\n  tau: 0.5\r\n".encode(encoding))
    (run,) = plan("--variant", "mine", "active_sac", "mine.yml", "defensive_coef:0.3", "--first-seed", "7")
    assert (run.seed, run.hyperparams) == (7, {"policy": "MlpPolicy", "tau": 0.5, "defensive_coef": 0.3})


def test_a_damaged_csv_is_named(call, capsys):
    Path("results.csv").write_text("label,env,seed\nsac,Pendulum-v1,0\n")
    with pytest.raises(SystemExit):
        call(report.main, ".")
    assert "Line 2 of results.csv" in capsys.readouterr().err
