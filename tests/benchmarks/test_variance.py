from pathlib import Path

from benchmarks import variance
from sb3_aisac import AISAC
from tests.benchmarks.helpers import RESULTS
from tests.helpers import ROOT


def test_runs_of_one_name_each_keep_their_row_and_seed_and_discrete_actions_are_measured(monkeypatch):
    visited_states = variance.visited_states
    monkeypatch.setattr(variance, "visited_states", lambda model, env_id: visited_states(model, env_id, 32))
    runs = {"a/Pendulum-v1_1": 3, "b/Pendulum-v1_1": 4, "a/CartPole-v1_1": 5}
    for folder, seed in runs.items():
        env_id = Path(folder).name.removesuffix("_1")
        Path(folder).mkdir(parents=True)
        AISAC("MlpPolicy", env_id, seed=seed, buffer_size=100, device="cpu").save(Path(folder, f"{env_id}.zip"))
    variance.main(["--out", "out", *runs])
    rows = [line.strip("| ").split(" | ") for line in Path("out/variances.md").read_text().splitlines()[2:]]
    assert [row[:2] for row in rows] == [["Pendulum-v1", "3"], ["Pendulum-v1", "4"], ["CartPole-v1", "5"]]
    assert [row[6] == "nan ± nan" for row in rows] == [False, False, True]


def test_the_manual_has_the_published_table():
    assert (RESULTS / "variance/variances.md").read_text() in (ROOT / "docs/results.md").read_text()
