"""The buffer that a model's arguments ask for: a new one, or one taken over from a file or from another algorithm."""

import warnings
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.her import HerReplayBuffer

from sb3_aisac.guards.finite import find_non_finite, named_arrays
from sb3_aisac.replay.buffer import MASK_COLUMNS, MultiStepDictReplayBuffer, MultiStepReplayBuffer
from sb3_aisac.replay.densities import COLUMNS, add_columns
from sb3_aisac.replay.logged import rows_of, write_rows

# These store their rows alike, so the rows of one can serve another.
STOCK_BUFFERS = (ReplayBuffer, DictReplayBuffer, NStepReplayBuffer, MultiStepReplayBuffer, MultiStepDictReplayBuffer)


def buffer_class(model: Any) -> type[ReplayBuffer]:
    """An active variant's is the one that SB3 chose."""
    own = MultiStepDictReplayBuffer if isinstance(model.observation_space, spaces.Dict) else MultiStepReplayBuffer
    return model.replay_buffer_class or own


def make_buffer(model: Any, size: int | None = None) -> ReplayBuffer:
    chosen, kwargs = buffer_class(model), dict(model.replay_buffer_kwargs)
    if issubclass(chosen, MultiStepReplayBuffer):
        kwargs = {"n_steps": model.n_steps} | kwargs | {"gamma": model.gamma}
    elif model.n_steps > 1 and size is None:
        warnings.warn(f"The critic ignores n_steps={model.n_steps}: {chosen.__name__} does its own sampling.", stacklevel=5)
    if issubclass(chosen, HerReplayBuffer):
        assert model.env is not None, "You must pass an environment when using `HerReplayBuffer`"
        kwargs["env"] = model.env
    kwargs |= {"device": model.device, "n_envs": model.n_envs, "optimize_memory_usage": model.optimize_memory_usage}
    return chosen(size or model.buffer_size, model.observation_space, model.action_space, **kwargs)


def _refuse(reason: str) -> ValueError:
    return ValueError(f"The replay buffer does not fit the model: {reason}.")


def import_buffer(buffer: ReplayBuffer, model: Any) -> ReplayBuffer:
    """Check a buffer, and return one with its arrays that samples as the model's arguments say."""
    for name in ("observation_space", "action_space"):
        if getattr(buffer, name) != getattr(model, name):
            raise _refuse(f"its {name.replace('_', ' ')} is {getattr(buffer, name)}, not {getattr(model, name)}")
    for column in ("observations", "next_observations", "actions", "rewards"):
        for name, array in named_arrays(column, getattr(buffer, column, ())):
            if found := find_non_finite(f"value in {name}", array[: buffer.size()]):
                raise ValueError(f"The replay buffer holds a {found[0]} at row {found[1]}.")
    wanted_class = buffer_class(model)
    if wanted_class not in STOCK_BUFFERS and not isinstance(buffer, wanted_class):
        raise _refuse(f"it is a {type(buffer).__name__}, not a {wanted_class.__name__}")
    if buffer.n_envs != model.n_envs:
        if type(buffer) not in (*STOCK_BUFFERS, HerReplayBuffer):
            raise _refuse(f"its number of envs is {buffer.n_envs}, not {model.n_envs}")
        rows, buffer = rows_of(buffer), make_buffer(model, buffer.buffer_size * buffer.n_envs + 2 * model.n_envs)
        if isinstance(buffer, MultiStepReplayBuffer):
            write_rows(buffer, rows)
        else:
            write_rows(buffer, {name: column for name, column in rows.items() if name not in MASK_COLUMNS})
    elif wanted_class in STOCK_BUFFERS and type(buffer) in STOCK_BUFFERS:
        buffer = _convert(buffer, wanted_class, model)
    if isinstance(buffer, HerReplayBuffer):
        if model.env is None:
            raise ValueError("A HerReplayBuffer needs an env: pass one when you load the model.")
        buffer.env = model.env
    buffer.device = model.device
    return buffer


def _convert(buffer: ReplayBuffer, new_class: type[ReplayBuffer], model: Any) -> ReplayBuffer:
    if new_class is NStepReplayBuffer and buffer.optimize_memory_usage:
        raise _refuse("n_steps cannot be used with optimize_memory_usage")
    converted = buffer if type(buffer) is new_class else new_class.__new__(new_class)
    vars(converted).update(vars(buffer))
    if isinstance(converted, NStepReplayBuffer | MultiStepReplayBuffer):
        converted.n_steps, converted.gamma = model.replay_buffer_kwargs.get("n_steps", model.n_steps), model.gamma
    if isinstance(converted, MultiStepReplayBuffer) and not isinstance(buffer, MultiStepReplayBuffer):
        converted.link_rows()
        if not hasattr(converted, COLUMNS[0]):
            add_columns(converted)
    return converted
