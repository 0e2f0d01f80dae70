import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from filelock import FileLock

from sb3_aisac.study import command, worker
from sb3_aisac.study.results_file import read_results
from tests.study.helpers import OUT, TINY, plan

QUICK = ["--variant", "quick", "aisac", "learning_starts:5"]
CALLBACKS = """
import os, signal, sys, torch
from stable_baselines3.common.callbacks import BaseCallback

class Wait(BaseCallback):
    def _on_step(self):
        # The reader of this pipe sees its end only when this process is gone.
        with open("pipe", "w") as pipe:
            print("training", file=pipe, flush=True)
            signal.pause()

class Note(BaseCallback):
    def _on_training_start(self):
        with open("processes.txt", "a") as file:
            print(os.getpid(), torch.get_num_threads(), os.environ["OPENBLAS_NUM_THREADS"], hasattr(sys, "used"), file=file)
        sys.used = True

    def _on_step(self):
        return True
"""
SBATCH = """#!/bin/sh
export SLURM_ARRAY_JOB_ID=7 SLURM_JOB_ID=7 SLURM_NTASKS=1 SLURM_PROCID=0 SLURM_LOCALID=0
(for task in 0 1; do SLURM_ARRAY_TASK_ID=$task bash "$1"; done; touch ended) >jobs.txt 2>&1 &
echo "Submitted batch job 7"
"""
SACCT = """#!/bin/sh
echo "JobID|State|NodeList"
if [ -e ended ]; then echo "7_[0-1]|COMPLETED|node"; fi
"""
SRUN = """#!/bin/sh
while [ "$1" != "$PYTHON" ]; do shift; done
exec "$@"
"""


@pytest.fixture(autouse=True)
def callbacks(seeded_in_a_scratch_folder, monkeypatch):
    Path("study_callbacks.py").write_text(CALLBACKS)
    monkeypatch.syspath_prepend(Path.cwd())


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM), (os.kill, signal.SIGKILL)],
    ids=["ctrl-c", "term", "kill"],
)
def test_a_running_study_holds_its_folder_and_a_signal_stops_its_workers(capsys, send, number):
    os.mkfifo("pipe")
    waiting = ["--variant", "waiting", "aisac", "callback:'study_callbacks.Wait'"]
    arguments = [sys.executable, "-m", "sb3_aisac", "study", *TINY, *OUT, *QUICK, *waiting]
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True
    ) as study:
        try:
            with Path("pipe").open() as pipe:
                assert pipe.readline() == "training\n"
                with pytest.raises(SystemExit):
                    command.main([*TINY, *OUT, "--algos", "sac"])
                assert "Another study is running" in capsys.readouterr().err
                send(study.pid, number)
                lines = study.communicate(timeout=60)[0].splitlines()
                assert pipe.read() == ""
        finally:
            with suppress(ProcessLookupError):
                os.killpg(study.pid, signal.SIGKILL)
    if number != signal.SIGKILL:
        assert lines == [f"Stopped by {number.name}. Finished runs are kept, and the same command runs the rest."]
        assert study.returncode == 128 + number
    with FileLock("my study/.lock", timeout=0):
        assert [run.label for run in read_results(Path("my study/results.csv"))] == ["quick"]


def test_each_run_has_a_fresh_single_threaded_process_and_the_result_it_has_alone():
    arguments = [*QUICK, "callback:'study_callbacks.Note'", "--seeds", "2"]
    command.main([*TINY, *OUT, *arguments])
    first, second = (line.split() for line in Path("processes.txt").read_text().splitlines())
    assert first[0] != second[0] and first[1:] == second[1:] == ["1", "1", "False"]

    Path("scratch").mkdir()
    worker.train(plan(*QUICK, "--first-seed", "1")[0], Path("scratch"), Path("alone"))
    (alone,), (other, same) = read_results(Path("alone/results.csv")), read_results(Path("my study/results.csv"))
    assert alone.returns.tolist() == same.returns.tolist() != other.returns.tolist()


def test_a_slurm_array_reports_each_job(monkeypatch, capsys):
    for name, script in {"sbatch": SBATCH, "srun": SRUN, "sacct": SACCT, "scancel": "#!/bin/sh\n"}.items():
        Path(name).write_text(script)
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=os.pathsep)
    monkeypatch.setenv("PYTHON", sys.executable)
    with pytest.raises(SystemExit, match="1 of 2 runs failed"):
        command.main([*TINY, *OUT, *QUICK, "--variant", "bad", "aisac", "callback:'nowhere.Callback'", "--slurm", "time:5"])
    assert "FAILED bad on Pendulum-v1, seed 0: ModuleNotFoundError" in capsys.readouterr().err
    assert [run.label for run in read_results(Path("my study/results.csv"))] == ["quick"]
