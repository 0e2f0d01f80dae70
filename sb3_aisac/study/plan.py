"""Turning a study's arguments into a checked list of runs."""

import importlib
import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
from rl_zoo3 import ALGOS

from sb3_aisac.study.arms import Arm, constructor_defaults, require_known, resolve_hyperparams
from sb3_aisac.study.errors import StudyError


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
        arguments = {**constructor_defaults(self.algo), **self.hyperparams}
        if env_kwargs := self.hyperparams.get("env_kwargs"):
            # Keeps these runs apart from recorded ones that were evaluated without the arguments.
            own["eval_env_kwargs"] = env_kwargs
        return json.loads(json.dumps({**arguments, **own}, default=_describe))


def _describe(value: Any) -> str:
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))


def _import(module: str) -> None:
    try:
        importlib.import_module(module)
    except Exception as error:  # It runs the user's code.
        raise StudyError(f"Cannot import {module!r}: {error!r}") from error


def _normalizes(hyperparams: dict[str, Any]) -> bool:
    return bool(hyperparams.get("normalize")) or "VecNormalize" in str(hyperparams.get("vec_env_wrapper"))


def plan_runs(
    arms: list[Arm], envs: list[str], seeds: Iterable[int], imports: list[str], diagnostics: bool, **protocol: Any
) -> list[Run]:
    """The runs, seed by seed, so that a study cut short has compared everything on its first seeds."""
    for module in imports:
        _import(module)
    labels = [arm.label for arm in arms]
    for arm in arms:
        require_known("algorithm", arm.algo, ALGOS)
        if labels.count(arm.label) > 1:
            raise StudyError(f"The label {arm.label!r} is used twice.")
    cells: dict[tuple[str, str], dict[str, Any]] = {}
    for as_typed in dict.fromkeys(envs):
        module, _, env = as_typed.rpartition(":")
        if module:
            _import(module)
        require_known("env", env, gym.registry)
        for arm in arms:
            if (arm.label, env) in cells:
                raise StudyError(f"--envs lists {env} twice.")
            hyperparams, diagnosed = resolve_hyperparams(arm, env, as_typed), diagnostics and arm.algo == "aisac"
            if diagnosed and _normalizes(hyperparams):
                raise StudyError(
                    "--diagnostics cannot be used with normalize, which changes the units of the critic's values."
                )
            modules = list(dict.fromkeys([*imports, module] if module else imports))
            cells[arm.label, env] = {
                "algo": arm.algo,
                "imports": modules,
                "diagnostics": diagnosed,
                "hyperparams": hyperparams,
            }
    return [Run(label=label, env=env, seed=seed, **cell, **protocol) for seed in seeds for (label, env), cell in cells.items()]
