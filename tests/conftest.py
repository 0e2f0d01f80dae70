import os

import numpy as np
import pytest
import torch as th
from hypothesis import HealthCheck, settings

os.environ.update(OMP_NUM_THREADS="1", MPLBACKEND="Agg")
th.set_num_threads(1)
settings.register_profile(
    "quick", max_examples=20, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    # A long test that starts last leaves the other worker idle.
    items.sort(key=lambda item: item.path.stem not in ("test_examples", "test_manual", "test_installed_wheel"))


@pytest.fixture(autouse=True)
def on_the_cpu_unless_cuda_is_named(request, monkeypatch):
    if "cuda" not in request.node.name:
        monkeypatch.setattr(th.cuda, "is_available", lambda: False)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture(autouse=True)
def seeded_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    th.manual_seed(0)
    np.random.seed(0)
