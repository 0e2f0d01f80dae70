"""SB3 saves a script's own functions and classes as bytecode, which crashes any other version of Python."""

import re
import sys
from typing import Any

from sb3_aisac.saving.files import Checkpoint, File
from sb3_aisac.saving.migrations import pickles

THIS_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


def replacements_for_bytecode(checkpoint: Checkpoint, given: dict[str, Any], path: File) -> dict[str, Any]:
    """The ``given`` values for the attributes that this Python must not unpickle."""
    (saved_by,) = re.findall(r"Python: (\d+\.\d+)", checkpoint.system_info)
    if saved_by == THIS_PYTHON:
        return {}
    names = [name for name, data in pickles(checkpoint.attributes).items() if b"CodeType" in data]
    # A load makes this one again, from learning_rate.
    given = {"lr_schedule": None} | given
    if missing := [name for name in names if name not in given]:
        raise ValueError(
            f"{path} holds functions or classes that Python {saved_by} compiled, which Python {THIS_PYTHON} cannot run. "
            f"Pass them again, as in load(..., {', '.join(f'{name}=...' for name in missing)})."
        )
    return {name: given[name] for name in names}
