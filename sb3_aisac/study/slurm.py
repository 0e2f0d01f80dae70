"""Running as a Slurm job array."""

import shutil
from collections.abc import Generator
from pathlib import Path
from typing import Any

import submitit

from sb3_aisac.study.errors import StudyError
from sb3_aisac.study.launch import Outcome, run_locally
from sb3_aisac.study.plan import Run


def _job(run: Run, out: Path) -> str | None:
    """The run is a child of its job, which can then report a crash even where Slurm keeps no accounts."""
    ((_, failure),) = run_locally([run], out, n_jobs=1)
    return failure


def slurm_executor(out: Path, options: dict[str, Any]) -> submitit.SlurmExecutor:
    if not shutil.which("sbatch"):
        raise StudyError("--slurm needs sbatch, which is not on the PATH.")
    executor = submitit.SlurmExecutor(out / ".slurm")
    try:
        executor.update_parameters(**{"job_name": "sb3-aisac", "time": 24 * 60, "cpus_per_task": 1, **options})
    except ValueError as error:
        raise StudyError(f"--slurm: {error}") from error
    return executor


def run_on_slurm(runs: list[Run], out: Path, executor: submitit.SlurmExecutor) -> Generator[Outcome, None, None]:
    try:
        jobs = dict(zip(executor.map_array(_job, runs, [out] * len(runs)), runs, strict=True))
    except submitit.core.utils.FailedJobError as error:
        raise StudyError(f"Slurm refused the jobs: {error}") from error
    try:
        for job in submitit.helpers.as_completed(list(jobs), poll_frequency=2):
            run = jobs.pop(job)
            try:
                yield run, job.result()
            except submitit.core.utils.UncompletedJobError:
                yield run, f"Slurm job {job.job_id} did not complete (see {job.paths.stderr})"
    finally:
        for job in jobs:
            job.cancel(check=False)
