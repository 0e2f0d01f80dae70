"""Writing many transitions at once: logged data, or the rows of a buffer that has another number of envs."""

from operator import itemgetter
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.preprocessing import is_image_space, maybe_transpose

from sb3_aisac.actions.masks import checked_masks, has_choice
from sb3_aisac.guards.finite import find_non_finite
from sb3_aisac.guards.spaces import scale_action
from sb3_aisac.networks.nests import map_nest
from sb3_aisac.replay.buffer import MASK_COLUMNS, MultiStepReplayBuffer
from sb3_aisac.replay.densities import COLUMNS, clear_rows

# A buffer's columns by name, with one transition per row and each episode's in order.
Rows = dict[str, Any]


def checked(name: str, value: Any, space: spaces.Space, n_rows: int) -> Any:
    """The user's array, as a buffer would hold it."""
    if isinstance(space, spaces.Dict):
        if not isinstance(value, dict) or value.keys() != space.spaces.keys():
            raise ValueError(f"{name} must be a dict of arrays under {list(space.spaces)}.")
        return {key: checked(f"{name}[{key!r}]", value[key], part, n_rows) for key, part in space.spaces.items()}
    try:
        array = np.asarray(value)
        array = array if array.dtype.kind in "biuf" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from error
    array = maybe_transpose(array, space) if is_image_space(space) and array.ndim == 4 else array
    shape = (n_rows, *space.shape)  # type: ignore[misc]
    # One number per row may come with or without an axis of its own.
    if array.shape != shape and not (np.prod(shape) == n_rows and array.shape in ((n_rows,), (n_rows, 1))):
        raise ValueError(f"{name} must have the shape {shape}, got {array.shape}.")
    if found := find_non_finite("value", array):
        raise ValueError(f"{name} has a {found[0]} at row {found[1]}.")
    array = array.reshape(shape)
    if isinstance(space, spaces.Box) and space.dtype.kind == "f":
        # Real observations often stray from their bounds, and an action may do so by a rounding error.
        slack = 1e-6 * np.maximum(np.abs(space.low), np.abs(space.high)) if name == "actions" else np.inf
        outside = (array < space.low - slack) | (array > space.high + slack)
    else:
        low = space.low if isinstance(space, spaces.Box) else getattr(space, "start", 0)
        high = (
            space.high
            if isinstance(space, spaces.Box)
            else low + (1 if isinstance(space, spaces.MultiBinary) else getattr(space, "nvec", getattr(space, "n", 0)) - 1)
        )
        outside = (array < low) | (array > high) | (array != np.round(array) if array.dtype.kind == "f" else False)
    if outside.any():
        row = int(np.argwhere(outside)[0, 0])
        raise ValueError(
            f"{name} has {array[row] if array[row].size < 20 else 'a value'} at row {row}, which is outside {space}."
        )
    return array


def logged_rows(
    model: Any, observations: Any, actions: Any, rewards: Any, next_observations: Any, terminations: Any, truncations: Any
) -> Rows:
    n_rows, flag, space = len(np.atleast_1d(rewards)), spaces.Discrete(2), model.action_space
    actions = checked("actions", actions, space, n_rows)
    terminated, truncated = (
        checked(name, flags, flag, n_rows) > 0
        for name, flags in (("terminations", terminations), ("truncations", truncations))
    )
    return {
        "observations": checked("observations", observations, model.observation_space, n_rows),
        "next_observations": checked("next_observations", next_observations, model.observation_space, n_rows),
        "actions": scale_action(actions, space).clip(-1, 1) if isinstance(space, spaces.Box) else actions,
        "rewards": checked("rewards", rewards, spaces.Box(-np.inf, np.inf, ()), n_rows),
        "dones": terminated | truncated,
        "timeouts": truncated & ~terminated,
    }


def logged_masks(rows: Rows, masks: Any, next_masks: Any, sizes: list[int]) -> Rows:
    found = {}
    for column, name, given, ends in zip(
        MASK_COLUMNS, ("action_masks", "next_action_masks"), (masks, next_masks), (False, rows["dones"]), strict=True
    ):
        if np.shape(given) != (shape := (len(rows["dones"]), sum(sizes))):
            raise ValueError(f"{name} must have the shape {shape}, got {given if given is None else np.shape(given)}.")
        legal = checked_masks(given, sizes, f"In {name}, row", ends)
        found[column] = np.packbits(~(legal & has_choice(legal, sizes)[:, None]), axis=-1)
    return found


def rows_of(buffer: Any) -> Rows:
    """Env by env, from the oldest row to the newest."""
    n_rows = buffer.size() - (buffer.full and buffer.optimize_memory_usage)
    order = (buffer.pos - n_rows + np.arange(n_rows)) % buffer.buffer_size
    names = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts", "infos", *COLUMNS, *MASK_COLUMNS)
    rows = {name: map_nest(itemgetter(order), vars(buffer)[name]) for name in names if name in vars(buffer)}
    if buffer.optimize_memory_usage:
        rows["next_observations"] = buffer.observations[(order + 1) % buffer.buffer_size]
    # Each env's last episode is cut short.
    rows["timeouts"][-1:] += 1 - rows["dones"][-1:]
    rows["dones"][-1:] = 1
    return map_nest(lambda column: column.swapaxes(0, 1).reshape(-1, *column.shape[2:]), rows)


def write_rows(buffer: Any, rows: Rows) -> None:
    """Give each of the buffer's envs one stretch. The first rows repeat to fill the last, and each ends its episode."""
    n_rows = len(rows["rewards"])
    length = -(-n_rows // buffer.n_envs)
    if length > buffer.buffer_size - buffer.optimize_memory_usage:
        raise ValueError(f"Raise buffer_size: {n_rows} transitions do not fit in {buffer.buffer_size * buffer.n_envs}.")
    order = np.arange(length * buffer.n_envs).reshape(buffer.n_envs, length).T
    rows = map_nest(lambda column: column[order % max(n_rows, 1)], rows)
    is_cut = ((order == n_rows - 1) | (order == order[-1:])) & (rows["dones"] == 0) & buffer.handle_timeout_termination
    rows["dones"], rows["timeouts"] = rows["dones"] + is_cut, (rows["timeouts"] + is_cut) * buffer.handle_timeout_termination
    places = (buffer.pos + np.arange(length)) % buffer.buffer_size
    if isinstance(buffer, MultiStepReplayBuffer) and not buffer.optimize_memory_usage:
        buffer.write(places, rows)
    else:
        _add_one_by_one(buffer, rows)
    if hasattr(buffer, COLUMNS[0]):
        clear_rows(buffer, places)
    for name in rows.keys() & {*COLUMNS, *MASK_COLUMNS}:
        if name in MASK_COLUMNS:
            buffer.add_mask_columns(rows[name].shape[-1])
        if hasattr(buffer, name):
            getattr(buffer, name)[places] = rows[name]


def _add_one_by_one(buffer: ReplayBuffer, rows: Rows) -> None:
    for step in range(len(rows["rewards"])):
        row = map_nest(itemgetter(step), rows)
        infos = [
            info | {"TimeLimit.truncated": bool(cut)}
            for info, cut in zip(row.get("infos", [{}] * buffer.n_envs), row["timeouts"], strict=True)
        ]
        buffer.add(row["observations"], row["next_observations"], row["actions"], row["rewards"], row["dones"], infos)
