import shutil
from pathlib import Path

import numpy as np
import pytest

from benchmarks.paper import __main__ as paper
from benchmarks.paper import measures, stages
from benchmarks.paper.claims import verdict
from benchmarks.paper.gains import gain, visible_gain
from benchmarks.paper.plots import smooth
from benchmarks.paper.scales import FULL, SCALES, Budget, Scale
from sb3_aisac import register
from sb3_aisac.study import command, worker
from sb3_aisac.study.results import Result
from tests.helpers import ROOT

register()

FIGURES = {"figure_1", "diagnostics", "actor_rates", "gains", "samples", "effects", "variants"}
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
    env, short, rates = "InvertedPendulum-v5", ("ablation", "replication", "effects", "samples", "variants"), (1e-4, 1e-2)
    budgets = {stage: [Budget(env, 20, 2, 1, 1) if stage in short else Budget(env, 160, 2, 1, 2)] for stage in stages.STAGES}
    budgets |= {stage: [Budget(env, 160, 1, 1, 2), Budget("Hopper-v5", 160, 1, 1, 2)] for stage in FULL.actor_rates}
    monkeypatch.setitem(SCALES, "tiny", Scale(budgets, dict.fromkeys(FULL.actor_rates, rates), False))
    monkeypatch.setattr(command, "run_locally", in_this_process)
    # The study's own tests cover each stage's report, which is slow to draw.
    monkeypatch.setattr(command, "write_report", lambda results, out: "")
    arguments = ["train", "--scale", "tiny", "--out", "my runs", "--envs", env]

    with pytest.raises(SystemExit):
        paper.main([*arguments, "--stages", "figures"])
    assert "'long_tuning' has not finished" in capsys.readouterr().err and not trained
    paper.main(arguments)
    paper.train(paper.make_parser().parse_args([*arguments, "--stages", "tuning", "algorithm_1"]))
    assert len(trained) == 2 * (3 + 2 + 2 + 6 + 3 + 2 + 4 + 6) + 4 + 4

    out = Path("my runs")
    for stage, tuned_by in (("algorithm_1", "tuning"), ("figures", "long_tuning")):
        tuning = measures.load(out / tuned_by)[env]
        for label, runs in measures.load(out / stage)[env].items():
            arm, settings = label.partition(".")[0].replace("isotropic", "active"), runs[0].settings
            scores = {rate: tuning[f"{arm}={rate}"][0].returns.mean() for rate in rates}
            assert scores[settings["actor_learning_rate"]] == max(scores.values())
            assert (settings["behavior"] == "target") == (arm == "on-policy") and [run.seed for run in runs] == [0, 1]
            if stage == "figures":
                assert label.endswith(settings["critic_data"]) and (runs[0].diagnostics["critic_error"] > 0).all()
                assert (runs[0].diagnostics["variance_reduction"][-1] == 1) == (arm == "on-policy")
    assert {path.stem for path in out.glob("*.png")} == FIGURES
    n_rows = {path.stem: len(path.read_text().splitlines()) - 2 for path in out.glob("*.md")}
    assert n_rows == {"claims": 6, "gains": 4, "samples": 4, "effects": 3, "variants": 3}


def test_the_committed_data_redraws_the_manuals_figures_and_table():
    shutil.copytree(PUBLISHED, "copy", ignore=shutil.ignore_patterns("*.png", "*.md"))
    paper.main(["draw", "copy"])
    assert {path.name for path in Path("copy").glob("*.png")} == {path.name for path in PUBLISHED.glob("*.png")} != set()
    assert {path.name: path.read_text() for path in Path("copy").glob("*.md")} == {
        path.name: path.read_text() for path in PUBLISHED.glob("*.md")
    }
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    assert all(path.read_text() in manual for path in PUBLISHED.glob("*.md"))


def test_the_full_scale_is_the_papers(monkeypatch):
    monkeypatch.setattr(stages.Task, "best_rate", lambda *_: 1e-4)
    runs = stages.plan_stage(Path(), FULL, "figures")
    assert len(runs) == 2 * 2 * 2 * 5
    for run in runs:
        iteration = run.hyperparams["n_envs"] * run.hyperparams["train_freq"]
        assert (iteration, run.n_timesteps / iteration, run.hyperparams["n_action_samples"]) == (2000, 2500, 0)


def test_the_committed_runs_have_the_rates_that_the_committed_tuning_picks():
    for stage in ("algorithm_1", "algorithm_1_replication", "figures"):
        found = measures.load(PUBLISHED / stage)
        planned = {run.key: run.settings() for run in stages.plan_stage(PUBLISHED, FULL, stage, list(found))}
        assert {run.key: run.settings for arms in found.values() for runs in arms.values() for run in runs} == planned != {}


def test_a_gain_is_above_zero_when_a_negative_return_rises():
    second = np.array([-190.0, -200.0, -210.0])
    np.testing.assert_allclose(gain(second + np.array([9, 10, 11]), second), np.array([10, 7.516, 12.484]) / 200, rtol=1e-3)


def test_the_visible_gain_is_found_four_times_in_five():
    generator, second = np.random.default_rng(0), np.full(20, 100.0)
    spread = generator.standard_normal(20)
    true_gain = visible_gain(second + 10 * spread / spread.std(ddof=1), second)
    found = [gain(generator.normal(100 * (1 + true_gain), 10, 20), second).low > 0 for _ in range(1000)]
    assert np.mean(found) == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize(
    ("shift", "sign", "word"), [(3, 1, "holds"), (3, -1, "fails"), (-3, -1, "holds"), (2, 1, "undecided")]
)
def test_a_verdict_needs_an_interval_on_one_side_of_zero(shift, sign, word):
    # The differences have a standard deviation of 1, so the half-width is 4.303 / sqrt(3) = 2.48.
    seeds = np.array([0.0, 10.0, 5.0])
    expected = f"{word}: {shift:+.2f} [{shift - 2.48:+.2f}, {shift + 2.48:+.2f}]"
    assert verdict(seeds + shift + [-1, 0, 1], seeds, sign) == expected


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
