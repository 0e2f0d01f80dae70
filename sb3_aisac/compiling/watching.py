"""What a recording of a network takes for granted."""

from typing import Any

import torch as th
from torch import nn

STOCK_PACKAGES = ("sb3_aisac.", "stable_baselines3.")
STOCK_LAYERS = (nn.Linear, nn.Conv2d, nn.LayerNorm, nn.ReLU, nn.Tanh, nn.Flatten, nn.Sequential, nn.ModuleList, nn.ModuleDict)


class Watch:
    """Notices when a network's layers, tensors, hooks or optimisers are changed from outside."""

    def __init__(self, network: nn.Module, optimizers: list[th.optim.Optimizer]) -> None:
        self.modules, self.optimizers = list(network.modules()), optimizers
        # The user's own layers may have modes, draw random numbers, or read attributes that change.
        self.custom = [
            m for m in self.modules if type(m) not in STOCK_LAYERS and not type(m).__module__.startswith(STOCK_PACKAGES)
        ]
        self.has_hooks = any(self._hooks())
        self.seen = self._look()

    def _hooks(self) -> list[bool]:
        hooks = [
            bool(m._forward_hooks or m._forward_pre_hooks or m._backward_hooks or m._backward_pre_hooks) for m in self.modules
        ]
        return hooks + [bool(p._backward_hooks) for m in self.modules for p in m._parameters.values() if p is not None]

    def _look(self) -> list[Any]:
        weights = [p for m in self.modules for p in m._parameters.values() if p is not None]
        return [
            self._hooks(),
            [(weight.data_ptr(), weight.requires_grad) for weight in weights],
            [id(part) for m in self.modules for parts in (m._modules, m._buffers) for part in parts.values()],
            [
                value
                for m in self.custom
                for name, value in vars(m).items()
                if isinstance(value, int | float | str) and name != "training"
            ],
            [
                (o.state is state, len(vars(o)), len(o._optimizer_step_pre_hooks) + len(o._optimizer_step_post_hooks))
                for o, state in self._states()
            ],
            [
                [value for name, value in group.items() if name not in ("lr", "params")]
                for o in self.optimizers
                for group in o.param_groups
            ],
        ]

    def _states(self) -> list[tuple[th.optim.Optimizer, Any]]:
        # load_state_dict() gives an optimiser a new one.
        return vars(self).setdefault("states", [(optimizer, optimizer.state) for optimizer in self.optimizers])

    def has_changed(self, optimizers: list[th.optim.Optimizer]) -> bool:
        return optimizers != self.optimizers or self._look() != self.seen
