import os

import numpy as np
import pytest
import torch as th
from hypothesis import HealthCheck, settings

from sb3_aisac import AISAC

os.environ.update(OMP_NUM_THREADS="1", MPLBACKEND="Agg")
th.set_num_threads(1)
settings.register_profile(
    "quick", max_examples=20, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--compile", action="store_true", help="make compile=True the default. It takes hours on a CPU.")


@pytest.fixture(autouse=True)
def compiled_on_request(request, monkeypatch):
    monkeypatch.setitem(AISAC.__init__.__kwdefaults__, "compile", request.config.getoption("--compile") or "auto")


@pytest.fixture(autouse=True)
def seeded_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    th.manual_seed(0)
    np.random.seed(0)
