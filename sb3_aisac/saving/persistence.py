"""Saving that cannot destroy a previous file, and loading that checks before it changes anything."""

import io
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, ClassVar, Self

from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv
from stable_baselines3.her import HerReplayBuffer

from sb3_aisac.guards.errors import DivergenceError
from sb3_aisac.guards.snapshots import Snapshot, all_finite, torch_state
from sb3_aisac.replay.choosing import import_buffer
from sb3_aisac.saving.bytecode import replacements_for_bytecode
from sb3_aisac.saving.files import STAMP, File, atomic_write, check_checkpoint, make_stamp, read_replay_buffer
from sb3_aisac.saving.migrations import added_attributes, migrated_attributes
from sb3_aisac.saving.overrides import resolve_overrides


class SafePersistence(OffPolicyAlgorithm):
    # Written into checkpoints. A user's subclass inherits it, and so reads its parent's files.
    algorithm_name: ClassVar[str]

    def save(self, path: File, exclude: Iterable[str] | None = None, include: Iterable[str] | None = None) -> None:
        """Save the model. On any failure, a previous file at ``path`` stays whole."""
        if not all_finite(torch_state(self)):
            raise DivergenceError(f"The model has diverged: its weights are not finite, so {path} was not written.")
        setattr(self, STAMP, make_stamp(self.algorithm_name))
        # Only SB3's own vector envs are known to hand out their envs' generators.
        env = self.env and self.env.unwrapped
        self._env_generators = None
        # Ctrl-C may have killed an env's process, and the model must be saved all the same.
        with suppress(AttributeError, EOFError, OSError):
            if isinstance(env, DummyVecEnv) or (
                isinstance(env, SubprocVecEnv) and not env.waiting and env.has_attr("np_random")
            ):
                self._env_generators = env.get_attr("np_random")
        with atomic_write(path, ".zip") as file:
            super().save(file, exclude, include)

    @classmethod
    def load(
        cls,
        path: File,
        env: GymEnv | None = None,
        device: Any = "auto",
        custom_objects: dict[str, Any] | None = None,
        print_system_info: bool = False,
        force_reset: bool = True,
        **kwargs: Any,
    ) -> Self:
        """Load a model, with the arguments of SB3's ``load``. The file is a pickle: trust its source."""
        checkpoint = check_checkpoint(path, cls.algorithm_name)
        saved, custom_objects = checkpoint.attributes, dict(custom_objects or {})
        custom_objects |= replacements_for_bytecode(checkpoint, custom_objects | kwargs, path)
        custom_objects |= migrated_attributes(saved, replaced=custom_objects)
        changes = resolve_overrides(cls, saved, custom_objects, kwargs)
        return super().load(
            path, env, device, custom_objects, print_system_info, force_reset, **added_attributes(saved) | changes
        )

    def _restore_env_generators(self, seeds: list[int | None]) -> None:
        """Let a resumed run's episodes start where the original's would. ``seeds`` are the user's own, for the next reset."""
        generators = vars(self).pop("_env_generators", None)
        if self.env is not None and generators and len(generators) == self.n_envs and self.env.has_attr("np_random"):
            self.env.unwrapped._seeds = seeds
            for index, generator in enumerate(generators):
                self.env.set_attr("np_random", generator, index)

    def set_parameters(self, load_path_or_dict: Any, *args: Any, **kwargs: Any) -> None:
        """As in SB3, but parameters that do not fit leave the model as it was."""
        if isinstance(load_path_or_dict, str | os.PathLike | io.IOBase):
            check_checkpoint(load_path_or_dict, self.algorithm_name)  # type: ignore[arg-type]
        before = Snapshot(self)
        # SB3 saves a policy that went through torch.compile under its plain names, but would not load it so.
        policy, self.policy = self.policy, getattr(self.policy, "_orig_mod", self.policy)
        try:
            super().set_parameters(load_path_or_dict, *args, **kwargs)
        except BaseException:
            before.restore(self)
            raise
        finally:
            self.policy = policy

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
        buffer = import_buffer(read_replay_buffer(path), self)
        if isinstance(buffer, HerReplayBuffer) and truncate_last_traj:
            buffer.truncate_last_trajectory()
        self.replay_buffer = buffer
