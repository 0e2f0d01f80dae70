"""The compact CSV: one row per finished run, which is all that the report and a resumed study need."""

import csv
import io
import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from sb3_aisac.common.files import atomic_write
from sb3_aisac.study.plan import Run, StudyError, versions

CSV_NAME = "results.csv"
CURVES = ("steps", "seconds", "returns", "behavior_returns")


@dataclass(frozen=True)
class Result:
    """Each curve has one entry per evaluation."""

    label: str
    env: str
    seed: int
    steps: np.ndarray
    seconds: np.ndarray  # of training, without the evaluations
    returns: np.ndarray  # of the deterministic policy
    behavior_returns: np.ndarray  # of the training episodes since the last evaluation, or NaN
    hardware: str
    versions: str
    settings: str  # JSON

    @property
    def key(self) -> tuple[str, str, int]:
        return self.label, self.env, self.seed


def write_results(results: list[Result], path: Path) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, [field.name for field in fields(Result)], lineterminator="\n")
    writer.writeheader()
    for result in sorted(results, key=lambda result: result.key):
        curves = {
            name: " ".join(f"{x:.10g}" if name == "steps" else f"{x:.6g}" for x in getattr(result, name)) for name in CURVES
        }
        writer.writerow(asdict(result) | curves)
    with atomic_write(path) as file:
        file.write(text.getvalue().encode())


def read_results(path: Path) -> list[Result]:
    results = []
    with path.open(newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file)
        for row in reader:
            try:
                curves = {name: np.array(row[name].split(), dtype=float) for name in CURVES}
                if len({len(curve) for curve in curves.values()}) != 1 or not len(curves["steps"]):
                    raise ValueError("its curves are empty or differ in length")
                json.loads(row["settings"])
                texts = {name: row[name] for name in ("label", "env", "hardware", "versions", "settings")}
                fields_read: dict[str, Any] = {**curves, **texts}
                results.append(Result(seed=int(row["seed"]), **fields_read))
            except (KeyError, ValueError, TypeError, AttributeError) as error:
                raise StudyError(f"Line {reader.line_num} of {path} is not a run as a study writes it: {error!r}") from error
    if len({result.key for result in results}) < len(results):
        raise StudyError(f"{path} lists a run twice.")
    return results


def collect_results(out: Path) -> list[Result]:
    """The runs in the study's CSV, and any that finished after it was last written."""
    paths = [*out.glob(CSV_NAME), *out.glob(f"[!.]*/*/{CSV_NAME}"), *out.glob(f"variants/*/*/*/{CSV_NAME}")]
    return list({result.key: result for path in paths for result in read_results(path)}.values())


def check_compatible(runs: list[Run], results: list[Result]) -> None:
    """Refuse to add runs beside finished ones that were made with other settings."""
    finished = {(result.label, result.env): result for result in results}
    done = {result.key for result in results}
    current_versions = versions()
    for run in runs:
        if (result := finished.get((run.label, run.env))) is None:
            continue
        then, now = json.loads(result.settings), run.settings()
        if run.key not in done:
            then["versions"], now["versions"] = result.versions, current_versions
        changes = [f"{k} was {then.get(k)!r}, is {now.get(k)!r}" for k in sorted(then | now) if then.get(k) != now.get(k)]
        if changes:
            raise StudyError(
                f"The finished runs of {run.label} on {run.env} have other settings: {'; '.join(changes)}. "
                "Use another --out or another label."
            )
