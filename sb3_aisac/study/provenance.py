"""The machine and the packages that made a run, told without any host name or path."""

import hashlib
import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

import torch as th

PACKAGES = ("sb3-aisac", "stable-baselines3", "sb3-contrib", "rl-zoo3", "torch", "gymnasium", "mujoco")
CPU_INFO, MACHINE_ID = Path("/proc/cpuinfo"), Path("/etc/machine-id")
# A virtual machine may give one name to several generations of CPU. The last four are for ARM.
CPU_FIELDS = (
    "model name",
    "cpu family",
    "model",
    "stepping",
    "flags",
    "CPU implementer",
    "CPU part",
    "CPU variant",
    "Features",
)


def versions() -> str:
    return " ".join(f"{name}={version(name)}" for name in PACKAGES)


def _linux_file(path: Path) -> str:
    return path.read_text() if path.exists() else ""


def _cpu() -> dict[str, str]:
    listed = dict(re.findall(r"^(.+?)\s*: (.*)$", _linux_file(CPU_INFO), re.MULTILINE))
    return {name: listed[name] for name in CPU_FIELDS if name in listed}


def machine() -> str:
    """A digest of the host and its CPU. Clones of one image can share their host name and machine id."""
    identity = platform.node(), _linux_file(MACHINE_ID), _cpu(), os.cpu_count()
    return "m-" + hashlib.sha256(repr(identity).encode()).hexdigest()[:8]


def hardware(device: th.device) -> str:
    accelerator = th.cuda.get_device_name(device) if device.type == "cuda" else device.type
    return f"{_cpu().get('model name', platform.machine())}, 1 thread" + ("" if device.type == "cpu" else f", {accelerator}")
