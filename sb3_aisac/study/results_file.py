"""``results.csv``: a row per evaluation, which is all that a report and a resumed study need."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sb3_aisac.study.errors import StudyError
from sb3_aisac.study.results import CURVES, DIAGNOSTICS, Result, differences
from sb3_aisac.study.sheet import read_sheet, refuse_cells, with_decimal_points, write_sheet

CSV_NAME = "results.csv"
KEY = ["label", "env", "seed"]
NUMBERS = ["seed", *CURVES, *DIAGNOSTICS]
# These stand on a run's last row only, so a run that was cut off lacks them.
DETAILS = ["machine", "hardware", "versions", "settings"]
TEXTS = ["label", "env", *DETAILS]
COLUMNS = [*KEY, *CURVES, *DIAGNOSTICS, *DETAILS]
REQUIRED = [*KEY, "steps", "seconds", "returns"]
NUMBER_FORMATS = {"steps": ".0f", "updates": ".0f", **dict.fromkeys(DIAGNOSTICS, ".4g")}


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (StudyError, OSError) as error:
        raise StudyError(f"Cannot read {path}. {error}") from error


def _json_object(text: str, column: str, line: int) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError) as error:
        raise StudyError(f"On line {line}, {column} is not the JSON that a study writes: {error}") from error


def _unpack_curves(row: pd.Series) -> pd.DataFrame:
    """Releases up to 0.2.0 wrote a row per run, with each curve in one cell."""
    packed = {name: row[name] for name in CURVES if name != "updates"}
    packed |= _json_object(row.get("diagnostics") or "{}", "diagnostics", row.name)
    curves = {name: str(text).split() for name, text in packed.items()}
    if len({len(curve) for curve in curves.values()}) > 1 or not curves["steps"]:
        raise StudyError(f"On line {row.name}, the curves are empty or differ in length.")
    rows = pd.DataFrame("", index=[row.name] * len(curves["steps"]), columns=row.index)
    rows.iloc[-1] = row
    rows = rows.assign(**row[KEY], **curves).replace({name: "nan" for name in curves if name != "returns"}, "")
    # They counted no updates, but there are none in the warm-up.
    warm_up = _json_object(row["settings"], "settings", row.name).get("learning_starts", -1)
    return rows.assign(updates=np.where(pd.to_numeric(rows["steps"], errors="coerce") <= warm_up, "0", ""))


def read_rows(path: Path) -> pd.DataFrame:
    """The file's cells as text: this package's columns, and then the user's own."""
    rows, separator = read_sheet(path, [*COLUMNS, "diagnostics"])
    if missing := [name for name in (*REQUIRED, "settings") if name not in rows]:
        raise StudyError(f"Line 1 must hold the headings, and lacks {', '.join(missing)}.")
    is_packed = "updates" not in rows and ("diagnostics" in rows or rows["steps"].str.contains(" ").any())
    rows = rows.assign(**{name: "" for name in COLUMNS if name not in rows})
    if is_packed and len(rows):
        parts = [_unpack_curves(row) if row["label"] else row.to_frame().T for _, row in rows.iterrows()]
        rows = pd.concat(parts).drop(columns="diagnostics", errors="ignore")
    if len(rows):
        rows[NUMBERS] = with_decimal_points(rows[NUMBERS], separator)
    return pd.concat([rows[COLUMNS], rows.drop(columns=COLUMNS)], axis="columns")


def _result(lines: np.ndarray, texts: np.ndarray, numbers: np.ndarray) -> Result:
    """One run's rows, in the order of their steps. They are arrays, because a frame for each run is slow."""
    last, curves = dict(zip(TEXTS, texts[-1], strict=True)), dict(zip(NUMBERS, numbers.T, strict=True))
    seed = int(curves.pop("seed")[0])
    name = f"{last['label']} on {last['env']}, seed {seed}"
    if len(repeated := np.flatnonzero(np.diff(curves["steps"]) == 0)):
        raise StudyError(
            f"Lines {lines[repeated[0]]} and {lines[repeated[0] + 1]} give {name} twice. Delete or relabel one run."
        )
    if not last["settings"]:
        raise StudyError(
            f"The last row of {name}, which holds its settings, is missing after line {lines[-1]}. "
            "Check the spelling on that line, restore the row, or delete all of that run's rows."
        )
    diagnostics = {name: curves.pop(name) for name in DIAGNOSTICS}
    settings = _json_object(last.pop("settings"), "settings", lines[-1])
    return Result(
        **last, **curves, seed=seed, settings=settings, diagnostics=diagnostics if settings.get("diagnostics") else {}
    )


def _results(rows: pd.DataFrame) -> list[Result]:
    # A row may hold nothing but a note.
    rows = rows[(rows[COLUMNS] != "").any(axis="columns")]
    if rows.empty:
        return []
    required, counts = rows[REQUIRED].stack(), rows[["seed", "steps"]].stack()
    refuse_cells(required[required == ""], "but every evaluation needs it. Fill it in, or clear the whole row")
    refuse_cells(counts[~counts.str.fullmatch(r"\d+(\.00?|[eE]\+?\d+)?")], "but must be a whole number with no separator")
    rows = rows[TEXTS].assign(**rows[NUMBERS].replace("", "nan").astype(float)).sort_values([*KEY, "steps"])
    arrays = rows.index.to_numpy(), rows[TEXTS].to_numpy(), rows[NUMBERS].to_numpy()
    results = [_result(*(array[places] for array in arrays)) for places in rows.groupby(KEY).indices.values()]
    first_seeds: dict[tuple[str, str], Result] = {}
    for result in results:
        first = first_seeds.setdefault((result.label, result.env), result)
        if changes := differences(*(run.settings | {"the last step": int(run.steps[-1])} for run in (first, result))):
            raise StudyError(
                f"Seeds {first.seed} and {result.seed} of {result.label} on {result.env} are different experiments: "
                f"{changes}. Give them different labels."
            )
    return results


def read_results(path: Path) -> list[Result]:
    with _reading(path):
        return _results(read_rows(path))


def _rows_of(result: Result) -> pd.DataFrame:
    curves = {name: getattr(result, name) for name in CURVES} | result.diagnostics
    cells = {
        name: ["" if np.isnan(x) and name not in REQUIRED else format(x, NUMBER_FORMATS.get(name, ".6g")) for x in curve]
        for name, curve in curves.items()
    }
    rows = pd.DataFrame(dict(zip(KEY, map(str, result.key), strict=True)) | cells).reindex(columns=COLUMNS, fill_value="")
    settings = json.dumps(result.settings, separators=(",", ":"))
    rows.loc[rows.index[-1], DETAILS] = [result.machine, result.hardware, result.versions, settings]
    return rows


def add_results(results: list[Result], path: Path) -> None:
    """Append the runs that the file lacks. Its rows and notes are kept."""
    with _reading(path):
        rows = read_rows(path) if path.exists() else pd.DataFrame(columns=COLUMNS)
        listed = {result.key for result in _results(rows)}
    if new := [_rows_of(result) for result in results if result.key not in listed]:
        # Columns are matched by position, because the user's own may share a heading or have none.
        added = pd.concat(new).set_axis(range(len(COLUMNS)), axis="columns")
        combined = pd.concat([rows.set_axis(range(rows.shape[1]), axis="columns"), added], ignore_index=True)
        write_sheet(combined.fillna("").set_axis(rows.columns, axis="columns"), path, NUMBERS)
