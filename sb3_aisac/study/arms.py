"""What a study compares: an algorithm under a label, and its checked hyperparameters on an env."""

import argparse
import difflib
import inspect
import pickle
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from rl_zoo3 import ALGOS
from rl_zoo3.exp_manager import ExperimentManager
from rl_zoo3.utils import StoreDict

from sb3_aisac.guards.arguments import ARGUMENTS, check_values
from sb3_aisac.study.errors import StudyError
from sb3_aisac.zoo.entries import SCHEDULES, refuse_near_misses, refuse_numbers_as_text
from sb3_aisac.zoo.registration import ALGORITHMS

# Keys of a zoo entry that the zoo consumes before it calls the constructor.
ZOO_KEYS = {
    *("n_timesteps", "n_envs", "normalize", "frame_stack", "noise_type", "noise_std"),
    *("callback", "env_kwargs", "env_wrapper", "vec_env_wrapper", "monitor_kwargs"),
}


@dataclass(frozen=True)
class Arm:
    """An algorithm under a label, with its own hyperparameter file and overrides."""

    label: str
    algo: str
    config: str | None
    overrides: dict[str, Any]


def constructor_defaults(algo: str) -> dict[str, Any]:
    """The arguments of the constructor, and of those that it passes ``**kwargs`` to."""
    defaults: dict[str, Any] = {}
    for cls in ALGOS[algo].__mro__:
        if "__init__" in vars(cls):
            parameters = inspect.signature(vars(cls)["__init__"]).parameters.values()
            defaults = {p.name: p.default for p in parameters if p.default is not p.empty} | defaults
            if not any(p.kind is p.VAR_KEYWORD for p in parameters):
                break
    return defaults


def require_known(kind: str, name: str, known: Iterable[str]) -> None:
    known = list(known)
    if name not in known:
        close = difflib.get_close_matches(name, known, n=1) or difflib.get_close_matches(name.lower(), known, n=1)
        raise StudyError(f"Unknown {kind} {name!r}." + (f" Did you mean {close[0]!r}?" if close else ""))


def parse_variant(words: list[str]) -> Arm:
    """``LABEL ALGO [FILE.yml] [key:value ...]``, with values as in the zoo's ``-params``."""
    if len(words) < 2 or not re.fullmatch(r"\w[\w.+=-]*", words[0]):
        raise StudyError(f"--variant takes a label of letters, digits and _.+=- and then an algorithm, got {words}.")
    label, algo, *pairs = words
    config = pairs.pop(0) if pairs and pairs[0].lower().endswith((".yml", ".yaml")) else None
    return Arm(label, algo, config, parse_pairs(pairs, f"--variant {label}"))


def parse_pairs(pairs: list[str], option: str) -> dict[str, Any]:
    parsed = argparse.Namespace()
    try:
        StoreDict([], "values")(None, parsed, pairs)
    except Exception as error:  # The zoo evaluates each value.
        raise StudyError(
            f"Cannot read {option}: {error}. Write key:value with a Python value, so quote a string as in key:\"'text'\"."
        ) from error
    return parsed.values


def _zoo_entry(arm: Arm, env: str, as_typed: str) -> dict[str, Any]:
    config = ExperimentManager(argparse.Namespace(), arm.algo, env, log_folder="", config=arm.config).config
    with Path(config).open("rb") as file:
        entries = yaml.safe_load(file)
    if not isinstance(entries, dict):
        raise ValueError(f"{config} must map envs to their hyperparameters.")
    # The zoo tunes its algorithms for MuJoCo v4, and would give them bare defaults on v5.
    names = [as_typed, env, re.sub(r"-v5$", "-v4", env), "atari" if ExperimentManager.is_atari(env) else env, "default"]
    name = next((name for name in names if name in entries), None)
    if arm.config and name not in (as_typed, env):
        refuse_near_misses(env, [key for key in entries if key not in names], config)
    if name is None:
        raise ValueError(f"{config} has no entry for {env}, and no default.")
    if not isinstance(entries[name], dict):
        raise ValueError(f"The entry {name!r} of {config} must hold indented lines of the form key: value.")
    return entries[name]


def _check(algo: str, hyperparams: dict[str, Any]) -> None:
    defaults = constructor_defaults(algo)
    for name, value in hyperparams.items():
        require_known("hyperparameter", str(name), [*defaults, *ZOO_KEYS, "policy"])
        refuse_numbers_as_text(name, value)
        if isinstance(value, str) and name not in SCHEDULES and isinstance(defaults.get(name), int | float):
            raise ValueError(f"{name} is the text {value!r}, but takes a value such as {defaults[name]}.")
    if "policy" not in hyperparams:
        raise ValueError("It names no policy. Add one, such as policy: MlpPolicy.")
    if not isinstance(hyperparams.get("env_kwargs", {}), dict):
        raise ValueError(f"env_kwargs must be a mapping, got {hyperparams['env_kwargs']!r}.")
    if algo in ALGORITHMS:
        # The zoo turns these strings and lists into other things first.
        rewritten = ("learning_rate", "policy_kwargs", "replay_buffer_class", "replay_buffer_kwargs", "train_freq")
        check_values({k: v for k, v in hyperparams.items() if k not in rewritten or isinstance(v, int | float)}, ARGUMENTS)
    # They must reach another process.
    pickle.dumps(hyperparams)


def resolve_hyperparams(arm: Arm, env: str, as_typed: str) -> dict[str, Any]:
    """The arm's entry for the env, under its overrides. ``as_typed`` is the env's id with any ``module:`` before it."""
    try:
        hyperparams = {**_zoo_entry(arm, env, as_typed), **arm.overrides}
        hyperparams.pop("n_timesteps", None)
        _check(arm.algo, hyperparams)
    except (ValueError, OSError, yaml.YAMLError, pickle.PicklingError) as error:
        raise StudyError(f"In the hyperparameters of {arm.label!r}: {error}") from error
    return hyperparams
