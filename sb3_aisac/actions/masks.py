"""Action masks, by sb3-contrib's convention: True for a legal action, with the parts of a factored action end to end."""

from typing import Any, NamedTuple

import numpy as np

from sb3_aisac.networks.nests import map_nest

# The logit of an illegal action. It is finite, so that a probability of 0 times it is 0.
ILLEGAL = -1e9
# Where an env's wrapper leaves the mask of an episode's final state, which a vector env's reset hides.
FINAL_MASKS = "terminal_action_masks"


class Masked(NamedTuple):
    """Observations with their masks. It goes wherever observations do."""

    observations: Any
    masks: Any


def unmask(observations: Any) -> tuple[Any, Any]:
    """The observations, and their masks or None."""
    return observations if isinstance(observations, Masked) else (observations, None)


def has_choice(masks: np.ndarray, sizes: list[int]) -> np.ndarray:
    return np.asarray(np.logical_or.reduceat(masks, np.cumsum([0, *sizes[:-1]]), axis=1).all(1))


def checked_masks(masks: Any, sizes: list[int], where: str, may_be_empty: Any = False) -> np.ndarray:
    """One row per state. ``where`` starts the message about a row, which its index ends."""
    masks = np.array(masks, dtype=bool)
    if not sizes:
        raise ValueError("Action masks cannot be used with Box actions.")
    if masks.size % sum(sizes) or (masks.ndim == 2 and masks.shape[1] != sum(sizes) and masks.size != sum(sizes)):
        raise ValueError(f"Action masks need {sum(sizes)} entries per state, got the shape {masks.shape}.")
    masks = masks.reshape(-1, sum(sizes))
    if not (is_fine := has_choice(masks, sizes) | may_be_empty).all():
        raise ValueError(f"{where} {is_fine.argmin()} leaves no legal action. End the episode, or allow a no-op.")
    return masks


def final_masks(masks: np.ndarray, dones: np.ndarray, infos: list[dict[str, Any]], sizes: list[int]) -> np.ndarray:
    """The masks of the states that a step led to, from those after any reset. A row that is not known has no legal action."""
    masks = masks.copy()
    for index in dones.nonzero()[0]:
        final = np.array(infos[index].get(FINAL_MASKS, np.zeros(sum(sizes))), dtype=bool).reshape(1, -1)
        masks[index] = final & has_choice(final, sizes)
    return masks


def stand_in(following: Masked, before: Masked) -> Masked:
    """Where a following state's mask is not known, put the state before in its place, so no illegal action is valued."""
    unknown = ~following.masks.any(1)
    map_nest(lambda rows, others: rows.__setitem__(unknown, others[unknown]), following, before)
    return following
