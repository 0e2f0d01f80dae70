"""The boundary between a training run and the user's callbacks."""

from collections.abc import Callable
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback, CallbackList

from sb3_aisac.common.random_stream import RandomStream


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
        self._outside(super()._on_rollout_start)

    def _on_step(self) -> bool:
        if self._outside(super()._on_step):
            return True
        self.on_stop(self.locals)
        return False

    def _on_rollout_end(self) -> None:
        self._outside(super()._on_rollout_end)

    def _on_training_end(self) -> None:
        self._outside(super()._on_training_end)
