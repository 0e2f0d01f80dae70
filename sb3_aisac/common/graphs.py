"""
Recording a function of tensors once, to replay it without Python.

With networks this small, most of an update's time goes into dispatching operations. A recording is compiled to C++
on a CPU, and captured as a CUDA graph on a GPU. Both come from the very function that runs otherwise.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import torch as th
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_flatten, tree_unflatten

Output = TypeVar("Output")
# From the tensors among a function's arguments to its result.
Flat = Callable[[Sequence[th.Tensor]], Any]

# A kind of call runs as it is this many times first, so that a rare shape costs no compilation.
CALLS_BEFORE_RECORDING = 10
# Shapes or settings that keep changing would otherwise compile without end.
MAX_RECORDINGS = 12
# Random numbers come from torch's own generator, so a recording draws what the function would.
INDUCTOR_OPTIONS = {"cpp_wrapper": True, "fallback_random": True, "compile_threads": 1}


def _compile(function: Flat, inputs: Sequence[th.Tensor], state: list[th.Tensor]) -> tuple[Any, Flat]:
    """Run the function once, and return its result and its replacement."""
    from torch import _inductor  # Takes seconds to import.

    traced: dict[str, Any] = {}

    def tensors_out(*tensors: th.Tensor) -> list[th.Tensor | None]:
        # The function reads the state through its modules. Listing it makes it an input, and not a constant.
        traced["leaves"], traced["layout"] = tree_flatten(function(tensors[len(state) :]))
        return traced["leaves"]

    graph = make_fx(tensors_out)(*state, *inputs)
    for node in graph.graph.nodes:
        # The trace's notes on shapes clash with the compiler's own.
        node.meta.clear()
    # The trace holds the backward pass already.
    detached = [tensor.detach() for tensor in state]
    with th.no_grad(), th.random.fork_rng(devices=[]):
        compiled: Any = _inductor.compile(graph, [*detached, *inputs], INDUCTOR_OPTIONS)
    layout = traced["layout"]
    return tree_unflatten(traced["leaves"], layout), lambda new: tree_unflatten(compiled(*detached, *new), layout)


def _capture(function: Flat, inputs: Sequence[th.Tensor], device: th.device) -> tuple[Any, Flat]:
    """The same on a GPU. Each replay overwrites the result of the last."""
    slots, graph = [tensor.clone() for tensor in inputs], th.cuda.CUDAGraph()
    with th.cuda.device(device), th.cuda.graph(graph, stream=th.cuda.Stream(), capture_error_mode="thread_local"):
        result = function(slots)

    def replay(new: Sequence[th.Tensor]) -> Any:
        th._foreach_copy_(slots, list(new))
        graph.replay()
        return result

    return replay(inputs), replay


class Recorder:
    """Calls functions that read one module's weights, and replays those that are called alike again and again."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self._calls: Counter[Hashable] = Counter()
        self._recordings: dict[Hashable, Flat] = {}
        self._addresses: list[int] = []
        self.follow_module()

    def follow_module(self) -> None:
        """Drop the recordings if the module's tensors were replaced, as a move between devices does."""
        self._state: list[th.Tensor] = [*self.module.parameters(), *self.module.buffers()]
        if self._addresses != (addresses := [tensor.data_ptr() for tensor in self._state]):
            self._addresses = addresses
            self._calls.clear()
            self._recordings.clear()

    def call(self, function: Callable[..., Output], arguments: tuple[Any, ...], context: Hashable = None) -> Output:
        """
        ``function(*arguments)``, whose result must hold only tensors and None.

        :param context: any other value that the function depends on
        """
        leaves, layout = tree_flatten(arguments)
        inputs = [leaf.contiguous() for leaf in leaves if isinstance(leaf, th.Tensor)]
        shapes = [(leaf.shape, leaf.dtype) if isinstance(leaf, th.Tensor) else leaf for leaf in leaves]
        kind = (function, context, *shapes, *[tensor.requires_grad for tensor in self._state])
        if replay := self._recordings.get(kind):
            return replay(inputs)
        if len(self._calls) > 100 * MAX_RECORDINGS:
            self._calls.clear()
        self._calls[kind] += 1
        if self._calls[kind] <= CALLS_BEFORE_RECORDING or len(self._recordings) == MAX_RECORDINGS:
            return function(*arguments)

        def flat(tensors: Sequence[th.Tensor]) -> Output:
            remaining = iter(tensors)
            return function(*tree_unflatten([next(remaining) if isinstance(x, th.Tensor) else x for x in leaves], layout))

        device = self._state[0].device
        recorded = _capture(flat, inputs, device) if device.type == "cuda" else _compile(flat, inputs, self._state)
        result, self._recordings[kind] = recorded
        return result
