"""Saving that cannot destroy a previous file, and loading that checks before it changes anything."""

import io
import os
from collections.abc import Iterable
from typing import Any, ClassVar, TypeVar

from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.her import HerReplayBuffer

from sb3_aisac.guards.arguments import ARGUMENTS, check_values, is_learned
from sb3_aisac.guards.errors import DivergenceError
from sb3_aisac.guards.snapshots import Snapshot, all_finite, torch_state
from sb3_aisac.replay.importing import import_buffer
from sb3_aisac.saving.files import STAMP, File, atomic_write, check_checkpoint, make_stamp, read_replay_buffer
from sb3_aisac.saving.migrations import moved_attributes

Self = TypeVar("Self", bound="SafePersistence")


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
    def load(
        cls: type[Self],
        path: File,
        env: GymEnv | None = None,
        device: Any = "auto",
        custom_objects: dict[str, Any] | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Self:
        """Load a model, with the arguments of SB3's ``load``. The file is a pickle: trust its source."""
        saved = check_checkpoint(path, cls.algorithm_name)
        check_values(kwargs, {"ent_coef": ARGUMENTS["ent_coef"]})
        ent_coef = kwargs.get("ent_coef", saved.get("ent_coef"))
        if is_learned(ent_coef) != is_learned(saved.get("ent_coef")):
            raise ValueError(
                f"ent_coef={ent_coef!r} does not fit {path}, saved with ent_coef={saved.get('ent_coef')!r}: "
                "a load cannot switch between a learned and a fixed coefficient."
            )
        if kwargs.get("seed") is not None:
            kwargs["_stream"] = None
        if "gradient_steps" in kwargs or kwargs.get("train_freq", 1) != 1:
            kwargs.setdefault("gradient_steps", "auto" if saved.get("_is_paced") else saved["gradient_steps"])
            kwargs["_is_paced"] = False
        return super().load(path, env, device, moved_attributes(saved) | (custom_objects or {}), *args, **kwargs)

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
        buffer = import_buffer(read_replay_buffer(path), self._sampling_class(), self)
        if isinstance(buffer, HerReplayBuffer) and truncate_last_traj:
            buffer.truncate_last_trajectory()
        self.replay_buffer = buffer

    def _sampling_class(self) -> type[ReplayBuffer]:
        """The buffer class that the model's arguments ask for."""
        assert self.replay_buffer_class is not None
        return self.replay_buffer_class
