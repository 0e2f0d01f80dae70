"""Turning a study's arguments into a checked list of runs."""

import argparse
import difflib
import inspect
import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import gymnasium as gym
import yaml
from rl_zoo3 import ALGOS
from rl_zoo3.exp_manager import ExperimentManager
from rl_zoo3.utils import StoreDict

from sb3_aisac.guards.arguments import ARGUMENTS, check_values
from sb3_aisac.zoo.registration import ALGORITHMS

PACKAGES = ("sb3-aisac", "stable-baselines3", "sb3-contrib", "rl-zoo3", "torch", "gymnasium", "mujoco")
# Keys of a zoo entry that the zoo consumes before it calls the constructor.
ZOO_KEYS = {
    *("n_timesteps", "n_envs", "normalize", "frame_stack", "noise_type", "noise_std"),
    *("callback", "env_kwargs", "env_wrapper", "vec_env_wrapper", "monitor_kwargs"),
}


class StudyError(ValueError):
    """The study cannot start as it was asked for."""


@dataclass(frozen=True)
class Arm:
    """An algorithm under a label, with its own hyperparameter file and overrides."""

    label: str
    algo: str
    config: str | None
    overrides: dict[str, Any]


@dataclass(frozen=True)
class Run:
    label: str
    algo: str
    env: str
    seed: int
    n_timesteps: int
    eval_freq: int
    eval_episodes: int
    device: str
    imports: list[str]
    diagnostics: bool
    hyperparams: dict[str, Any]

    @property
    def key(self) -> tuple[str, str, int]:
        return self.label, self.env, self.seed

    def folder(self, out: Path) -> Path:
        """Where the zoo's tools look for this run, given ``-f out``, or ``-f out/variants/LABEL`` for a variant."""
        root = out if self.label == self.algo else out / "variants" / self.label
        return root / self.algo / f"{self.env.replace('/', '-')}_{self.seed + 1}"

    def settings(self) -> dict[str, Any]:
        """All that must agree between the seeds of one label on one env."""
        others = ("label", "env", "seed", "hyperparams", *(() if self.diagnostics else ("diagnostics",)))
        own = {name: value for name, value in asdict(self).items() if name not in others}
        arguments = {**_constructor_defaults(self.algo), **self.hyperparams}
        return json.loads(json.dumps({**arguments, **own}, default=_describe))


def _describe(value: Any) -> str:
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))


def _constructor_defaults(algo: str) -> dict[str, Any]:
    """The arguments of the constructor, and of those that it passes ``**kwargs`` to."""
    defaults: dict[str, Any] = {}
    for cls in ALGOS[algo].__mro__:
        if "__init__" in vars(cls):
            parameters = inspect.signature(vars(cls)["__init__"]).parameters.values()
            defaults = {p.name: p.default for p in parameters if p.default is not p.empty} | defaults
            if not any(p.kind is p.VAR_KEYWORD for p in parameters):
                break
    return defaults


def versions() -> str:
    return " ".join(f"{name}={version(name)}" for name in PACKAGES)


def versions_behind(run: Run, listed: str) -> str:
    """Those of the listed versions that can change this run. A release of this package leaves its peers as they were."""
    return " ".join(entry for entry in listed.split() if run.algo in ALGORITHMS or not entry.startswith("sb3-aisac="))


def _require(kind: str, name: str, known: Iterable[str]) -> None:
    known = list(known)
    if name not in known:
        close = difflib.get_close_matches(name, known, n=1) or difflib.get_close_matches(name.lower(), known, n=1)
        raise StudyError(f"Unknown {kind} {name!r}." + (f" Did you mean {close[0]!r}?" if close else ""))


def parse_variant(words: list[str]) -> Arm:
    """``LABEL ALGO [FILE.yml] [key:value ...]``, with values as in the zoo's ``-params``."""
    if len(words) < 2 or not re.fullmatch(r"\w[\w.+=-]*", words[0]):
        raise StudyError(f"--variant takes a label of letters, digits and _.+=- and then an algorithm, got {words}.")
    label, algo, *pairs = words
    config = pairs.pop(0) if pairs and pairs[0].endswith((".yml", ".yaml")) else None
    return Arm(label, algo, config, parse_pairs(pairs, f"--variant {label}"))


def parse_pairs(pairs: list[str], option: str) -> dict[str, Any]:
    parsed = argparse.Namespace()
    try:
        StoreDict([], "values")(None, parsed, pairs)
    except (NameError, SyntaxError, AttributeError) as error:
        raise StudyError(
            f"Cannot read {option}: {error}. Write key:value with a Python value, so quote a string as in key:\"'text'\"."
        ) from error
    return parsed.values


def _zoo_entry(arm: Arm, env: str) -> dict[str, Any]:
    config = ExperimentManager(argparse.Namespace(), arm.algo, env, log_folder="", config=arm.config).config
    try:
        entries = yaml.safe_load(Path(config).read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise StudyError(f"Cannot read the hyperparameters of {arm.label!r}: {error}") from error
    # The zoo tunes its algorithms for MuJoCo v4, and would give them bare defaults on v5.
    names = [env, re.sub(r"-v5$", "-v4", env), "atari" if ExperimentManager.is_atari(env) else env, "default"]
    for name in names:
        if isinstance(entries, dict) and isinstance(entries.get(name), dict):
            return entries[name]
    raise StudyError(f"{config} has no entry for {env}, and no default.")


def _hyperparams(arm: Arm, env: str) -> dict[str, Any]:
    hyperparams = {**_zoo_entry(arm, env), **arm.overrides}
    hyperparams.pop("n_timesteps", None)
    for name in hyperparams:
        _require(f"hyperparameter of {arm.label}:", name, [*_constructor_defaults(arm.algo), *ZOO_KEYS, "policy"])
    if arm.algo in ALGORITHMS:
        # The zoo turns these strings and lists into other things first.
        rewritten = ("learning_rate", "policy_kwargs", "replay_buffer_class", "replay_buffer_kwargs", "train_freq")
        try:
            check_values({k: v for k, v in hyperparams.items() if k not in rewritten or isinstance(v, int | float)}, ARGUMENTS)
        except ValueError as error:
            raise StudyError(f"In {arm.label!r}: {error}") from error
    return hyperparams


def plan_runs(arms: list[Arm], envs: list[str], seeds: Iterable[int], diagnostics: bool, **protocol: Any) -> list[Run]:
    """The runs, seed by seed, so that a study cut short has compared everything on its first seeds."""
    labels = [arm.label for arm in arms]
    for arm in arms:
        _require("algorithm", arm.algo, ALGOS)
        if labels.count(arm.label) > 1:
            raise StudyError(f"The label {arm.label!r} is used twice.")
    for env in envs:
        _require("env", env, gym.registry)
    cells = [(arm, env, _hyperparams(arm, env)) for env in dict.fromkeys(envs) for arm in arms]
    if diagnostics and any(arm.algo == "aisac" and hyperparams.get("normalize") for arm, _, hyperparams in cells):
        raise StudyError("--diagnostics cannot be used with normalize, which changes the units of the critic's values.")
    return [
        Run(
            arm.label,
            arm.algo,
            env,
            seed,
            diagnostics=diagnostics and arm.algo == "aisac",
            hyperparams=hyperparams,
            **protocol,
        )
        for seed in seeds
        for arm, env, hyperparams in cells
    ]
