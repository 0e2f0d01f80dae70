"""The values that each constructor argument may take, checked when a model is built or loaded."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.type_aliases import TrainFrequencyUnit
from torch import nn, optim


class Rule(NamedTuple):
    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.description}, or {other.description}", lambda x: self.accepts(x) or other.accepts(x))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _parse_number(text: Any) -> float | None:
    """The finite number that a string spells, if it spells one."""
    try:
        return float(text) if isinstance(text, str) and math.isfinite(float(text)) else None
    except ValueError:
        return None


def integer(minimum: int) -> Rule:
    return Rule(f"an integer >= {minimum}", lambda x: _is_number(x) and isinstance(x, Integral) and int(x) >= minimum)


def one_of(*choices: str) -> Rule:
    return Rule(f"one of {', '.join(map(repr, choices))}", lambda x: isinstance(x, str) and x in choices)


def instance_of(kind: type | tuple[type, ...], description: str) -> Rule:
    return Rule(description, lambda x: isinstance(x, kind))


def subclass_of(kind: type) -> Rule:
    return Rule(f"a subclass of {kind.__name__}", lambda x: isinstance(x, type) and issubclass(x, kind))


def _is_train_freq(value: Any) -> bool:
    frequency, unit = value if isinstance(value, tuple) and len(value) == 2 else (value, "step")
    return isinstance(frequency, int) and integer(1).accepts(frequency) and unit in ("step", "episode", *TrainFrequencyUnit)


def _is_ent_coef(value: Any) -> bool:
    if not isinstance(value, str):
        return NON_NEGATIVE.accepts(value)
    if value.startswith("auto_"):
        return (_parse_number(value.removeprefix("auto_")) or 0) > 0
    return value == "auto" or NON_NEGATIVE.accepts(_parse_number(value))


def _is_net_arch(value: Any) -> bool:
    layer_lists = [value.get("pi"), value.get("qf")] if isinstance(value, dict) else [value]
    return all(isinstance(widths, list | tuple) and all(map(integer(1).accepts, widths)) for widths in layer_lists)


NONE = Rule("None", lambda x: x is None)
FLAG = Rule("True or False", lambda x: isinstance(x, Integral | np.bool_) and x in (0, 1))
DICT = instance_of(dict, "a dict")
NON_NEGATIVE = Rule("a number >= 0", lambda x: _is_number(x) and x >= 0)
SHARE = Rule("a number from 0 to 1", lambda x: _is_number(x) and 0 <= x <= 1)
RATE = NON_NEGATIVE | Rule("a schedule of such numbers", lambda x: callable(x) and NON_NEGATIVE.accepts(float(x(1.0))))

ARGUMENTS = {
    "learning_rate": RATE,
    "actor_learning_rate": RATE | NONE,
    "critic_learning_rate": RATE | NONE,
    "behavior_learning_rate": RATE | NONE,
    "buffer_size": integer(1),
    "learning_starts": NON_NEGATIVE | one_of("auto"),
    "batch_size": integer(1),
    "tau": SHARE,
    "actor_tau": Rule("a number above 0 and up to 1", lambda x: _is_number(x) and 0 < x <= 1),
    "gamma": SHARE,
    "train_freq": Rule("a Python int >= 1, or a tuple of one and 'step' or 'episode'", _is_train_freq),
    "gradient_steps": integer(-1) | one_of("auto"),
    "action_noise": instance_of(ActionNoise, "an ActionNoise") | NONE,
    "replay_buffer_class": subclass_of(ReplayBuffer) | NONE,
    "replay_buffer_kwargs": DICT,
    "optimize_memory_usage": FLAG,
    "use_sde": FLAG,
    "sde_sample_freq": instance_of(Integral, "an integer"),
    "n_steps": integer(1) | NONE,
    "ent_coef": Rule("'auto', 'auto_' followed by a positive start value, or a number >= 0", _is_ent_coef),
    "target_update_interval": integer(1),
    "target_entropy": Rule("'auto' or a number", lambda x: x == "auto" or _is_number(x) or _parse_number(x) is not None),
    "policy_kwargs": DICT,
    "policy_delay": integer(1),
    "target_policy_noise": NON_NEGATIVE,
    "target_noise_clip": NON_NEGATIVE,
    "exploration_std": Rule("a number > 0", lambda x: _is_number(x) and x > 0),
    "top_quantiles_to_drop_per_net": integer(0),
    "seed": Rule("an integer from 0 to 2**32 - 1", lambda x: integer(0).accepts(x) and x < 2**32) | NONE,
    "stats_window_size": integer(1),
    "verbose": instance_of(Integral, "an integer"),
    "behavior": one_of("active", "target", "isotropic"),
    "behavior_objective": one_of("parameter", "output", "norm"),
    "defensive_coef": SHARE | NONE,
    "acting_share": SHARE | NONE,
    "n_action_samples": integer(0),
    "advantage": one_of("q", "baseline", "tangent", "td", "n_step", "mc", "gae") | NONE,
    "gae_lambda": SHARE,
    "state_ratio_decay": SHARE,
    "compile": FLAG | one_of("auto"),
    "critic_data": one_of("replay", "latest"),
}

POLICY_ARGUMENTS = {
    "net_arch": Rule("a list of layer widths, or a dict of such lists under 'pi' and 'qf'", _is_net_arch) | NONE,
    "n_critics": integer(1),
    "n_bins": Rule("0, or an integer >= 2", lambda x: integer(0).accepts(x) and x != 1) | NONE,
    "n_quantiles": integer(1),
    "activation_fn": Rule("a class such as torch.nn.ReLU", lambda x: callable(x) and not isinstance(x, nn.Module)),
    "optimizer_class": Rule("a class such as torch.optim.Adam", lambda x: callable(x) and not isinstance(x, optim.Optimizer)),
    "optimizer_kwargs": DICT | NONE,
    "features_extractor_kwargs": DICT | NONE,
    "share_features_extractor": FLAG,
    "normalize_images": FLAG,
    "normalize_observations": FLAG | NONE,
}


def _yaml_hint(value: Any, rule: Rule) -> str:
    number = _parse_number(value)
    if number is None:
        return ""
    if rule.accepts(number):
        decimal = np.format_float_positional(number, trim="0")
        return f" YAML reads {value} as a string: write {decimal} or !!float {value}."
    return (
        f" YAML reads {value} as a string: write {int(number)}." if number.is_integer() and rule.accepts(int(number)) else ""
    )


def check_values(values: Mapping[str, Any], rules: Mapping[str, Rule] = ARGUMENTS) -> None:
    """Raise a ``ValueError`` that names the first value to break its rule."""
    for name, rule in rules.items():
        if name in values and not rule.accepts(values[name]):
            raise ValueError(f"{name} must be {rule.description}, got {values[name]!r}.{_yaml_hint(values[name], rule)}")


def is_learned(ent_coef: Any) -> bool:
    return isinstance(ent_coef, str) and ent_coef.startswith("auto")
