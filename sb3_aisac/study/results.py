"""The compact CSV: one row per finished run, which is all that the report and a resumed study need."""

import csv
import io
import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from sb3_aisac.saving.files import atomic_write
from sb3_aisac.study.plan import Run, StudyError, versions, versions_behind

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
    diagnostics: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def key(self) -> tuple[str, str, int]:
        return self.label, self.env, self.seed


# The runs of each label, on each env.
Groups = dict[str, dict[str, list[Result]]]


def group(results: list[Result]) -> Groups:
    groups: Groups = {}
    for result in sorted(results, key=lambda result: (result.env, result.label, result.seed)):
        groups.setdefault(result.env, {}).setdefault(result.label, []).append(result)
    return groups


def stack(runs: list[Result], name: str) -> np.ndarray:
    """One curve or diagnostic of every run, shaped (run, evaluation)."""
    length = min(len(run.steps) for run in runs)
    return np.array([(getattr(run, name) if name in CURVES else run.diagnostics[name])[:length] for run in runs])


def _text(curve: np.ndarray, spec: str = ".6g") -> str:
    return " ".join(f"{x:{spec}}" for x in curve)


def write_results(results: list[Result], path: Path) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, [column.name for column in fields(Result)], lineterminator="\n")
    writer.writeheader()
    for result in sorted(results, key=lambda result: result.key):
        curves = {name: _text(getattr(result, name), ".10g" if name == "steps" else ".6g") for name in CURVES}
        diagnostics = json.dumps({name: _text(curve, ".4g") for name, curve in result.diagnostics.items()})
        writer.writerow(asdict(result) | curves | {"diagnostics": diagnostics if result.diagnostics else ""})
    with atomic_write(path) as file:
        file.write(text.getvalue().encode())


def read_results(path: Path) -> list[Result]:
    results = []
    with path.open(newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file)
        for row in reader:
            try:
                curves = {name: np.array(row[name].split(), dtype=float) for name in CURVES}
                measured = json.loads(row.get("diagnostics") or "{}")
                diagnostics = {name: np.array(text.split(), dtype=float) for name, text in measured.items()}
                if len({len(curve) for curve in (curves | diagnostics).values()}) != 1 or not len(curves["steps"]):
                    raise ValueError("its curves are empty or differ in length")
                json.loads(row["settings"])
                texts = {name: row[name] for name in ("label", "env", "hardware", "versions", "settings")}
                fields_read: dict[str, Any] = {**curves, **texts}
                results.append(Result(seed=int(row["seed"]), diagnostics=diagnostics, **fields_read))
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
    done, current_versions = {result.key for result in results}, versions()
    for run in runs:
        if (result := finished.get((run.label, run.env))) is None:
            continue
        then, now = json.loads(result.settings), run.settings()
        if run.key not in done:
            then["versions"], now["versions"] = (
                versions_behind(run, listed) for listed in (result.versions, current_versions)
            )
        changes = [f"{k} was {then.get(k)!r}, is {now.get(k)!r}" for k in sorted(then | now) if then.get(k) != now.get(k)]
        if changes:
            raise StudyError(
                f"The finished runs of {run.label} on {run.env} have other settings: {'; '.join(changes)}. "
                "Use another --out or another label."
            )
