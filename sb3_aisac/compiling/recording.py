"""
Writing down the operations of a function as source code, backward passes and changes in place included.

torch's own tracers patch ``nn.Module`` for the whole process while they run. A dispatch mode belongs to one thread.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch as th
from torch.overrides import TorchFunctionMode

from sb3_aisac.compiling.support import UNREPEATABLE_TAGS
from sb3_aisac.networks.nests import leaves, map_nest

try:
    from torch.utils._python_dispatch import TorchDispatchMode
except ImportError:
    # The package must still import. require_private_names() then keeps anything from being recorded.
    TorchDispatchMode = object  # type: ignore[assignment, misc]

HEADER = "import torch\nfrom math import inf, nan\nfrom torch import device\n\n"
COPIES = (th.ops.aten.to, th.ops.aten._to_copy, th.ops.aten.copy_)


class NotRecordableError(Exception):
    """A replay would not do what the function does."""


class Recording(NamedTuple):
    """``source`` defines ``run(*arguments, *noises, *held)``, and ``INPUTS``, the shape and dtype of each."""

    source: str
    noise_shapes: list[tuple[int, ...]]
    # The memory that the function reaches by itself, such as weights, with one flat tensor per storage.
    held: list[th.Tensor]
    # The tensors through which it does so.
    reached: list[th.Tensor]
    result: Any


def _one_hot(tensor: th.Tensor, num_classes: int = -1) -> th.Tensor:
    # torch's own reads the values back, to check their range.
    return (
        tensor.unsqueeze(-1) == th.arange(num_classes if num_classes > 0 else int(tensor.max()) + 1, device=tensor.device)
    ).long()


class _NoExits(TorchFunctionMode):
    """These read a tensor's values without an operation that the recorder would see."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(function, "__name__", "") in ("numpy", "tolist", "__array__", "__dlpack__"):
            raise NotRecordableError(f"it calls Tensor.{function.__name__}")
        return (_one_hot if function is th.nn.functional.one_hot else function)(*args, **(kwargs or {}))


def _identity(tensor: th.Tensor) -> tuple[Any, ...]:
    # Autograd hands back new objects for the tensors that it saved, so a tensor is known by its memory.
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype


