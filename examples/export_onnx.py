"""Export the deterministic policy to ONNX, and check it. It needs: pip install onnx onnxscript onnxruntime"""

import argparse

import numpy as np
import onnxruntime
import torch as th

from sb3_aisac import AISAC


class DeterministicPolicy(th.nn.Module):
    """From raw observations to actions in the env's own bounds, all in float32. The actor holds its input scale."""

    low: th.Tensor
    high: th.Tensor

    def __init__(self, model: AISAC) -> None:
        super().__init__()
        self.actor = model.actor
        self.register_buffer("low", th.tensor(model.action_space.low).float())  # type: ignore[attr-defined]
        self.register_buffer("high", th.tensor(model.action_space.high).float())  # type: ignore[attr-defined]

    def forward(self, observations: th.Tensor) -> th.Tensor:
        return self.low + (self.high - self.low) * (self.actor(observations, deterministic=True) + 1) / 2


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=4000)
args = parser.parse_args()

model = AISAC("MlpPolicy", "Pendulum-v1", device="cpu", seed=0).learn(args.steps)
observations = np.array([model.observation_space.sample() for _ in range(100)], dtype=np.float32)
th.onnx.export(
    DeterministicPolicy(model).eval(),
    (th.tensor(observations[:2]),),
    "policy.onnx",
    input_names=["observations"],
    output_names=["actions"],
    dynamic_shapes=({0: th.export.Dim("batch")},),
    dynamo=True,
    external_data=False,
)

(actions,) = onnxruntime.InferenceSession("policy.onnx").run(None, {"observations": observations})
difference = np.abs(actions - model.predict(observations, deterministic=True)[0]).max()
print(f"Wrote policy.onnx, which gives {actions.dtype}. Largest difference from predict(): {difference:.6f}")
