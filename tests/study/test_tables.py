import numpy as np

from sb3_aisac.study import tables
from sb3_aisac.study.results import Result, group, read_results, write_results


def run(label, seed, returns, seconds=(1, 2, 3), hardware="cpu", **diagnostics):
    curves = (np.array(curve, dtype=float) for curve in ((10, 20, 30), seconds, returns, returns))
    return Result(label, "Env-v0", seed, *curves, hardware, "", "{}", diagnostics)


SAC = [run("sac", seed, (0, 100, final), seconds=(2, 10, 20)) for seed, final in enumerate((100, 200, 600))]


def test_the_race_ends_where_the_mean_curve_first_reaches_sacs_final_mean():
    fast = [run("fast", 0, (400, 100, 900)), run("fast", 1, (100, 500, 150))]
    others = [run("slow", 0, (0, 0, 299)), run("remote", 0, (300, 0, 0), hardware="gpu")]
    assert tables.race_to_baseline(group(SAC + fast + others)).splitlines()[2:] == [
        "| Env-v0 | fast | 20 | 0.10 | 1 of 2 |",
        "| Env-v0 | remote | 10 | other hardware | 1 of 1 |",
        "| Env-v0 | slow | never | never | 0 of 1 |",
    ]
    assert tables.race_to_baseline(group(fast)) == ""


def test_equal_time_interpolates_and_never_extrapolates():
    runs = [SAC[0], run("fast", 0, (1, 2, 300), seconds=(2, 4, 6)), run("late", 0, (5, 5, 5), seconds=(7, 8, 9))]
    assert tables.returns_at_equal_time(group(runs)).splitlines()[2:] == [
        "| Env-v0 | fast | 6 | 300 | 0: 300 |",
        "| Env-v0 | late | 6 | not yet evaluated |  |",
        "| Env-v0 | sac | 6 | 50 | 0: 50 |",
    ]
    assert tables.returns_at_equal_time(group([*runs, run("remote", 0, (1, 1, 1), hardware="gpu")])) == ""


def test_diagnostics_survive_the_csv_which_may_lack_their_column(tmp_path):
    path = tmp_path / "results.csv"
    write_results([run("a", 0, (1, 2, 3), critic_error=np.array([np.nan, 0.5, 0.25]))], path)
    np.testing.assert_equal(read_results(path)[0].diagnostics, {"critic_error": [np.nan, 0.5, 0.25]})
    path.write_text("".join(line.rpartition(",")[0] + "\n" for line in path.read_text().splitlines()))
    assert read_results(path)[0].diagnostics == {}
