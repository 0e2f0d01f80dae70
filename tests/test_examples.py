import re
from pathlib import Path

import pytest

from sb3_aisac import AISAC
from tests.helpers import ROOT, python


def example(name, *arguments):
    return python(ROOT / "examples" / name, *arguments)


def number_after(label, output):
    return float(re.search(rf"{re.escape(label)}:? +(-?[\d.]+)", output)[1])


def test_quick_start():
    # An untrained policy scores about 25.
    assert number_after("Return over 10 episodes", example("quick_start.py", "--steps", 4200)) > 100
    assert AISAC.load("logs/quick_start/model").num_timesteps == 4200
    assert Path("logs/quick_start/learning_curve.png").read_bytes().startswith(b"\x89PNG")


def test_tune_with_optuna():
    output = example("tune_with_optuna.py", "--trials", 2, "--steps", 200)
    returns = [float(found) for found in re.findall(r"finished with value: (\S+)", output)]
    assert len(set(returns)) == 2 and number_after("Best return", output) == round(max(returns))


def test_compare_behaviors():
    output = example("compare_behaviors.py", "--steps", 40)
    assert number_after("reduction", output.partition("behavior=target")[2]) == 1
    assert Path("behavior.png").exists()


def test_her_learns_the_task():
    output = example("her.py")
    assert number_after("before", output) < 0.3 and number_after("after", output) > 0.9


def test_demonstrations_at_least_halve_the_steps():
    output = example("demonstrations.py", "--seed", 1)
    assert number_after("with demonstrations", output) <= number_after("without", output) / 2


def test_export_actor():
    assert number_after("predict()", example("export_actor.py", "--steps", 40)) < 1e-5


def test_export_onnx():
    pytest.importorskip("onnxruntime")
    output = example("export_onnx.py", "--steps", 200)
    assert "gives float32" in output and number_after("predict()", output) < 1e-5


def test_bandit():
    rows = [line.split()[-2:] for line in example("bandit.py").splitlines()[1:]]
    assert rows == [["0.2500", "0.0625"], ["0.2500", "0.0000"], ["0.2500", "0.0000"]]
