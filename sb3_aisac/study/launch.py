"""Running on local cores. Each run is its own process, so none can take another down or change its state."""

import multiprocessing
import os
import shutil
import signal
import tempfile
import threading
from collections import deque
from collections.abc import Generator
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple

from sb3_aisac.study.plan import Run
from sb3_aisac.study.worker import train

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
# The fork server imports these once for all runs. The first optimizer would import torch._dynamo, which is slow.
# The user's modules are left to each run, since they may start threads, which a fork loses.
PRELOADED = [__name__, "torch._dynamo"]
LOG_NAME = "output.txt"

# A run, and why it failed if it did.
Outcome = tuple[Run, str | None]


class Worker(NamedTuple):
    process: BaseProcess
    run: Run
    scratch: Path


def _exit_with(parent: BaseProcess) -> None:
    parent.join()
    os._exit(1)


def _work(run: Run, scratch: Path, destination: Path) -> None:
    with (scratch / LOG_NAME).open("ab") as log:
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
    # The zoo would catch a KeyboardInterrupt and go on.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # A study that is killed outright frees its folder, so its runs must not go on writing there.
    threading.Thread(target=_exit_with, args=(multiprocessing.parent_process(),), daemon=True).start()
    train(run, scratch, destination)


def _context() -> Any:
    # Numerical libraries read these as they load, in the new process.
    os.environ.update(ONE_THREAD)
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    from multiprocessing import forkserver

    forkserver.set_forkserver_preload(PRELOADED)
    # The server inherits this, and so prints no traceback if Ctrl-C comes during its imports.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        forkserver.ensure_running()
    finally:
        signal.signal(signal.SIGINT, handler)
    return multiprocessing.get_context("forkserver")


def _start(run: Run, out: Path) -> Worker:
    unfinished = out / ".unfinished"
    unfinished.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f"{run.label}-{run.folder(out).name}-", dir=unfinished))
    (scratch / LOG_NAME).touch()
    process = _context().Process(target=_work, args=(run, scratch, run.folder(out)))
    process.start()
    return Worker(process, run, scratch)


def _finish(worker: Worker, out: Path) -> str | None:
    """Why the run failed, if it did. It then keeps its folder and its output under ``out/.unfinished``."""
    worker.process.join()
    code, log = worker.process.exitcode or 0, worker.scratch / LOG_NAME
    if code < 0:
        return f"killed by signal {-code} (see {log})"
    if code > 0 or not worker.run.folder(out).exists():
        last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
        return f"{last_line} (see {log})"
    log.replace(worker.run.folder(out) / LOG_NAME)
    shutil.rmtree(worker.scratch)
    return None


def run_locally(runs: list[Run], out: Path, n_jobs: int) -> Generator[Outcome, None, None]:
    """Each run as it ends. Closing the generator kills those in progress."""
    waiting = deque(runs)
    active: dict[Any, Worker] = {}
    try:
        while waiting or active:
            while waiting and len(active) < n_jobs:
                worker = _start(waiting.popleft(), out)
                active[worker.process.sentinel] = worker
            worker = active.pop(wait(active)[0])
            yield worker.run, _finish(worker, out)
    finally:
        for worker in active.values():
            worker.process.kill()
            worker.process.join()
