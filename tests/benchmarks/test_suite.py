import shutil
from pathlib import Path

import pytest

from benchmarks import against_sac, suite
from sb3_aisac.study import command
from sb3_aisac.study.results_file import CSV_NAME, add_results, read_results
from tests.benchmarks.helpers import RESULTS, assert_is_published


def test_the_committed_data_redraws_the_suites_table():
    shutil.copy(RESULTS / "suite" / CSV_NAME, ".")
    suite.main(["--out", ".", "--tasks"])
    assert_is_published("suite")


def test_the_command_plans_sacs_committed_runs_and_redraws_their_table(monkeypatch):
    planned = []
    monkeypatch.setattr(command, "run_study", lambda _, runs: planned.extend(runs))
    shutil.copy(RESULTS / "sac" / CSV_NAME, ".")
    against_sac.main(["--out", ".", "--suite", str(RESULTS / "suite")])
    assert_is_published("sac")
    assert {run.key: run.settings() for run in planned} == {run.key: run.settings for run in read_results(Path(CSV_NAME))}


def test_an_unfinished_suite_is_refused_before_sac_trains(monkeypatch, capsys):
    monkeypatch.delattr(command, "run_study")
    add_results([run for run in read_results(RESULTS / "suite" / CSV_NAME) if run.env != "Hopper-v5"], Path(CSV_NAME))
    with pytest.raises(SystemExit):
        against_sac.main(["--out", "sac", "--suite", "."])
    assert "no run of AISAC on Hopper-v5" in capsys.readouterr().err