class _Recorder(TorchDispatchMode):
    def __init__(self, device: th.device) -> None:
        super().__init__()
        self.device = device
        self.constants: list[str] = []
        self.lines: list[str] = []
        self.names: dict[tuple[Any, ...], str] = {}
        # Keeping every tensor alive keeps its address unique.
        self.seen: list[th.Tensor] = []
        self.made: set[int] = set()
        self.held: dict[int, tuple[th.Tensor, th.Tensor]] = {}
        self.reached: list[th.Tensor] = []

    def define(self, tensor: th.Tensor) -> str:
        self.seen.append(tensor)
        self.names[_identity(tensor)] = name = f"t{len(self.seen)}"
        self.made.add(tensor.untyped_storage().data_ptr())
        return name

    def _define_constant(self, tensor: th.Tensor) -> None:
        value = f"torch.tensor({tensor.tolist()}, dtype={tensor.dtype}, device={tensor.device!r})"
        if not tensor.is_cpu:
            # A CUDA graph cannot hold a copy from the host, so that is made once, outside.
            name = f"c{len(self.constants)}"
            self.constants.append(f"{name} = {value}\n")
            value = f"{name}.clone()"
        self.lines.append(f"{self.define(tensor)} = {value}")

    def _require_on_device(self, value: Any, is_operand: bool = False) -> None:
        """A CUDA graph replays no work of the CPU's. A single number there is safe as an operand, if it is a constant."""
        for part in value if isinstance(value, list | tuple) else ():
            self._require_on_device(part, is_operand)
        if isinstance(value, th.Tensor) and value.device.type != self.device.type and (value.ndim or not is_operand):
            raise NotRecordableError(f"it uses a tensor on the {value.device.type}")

    def _hold(self, tensor: th.Tensor) -> str:
        self._require_on_device(tensor)
        storage = tensor.untyped_storage()
        if storage.data_ptr() not in self.held:
            if storage.data_ptr() in self.made:
                raise NotRecordableError("it makes a view of a tensor outside torch")
            with th.inference_mode(False):
                flat = th.empty(0, dtype=tensor.dtype, device=tensor.device).set_(storage)
                self.held[storage.data_ptr()] = flat, flat.clone()
        self.reached.append(tensor)
        base, start = f"h{list(self.held).index(storage.data_ptr())}", tensor.storage_offset()
        view = f"[{start}:{start + tensor.numel()}].view({list(tensor.shape)})"
        view = view if tensor.is_contiguous() else f".as_strided({list(tensor.shape)}, {tensor.stride()}, {start})"
        self.lines.append(f"{self.define(tensor)} = {base}{view}")
        return self.names[_identity(tensor)]

    def text(self, value: Any) -> str:
        if isinstance(value, th.Tensor):
            return self.names.get(_identity(value)) or self._hold(value)
        return f"[{', '.join(map(self.text, value))}]" if isinstance(value, list | tuple) else repr(value)

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is th.ops.aten.lift_fresh.default:
            self._define_constant(args[0])
            return args[0]
        indexes_by_position = function is th.ops.aten.index.Tensor and all(i is None or i.dtype != th.bool for i in args[1])
        is_unrepeatable = any(tag.name in UNREPEATABLE_TAGS for tag in function.tags)
        if function.namespace != "aten" or (is_unrepeatable and not indexes_by_position):
            raise NotRecordableError(f"it calls {function}")
        arguments = [*map(self.text, args), *(f"{name}={self.text(value)}" for name, value in kwargs.items())]
        result = function(*args, **kwargs)
        if isinstance(result, int | float):
            raise NotRecordableError(f"it calls {function}")
        self._require_on_device([args, result], is_operand=function.overloadpacket not in COPIES)
        if function is not th.ops.aten.detach.default:
            # An operation such as squeeze_ changes no value, and its twin leaves the earlier name valid.
            name = str(function).replace("_.", ".") if th.Tag.inplace_view in function.tags else str(function)
            parts = result if isinstance(result, list | tuple) else [result]
            targets = ", ".join(self.define(part) if isinstance(part, th.Tensor) else "_" for part in parts)
            self.lines.append(
                f"{targets if parts is not result else f'[{targets}]'} = torch.ops.{name}({', '.join(arguments)})"
            )
        return result


def record(function: Callable[..., Any], arguments: tuple[Any, ...], device: th.device) -> Recording:
    """Record ``function(noise, *arguments)``. Every tensor that it changes is put back."""
    recorder = _Recorder(device)
    arguments = map_nest(lambda tensor: tensor.clone(memory_format=th.contiguous_format), arguments)
    inputs = {recorder.define(tensor): tensor for tensor in leaves(arguments)}
    n_arguments = len(inputs)

    def noise(*shape: int) -> th.Tensor:
        tensor = th.ones(shape, device=device)
        recorder.lines.pop()
        inputs[recorder.define(tensor)] = tensor
        return tensor

    try:
        with _NoExits(), recorder:
            result = function(noise, *arguments)
        returned = recorder.text(leaves(result))
    finally:
        for flat, before in recorder.held.values():
            flat.copy_(before)
    noise_shapes = [tuple(tensor.shape) for tensor in inputs.values()][n_arguments:]
    held = [flat for flat, _ in recorder.held.values()]
    inputs |= {f"h{index}": flat for index, flat in enumerate(held)}
    body = "\n    ".join([f"def run({', '.join(inputs)}):", *recorder.lines, f"return {returned}"])
    described = [(list(tensor.shape), tensor.dtype) for tensor in inputs.values()]
    source = f"{HEADER}INPUTS = {described}\n{''.join(recorder.constants)}\n{body}\n"
    return Recording(source, noise_shapes, held, recorder.reached, result)
