"""When a model warms up, and how its updates are grouped."""

from collections.abc import Iterator

# The most critic steps in one call of the update. More would only lengthen its build.
MAX_BLOCK = 5
# gradient_steps="auto" makes one update per transition, up to this many per step of a vector env.
MAX_UPDATES_PER_STEP = 64
# learning_starts="auto" fills the buffer to this many transitions.
WARM_UP = 2000
# A short run is cut to a quarter, but the first update needs this many.
LEAST_WARM_UP = 32


def steps_before_updating(n_wanted: float, n_rows: int, n_steps: float) -> int:
    """How much of a run of ``n_steps`` goes into filling the buffer from ``n_rows`` towards ``n_wanted``."""
    return int(max(min(n_wanted - n_rows, max(n_steps // 4, LEAST_WARM_UP - n_rows)), 0))


def blocks(start: int, end: int, policy_delay: int) -> Iterator[tuple[int, bool]]:
    """The calls that take the update count from start to end: each one's critic steps, and whether the policies step."""
    # A model's very first updates train all its networks, however few they are.
    is_first = start == 0 and end < policy_delay
    while start < end:
        is_whole = start % policy_delay == 0 and start + policy_delay <= end and policy_delay <= MAX_BLOCK
        n_steps = policy_delay if is_whole else 1
        start += n_steps
        yield n_steps, start % policy_delay == 0 or (is_first and start == end)
