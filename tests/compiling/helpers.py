import subprocess
import sysconfig
from types import SimpleNamespace

import pytest

from sb3_aisac.compiling import backends, replayer


def can_build():
    command = [backends.compiler_name(), "-E", "-xc++", f"-I{sysconfig.get_path('include')}", "-"]
    try:
        return not subprocess.run(command, input=b"#include <Python.h>", capture_output=True).returncode
    except OSError:
        return False


needs_compiler = pytest.mark.skipif(not can_build(), reason="needs a C++ compiler and Python's headers")


def interpret_instead_of_building(monkeypatch):
    """Returns a list of the recordings that would have been built."""
    recordings = []

    def build(recording):
        recordings.append(recording)
        return SimpleNamespace(wait=lambda: backends.interpret(recording))

    monkeypatch.setattr(replayer, "Build", build)
    return recordings
