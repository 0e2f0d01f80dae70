"""The experiments, as studies. Each stage has a folder of its own, and may choose settings from an earlier one."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.paper.measures import Runs, load, mean_return
from benchmarks.paper.scales import Budget, Scale, Task
from sb3_aisac.study.errors import StudyError
from sb3_aisac.zoo.registration import HYPERPARAMS

ARMS = {"active": "active", "on-policy": "target"}
CRITICS = ("replay", "latest")
PARENTS = ("sac", "td3", "tqc")
# Changes to the behavior policy that might help Algorithm 1.
CANDIDATES: dict[str, dict[str, Any]] = {
    "norm": {"behavior_objective": "norm"},
    "isotropic": {"behavior": "isotropic", "behavior_objective": "norm"},
    "defensive": {"defensive_coef": 0.5},
    "state-ratio": {"state_ratio_decay": 0.5},
}
# Seeds that choose a setting never judge it.
REPORTED_SEED, TUNING_SEED, CONFIRMATION_SEED = 0, 100, 200

PAPER_CONFIG = HYPERPARAMS / "aisac_paper.yml"
PARENTS_CONFIG = Path(__file__).with_name("parents.yml")

# The arguments of one study command.
Study = list[str]


def _variant(label: str, algo: str, config: Path | None = None, **values: Any) -> list[str]:
    return ["--variant", label, algo, *([str(config)] if config else []), *(f"{k}:{v!r}" for k, v in values.items())]


def _algorithm_1(label: str, rate: float, **values: Any) -> list[str]:
    return _variant(label, "aisac", PAPER_CONFIG, actor_learning_rate=rate, **values)


def _study(task: Task, budget: Budget, first_seed: int, variants: list[list[str]]) -> Study:
    options = {
        "--envs": task.env,
        "--n-timesteps": budget.steps,
        "--eval-freq": budget.steps // budget.evaluations,
        "--eval-episodes": task.eval_episodes,
        "--seeds": budget.seeds,
        "--first-seed": first_seed,
    }
    return [str(word) for words in (*variants, *options.items()) for word in words]


def rate_label(arm: str, rate: float) -> str:
    return f"{arm}={rate:g}"


def by_rate(runs: dict[str, Runs], arm: str) -> dict[float, Runs]:
    """One arm's runs of the tuning stage."""
    found = {float(label.partition("=")[2]): seeds for label, seeds in runs.items() if label.startswith(f"{arm}=")}
    return dict(sorted(found.items()))


def _finished(out: Path, stage: str, task: Task, labels: list[str]) -> dict[str, Runs]:
    """The runs to choose from. A choice among only some of them would be unfair to the rest."""
    runs = load(out / stage).get(task.env, {})
    if any(len(runs.get(label, ())) < task.tuning_seeds for label in labels):
        raise StudyError(f"The stage {stage!r} has not finished on {task.env}. Run it first.")
    return {label: runs[label] for label in labels}


def _best(options: dict[Any, Runs]) -> Any:
    return max(options, key=lambda option: np.mean(mean_return(options[option])))


def _tuned(out: Path, scale: Scale, task: Task, arm: str) -> tuple[float, Runs]:
    options = by_rate(_finished(out, "tuning", task, [rate_label(arm, rate) for rate in scale.actor_rates]), arm)
    rate = _best(options)
    return rate, options[rate]


def tuning(out: Path, scale: Scale, task: Task) -> Iterator[Study]:
    variants = [
        _algorithm_1(rate_label(arm, rate), rate, behavior=behavior)
        for arm, behavior in ARMS.items()
        for rate in scale.actor_rates
    ]
    yield _study(task, task.paper._replace(seeds=task.tuning_seeds), TUNING_SEED, variants)


def figures(out: Path, scale: Scale, task: Task) -> Iterator[Study]:
    variants = [
        _algorithm_1(f"{arm}.{critic}", _tuned(out, scale, task, arm)[0], behavior=behavior, critic_data=critic)
        for arm, behavior in ARMS.items()
        for critic in CRITICS
    ]
    yield [*_study(task, task.paper, REPORTED_SEED, variants), "--diagnostics"]


def behaviors(out: Path, scale: Scale, task: Task) -> Iterator[Study]:
    if task.confirmation_seeds:
        rate, _ = _tuned(out, scale, task, "active")
        variants = [_algorithm_1(name, rate, **values) for name, values in CANDIDATES.items()]
        yield _study(task, task.paper._replace(seeds=task.tuning_seeds), TUNING_SEED, variants)


def confirmation(out: Path, scale: Scale, task: Task) -> Iterator[Study]:
    """The best behavior policy on the tuning seeds, the paper's included, against on-policy draws on new ones."""
    if task.confirmation_seeds:
        rate, unchanged = _tuned(out, scale, task, "active")
        best = _best({"active": unchanged, **_finished(out, "behaviors", task, list(CANDIDATES))})
        on_policy_rate, _ = _tuned(out, scale, task, "on-policy")
        variants = [
            _algorithm_1(best, rate, **CANDIDATES.get(best, {})),
            _algorithm_1("on-policy", on_policy_rate, behavior="target"),
            # Buys a quieter gradient outright, to show whether one is worth having.
            _algorithm_1("more-draws", on_policy_rate, behavior="target", n_action_samples=16),
        ]
        yield _study(task, task.paper._replace(seeds=task.confirmation_seeds), CONFIRMATION_SEED, variants)


def _online_arms() -> list[list[str]]:
    return [_variant(arm, "aisac", behavior=name, n_action_samples=0, actor_learning_rate=3e-4) for arm, name in ARMS.items()]


def online(out: Path, scale: Scale, task: Task) -> Iterator[Study]:
    """Algorithm 1 where action noise should matter most: a critic update every step, and three actions per actor update."""
    if task.online:
        yield _study(task, task.online, REPORTED_SEED, _online_arms())


def online_repeat(out: Path, scale: Scale, task: Task) -> Iterator[Study]:
    """The same on half as many new seeds."""
    if task.online:
        yield _study(task, task.online._replace(seeds=(task.online.seeds + 1) // 2), CONFIRMATION_SEED, _online_arms())


def ablation(out: Path, scale: Scale, task: Task) -> Iterator[Study]:
    arms = ARMS | {"isotropic": "isotropic"}
    yield _study(task, task.ablation, REPORTED_SEED, [_variant(arm, "aisac", behavior=name) for arm, name in arms.items()])


def variants(out: Path, scale: Scale, task: Task) -> Iterator[Study]:
    if task.variants:
        noise = {"td3": {"noise_type": "normal", "noise_std": 0.1}}
        algos = [(prefix + parent, noise.get(parent, {})) for parent in PARENTS for prefix in ("", "active_")]
        arms = [_variant(algo, algo, PARENTS_CONFIG, **values) for algo, values in algos]
        yield _study(task, task.variants, REPORTED_SEED, arms)


STAGES: dict[str, Callable[[Path, Scale, Task], Iterator[Study]]] = {
    stage.__name__: stage for stage in (tuning, figures, behaviors, confirmation, online, online_repeat, ablation, variants)
}
