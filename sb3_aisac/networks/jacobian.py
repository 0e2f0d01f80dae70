"""The Jacobian of an actor's outputs in its parameters."""

from collections.abc import Callable
from typing import Any

import torch as th
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import nn

from sb3_aisac.estimators.objectives import Kernel, Parameters, kernel_product
from sb3_aisac.networks.nests import map_nest

# From an actor's features to the policy's outputs, and the hidden layer that they were read from.
OutputsFunction = Callable[[th.Tensor], tuple[th.Tensor, th.Tensor]]


class _OneObservation(nn.Module):
    """Lets ``functional_call`` replace an actor's parameters around a method other than ``forward``."""

    def __init__(self, actor: Any, outputs_of: OutputsFunction) -> None:
        super().__init__()
        self.actor = actor
        self.outputs_of = outputs_of

    def forward(self, observation: PyTorchObs) -> th.Tensor:
        features = self.actor.features_extractor(map_nest(lambda part: part.unsqueeze(0), observation))
        return self.outputs_of(features)[0][0]


def jacobian_kernel(actor: Any, outputs_of: OutputsFunction, observations: PyTorchObs) -> Kernel:
    """The function that multiplies one vector per state by ``J J^T``. It costs nothing until it is called."""

    def kernel(vectors: th.Tensor) -> th.Tensor:
        module = _OneObservation(actor, outputs_of)
        parameters = {name: value.detach() for name, value in module.named_parameters() if value.requires_grad}

        def call(values: Parameters, observation: PyTorchObs) -> th.Tensor:
            return th.func.functional_call(module, values, (observation,))

        # Out here, because one-hot encoding cannot run under vmap.
        own = getattr(actor, "preprocess", None)
        inputs = own(observations) if own else preprocess_obs(observations, actor.observation_space, actor.normalize_images)
        # A Jacobian per state needs layers that treat each state alone, as batch norm does only in eval mode.
        was_training = actor.training
        actor.train(False)
        try:
            return kernel_product(call, parameters, inputs, vectors)
        finally:
            actor.train(was_training)

    return kernel
