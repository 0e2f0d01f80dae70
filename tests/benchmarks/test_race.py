import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks import race, racers
from tests.benchmarks.helpers import RESULTS, assert_is_published

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="pins each run to a core")


def test_the_committed_data_redraws_the_manuals_table():
    shutil.copy(RESULTS / "race" / race.RUNS_NAME, ".")
    race.main(["--out", ".", "--racers"])
    assert_is_published("race")


def test_the_clock_stops_for_evaluations_and_a_long_step_passes_several(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(racers.time, "perf_counter", lambda: clock[0])

    def evaluate():
        clock[0] += 100
        return 10 * n_steps

    watch, n_steps, step_seconds = racers.Stopwatch([0, 2, 4, 6, 10], evaluate), 0, iter([1, 1, 5, 1, 1, 1])
    while watch.has_time_left(n_steps):
        clock[0] += next(step_seconds)
        n_steps += 1
    assert (watch.steps, watch.returns) == ([0, 2, 3, 3, 6], [0, 20, 30, 30, 60])


@pytest.fixture
def started(monkeypatch):
    """Each run earns a point a second, and 100 for each unit of its seed."""
    found = []

    def run_alone(racer, seed, seconds, core):
        found.extend([(racer.algorithm, seed)] * (seconds == race.SECONDS))
        return {"steps": [7 * at for at in seconds], "returns": [at + 100 * seed for at in seconds]}

    monkeypatch.setattr(race, "run_alone", run_alone)
    return found


@on_linux
def test_a_race_resumes_and_reads_returns_off_at_equal_times(started):
    race.main(["--out", "out", "--racers", "TQC"])
    race.main(["--out", "out", "--racers", "TQC", "AISAC"])
    assert started == [(algorithm, seed) for algorithm in ("sb3_contrib.TQC", "sb3_aisac.AISAC") for seed in range(3)]
    assert Path("out/returns.md").read_text().splitlines()[2:] == [
        f"| {name} | 220 [120, 320] | 400 [300, 500] | 1000 [900, 1100] | 900, 1000, 1100 | 6300 |"
        for name in ("AISAC", "TQC")
    ]


@on_linux
def test_another_machine_draws_a_race_but_does_not_add_to_it(started, monkeypatch, capsys):
    race.main(["--out", "out", "--racers", "TQC"])
    monkeypatch.setattr(race.provenance, "machine", lambda: "another")
    race.main(["--out", "out", "--racers"])
    with pytest.raises(SystemExit):
        race.main(["--out", "out"])
    assert "another machine" in capsys.readouterr().err and len(started) == 3


@on_linux
@pytest.mark.parametrize("changed", ["settings", "seconds", "versions"])
def test_a_race_does_not_resume_under_other_conditions(started, monkeypatch, capsys, changed):
    race.main(["--out", "out", "--racers", "TQC"])
    if changed == "settings":
        monkeypatch.setitem(race.RACERS, "TQC", racers.Racer("sb3_contrib.TQC", {"tau": 1}))
    elif changed == "seconds":
        monkeypatch.setattr(race, "SECONDS", [0, 1])
    else:
        monkeypatch.setattr(race.provenance, "versions", lambda: "torch=0")
    with pytest.raises(SystemExit):
        race.main(["--out", "out"])
    assert f"{changed} was" in capsys.readouterr().err and len(started) == 3


@on_linux
def test_a_racer_in_its_own_process_repeats_its_seed():
    racer = racers.RACERS["SAC, set like AISAC"]
    run = race.run_alone(racer, 1, [0], min(race.os.sched_getaffinity(0)))
    assert run["steps"] == [1]
    np.testing.assert_allclose(run["returns"], racer.run(1, [0]).returns, rtol=1e-4)
    assert run["returns"] != racer.run(2, [0]).returns
