"""Starting runs on local cores or on Slurm. Each is its own process, so none can take another down."""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import submitit

from sb3_aisac.study.plan import Run, StudyError

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")

# A run, and why it failed if it did.
Outcome = tuple[Run, str | None]


def execute(run: Run, out: Path) -> str | None:
    """Train one run. A failed run keeps its folder and its output under ``out/.unfinished``."""
    unfinished = out / ".unfinished"
    unfinished.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f"{run.label}-{run.folder(out).name}-", dir=unfinished))
    log = scratch / "output.txt"
    with log.open("wb") as output:
        code = subprocess.run(
            [sys.executable, "-m", "sb3_aisac.study.worker"],
            input=pickle.dumps((run, scratch, run.folder(out))),
            stdout=output,
            stderr=subprocess.STDOUT,
            env=os.environ | ONE_THREAD,
        ).returncode
    if code < 0:
        return f"killed by signal {-code} (see {log})"
    if code > 0:
        last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
        return f"{last_line} (see {log})"
    log.replace(run.folder(out) / log.name)
    shutil.rmtree(scratch)
    return None


def run_locally(runs: list[Run], out: Path, n_jobs: int) -> Generator[Outcome, None, None]:
    pool = ThreadPoolExecutor(n_jobs)
    try:
        futures = {pool.submit(execute, run, out): run for run in runs}
        yield from ((futures[future], future.result()) for future in as_completed(futures))
    finally:
        # After Ctrl-C, start nothing more.
        pool.shutdown(cancel_futures=True)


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
    jobs = dict(zip(executor.map_array(execute, runs, [out] * len(runs)), runs, strict=True))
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
