import csv
import re
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from sb3_aisac.study.errors import StudyError
from sb3_aisac.study.results import DIAGNOSTICS, stack
from sb3_aisac.study.results_file import add_results, read_results
from tests.study.helpers import result

PATH = Path("results.csv")
RUNS = [result("0.1", 0, (-1.234, 2.5, 1e-7)), result("0.10", 0, (4, 5, 6)), result("0.10", 1, (7, np.nan, -np.inf))]
HEADINGS = "label,env,seed,steps,seconds,returns,settings\n"
ROW_PER_RUN = (
    "label,env,seed,steps,seconds,returns,behavior_returns,hardware,versions,settings,diagnostics,note\n"
    '0.10,Env-v0,3,10 20,0.5 1.25,-7 8,nan 4,"cpu, 1 thread",v,"{""learning_starts"": 10, ""diagnostics"": true}",'
    '"{""critic_error"": ""nan 0.5""}",keep\n'
)


def assert_reads(expected):
    np.testing.assert_equal([asdict(run) for run in read_results(PATH)], [asdict(run) for run in expected])


def cells():
    with PATH.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def save(rows, separator=",", encoding="utf-8"):
    with PATH.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=separator).writerows(rows)


def test_a_long_curve_has_a_row_per_evaluation_and_its_settings_once():
    curve = range(1, 30_001)
    diagnostics = dict.fromkeys(DIAGNOSTICS, np.resize([np.nan, 0.5], len(curve)))
    run = result(returns=curve, seconds=curve, steps=curve, settings={"diagnostics": True}, diagnostics=diagnostics)
    add_results([run], PATH)
    assert_reads([run])
    assert len(cells()) == 30_001 and PATH.read_text().count("diagnostics") == 1


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ","), (";", "."), ("\t", ".")])
def test_a_spreadsheets_copy_reads_the_same_and_keeps_its_notes_when_extended(separator, decimal):
    add_results(RUNS, PATH)
    headings, *rows = cells()
    rows = [["", *(c.replace(".", decimal) if re.fullmatch(r"[-\d.e]+", c) else c for c in row), ""] for row in rows[::-1]]
    rows[0][0], rows[0][-1] = "'tis odd; see\nseed 0, é", "under no heading"
    cleared, remark = [""] * len(rows[0]), ["a remark"] + [""] * (len(rows[0]) - 1)
    save([["Notes", *map(str.title, headings), ""], cleared, *rows, [], remark, cleared], separator, "utf-8-sig")
    assert_reads(RUNS)

    add_results([*RUNS, result("new")], PATH)
    assert_reads([*RUNS, result("new")])
    assert cells()[0][-2:] == ["Notes", ""] and cells()[1][-2:] == ["''tis odd; see\nseed 0, é", "under no heading"]
    assert cells()[10][-2:] == ["a remark", ""]


@pytest.mark.parametrize("text", ["=1+1", "+a", "-a", "@a", "0.10", "1e3", "1-2", "TRUE", "mar-1", "'a"])
def test_text_that_a_spreadsheet_would_change_is_protected(text):
    run = result(text, env=text, machine=text, hardware=text, versions=text)
    add_results([run], PATH)
    assert cells()[-1].count(f"'{text}") == 5
    assert_reads([run])


def test_a_note_does_not_become_a_formula_and_a_label_is_never_missing():
    PATH.write_text("=heading," + HEADINGS + "=1+1,NA,Env-v0,0,10,1,-2,{}\n")
    add_results([result("null")], PATH)
    assert [row[-1] for row in cells()[:2]] == ["'=heading", "'=1+1"]
    assert [run.label for run in read_results(PATH)] == ["NA", "null"]


def test_numbers_may_have_an_exponent_or_a_typographic_minus():
    PATH.write_text(HEADINGS + "a,E,0,1e+05,1,\N{MINUS SIGN}2.5,{}\n", encoding="utf-8")
    (run,) = read_results(PATH)
    assert (run.steps.tolist(), run.returns.tolist()) == ([100_000], [-2.5])


def test_seeds_are_lined_up_by_step_when_an_evaluation_is_cleared():
    add_results([result(seed=0, returns=(1, 2, 3)), result(seed=1, returns=(4, 5, 6))], PATH)
    save([[""] * len(row) if line == 1 else row for line, row in enumerate(cells())])
    assert stack(read_results(PATH), "returns").tolist() == [[2, 3], [5, 6]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a heading for each column"),
        ("label,env,seed\na,E,0\n", "lacks steps, seconds, returns, settings"),
        ("returns," + HEADINGS, "two columns named 'returns'"),
        (HEADINGS + "a,E,0,10,1,2,{},extra\n", "line 2"),
        (HEADINGS + "a,E,0,10,1,2,\n", "The last row of a on E, seed 0, which holds its settings, is missing after line 2"),
        (HEADINGS + "a,E,0,10,1,2,\n\na,E,0,20,1,,{}\n", "On line 4, returns is empty"),
        (HEADINGS + "a,E,0,10,1,2,\na,E,0,20,1,#NAME?,{}\n", "On line 3, returns is '#NAME?', which is not a plain number"),
        (HEADINGS + 'a,E,0,10,1,2,\na,E,0,20,1,"1,234",{}\n', "returns is '1,234', where ',' may mark decimals or thousands"),
        (
            HEADINGS.replace(",", ";") + "a;E;0;10;1,5;1.234;{}\n",
            "returns is '1.234', where '.' may mark decimals or thousands",
        ),
        (HEADINGS + "a,E,0,1.5,1,2,\na,E,0,16.000,1,2,{}\n", "steps is '1.5', but must be a whole number"),
        (HEADINGS + "a,E,0,10,1,2,{}\na,E,0,10,1,3,{}\n", "Lines 2 and 3 give a on E, seed 0 twice"),
        (HEADINGS + "a,E,0,10,1,2,{}\na,E,1,20,1,3,{}\n", "the last step was 10, is 20"),
        (HEADINGS + 'a,E,0,10,1,2,{}\na,E,1,10,1,3,"{""tau"":1}"\n', "tau was None, is 1"),
        (HEADINGS + "a,E,0,10,1,2,{oops\n", "On line 2, settings is not the JSON"),
        (HEADINGS + "é,E,0,10,1,2,{}\n", "Save it as CSV UTF-8"),
        (ROW_PER_RUN.replace("-7 8", "-7"), "On line 2, the curves are empty or differ in length"),
    ],
)
def test_what_is_unclear_is_named_and_never_overwritten(text, message):
    PATH.write_text(text, encoding="cp1252")
    with pytest.raises(StudyError, match=f"Cannot read results.csv.*{re.escape(message)}"):
        add_results([result("new")], PATH)
    assert PATH.read_text(encoding="cp1252") == text


def test_a_file_with_a_row_per_run_reads_and_can_be_extended():
    PATH.write_text(ROW_PER_RUN)
    before = read_results(PATH)
    add_results([result("new")], PATH)
    assert_reads([*before, result("new")])
    (run,) = before
    assert (run.key, run.machine, run.hardware) == (("0.10", "Env-v0", 3), "", "cpu, 1 thread")
    curves = [run.steps, run.seconds, run.updates, run.returns, run.behavior_returns, run.diagnostics["critic_error"]]
    np.testing.assert_equal(np.array(curves), [[10, 20], [0.5, 1.25], [0, np.nan], [-7, 8], [np.nan, 4], [np.nan, 0.5]])
    assert cells()[2][-1] == "keep"
