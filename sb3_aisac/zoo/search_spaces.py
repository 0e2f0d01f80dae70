"""
Optuna search spaces for the zoo's ``-optimize``.

None of them samples ``policy_kwargs``: the zoo would put the sample in place of the configured ones,
and so drop a custom features extractor.
"""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from optuna import Trial

# The trial's user attribute that lists the arguments given with -params.
PINNED = "pinned"


class Range(NamedTuple):
    """Integers are searched evenly, and floats on a log scale."""

    low: Any
    high: Any


_SHARED = {
    "learning_rate": Range(1e-4, 2e-3),
    "one_minus_gamma": Range(1e-3, 0.05),
    "batch_size_pow": Range(6, 9),
    "tau": Range(0.002, 0.08),
    "defensive_coef": Range(0.05, 0.5),
}
SPACES = {
    "aisac": {
        **_SHARED,
        "learning_rate": Range(1e-4, 5e-3),
        "tau": Range(0.01, 0.3),
        "actor_learning_rate": Range(1e-4, 5e-3),
        "acting_share": Range(0.05, 1.0),
        "n_action_samples": Range(2, 8),
        "policy_delay": Range(1, 5),
        "n_steps": Range(1, 5),
    },
    "active_sac": _SHARED,
    "active_td3": {"exploration_std": Range(0.03, 0.5), **_SHARED},
    "active_tqc": {"top_quantiles_to_drop_per_net": Range(0, 4), **_SHARED},
}


def convert(sampled_params: dict[str, Any]) -> dict[str, Any]:
    """Turn a trial's parameters into constructor arguments."""
    arguments = dict(sampled_params)
    if "one_minus_gamma" in arguments:
        arguments["gamma"] = 1 - arguments.pop("one_minus_gamma")
    if "batch_size_pow" in arguments:
        arguments["batch_size"] = 2 ** arguments.pop("batch_size_pow")
    return arguments


def sample(space: dict[str, Range], trial: "Trial", n_actions: int, n_envs: int, additional_args: dict) -> dict[str, Any]:
    left_alone = set(trial.user_attrs.get(PINNED, ()))
    if additional_args.get("using_her_replay_buffer"):
        left_alone.add("n_steps")
    for name, (low, high) in space.items():
        (argument,) = convert({name: low})
        if argument in left_alone:
            continue
        if isinstance(low, int):
            trial.suggest_int(name, low, high)
        else:
            trial.suggest_float(name, low, high, log=True)
    return convert(trial.params)


SAMPLERS: dict[str, Any] = {algo: partial(sample, space) for algo, space in SPACES.items()}
