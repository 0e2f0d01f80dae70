import shutil
from pathlib import Path

from benchmarks import locomotion
from sb3_aisac.study import command
from sb3_aisac.study.results_file import CSV_NAME, read_results
from tests.helpers import ROOT

PUBLISHED = ROOT / "benchmarks/results/locomotion"


def test_the_committed_data_redraws_the_manuals_table(monkeypatch):
    planned = []
    monkeypatch.setattr(command, "run_study", lambda _, runs: planned.extend(runs))
    shutil.copy(PUBLISHED / CSV_NAME, ".")
    locomotion.main(["--out", "."])
    assert Path("returns.png").exists() and (table := Path("returns.md").read_text()) == (PUBLISHED / "returns.md").read_text()
    assert table in (ROOT / "docs/results.md").read_text()
    # A changed default outdates the data.
    settings = {run.key: run.settings() for run in planned}
    assert len(settings) == 2 * 5 * 3 and all(run.settings == settings[run.key] for run in read_results(Path(CSV_NAME)))
