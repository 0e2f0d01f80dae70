"""How long each experiment runs, and on how many seeds."""

from typing import NamedTuple

ITERATION_STEPS = 2000


class Budget(NamedTuple):
    steps: int
    evaluations: int
    seeds: int


class Task(NamedTuple):
    """A stage with no budget is left out."""

    env: str
    eval_episodes: int
    paper: Budget
    tuning_seeds: int
    confirmation_seeds: int
    ablation: Budget
    variants: Budget | None
    online: Budget | None


class Scale(NamedTuple):
    actor_rates: tuple[float, ...]
    tasks: tuple[Task, ...]


FULL = Scale(
    actor_rates=(1e-5, 3e-5, 1e-4, 3e-4, 1e-3),
    tasks=(
        Task("InvertedPendulum-v5", 5, Budget(2500 * ITERATION_STEPS, 125, 20), 5, 20, *[Budget(20_000, 20, 20)] * 3),
        Task("HalfCheetah-v5", 5, Budget(2500 * ITERATION_STEPS, 125, 20), 5, 20, *[Budget(100_000, 20, 20)] * 3),
    ),
)
SMALL = Scale(
    actor_rates=(3e-5, 1e-4, 3e-4, 1e-3),
    tasks=(
        Task(
            "InvertedPendulum-v5",
            2,
            Budget(20 * ITERATION_STEPS, 10, 20),
            5,
            20,
            Budget(4000, 8, 10),
            Budget(4000, 8, 4),
            Budget(10_000, 10, 20),
        ),
        Task("HalfCheetah-v5", 1, Budget(64 * ITERATION_STEPS, 8, 8), 3, 10, Budget(8000, 4, 3), None, None),
    ),
)
SCALES = {"full": FULL, "small": SMALL}
