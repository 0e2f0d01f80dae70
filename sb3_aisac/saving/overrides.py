"""The settings that a load changes, whether they come as keywords or in ``custom_objects``."""

import difflib
import inspect
from typing import Any

from sb3_aisac.guards.arguments import ARGUMENTS, check_values, is_learned


def _argument_names(algorithm: type) -> set[str]:
    constructors = [vars(cls)["__init__"] for cls in algorithm.__mro__[:-1] if "__init__" in vars(cls)]
    return {name for constructor in constructors for name in inspect.signature(constructor).parameters} - {
        "self",
        "args",
        "kwargs",
    }


def resolve_overrides(
    algorithm: type, saved: dict[str, Any], custom_objects: dict[str, Any], keywords: dict[str, Any]
) -> dict[str, Any]:
    """Check the changes, and return the attributes to set over the saved ones."""
    arguments = _argument_names(algorithm)
    for name in (keywords.keys() | custom_objects.keys()) - arguments - saved.keys():
        close = difflib.get_close_matches(name, arguments, n=1, cutoff=0.75)
        # The zoo gives every algorithm the same custom_objects, PPO's among them.
        if close or name in keywords:
            raise ValueError(
                f"{algorithm.__name__} has no setting {name!r}." + (f" Did you mean {close[0]!r}?" if close else "")
            )
    changes = {
        name: value
        for name, value in custom_objects.items()
        if name in arguments - {"policy_kwargs", "policy", "env", "device"}
    } | keywords

    check_values(changes, {"ent_coef": ARGUMENTS["ent_coef"]})
    if "ent_coef" in changes and is_learned(changes["ent_coef"]) != is_learned(saved.get("ent_coef")):
        raise ValueError(
            f"ent_coef={changes['ent_coef']!r} does not fit a model saved with ent_coef={saved.get('ent_coef')!r}: "
            "a load cannot switch between a learned and a fixed coefficient."
        )
    if "stats_window_size" in changes:
        changes |= {"_stats_window_size": changes.pop("stats_window_size"), "ep_info_buffer": None}
    if changes.get("seed") is not None:
        changes |= {"_stream": None, "_env_generators": None}
    if saved.get("_is_paced") and changes.keys() & {"gradient_steps", "train_freq"}:
        changes = {"gradient_steps": "auto", "_is_paced": False} | changes
    if "learning_starts" in changes:
        changes["_planned_warm_up"] = None
    if "target_entropy" in changes:
        changes["_planned_entropy"] = None
    if saved.get("_sb3_chose_buffer") and "replay_buffer_class" not in changes:
        # SB3 saves its own choice as if it were the user's, and would then ignore a new gamma or n_steps.
        kept = {name: value for name, value in saved["replay_buffer_kwargs"].items() if name not in ("n_steps", "gamma")}
        changes = {"replay_buffer_class": None, "replay_buffer_kwargs": kept} | changes
    return changes
