import numpy as np
import pytest
from stable_baselines3.common.callbacks import BaseCallback, CallbackList

from sb3_aisac.common.random_stream import RandomStream
from tests.helpers import assert_same, small, weights


class Quiet(BaseCallback):
    def _on_step(self):
        return True


@pytest.mark.parametrize("hook", ["on_rollout_start", "_on_rollout_start", "on_rollout_end", "_on_rollout_end"])
@pytest.mark.parametrize("defined_on", ["class", "instance", "list"])
def test_a_rollout_hook_runs_outside_the_runs_stream_wherever_it_is_defined(hook, defined_on):
    drawn = []

    def draw(*_):
        drawn.append(np.random.rand())

    if defined_on == "instance":
        setattr(callback := Quiet(), hook, draw)
    else:
        callback = (
            type("Own", (Quiet,), {hook: draw})() if defined_on == "class" else type("Own", (CallbackList,), {hook: draw})([])
        )
    model = small().learn(20, [Quiet(), CallbackList([callback])])
    assert len(drawn) == 20
    assert_same(weights(model.policy), weights(small().learn(20).policy))


def test_a_callback_with_no_rollout_hooks_costs_one_swap_out_and_back_a_step(monkeypatch):
    swaps, swap = [], RandomStream._swap
    monkeypatch.setattr(RandomStream, "_swap", lambda stream: (swaps.append(1), swap(stream)))
    counts = []
    for n_steps in (10, 15):
        model = small()
        swaps.clear()
        model.learn(n_steps, [Quiet(), CallbackList([Quiet()])])
        counts.append(len(swaps))
    assert counts[1] - counts[0] == 2 * 5
