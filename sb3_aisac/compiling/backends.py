"""Turning a recording into something fast: a shared library on a CPU, and a CUDA graph on a GPU."""

import gc
import hashlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import torch as th
from platformdirs import user_cache_path

from sb3_aisac.compiling.recording import Recording
from sb3_aisac.compiling.support import BuildError
from sb3_aisac.guards.randomness import GLOBAL_GENERATORS

BUILD_SCRIPT = Path(__file__).with_name("build_script.py")
# From a recording's inputs to its outputs.
Run = Callable[[list[th.Tensor]], list[th.Tensor]]


def compiler_name() -> str:
    return os.environ.get("CXX", "clang++" if sys.platform == "darwin" else "g++")


@cache
def _toolchain(compiler: str) -> bytes:
    """All that a library depends on besides its recording. The compiler's macros name its version and this CPU's features."""
    macros = subprocess.run([compiler, "-march=native", "-dM", "-E", "-xc++", "-"], input=b"", capture_output=True, check=True)
    return b"\n".join([*sorted(macros.stdout.splitlines()), th.__version__.encode(), BUILD_SCRIPT.read_bytes()])


class Build:
    """A library that is in the cache, or that another process is now building."""

    def __init__(self, recording: Recording) -> None:
        compiler, n_threads = compiler_name(), str(th.get_num_threads())
        self.process = None
        try:
            digest = hashlib.sha256(_toolchain(compiler) + (n_threads + recording.source).encode()).hexdigest()
        except (OSError, subprocess.CalledProcessError) as error:
            raise BuildError(f"the C++ compiler {compiler!r} does not run ({error})") from error
        self.library = user_cache_path("sb3-aisac") / f"{digest[:32]}.so"
        if self.library.exists():
            return
        try:
            self.library.parent.mkdir(parents=True, exist_ok=True)
            self.scratch = tempfile.TemporaryDirectory(dir=self.library.parent, ignore_cleanup_errors=True)
            source = Path(self.scratch.name, "recording.py")
            source.write_text(recording.source)
            with source.with_name("log").open("wb") as log:
                self.process = subprocess.Popen(
                    [sys.executable, BUILD_SCRIPT, source, self.library, n_threads],
                    env=os.environ | {"TORCHINDUCTOR_CACHE_DIR": self.scratch.name},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
        except OSError as error:
            raise BuildError(f"nothing can be built in {self.library.parent} ({error})") from error

    def wait(self) -> Run:
        if self.process is not None:
            with self.scratch:
                if self.process.wait():
                    log = Path(self.scratch.name, "log").read_text(errors="replace").splitlines()
                    raise BuildError(f"Inductor failed ({next((line for line in log[::-1] if 'rror' in line), log[-1:])})")
            self.process = None
        try:
            return th._C._aoti.AOTIModelContainerRunnerCpu(str(self.library), 1).run
        except (TypeError, RuntimeError) as error:
            raise BuildError(f"this torch cannot load {self.library} ({error})") from error

    def __del__(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.wait()


def interpret(recording: Recording) -> Run:
    namespace: dict[str, Any] = {}
    exec(recording.source, namespace)
    return th.no_grad()(lambda inputs: namespace["run"](*inputs))


class Capture:
    """A CUDA graph, with all the memory that it reads."""

    # torch reuses its streams, and a graph that is destroyed frees the cuBLAS workspace of every graph from its stream.
    _by_stream: ClassVar[WeakValueDictionary[th.cuda.Stream, set[th.cuda.CUDAGraph]]] = WeakValueDictionary()

    def __init__(self, recording: Recording, given: list[th.Tensor]) -> None:
        """:param given: the arguments and noises of one call"""
        self.run, self.graph = interpret(recording), th.cuda.CUDAGraph()
        self.slots = [tensor.clone() for tensor in given]
        # A capture takes over the device's generator, and only one may be under way.
        with GLOBAL_GENERATORS, th.cuda.device(given[0].device):
            # An earlier model's graph would break this capture if it were collected in the middle.
            gc.collect()
            stream = th.cuda.Stream()
            self.neighbours = self._by_stream.setdefault(stream, set())
            self.neighbours.add(self.graph)
            stream.wait_stream(th.cuda.current_stream())
            # cuBLAS and cuDNN set themselves up on a stream's first call, which a capture must not hold.
            with th.cuda.stream(stream):
                self.run([*self.slots, *(tensor.clone() for tensor in recording.held)])
            with th.cuda.graph(self.graph, stream=stream, capture_error_mode="thread_local"):
                self.outputs = self.run([*self.slots, *recording.held])

    def __call__(self, inputs: list[th.Tensor]) -> list[th.Tensor]:
        for slot, tensor in zip(self.slots, inputs, strict=False):
            slot.copy_(tensor)
        self.graph.replay()
        return [output.clone() for output in self.outputs]
