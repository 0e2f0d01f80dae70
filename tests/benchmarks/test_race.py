from pathlib import Path

import numpy as np
import pytest

from benchmarks import race
from sb3_aisac.study.results import Result
from sb3_aisac.study.results_file import CSV_NAME, add_results


def timed_run(label, seed, minutes, returns, machine="m-1"):
    steps, seconds, unknown = 6000 * np.array(minutes), 60.0 * np.array(minutes), np.full(len(minutes), np.nan)
    return Result(label, race.ENV, seed, steps, seconds, unknown, np.array(returns, float), unknown, machine, "", "", {})


def table_of(runs):
    Path("out").mkdir()
    add_results(runs, Path("out", CSV_NAME))
    race.main(["--out", "out", "--racers"])
    return Path("out/returns.md").read_text().splitlines()[2:]


def test_returns_are_read_off_at_equal_times_and_never_past_a_runs_end():
    assert table_of([timed_run("sac", 0, [1, 3, 6], [10, 30, 90]), timed_run("aisac", 0, [1, 21], [100, 2100])]) == [
        "| AISAC | 100 | 200 | 500 | 1500 | 1500 |",
        "| SAC | 100 | 20 | 70 |  |  |",
    ]


def test_times_from_two_machines_are_refused(capsys):
    with pytest.raises(SystemExit):
        table_of([timed_run("aisac", 0, [1, 20], [0, 1]), timed_run("sac", 0, [1, 20], [0, 1], "m-2")])
    assert "one machine" in capsys.readouterr().err
