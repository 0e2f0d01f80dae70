"""The stock zoo commands, against a built wheel that is installed away from the checkout."""

import os
import sys
import sysconfig
import venv
from pathlib import Path

import optuna
import pytest

from sb3_aisac import AISAC
from tests.helpers import ROOT, python

QUICK = ["--algo", "aisac", "--env", "Pendulum-v1"]
SHORT = ["-n", 30, "--eval-episodes", 1, "-params", "learning_starts:10"]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT)
    venv.create(folder / "venv", symlinks=True)
    executable = folder / "venv/bin/python"
    python("-m", "pip", "--python", executable, "install", "--no-deps", "--no-index", *folder.glob("*.whl"))
    # The dependencies come from this environment. A plain path does not run its .pth files, so the checkout stays out.
    (site_packages,) = folder.glob("venv/lib/*/site-packages")
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    environment = os.environ | {"PATH": f"{executable.parent}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": ""}
    return lambda *arguments, **variables: python(*arguments, executable=executable, env=environment | variables)


def test_the_stock_commands(installed):
    output = installed("-m", "rl_zoo3.train", *QUICK, *SHORT, "--eval-freq", 15, "--save-replay-buffer")
    assert "site-packages/sb3_aisac/hyperparams/aisac.yml" in output and str(ROOT) not in output
    trained = "logs/aisac/Pendulum-v1_1/Pendulum-v1.zip"
    installed("-m", "rl_zoo3.cli", "train", *QUICK, *SHORT, "--eval-freq", 15, "-i", trained)
    assert AISAC.load("logs/aisac/Pendulum-v1_2/Pendulum-v1.zip")._n_updates > 1.5 * AISAC.load(trained)._n_updates > 0

    assert "Mean reward" in installed("-m", "rl_zoo3.enjoy", *QUICK, "-f", "logs", "-n", 200, "--no-render")
    # From 3.15 on, moviepy is not a dependency.
    if sys.version_info < (3, 15):
        video = ["-f", "logs", "-n", 3, "--no-render", "-o", "videos"]
        installed("-m", "rl_zoo3.record_video", *QUICK, *video, SDL_VIDEODRIVER="dummy")
        assert [path.suffix for path in Path("videos").iterdir()] == [".mp4"]

    Path("enjoy.py").write_bytes((ROOT / "enjoy.py").read_bytes())
    installed("-m", "rl_zoo3.benchmark", "--log-dir", "logs", "-n", 200, "--no-hub", "--test-mode")
    assert "|aisac|Pendulum-v1|" in Path("logs/benchmark/benchmark.md").read_text().replace(" ", "")
    assert "+/-" in installed("-m", "rl_zoo3.cli", "all_plots", "-a", "aisac", "-e", "Pendulum", "-f", "logs", "--no-display")

    storage = ["--storage", "study.log", "--study-name", "shared"]
    installed("-m", "rl_zoo3.train", *QUICK, *SHORT, *storage, "-optimize", "--n-trials", 2, "--no-optim-plots")
    installed("-m", "sb3_aisac", "train", *QUICK, *SHORT, *storage, "--trial-id", 1, SB3_AISAC_NO_HOOK="1")
    journal = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend("study.log"))
    trial = optuna.load_study(study_name="shared", storage=journal).trials[1]
    assert AISAC.load("logs/aisac/Pendulum-v1_4/Pendulum-v1.zip").defensive_coef == trial.params["defensive_coef"]
