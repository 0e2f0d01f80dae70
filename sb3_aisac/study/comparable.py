"""Which runs may be compared: by their returns, and by their times."""

from sb3_aisac.study.results import Groups, Result, group

# The zoo rounds its evaluation steps to a multiple of n_envs, so equal budgets end slightly apart.
STEP_TOLERANCE = 0.01


def by_length(results: list[Result]) -> dict[int, Groups]:
    """The runs under the step of their last evaluation, longest first."""
    lengths: dict[int, list[Result]] = {}
    for result in sorted(results, key=lambda result: -result.steps[-1]):
        last = int(result.steps[-1])
        length = next((length for length in lengths if last >= length * (1 - STEP_TOLERANCE)), last)
        lengths.setdefault(length, []).append(result)
    return {length: group(runs) for length, runs in lengths.items()}


def by_machine(results: list[Result]) -> dict[str, list[Result]]:
    """A machine with its GPU and without it count as two. Runs from an unknown machine are left out."""
    machines: dict[str, list[Result]] = {}
    for result in results:
        if result.machine:
            machines.setdefault(f"{result.machine} ({result.hardware})", []).append(result)
    return dict(sorted(machines.items()))


def marked(label: str, runs: list[Result]) -> str:
    """The label, with a warning if some of its runs ended with the policy that they began with."""
    n_untrained = sum(run.updates[-1] == 0 for run in runs)
    if not n_untrained:
        return label
    return f"{label} (no update)" if n_untrained == len(runs) else f"{label} (no update in {n_untrained} of {len(runs)} runs)"
