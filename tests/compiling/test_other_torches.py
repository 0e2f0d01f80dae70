"""A later torch may drop any private name. Each case hides one from a fresh Python, before the package is imported."""

import pytest

from tests.compiling.helpers import needs_compiler
from tests.helpers import ROOT, python

SCRIPT = """
import sys, types, warnings
import torch as th, torch._dynamo
from torch.optim.adam import Adam

# Such a torch would itself have no need of the name.
sys.modules[Adam.__module__].torch = types.SimpleNamespace(**vars(th))
{hiding}

sys.path.insert(0, {root!r})
from tests.helpers import OnStep, assert_same, small

def train(compile):
    model = small(compile=compile, gradient_steps="auto")
    return model.learn(100_000, OnStep(lambda model: model.num_timesteps < 80)).get_parameters()

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always", UserWarning)
    assert_same(train("auto"), train(False))
for warning in caught:
    print("warned:", warning.message)
try:
    train(True)
except RuntimeError as error:
    print(error)
"""
# The build is another process, so Inductor is hidden there.
HIDE_INDUCTOR = """
import os, pathlib
pathlib.Path("sitecustomize.py").write_text("import sys; sys.modules['torch._inductor.decomposition'] = None")
os.environ["PYTHONPATH"] = os.getcwd()
import platformdirs
platformdirs.user_cache_path = pathlib.Path.cwd().joinpath
"""
CASES = {
    "_python_dispatch": "del th.utils._python_dispatch; sys.modules['torch.utils._python_dispatch'] = None",
    "_aoti": "del th._C._aoti",
    "_fused_adam_": "del th._fused_adam_, th.cpu._is_avx512_bf16_supported",
    "Tag": "th.Tag = types.SimpleNamespace()",
}


@pytest.mark.parametrize(
    ("name", "hiding"),
    [*CASES.items(), pytest.param("_inductor", HIDE_INDUCTOR, marks=needs_compiler)],
    ids=[*CASES, "_inductor"],
)
def test_without_a_private_name_training_runs_plain_and_says_so_once(name, hiding):
    output = python("-c", SCRIPT.format(hiding=hiding, root=str(ROOT)))
    (warning,) = (line for line in output.splitlines() if line.startswith("warned:"))
    assert "runs uncompiled" in warning and name in warning
    assert "compile=True cannot be met" in output
