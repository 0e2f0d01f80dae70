"""Each stage's tasks, how long they run, and on how many seeds."""

from typing import NamedTuple

ITERATION_STEPS = 2000


class Budget(NamedTuple):
    env: str
    steps: int
    seeds: int
    eval_episodes: int
    evaluations: int = 10


class Scale(NamedTuple):
    budgets: dict[str, list[Budget]]
    # The grid of each stage that tunes.
    actor_rates: dict[str, tuple[float, ...]]
    # True builds for short runs too, since all the seeds share one build.
    compile: bool | str


def _with_seeds(budgets: list[Budget], seeds: int) -> list[Budget]:
    return [budget._replace(seeds=min(seeds, budget.seeds)) for budget in budgets]


# A task that is soon solved stops there, because the steps after that say nothing about the speed of learning.
# In pilots, the difference between two arms had a standard deviation of up to 22% of the return on the small tasks.
# So 40 seeds show a gain of 10% four times in five. Pendulum has more, for a pilot's gain of 2%.
INVERTED, DOUBLE = Budget("InvertedPendulum-v5", 4000, 40, 2), Budget("InvertedDoublePendulum-v5", 8000, 40, 2)
PENDULUM, REACHER = Budget("Pendulum-v1", 4000, 60, 5), Budget("Reacher-v5", 6000, 20, 10)
LOCOMOTION = [
    Budget("Hopper-v5", 50_000, 20, 2),
    Budget("HalfCheetah-v5", 50_000, 20, 2),
    Budget("Humanoid-v5", 100_000, 10, 3),
]
# Algorithm 1 makes a twentieth of the updates per step.
ALGORITHM_1 = [
    INVERTED._replace(steps=40_000),
    REACHER._replace(steps=100_000),
    *(budget._replace(steps=300_000) for budget in LOCOMOTION),
]
# It had a loss on Hopper and a gain on HalfCheetah. This many new seeds would show each four times in five.
REPEAT_SEEDS = {"Hopper-v5": 40, "HalfCheetah-v5": 24}
FIGURES = [Budget(env, 2500 * ITERATION_STEPS, 5, 3, 50) for env in ("InvertedPendulum-v5", "HalfCheetah-v5")]

FULL = Scale(
    budgets={
        "ablation": [INVERTED, DOUBLE, PENDULUM, REACHER, *LOCOMOTION],
        # The ablation left these undecided. This many new seeds would show its estimates four times in five.
        "replication": [INVERTED._replace(seeds=100), PENDULUM._replace(seeds=240), REACHER._replace(seeds=80)],
        "effects": [INVERTED, DOUBLE, REACHER],
        "samples": [INVERTED, DOUBLE],
        "tuning": _with_seeds(ALGORITHM_1, 10),
        "algorithm_1": ALGORITHM_1,
        "algorithm_1_replication": [
            budget._replace(seeds=REPEAT_SEEDS[budget.env]) for budget in ALGORITHM_1 if budget.env in REPEAT_SEEDS
        ],
        "long_tuning": [budget._replace(steps=1_000_000, seeds=3, evaluations=10) for budget in FIGURES],
        "figures": FIGURES,
        "variants": [Budget("Pendulum-v1", 10_000, 10, 10), Budget("InvertedPendulum-v5", 10_000, 10, 2)],
    },
    actor_rates={"tuning": (1e-4, 3e-4, 1e-3, 3e-3), "long_tuning": (3e-5, 1e-4, 3e-4, 1e-3)},
    compile=True,
)
SMALL = Scale(
    budgets={
        stage: [budget._replace(steps=min(budget.steps, 100_000)) for budget in _with_seeds(budgets[:2], 3)]
        for stage, budgets in FULL.budgets.items()
    },
    actor_rates=FULL.actor_rates,
    compile="auto",
)
SCALES = {"full": FULL, "small": SMALL}
