"""
The columns that say which policy drew each action. They sit on any buffer as plain attributes, and are saved with it.

- ``raw_actions``: the action before tanh, or the index of a discrete action
- ``behavior_log_probs``: log b of the raw action
- ``importance_ratios``: pi / b when the action was drawn

They are NaN in a row whose density is not known.
"""

from typing import Any

import numpy as np

COLUMNS = ("raw_actions", "behavior_log_probs", "importance_ratios")


def add_columns(buffer: Any) -> None:
    # Pages of zeros cost no memory until they are written.
    buffer.raw_actions = np.zeros((buffer.buffer_size, buffer.n_envs, buffer.action_dim), dtype=np.float32)
    buffer.behavior_log_probs, buffer.importance_ratios = np.zeros((2, buffer.buffer_size, buffer.n_envs), dtype=np.float32)
    clear_rows(buffer, slice(buffer.size()))


def clear_rows(buffer: Any, rows: Any) -> None:
    for name in COLUMNS:
        getattr(buffer, name)[rows] = np.nan


class Densities:
    """Keeps a buffer's columns in step with its rows, whoever adds those."""

    def __init__(self, buffer: Any) -> None:
        if not hasattr(buffer, COLUMNS[0]):
            add_columns(buffer)
        self.buffer, self.seen = buffer, buffer.pos

    def catch_up(self) -> None:
        """Rows that others added since the last call have no density."""
        size, position = self.buffer.buffer_size, self.buffer.pos
        if position != self.seen:
            clear_rows(self.buffer, (self.seen + np.arange((position - self.seen) % size)) % size)
            self.seen = position

    def write(self, raw_actions: np.ndarray, behavior_log_probs: np.ndarray, ratios: np.ndarray) -> None:
        """Describe the one row that was added since the last call."""
        buffer, row = self.buffer, self.seen
        if buffer.pos == (row + 1) % buffer.buffer_size and len(ratios) == buffer.n_envs:
            buffer.raw_actions[row] = raw_actions.reshape(len(ratios), -1)
            buffer.behavior_log_probs[row], buffer.importance_ratios[row] = behavior_log_probs, ratios
            self.seen = buffer.pos
