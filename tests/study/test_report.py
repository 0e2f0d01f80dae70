import platform
import re
import sys
from pathlib import Path

import pytest

from sb3_aisac.study import provenance, report, tables
from sb3_aisac.study.results import group
from sb3_aisac.study.results_file import read_results
from tests.helpers import ROOT
from tests.study.helpers import result

SAC = [result("sac", seed, (0, 100, final), seconds=(2, 10, 20)) for seed, final in enumerate((100, 200, 600))]


def sections(runs):
    return dict(section.split("\n", 1) for section in report.report_text(runs).split("## ")[1:])


def test_the_race_ends_where_the_mean_curve_first_reaches_sacs_final_mean():
    fast = [result("fast", 0, (400, 100, 900)), result("fast", 1, (100, 500, 150), seconds=(7, 8, 9), machine="there")]
    others = [result("slow", 0, (0, 0, 299)), result("gpu", 0, (300, 0, 0), hardware="gpu")]
    assert tables.race_to_baseline(group(SAC + fast + others)).splitlines()[2:] == [
        "| Env-v0 | fast | sac | 20 | 0.10 on here | 1 of 2 |",
        "| Env-v0 | gpu | sac | 10 | no shared machine | 1 of 1 |",
        "| Env-v0 | slow | sac | never | never | 0 of 1 |",
    ]
    assert tables.race_to_baseline(group(fast)) == ""


def test_equal_time_interpolates_and_never_extrapolates():
    late, warm = result("late", 0, seconds=(7, 8, 9)), result("warm", 0, seconds=(3, 6, 12), updates=(0, 0, 5))
    runs = [SAC[0], result("fast", 0, (1, 2, 300), seconds=(2, 4, 6)), late, warm]
    assert tables.times(group(runs)).splitlines()[2:] == [
        "| Env-v0 | fast | 30 | 6 | 6 | 300 | 0: 300 |",
        "| Env-v0 | late | 30 | 9 | 6 | not yet evaluated |  |",
        "| Env-v0 | sac | 30 | 20 | 6 | 50 | 0: 50 |",
        "| Env-v0 | warm | 30 | 12 | 6 | 2 (no update yet) | 0: 2 |",
    ]


def test_only_runs_of_one_length_are_ranked_together():
    lengths = {"sac": 1000, "rounded": 992, "short": 100}
    found = sections([result(label, steps=(1, 2, steps)) for label, steps in lengths.items()])
    assert "| rounded | sac | 0.50 |" in found["After 1000 steps"] and "short" not in found["After 1000 steps"]
    assert "short" in found["After 100 steps"] and "sac" not in found["After 100 steps"]


def test_only_runs_on_the_same_envs_are_ranked_together():
    runs = [result("both", env="A-v0"), result("both", env="B-v0"), result("one", env="A-v0")]
    runs.append(result("heavy", env="A-v0", settings={"env_kwargs": {"g": 20}}))
    ranked = [
        re.findall(r"^\| (both|one|heavy) ", table, re.M) for table in tables.interquartile_means(group(runs)).split("\n\n")
    ]
    assert ranked == [["both"], ["both", "one"], ["heavy"]]
    assert tables.improvements(group(runs)).splitlines()[2:] == ["| both | one | 0.50 | A-v0 |"]


def test_times_are_compared_within_a_known_machine_only():
    runs = [result("first"), result("second", machine="there"), result("unknown", machine="")]
    timed = {title: re.findall(r"Env-v0 \| (\w+)", text) for title, text in sections(runs).items() if title.startswith("Time")}
    assert timed == {"Time on here (cpu)": ["first"], "Time on there (cpu)": ["second"]}
    assert "time.png" not in report.write_report(runs[2:], Path()) and not Path("time.png").exists()


def test_machines_with_one_cpu_name_are_told_apart_without_naming_them(monkeypatch):
    monkeypatch.setattr(provenance, "CPU_INFO", Path("cpuinfo"))

    def machine(host="secret", flags="avx2", clock=2000):
        monkeypatch.setattr(platform, "node", lambda: host)
        Path("cpuinfo").write_text(f"model name\t: AMD EPYC\ncpu MHz\t\t: {clock}\nflags\t\t: {flags}\n")
        return provenance.machine()

    assert machine() == machine(clock=3000) and re.fullmatch("m-[0-9a-f]{8}", machine())
    assert len({machine(), machine(flags="avx2 avx512f"), machine(host="another")}) == 3


def test_runs_with_no_update_are_marked_in_every_row():
    text = report.report_text([*SAC, result("idle", 0, updates=(0, 0, 0)), result("idle", 1, updates=(0, 0, 1))])
    assert text.count("idle") == text.count("idle (no update in 1 of 2 runs)") == 5 and "sac (no" not in text


def test_a_label_stays_text_in_the_tables_and_the_figures():
    text = report.write_report([result(r"_a|<b>$\oops$*_c_d")], Path())
    assert r"| \_a\|\<b>\$\\oops\$\*\_c_d |" in text


def test_a_missing_file_is_named(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["report", "."])
    with pytest.raises(SystemExit):
        report.main()
    assert "Cannot read results.csv" in capsys.readouterr().err


@pytest.mark.parametrize("path", sorted(ROOT.glob("benchmarks/results/*/results.csv")), ids=lambda path: path.parent.name)
def test_the_committed_reports_follow_from_their_data(path):
    assert report.report_text(read_results(path)) == path.with_name("report.md").read_text(encoding="utf-8")
