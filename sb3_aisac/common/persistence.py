"""Saving that cannot destroy a previous file, and loading that checks before it changes anything."""

import io
import os
from collections.abc import Iterable
from typing import Any, ClassVar, TypeVar

from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.her import HerReplayBuffer

from sb3_aisac.common.arguments import ARGUMENTS, check_values, is_learned
from sb3_aisac.common.buffers import (
    MultiStepDictReplayBuffer,
    MultiStepReplayBuffer,
    check_buffer_fits,
    check_buffer_is_finite,
)
from sb3_aisac.common.errors import DivergenceError
from sb3_aisac.common.files import STAMP, File, atomic_write, check_checkpoint, make_stamp, read_replay_buffer
from sb3_aisac.common.snapshots import Snapshot, all_finite, torch_state

Self = TypeVar("Self", bound="SafePersistence")

# These store their rows alike, so a buffer of one class can become one of another.
STOCK_BUFFERS = (ReplayBuffer, DictReplayBuffer, NStepReplayBuffer, MultiStepReplayBuffer, MultiStepDictReplayBuffer)


class SafePersistence(OffPolicyAlgorithm):
    # Written into checkpoints. A user's subclass inherits it, and so reads its parent's files.
    algorithm_name: ClassVar[str]

    def save(self, path: File, exclude: Iterable[str] | None = None, include: Iterable[str] | None = None) -> None:
        """Save the model. On any failure, a previous file at ``path`` stays whole."""
        if not all_finite(torch_state(self)):
            raise DivergenceError(f"The model has diverged: its weights are not finite, so {path} was not written.")
        setattr(self, STAMP, make_stamp(self.algorithm_name))
        with atomic_write(path, ".zip") as file:
            super().save(file, exclude, include)

    @classmethod
    def load(cls: type[Self], path: File, *args: Any, **kwargs: Any) -> Self:
        """Load a model, with the arguments of SB3's ``load``. The file is a pickle: trust its source."""
        saved = check_checkpoint(path, cls.algorithm_name)
        check_values(kwargs, {"ent_coef": ARGUMENTS["ent_coef"]})
        ent_coef = kwargs.get("ent_coef", saved.get("ent_coef"))
        if is_learned(ent_coef) != is_learned(saved.get("ent_coef")):
            raise ValueError(
                f"ent_coef={ent_coef!r} does not fit {path}, saved with ent_coef={saved.get('ent_coef')!r}: "
                "a load cannot switch between a learned and a fixed coefficient."
            )
        return super().load(path, *args, **kwargs)

    def set_parameters(self, load_path_or_dict: Any, *args: Any, **kwargs: Any) -> None:
        """As in SB3, but parameters that do not fit leave the model as it was."""
        if isinstance(load_path_or_dict, str | os.PathLike | io.IOBase):
            check_checkpoint(load_path_or_dict, self.algorithm_name)  # type: ignore[arg-type]
        before = Snapshot(self)
        try:
            super().set_parameters(load_path_or_dict, *args, **kwargs)
        except BaseException:
            before.restore(self)
            raise

    def save_replay_buffer(self, path: File) -> None:
        """Save the replay buffer. On any failure, a previous file at ``path`` stays whole."""
        setattr(self.replay_buffer, STAMP, make_stamp(self.algorithm_name))
        with atomic_write(path, ".pkl") as file:
            super().save_replay_buffer(file)

    def load_replay_buffer(self, path: File, truncate_last_traj: bool = True) -> None:
        """
        Load a buffer that this package or SB3 saved. The file is a pickle: trust its source.

        :param truncate_last_traj: whether to end the last episode of a ``HerReplayBuffer``
        """
        buffer = self._adopt_buffer(read_replay_buffer(path))
        if isinstance(buffer, HerReplayBuffer) and truncate_last_traj:
            buffer.truncate_last_trajectory()
        self.replay_buffer = buffer

    def _adopt_buffer(self, buffer: ReplayBuffer) -> ReplayBuffer:
        """Check a buffer from elsewhere, and make it sample as this model's arguments say."""
        # A model loaded without an env remembers its number of envs, so this check holds for it too.
        check_buffer_fits(buffer, self.observation_space, self.action_space, self.n_envs)
        check_buffer_is_finite(buffer)
        own_class = self._sampling_class()
        if own_class not in STOCK_BUFFERS and not isinstance(buffer, own_class):
            raise ValueError(
                f"The replay buffer does not fit the model: it is a {type(buffer).__name__}, not a {own_class.__name__}."
            )
        if own_class in STOCK_BUFFERS and type(buffer) in STOCK_BUFFERS:
            self._convert_buffer(buffer, own_class)
        if isinstance(buffer, HerReplayBuffer):
            if self.env is None:
                raise ValueError("A HerReplayBuffer needs an env: pass one when you load the model.")
            buffer.env = self.env
        buffer.device = self.device
        return buffer

    def _sampling_class(self) -> type[ReplayBuffer]:
        """The buffer class that the model's arguments ask for."""
        assert self.replay_buffer_class is not None
        return self.replay_buffer_class

    def _convert_buffer(self, buffer: ReplayBuffer, new_class: type[ReplayBuffer]) -> None:
        if new_class is NStepReplayBuffer and buffer.optimize_memory_usage:
            raise ValueError("The replay buffer does not fit the model: n_steps cannot be used with optimize_memory_usage.")
        buffer.__class__ = new_class
        if isinstance(buffer, NStepReplayBuffer | MultiStepReplayBuffer):
            buffer.n_steps = self.replay_buffer_kwargs.get("n_steps", self.n_steps)
            buffer.gamma = self.gamma
