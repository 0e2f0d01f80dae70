"""
Optuna search spaces for the zoo's ``-optimize``.

None of them samples ``policy_kwargs``: the zoo would put the sample in place of the configured ones,
and so drop a custom features extractor.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from optuna import Trial


def convert(sampled_params: dict[str, Any]) -> dict[str, Any]:
    """Turn a trial's parameters into constructor arguments."""
    arguments = dict(sampled_params)
    arguments["gamma"] = 1 - arguments.pop("one_minus_gamma")
    arguments["batch_size"] = 2 ** arguments.pop("batch_size_pow")
    return arguments


def _suggest_shared(trial: "Trial", max_learning_rate: float) -> None:
    trial.suggest_float("learning_rate", 1e-4, max_learning_rate, log=True)
    trial.suggest_float("one_minus_gamma", 1e-3, 0.05, log=True)
    trial.suggest_int("batch_size_pow", 6, 9)
    trial.suggest_float("tau", 0.002, 0.08, log=True)
    trial.suggest_float("defensive_coef", 0.05, 0.5, log=True)


def sample_aisac(trial: "Trial", n_actions: int, n_envs: int, additional_args: dict) -> dict[str, Any]:
    _suggest_shared(trial, max_learning_rate=5e-3)
    trial.suggest_float("actor_learning_rate", 1e-4, 5e-3, log=True)
    trial.suggest_int("n_action_samples", 2, 8)
    trial.suggest_int("policy_delay", 1, 4)
    if not additional_args.get("using_her_replay_buffer"):
        trial.suggest_int("n_steps", 1, 5)
    return convert(trial.params)


def sample_active_sac(trial: "Trial", n_actions: int, n_envs: int, additional_args: dict) -> dict[str, Any]:
    _suggest_shared(trial, max_learning_rate=2e-3)
    return convert(trial.params)


def sample_active_td3(trial: "Trial", n_actions: int, n_envs: int, additional_args: dict) -> dict[str, Any]:
    trial.suggest_float("exploration_std", 0.03, 0.5, log=True)
    return sample_active_sac(trial, n_actions, n_envs, additional_args)


def sample_active_tqc(trial: "Trial", n_actions: int, n_envs: int, additional_args: dict) -> dict[str, Any]:
    trial.suggest_int("top_quantiles_to_drop_per_net", 0, 4)
    return sample_active_sac(trial, n_actions, n_envs, additional_args)


SAMPLERS = {
    "aisac": sample_aisac,
    "active_sac": sample_active_sac,
    "active_td3": sample_active_td3,
    "active_tqc": sample_active_tqc,
}
