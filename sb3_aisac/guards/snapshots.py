"""Copies of a model's weights and optimisers, to go back to when a change fails."""

import copy
from typing import Any

import torch as th
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import recursive_getattr


def all_finite(value: Any) -> bool:
    """Whether every tensor in a nest of dicts, lists and tuples is finite."""
    if isinstance(value, dict):
        return all(map(all_finite, value.values()))
    if isinstance(value, list | tuple):
        return all(map(all_finite, value))
    return not isinstance(value, th.Tensor) or bool(value.isfinite().all())


def torch_state(model: BaseAlgorithm) -> tuple[dict[str, dict], dict[str, th.Tensor]]:
    """All that a checkpoint stores through torch: the state dicts, and the lone tensors."""
    _, tensor_names = model._get_torch_save_params()
    return model.get_parameters(), {name: recursive_getattr(model, name).detach() for name in tensor_names}


class Snapshot:
    def __init__(self, model: BaseAlgorithm) -> None:
        self.step = model.num_timesteps
        self.n_updates = model._n_updates
        self.state_dicts, self.tensors = copy.deepcopy(torch_state(model))

    def restore(self, model: BaseAlgorithm) -> None:
        model._n_updates = self.n_updates
        for name, state_dict in self.state_dicts.items():
            part = recursive_getattr(model, name)
            getattr(part, "_orig_mod", part).load_state_dict(state_dict)
        for name, tensor in self.tensors.items():
            recursive_getattr(model, name).detach().copy_(tensor)
