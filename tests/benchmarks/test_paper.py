import shutil
from pathlib import Path

import numpy as np
import pytest

from benchmarks.paper import __main__ as paper
from benchmarks.paper import measures, stages
from benchmarks.paper.claims import Claim
from benchmarks.paper.plots import smooth
from benchmarks.paper.scales import FULL, SCALES, Budget, Scale, Task
from sb3_aisac import register
from sb3_aisac.study import command, worker
from sb3_aisac.study.results import Result
from tests.helpers import ROOT

register()

FIGURES = {"figure_1.png", "diagnostics.png", "actor_rates.png", "online.png", "ablation.png", "variants.png"}
PUBLISHED = ROOT / "benchmarks/results/paper"


def run_with(returns):
    curve = np.array(returns, dtype=float)
    return Result("label", "env", 0, np.arange(len(curve)), *[curve] * 4, "", "", "", {})


def test_the_whole_pipeline_at_a_tiny_scale(monkeypatch, capsys):
    trained = []

    def in_this_process(runs, out, n_jobs):
        for run in runs:
            trained.append(run)
            (scratch := Path(f"scratch{len(trained)}")).mkdir()
            worker.train(run, scratch, run.folder(out))
            yield run, None

    # The same file with iterations of 80 steps, and parents that start in time.
    for name, changes in (("PAPER_CONFIG", {"250": "10", "steps: 100": "steps: 5"}), ("PARENTS_CONFIG", {"500": "10"})):
        text = getattr(stages, name).read_text()
        for old, new in changes.items():
            text = text.replace(f" {old}", f" {new}")
        Path(f"{name}.yml").write_text(text)
        monkeypatch.setattr(stages, name, Path(f"{name}.yml"))
    task = Task("InvertedPendulum-v5", 1, Budget(160, 2, 2), 1, 1, *[Budget(20, 1, 1)] * 3)
    monkeypatch.setitem(SCALES, "tiny", Scale((1e-4, 1e-1), (task,)))
    monkeypatch.setattr(command, "run_locally", in_this_process)
    arguments = ["train", "--scale", "tiny", "--out", "my runs", "--jobs", "1"]

    with pytest.raises(SystemExit):
        paper.main([*arguments, "--stages", "figures"])
    assert "'tuning' has not finished" in capsys.readouterr().err and not trained
    paper.main(arguments)
    paper.main(arguments)
    assert len(trained) == 4 + 8 + 4 + 3 + 2 + 2 + 3 + 6

    out = Path("my runs")
    tuning, figures = (measures.load(out / stage)[task.env] for stage in ("tuning", "figures"))
    for label, runs in figures.items():
        arm, critic = label.split(".")
        settings = runs[0].settings
        scores = {rate: tuning[f"{arm}={rate}"][0].returns.mean() for rate in (1e-4, 1e-1)}
        assert scores[settings["actor_learning_rate"]] == max(scores.values())
        assert (settings["critic_data"], settings["behavior"] == "target") == (critic, arm == "on-policy")
        assert [run.seed for run in runs] == [0, 1] and (runs[0].diagnostics["critic_error"] > 0).all()
        assert (runs[0].diagnostics["variance_reduction"][-1] == 1) == (arm == "on-policy")
    assert {path.name for path in out.glob("*.png")} == FIGURES
    assert len((out / "claims.md").read_text().splitlines()) == 2 + 10 + 2 + 2 + 1 + 1 + 2 + 3


def test_the_committed_data_redraws_the_manuals_figures_and_table():
    shutil.copytree(PUBLISHED, "copy", ignore=shutil.ignore_patterns("*.png", "*.md"))
    paper.main(["draw", "copy"])
    assert {path.name for path in Path("copy").glob("*.png")} == {path.name for path in PUBLISHED.glob("*.png")} != set()
    assert Path("copy/claims.md").read_text() == (PUBLISHED / "claims.md").read_text()


@pytest.mark.parametrize("task", FULL.tasks, ids=lambda task: task.env)
def test_the_full_scale_is_the_papers(task):
    (study,) = stages.tuning(Path(), FULL, task)
    for run in command.plan(command.make_parser().parse_args([*study, "--out", "unused"])):
        iteration = run.hyperparams["n_envs"] * run.hyperparams["train_freq"]
        assert (iteration, run.n_timesteps / iteration, run.hyperparams["n_action_samples"]) == (2000, 2500, 0)


@pytest.mark.parametrize(
    ("shift", "sign", "verdict"), [(3, 1, "holds"), (3, -1, "fails"), (-3, -1, "holds"), (2, 1, "undecided")]
)
def test_a_verdict_needs_an_interval_on_one_side_of_zero(shift, sign, verdict):
    # The differences have a standard deviation of 1, so the half-width is 4.303 / sqrt(3) = 2.48.
    seeds = np.array([0.0, 10.0, 5.0])
    cells = Claim("", seeds + shift + [-1, 0, 1], seeds, sign).cells()
    assert (cells[0], cells[2]) == (verdict, f"{shift:+.2f} [{shift - 2.48:+.2f}, {shift + 2.48:+.2f}]")


def test_a_setback_is_the_mean_distance_below_the_best_so_far():
    assert measures.mean_setback([run_with([1, 5, 2, 4]), run_with([1, 2, 3, 4])]).tolist() == [1, 0]


def test_a_seed_in_the_middle_of_long_episodes_still_counts():
    runs = [run_with([np.nan, 2, np.nan, 8, np.nan]), run_with([1, 1, 1, 1, 1])]
    assert measures.behavior_returns(runs).tolist() == [[2, 2, 5, 8, 8], [1] * 5]
    assert measures.mean_behavior_return(runs).tolist() == [5, 1]


def test_smoothing_keeps_a_parabola_and_a_gap_and_spreads_a_spike():
    parabola = np.append(np.nan, np.arange(9.0) ** 2)
    np.testing.assert_allclose(smooth(parabola), parabola, atol=1e-9)
    np.testing.assert_allclose(smooth(35 * np.eye(11)[5])[3:8], [-3, 12, 17, 12, -3])
