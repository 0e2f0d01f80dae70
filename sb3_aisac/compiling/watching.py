"""What a recording of a network takes for granted."""

from typing import Any

import torch as th
from torch import nn

STOCK_PACKAGES = ("sb3_aisac.", "stable_baselines3.")
STOCK_LAYERS = (
    nn.Linear,
    nn.Conv2d,
    nn.LayerNorm,
    nn.ReLU,
    nn.Tanh,
    nn.Hardtanh,
    nn.Flatten,
    nn.Sequential,
    nn.ModuleList,
    nn.ModuleDict,
)


def _is_stock(module: nn.Module) -> bool:
    return type(module) in STOCK_LAYERS or type(module).__module__.startswith(STOCK_PACKAGES)


def _settings(optimizer: th.optim.Optimizer) -> list[Any]:
    groups = [[value for name, value in group.items() if name not in ("lr", "params")] for group in optimizer.param_groups]
    hooks = len(optimizer._optimizer_step_pre_hooks) + len(optimizer._optimizer_step_post_hooks), "step" in vars(optimizer)
    return [id(optimizer), id(optimizer.state), groups, hooks]


class Watch:
    """Notices when a network's layers, tensors, hooks or optimisers are changed from outside."""

    def __init__(self, network: nn.Module, optimizers: list[th.optim.Optimizer]) -> None:
        self.modules = list(network.modules())
        # The user's own layers may have modes, draw random numbers, or read attributes that change.
        self.custom = [module for module in self.modules if not _is_stock(module)]
        # Keeping these alive keeps their ids unique. load_state_dict() gives an optimiser a new state.
        self.kept = [(optimizer, optimizer.state) for optimizer in optimizers]
        self.structure, self.attributes = self._structure(optimizers), self._attributes()
        self.has_hooks = any(self.structure[0])

    def _structure(self, optimizers: list[th.optim.Optimizer]) -> list[list[Any]]:
        weights = [weight for module in self.modules for weight in module._parameters.values() if weight is not None]
        hooks = [m._forward_hooks or m._forward_pre_hooks or m._backward_hooks or m._backward_pre_hooks for m in self.modules]
        return [
            list(map(bool, [*hooks, *[weight._backward_hooks for weight in weights]])),
            [(weight.data_ptr(), weight.requires_grad) for weight in weights],
            [id(part) for module in self.modules for parts in (module._modules, module._buffers) for part in parts.values()],
            list(map(_settings, optimizers)),
        ]

    def _attributes(self) -> list[Any]:
        values = [value for module in self.custom for name, value in vars(module).items() if name != "training"]
        return [value if isinstance(value, int | float | str) else id(value) for value in values]

    def has_new_structure(self, optimizers: list[th.optim.Optimizer]) -> bool:
        return self._structure(optimizers) != self.structure

    def has_new_attributes(self) -> bool:
        """Since the last call."""
        before, self.attributes = self.attributes, self._attributes()
        return self.attributes != before
