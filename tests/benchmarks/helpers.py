from pathlib import Path

from tests.helpers import ROOT

RESULTS = ROOT / "benchmarks/results"


def assert_is_published(name):
    table = Path("returns.md").read_text()
    assert Path("returns.png").exists() and table == (RESULTS / name / "returns.md").read_text()
    assert table in (ROOT / "docs/results.md").read_text()
