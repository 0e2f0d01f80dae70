"""A finished run, and runs grouped for comparison."""

import json
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

CURVES = ("steps", "seconds", "updates", "returns", "behavior_returns")
DIAGNOSTICS = ("on_policy_variance", "variance_reduction", "critic_error")


@dataclass(frozen=True)
class Result:
    """Each curve has one entry per evaluation, and NaN where it is unknown."""

    label: str
    env: str
    seed: int
    steps: np.ndarray
    seconds: np.ndarray  # of training, without the evaluations
    updates: np.ndarray  # gradient steps so far
    returns: np.ndarray  # of the deterministic policy
    behavior_returns: np.ndarray  # of the training episodes since the last evaluation
    machine: str  # empty if unknown
    hardware: str
    versions: str
    settings: dict[str, Any]
    diagnostics: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def key(self) -> tuple[str, str, int]:
        return self.label, self.env, self.seed

    @property
    def task(self) -> str:
        """The env with its arguments, since these can change what a return means."""
        arguments = self.settings.get("env_kwargs")
        return f"{self.env} {json.dumps(arguments, sort_keys=True, ensure_ascii=False)}" if arguments else self.env


# The runs of each label, on each task.
Groups = dict[str, dict[str, list[Result]]]


def group(results: list[Result]) -> Groups:
    groups: Groups = {}
    for result in sorted(results, key=lambda result: (result.task, result.label, result.seed)):
        groups.setdefault(result.task, {}).setdefault(result.label, []).append(result)
    return groups


def stack(runs: list[Result], name: str) -> np.ndarray:
    """One curve or diagnostic of every run, at the steps that they all have, shaped (run, evaluation)."""
    shared = reduce(np.intersect1d, (run.steps for run in runs))
    return np.array(
        [(getattr(run, name) if name in CURVES else run.diagnostics[name])[np.isin(run.steps, shared)] for run in runs]
    )


def differences(then: dict[str, Any], now: dict[str, Any]) -> str:
    """The settings that differ, in words."""
    return "; ".join(f"{k} was {then.get(k)!r}, is {now.get(k)!r}" for k in sorted(then | now) if then.get(k) != now.get(k))
