"""The experiments, as the arms of a study. A stage may choose its settings from an earlier one."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.paper.measures import Runs, load, mean_return
from benchmarks.paper.scales import Scale
from sb3_aisac.study.arms import Arm
from sb3_aisac.study.errors import StudyError
from sb3_aisac.study.plan import Run, plan_runs
from sb3_aisac.zoo.registration import HYPERPARAMS

ARMS = {"active": "active", "on-policy": "target"}
ABLATIONS = ARMS | {"isotropic": "isotropic"}
ACTING_SHARES = {"gradient-only": 0.0, "always-acting": 1.0}
# Beside the default's 4.
ACTION_SAMPLES = (0, 1, 16)
CRITICS = ("replay", "latest")
PARENTS = ("sac", "td3", "tqc")
# Seeds that choose a setting never judge it.
FIRST_SEEDS = {"tuning": 100, "long_tuning": 100, "replication": 200, "algorithm_1_replication": 200}

PAPER_CONFIG = HYPERPARAMS / "aisac_paper.yml"
PARENTS_CONFIG = Path(__file__).with_name("parents.yml")


def by_value(runs: dict[str, Runs], arm: str) -> dict[float, Runs]:
    """The runs whose label is ``arm=value``."""
    found = {float(label.partition("=")[2]): seeds for label, seeds in runs.items() if label.startswith(f"{arm}=")}
    return dict(sorted(found.items()))


class Task(NamedTuple):
    """One env of an experiment that writes to ``out``."""

    out: Path
    scale: Scale
    env: str

    def default(self, label: str, **values: Any) -> Arm:
        return Arm(label, "aisac", None, {"compile": self.scale.compile, **values})

    def paper(self, label: str, rate: float, **values: Any) -> Arm:
        return replace(self.default(label, actor_learning_rate=rate, **values), config=str(PAPER_CONFIG))

    def grid(self, stage: str) -> list[Arm]:
        rates = self.scale.actor_rates[stage]
        return [self.paper(f"{arm}={rate:g}", rate, behavior=behavior) for arm, behavior in ARMS.items() for rate in rates]

    def best_rate(self, stage: str, arm: str) -> float:
        options = by_value(load(self.out / stage).get(self.env, {}), arm)
        (n_seeds,) = (budget.seeds for budget in self.scale.budgets[stage] if budget.env == self.env)
        # A choice among only some of the runs would be unfair to the rest.
        if any(len(options.get(rate, ())) < n_seeds for rate in self.scale.actor_rates[stage]):
            raise StudyError(f"The stage {stage!r} has not finished on {self.env}. Run it first.")
        return max(self.scale.actor_rates[stage], key=lambda rate: np.mean(mean_return(options[rate])))


def ablation(task: Task) -> list[Arm]:
    return [task.default(arm, behavior=behavior) for arm, behavior in ABLATIONS.items()]


def replication(task: Task) -> list[Arm]:
    return [task.default(arm, behavior=behavior) for arm, behavior in ARMS.items()]


def effects(task: Task) -> list[Arm]:
    """Beside the ablation's arms, these part the effect on the gradient from that on the data."""
    return [task.default(label, acting_share=share) for label, share in ACTING_SHARES.items()]


def samples(task: Task) -> list[Arm]:
    return [
        task.default(f"{arm}={count}", behavior=behavior, n_action_samples=count)
        for arm, behavior in ARMS.items()
        for count in ACTION_SAMPLES
    ]


def tuning(task: Task) -> list[Arm]:
    return task.grid("tuning")


def algorithm_1(task: Task) -> list[Arm]:
    rates = {arm: task.best_rate("tuning", arm) for arm in ARMS}
    return [task.paper(arm, rates.get(arm, rates["active"]), behavior=behavior) for arm, behavior in ABLATIONS.items()]


def algorithm_1_replication(task: Task) -> list[Arm]:
    return [arm for arm in algorithm_1(task) if arm.label in ARMS]


def long_tuning(task: Task) -> list[Arm]:
    return task.grid("long_tuning")


def figures(task: Task) -> list[Arm]:
    return [
        task.paper(f"{arm}.{critic}", task.best_rate("long_tuning", arm), behavior=behavior, critic_data=critic)
        for arm, behavior in ARMS.items()
        for critic in CRITICS
    ]


def variants(task: Task) -> list[Arm]:
    noise = {"td3": {"noise_type": "normal", "noise_std": 0.1}}
    algos = {prefix + parent: noise.get(parent, {}) for parent in PARENTS for prefix in ("", "active_")}
    return [Arm(algo, algo, str(PARENTS_CONFIG), values) for algo, values in algos.items()]


STAGES: dict[str, Callable[[Task], list[Arm]]] = {
    stage.__name__: stage
    for stage in (
        ablation,
        replication,
        effects,
        samples,
        tuning,
        algorithm_1,
        algorithm_1_replication,
        long_tuning,
        figures,
        variants,
    )
}


def plan_stage(out: Path, scale: Scale, stage: str, envs: list[str] | None = None) -> list[Run]:
    """:param envs: only these of the stage's tasks"""
    runs, first_seed = [], FIRST_SEEDS.get(stage, 0)
    for env, steps, n_seeds, eval_episodes, evaluations in scale.budgets[stage]:
        if envs is None or env in envs:
            arms, seeds = STAGES[stage](Task(out, scale, env)), range(first_seed, first_seed + n_seeds)
            protocol = {"n_timesteps": steps, "eval_freq": steps // evaluations, "eval_episodes": eval_episodes}
            runs += plan_runs(arms, [env], seeds, [], stage == "figures", device="cpu", **protocol)
    return runs
