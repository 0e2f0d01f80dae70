"""A study's folder: who may write to it, what it holds already, and what may be added."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from sb3_aisac.study.errors import StudyError
from sb3_aisac.study.plan import Run
from sb3_aisac.study.provenance import versions
from sb3_aisac.study.results import Result, differences
from sb3_aisac.study.results_file import CSV_NAME, read_results
from sb3_aisac.zoo.registration import ALGORITHMS


@contextmanager
def locked(out: Path) -> Iterator[None]:
    out.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(out / ".lock").acquire(timeout=0)
    except Timeout as error:
        raise StudyError(f"Another study is running in {out}. Wait for it, or use another --out.") from error
    with held:
        yield


def collect_results(out: Path) -> list[Result]:
    """The runs in the study's CSV, and any that finished after it was last written."""
    paths = [*out.glob(f"[!.]*/*/{CSV_NAME}"), *out.glob(f"variants/*/*/*/{CSV_NAME}"), *out.glob(CSV_NAME)]
    results = {result.key: result for path in paths for result in read_results(path)}
    return [results[key] for key in sorted(results)]


def _versions_behind(run: Run, listed: str) -> str:
    """Those of the listed versions that can change this run. A release of this package leaves its peers as they were."""
    return " ".join(entry for entry in listed.split() if run.algo in ALGORITHMS or not entry.startswith("sb3-aisac="))


def pending_runs(runs: list[Run], results: list[Result], out: Path) -> list[Run]:
    """The runs still to do. None may stand beside finished ones that were made with other settings."""
    finished = {(result.label, result.env): result for result in results}
    done, current_versions = {result.key for result in results}, versions()
    for run in runs:
        if run.key not in done and run.folder(out).exists():
            raise StudyError(f"{run.folder(out)} holds a run that this study did not make. Use another --out.")
        if (result := finished.get((run.label, run.env))) is None:
            continue
        then, now = dict(result.settings), run.settings()
        if run.key not in done:
            then["versions"], now["versions"] = _versions_behind(run, result.versions), _versions_behind(run, current_versions)
        if changes := differences(then, now):
            raise StudyError(
                f"The finished runs of {run.label} on {run.env} have other settings: {changes}. "
                "Use another --out or another label."
            )
    return [run for run in runs if run.key not in done]
