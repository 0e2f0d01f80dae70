"""The choices of scripts/setup, on a mock machine whose pip only writes down what it is asked to install."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.helpers import ROOT

MOCKS = {
    "uname": 'echo "$SYSTEM"',
    "nvidia-smi": '[ -n "$GPU" ]',
    "python3": """
        case "$*" in
            -c*) [ -z "$TOO_OLD" ] ;;
            "-m venv .venv") mkdir -p .venv/bin && cp "$0" .venv/bin/python && touch .venv/bin/pip ;;
            "-m pip show torch") [ -n "$HAS_TORCH" ] ;;
            "-m pip index versions torch") [ -n "$OFFERED" ] && echo "Available versions: $OFFERED" ;;
            "-m pip install"*) echo "$*" >> installs; [[ -z "$FAILING" || ! "$*" =~ $FAILING ]] ;;
            *) exit 2 ;;
        esac
    """,
}
MACHINE = {"SYSTEM": "Linux", "OFFERED": "2.16.0, 2.13.0"}
WITH_CPU_BUILDS = {"OFFERED": "2.16.0, 2.13.0+cpu, 2.13.0, 2.9.1+cpu"}
PROJECT, OFFERED_BUILD, CPU_INDEX = "--editable .[test]", "--no-deps torch>=2.13,==2.13.0+cpu", "/whl/cpu torch>=2.13"


@pytest.fixture(autouse=True)
def mock_clone():
    for folder in ("scripts", "zoo_hook"):
        shutil.copytree(ROOT / folder, folder)
    shutil.copy(ROOT / "pyproject.toml", ".")
    Path("mocks").mkdir()
    for name, body in MOCKS.items():
        Path("mocks", name).write_text(f"#!/usr/bin/env bash\n{body}\n")
        Path("mocks", name).chmod(0o755)


def set_up(**machine):
    environment = MACHINE | machine | {"PATH": f"{Path('mocks').resolve()}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.run(["bash", "scripts/setup"], env=environment, capture_output=True, text=True)


def assert_installs(*endings):
    commands = Path("installs").read_text().splitlines()
    assert [command[-len(ending) :] for command, ending in zip(commands, endings, strict=True)] == list(endings)


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        pytest.param(WITH_CPU_BUILDS, [OFFERED_BUILD], id="pip offers a CPU build"),
        pytest.param({}, [CPU_INDEX], id="pip offers none"),
        pytest.param({"OFFERED": ""}, [CPU_INDEX], id="pip cannot list releases"),
        pytest.param(WITH_CPU_BUILDS | {"FAILING": "=="}, [OFFERED_BUILD, CPU_INDEX], id="the offered build is refused"),
        pytest.param(WITH_CPU_BUILDS | {"GPU": "1"}, [], id="a GPU"),
        pytest.param({"SYSTEM": "Darwin"}, [], id="macOS"),
        pytest.param({"HAS_TORCH": "1"}, [], id="the user's own torch"),
    ],
)
def test_a_cpu_build_is_preferred_only_where_cuda_would_be_wasted(machine, expected):
    assert set_up(**machine).returncode == 0
    assert_installs(*expected, PROJECT)


def test_with_the_cpu_index_out_of_reach_the_usual_torch_is_installed():
    result = set_up(FAILING="--retries 0 .*--index-url")
    assert result.returncode == 0 and "No CPU build" in result.stdout
    assert_installs(CPU_INDEX, PROJECT)


def test_installing_is_repeated_only_after_a_failure_or_a_change():
    assert set_up(GPU="1", FAILING="editable").returncode != 0
    assert set_up(GPU="1").returncode == set_up(GPU="1").returncode == 0
    assert_installs(PROJECT, PROJECT)
    Path("pyproject.toml").write_text("changed")
    set_up(GPU="1")
    assert_installs(PROJECT, PROJECT, PROJECT)


def test_a_python_that_is_too_old_is_named_and_another_can_be_chosen():
    result = set_up(TOO_OLD="1")
    assert result.returncode != 0 and "python3 is not Python 3.14 or later" in result.stderr and not Path(".venv").exists()
    shutil.copy("mocks/python3", "mocks/python3.14")
    Path("mocks/python3").write_text("#!/bin/sh\nexit 1\n")
    assert set_up(PYTHON="python3.14", GPU="1").returncode == 0
    assert_installs(PROJECT)
