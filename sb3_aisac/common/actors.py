"""Reading an actor's outputs, and their Jacobian in its parameters."""

from collections.abc import Callable
from typing import Any

import torch as th
from stable_baselines3.common.type_aliases import PyTorchObs
from stable_baselines3.sac.policies import LOG_STD_MAX, LOG_STD_MIN
from torch import nn

from sb3_aisac.common.states import Kernel
from sb3_aisac.estimators.objectives import Parameters, kernel_product

# Gives the policy's outputs, and the hidden layer that they were read from.
OutputsFunction = Callable[[PyTorchObs], tuple[th.Tensor, th.Tensor]]


def map_observations(function: Callable[..., th.Tensor], *observations: Any) -> PyTorchObs:
    """Apply a function to tensors of observations, or key by key to dicts of them."""
    if isinstance(observations[0], dict):
        return {key: function(*(part[key] for part in observations)) for key in observations[0]}
    return function(*observations)


def gaussian_outputs(actor: Any, observations: PyTorchObs) -> tuple[th.Tensor, th.Tensor]:
    """The mean and log std, concatenated, and the last hidden layer of an actor built like SAC's."""
    latent = actor.latent_pi(actor.extract_features(observations, actor.features_extractor))
    return th.cat([actor.mu(latent), actor.log_std(latent).clamp(LOG_STD_MIN, LOG_STD_MAX)], dim=-1), latent


class _OneObservation(nn.Module):
    """Lets ``functional_call`` replace an actor's parameters around a method other than ``forward``."""

    def __init__(self, actor: nn.Module, outputs_of: OutputsFunction) -> None:
        super().__init__()
        self.actor = actor
        self.outputs_of = outputs_of

    def forward(self, observation: PyTorchObs) -> th.Tensor:
        return self.outputs_of(map_observations(lambda part: part.unsqueeze(0), observation))[0][0]


def jacobian_kernel(actor: nn.Module, outputs_of: OutputsFunction, observations: PyTorchObs) -> Kernel:
    """The function that multiplies one vector per state by ``J J^T``. It costs nothing until it is called."""

    def kernel(vectors: th.Tensor) -> th.Tensor:
        module = _OneObservation(actor, outputs_of)
        parameters = {name: value.detach() for name, value in module.named_parameters() if value.requires_grad}

        def call(values: Parameters, observation: PyTorchObs) -> th.Tensor:
            return th.func.functional_call(module, values, (observation,))

        # A Jacobian per state needs layers that treat each state alone, as batch norm does only in eval mode.
        was_training = actor.training
        actor.train(False)
        try:
            return kernel_product(call, parameters, observations, vectors)
        finally:
            actor.train(was_training)

    return kernel
