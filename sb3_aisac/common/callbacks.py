"""The boundary between a training run and the user's callbacks."""

from collections.abc import Callable
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback, CallbackList

from sb3_aisac.common.random_stream import RandomStream


def _acts_on(callback: BaseCallback, event: str) -> bool:
    """False only if SB3's own hooks, which do nothing, are all that the event would reach."""
    outer, inner = (getattr(getattr(callback, name), "__func__", None) for name in (event, f"_{event}"))
    if outer is not getattr(BaseCallback, event):
        return True
    if isinstance(callback, CallbackList) and inner is getattr(CallbackList, f"_{event}"):
        return any(_acts_on(child, event) for child in callback.callbacks)
    return inner is not getattr(BaseCallback, f"_{event}")


class IsolatedCallback(CallbackList):
    """
    Runs a callback outside the training run's random stream.

    :param callback: the user's callback, already initialised
    :param stream: the run's stream, which is swapped in while it trains
    :param on_stop: receives the collector's local variables when the callback stops training
    """

    def __init__(self, callback: BaseCallback, stream: RandomStream, on_stop: Callable[[dict[str, Any]], None]) -> None:
        super().__init__([callback])
        self.stream = stream
        self.on_stop = on_stop

    def _outside(self, hook: Callable[[], Any]) -> Any:
        with self.stream.swapped():
            return hook()

    def _on_training_start(self) -> None:
        self._outside(super()._on_training_start)

    def _on_rollout_start(self) -> None:
        # A rollout is one step by default, and swapping the stream around a hook costs a twentieth of a step.
        if _acts_on(self.callbacks[0], "on_rollout_start"):
            self._outside(super()._on_rollout_start)

    def _on_step(self) -> bool:
        if self._outside(super()._on_step):
            return True
        self.on_stop(self.locals)
        return False

    def _on_rollout_end(self) -> None:
        if _acts_on(self.callbacks[0], "on_rollout_end"):
            self._outside(super()._on_rollout_end)

    def _on_training_end(self) -> None:
        self._outside(super()._on_training_end)
