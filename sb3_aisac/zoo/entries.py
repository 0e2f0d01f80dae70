"""Mistakes in a hyperparameter file that the zoo would pass over, or report without their cause."""

import difflib
import re
from collections.abc import Iterable
from typing import Any

import gymnasium as gym

# The zoo reads any text under these keys as a schedule.
SCHEDULES = ("learning_rate", "clip_range", "clip_range_vf", "delta_std")
# SAC and its relatives turn text into a number here.
MAY_BE_TEXT = ("ent_coef", "target_entropy")


def refuse_numbers_as_text(name: str, value: Any) -> None:
    """YAML reads ``1e-3`` as text. This looks for it at any depth of one hyperparameter."""
    if isinstance(value, dict):
        for key, item in value.items():
            refuse_numbers_as_text(f"{name}.{key}", item)
    elif isinstance(value, list):
        for item in value:
            refuse_numbers_as_text(name, item)
    elif isinstance(value, str) and name not in MAY_BE_TEXT:
        if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+", value):
            raise ValueError(f"{name} is the text {value!r}, not a number. In YAML, write it in full or as !!float {value}.")
        if name in SCHEDULES and not re.fullmatch(r"lin_[\d.eE+-]+", value):
            raise ValueError(f"{name} must be a number or a schedule such as lin_0.001, got the text {value!r}.")


def _without_version(env: str) -> str:
    return re.sub(r"[-_ ]?v\d+$", "", env)


def refuse_near_misses(env: str, keys: Iterable[Any], config: str) -> None:
    """For an env that has no entry among ``keys``, and would silently get the default one."""
    for key in map(str, keys):
        is_another_env = key in gym.registry and _without_version(key) != _without_version(env)
        found, wanted = (_without_version(name.rpartition(":")[2].strip().casefold()) for name in (key, env))
        if not is_another_env and difflib.SequenceMatcher(None, found, wanted).ratio() >= 0.85:
            raise ValueError(f"{config} has an entry {key!r} but none for {env!r}. Correct the key, or add that entry.")
