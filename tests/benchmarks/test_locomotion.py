import shutil
from pathlib import Path

from benchmarks import locomotion
from sb3_aisac.study import command
from sb3_aisac.study.results_file import CSV_NAME, read_results
from tests.benchmarks.helpers import RESULTS, assert_is_published


def test_the_committed_data_redraws_the_manuals_table(monkeypatch):
    planned = []
    monkeypatch.setattr(command, "run_study", lambda _, runs: planned.extend(runs))
    shutil.copy(RESULTS / "locomotion" / CSV_NAME, ".")
    locomotion.main(["--out", "."])
    assert_is_published("locomotion")
    # A changed default outdates the data.
    settings = {run.key: run.settings() for run in planned}
    assert len(settings) == 2 * 5 * 3 and all(run.settings == settings[run.key] for run in read_results(Path(CSV_NAME)))
