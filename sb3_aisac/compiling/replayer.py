"""Deciding which calls to replay. The decision never depends on the clock or the cache, so a seed repeats."""

import math
import warnings
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np
import torch as th

from sb3_aisac.compiling.backends import Build, Capture, Run
from sb3_aisac.compiling.recording import NotRecordableError, record
from sb3_aisac.compiling.support import BuildError, require_private_names
from sb3_aisac.guards.randomness import RandomStream, global_state
from sb3_aisac.networks.nests import leaves, map_nest

# A kind of call is built after this many, so that a rare shape costs nothing.
CALLS_BEFORE_BUILDING = 4
# It runs plain this many times more, so that the draw and the update are built side by side.
CALLS_WHILE_BUILDING = 12
# Shapes or settings that keep changing would otherwise compile without end.
MAX_KINDS, MAX_VERSIONS = 12, 4
# The calls between two checks that the user's own layers still do what was recorded.
AUDIT_INTERVAL = 1000


class Replay:
    """One recording, bound to the model's memory."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...], device: th.device) -> None:
        self.recording, self.device = record(function, arguments, device), device
        self.addresses = self._addresses()
        self.build = Build(self.recording) if device.type == "cpu" else None
        self.run: Run | None = None
        sizes = [math.prod(shape) for shape in self.recording.noise_shapes]
        self.noise = np.zeros(sum(sizes), dtype=np.float32)
        parts = zip(th.from_numpy(self.noise).split(sizes), self.recording.noise_shapes, strict=False)
        self.fixed_inputs = [*(part.view(shape) for part, shape in parts), *self.recording.held]

    def _addresses(self) -> list[int]:
        return list(map(th.Tensor.data_ptr, self.recording.reached))

    def is_stale(self) -> bool:
        return self.addresses != self._addresses()

    def __call__(self, tensors: list[th.Tensor], generator: np.random.Generator) -> Any:
        inputs = [*map(th.Tensor.contiguous, tensors), *self.fixed_inputs]
        if self.run is None:
            given = [tensor.to(self.device) for tensor in inputs[: len(inputs) - len(self.recording.held)]]
            self.run = self.build.wait() if self.build else Capture(self.recording, given)
        generator.standard_normal(dtype=np.float32, out=self.noise)
        outputs = iter(self.run(inputs))
        return map_nest(lambda _: next(outputs), self.recording.result)


class Replayer:
    """
    Calls functions of tensors, and replays those that are called alike again and again.

    :param history: by kind of call, how many were made and after which it is replayed. It is saved with the model.
    """

    def __init__(self, device: th.device, history: dict[str, list[float]]) -> None:
        self.device, self.history = device, history
        self.replays: dict[Hashable, Replay] = {}
        self.kinds: dict[Hashable, list[float]] = {}
        self.refused: set[Hashable] = set()
        self.has_warned = False
        # By kind, the hash of each recording so far.
        self.versions: dict[Hashable, list[int]] = {}
        self.setting: bool | str = False
        self.audits = False

    @property
    def is_on(self) -> bool:
        # The captured path is not known to work, so only True asks for it.
        return self.device.type == "cpu" if self.setting == "auto" else bool(self.setting)

    def forget(self) -> None:
        """What was recorded no longer holds."""
        self.replays.clear()
        self.refused.clear()

    def call(
        self,
        function: Callable[..., Any],
        plan: Hashable,
        arguments: tuple[Any, ...],
        stream: RandomStream,
        share: float,
        obstacle: str | None,
    ) -> Any:
        """
        ``function(plan, noise, *arguments)``, whose arguments and result are nests of tensors.

        :param share: the share of a build that each call so far repays, counting the calls that are likely to follow
        :param obstacle: why the call cannot be replayed, if that is known
        """
        if self.is_on and share:
            tensors = leaves(arguments)
            kind = plan, *[(tensor.shape, tensor.dtype) for tensor in tensors]
            if (counts := self._count(kind, share)) and kind not in self.refused:
                try:
                    if kind not in self.replays:
                        require_private_names(self.device)
                    if obstacle:
                        raise NotRecordableError(obstacle)
                    replay = self._replay(kind, partial(function, plan), arguments, counts[0])
                    if counts[0] > counts[1]:
                        return replay(tensors, stream.generator)
                except (NotRecordableError, BuildError) as error:
                    self._refuse(kind, error)
        return function(plan, partial(stream.normal, self.device), *arguments)

    def _count(self, kind: Hashable, share: float) -> list[float] | None:
        """The kind's entry in the history, if it has been chosen."""
        if kind not in self.kinds:
            if len(self.history) > 20 * MAX_KINDS:
                return None
            self.kinds[kind] = self.history.setdefault(repr(kind), [0, math.inf])
        counts = self.kinds[kind]
        counts[0] += 1
        if counts[1] == math.inf:
            pays = self.setting != "auto" or counts[0] * share >= 1
            if (
                counts[0] < CALLS_BEFORE_BUILDING
                or not pays
                or sum(e[1] < math.inf for e in self.history.values()) >= MAX_KINDS
            ):
                return None
            counts[1] = counts[0] + CALLS_WHILE_BUILDING
        return counts

    def _replay(self, kind: Hashable, function: Callable[..., Any], arguments: tuple[Any, ...], n_calls: float) -> Replay:
        replay = self.replays.get(kind)
        if replay is None or replay.is_stale():
            versions = self.versions.setdefault(kind, [])
            # A new version costs a build, and the same one again costs as much as twenty plain calls.
            if len(set(versions)) >= MAX_VERSIONS or len(versions) > 10 + n_calls / 100:
                raise NotRecordableError("it keeps changing")
            replay = self.replays[kind] = Replay(function, arguments, self.device)
            versions.append(hash(replay.recording.source))
        if self.audits and (replay.run is None or n_calls % AUDIT_INTERVAL == 0):
            before = global_state(self.device)
            again = record(function, arguments, self.device)
            after = global_state(self.device)
            if before["python"] != after["python"] or not all(map(np.array_equal, before["numpy"], after["numpy"])):
                raise NotRecordableError("it draws random numbers")
            if again.source != replay.recording.source or list(map(th.Tensor.data_ptr, again.reached)) != replay.addresses:
                raise NotRecordableError("it does not do the same at every call")
        return replay

    def _refuse(self, kind: Hashable, error: Exception) -> None:
        if isinstance(error, BuildError) and self.setting != "auto":
            raise BuildError(f"compile=True cannot be met: {error}. Pass compile='auto' or False.") from error
        if not self.has_warned:
            self.has_warned = True
            cause = error if isinstance(error, BuildError) else f"the model cannot be recorded: {error}"
            warnings.warn(
                f"AISAC runs uncompiled, and so more slowly, because {cause}. compile=False hides this.", stacklevel=1
            )
        self.refused.add(kind)
        self.replays.pop(kind, None)
