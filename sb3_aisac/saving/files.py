"""Atomic writes, and the format stamp on saved models and replay buffers."""

import errno
import io
import json
import os
import pickle
import platform
import re
import shutil
import time
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.save_util import open_path

from sb3_aisac.saving.migrations import Unpickler

File = str | Path | io.BufferedIOBase

FORMAT_VERSION = 2
# The attribute, on a model or a buffer, that holds the stamp.
STAMP = "aisac_format"
HOST = f"{zlib.crc32(platform.node().encode()):x}"
STALE_SECONDS = 3600


def _clear_abandoned(folder: Path) -> None:
    """Remove what killed saves have left. Another machine's may still be in progress, unless it is stale."""
    for path in folder.glob(".*.partial"):
        if match := re.fullmatch(r"\.[0-9a-f]{32}(?:\.(\w+)\.(\d+))?\.partial", path.name):
            with suppress(OSError):
                if (
                    match[1] == HOST and not psutil.pid_exists(int(match[2]))
                ) or time.time() - path.stat().st_mtime > STALE_SECONDS:
                    path.unlink()


@contextmanager
def atomic_write(path: File, default_suffix: str = "") -> Iterator[io.BufferedIOBase]:
    """Yield a binary file that replaces ``path`` only if the block succeeds. An open file is written as it is."""
    if not isinstance(path, str | os.PathLike):
        yield path
        return
    target = Path(path if Path(path).suffix else f"{Path(path)}{default_suffix}").resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    # Renaming over a file asks nothing of its own permissions.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionError(errno.EACCES, "The file is read-only", str(target))
    _clear_abandoned(target.parent)
    partial = target.with_name(f".{uuid.uuid4().hex}.{HOST}.{os.getpid()}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _reading(path: File, default_suffix: str) -> Iterator[io.BufferedIOBase]:
    file = open_path(path, "r", suffix=default_suffix)
    try:
        yield file
    finally:
        if file is not path:
            file.close()


def make_stamp(algorithm: str) -> dict[str, Any]:
    return {"algorithm": algorithm, "version": FORMAT_VERSION}


def _check_version(stamp: dict[str, Any], path: File) -> None:
    if stamp["version"] > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {stamp['version']}, newer than version {FORMAT_VERSION}, which this release "
            "reads. Upgrade sb3-aisac."
        )


class Checkpoint(NamedTuple):
    attributes: dict[str, Any]
    system_info: str


def check_checkpoint(path: File, algorithm: str) -> Checkpoint:
    """Refuse a file that ``algorithm`` cannot load, and read it with nothing unpickled."""
    with _reading(path, "zip") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if damaged := archive.testzip():
                    raise zipfile.BadZipFile(f"{damaged} fails its checksum")
                attributes = json.loads(archive.read("data"))
                system_info = archive.read("system_info.txt").decode()
        except (zipfile.BadZipFile, KeyError, json.JSONDecodeError) as error:
            raise ValueError(f"{path} is truncated, damaged or not a checkpoint: {error}") from error
    stamp = attributes.get(STAMP)
    if stamp is None or stamp["algorithm"] != algorithm:
        author = f" ({stamp['algorithm']})" if stamp else ""
        raise ValueError(
            f"{path} is a checkpoint of another algorithm{author}, not of {algorithm}. Load it with the class that saved it."
        )
    _check_version(stamp, path)
    return Checkpoint(attributes, system_info)


def read_replay_buffer(path: File) -> ReplayBuffer:
    """Unpickle a replay buffer that this package or SB3 saved."""
    with _reading(path, "pkl") as file:
        try:
            buffer = Unpickler(file).load()
        except (pickle.UnpicklingError, EOFError) as error:
            raise ValueError(f"{path} is truncated, damaged or not a replay buffer: {error}") from error
    if not isinstance(buffer, ReplayBuffer):
        raise ValueError(f"{path} holds a {type(buffer).__name__}, not a replay buffer.")
    if hasattr(buffer, STAMP):
        _check_version(getattr(buffer, STAMP), path)
    return buffer
