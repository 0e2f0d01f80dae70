"""Export the deterministic policy with torch.export. The file runs without sb3-aisac or SB3."""

import argparse

import numpy as np
import torch as th

from sb3_aisac import AISAC


class DeterministicPolicy(th.nn.Module):
    """From raw observations to actions in the env's own bounds. The actor holds its input statistics."""

    low: th.Tensor
    high: th.Tensor

    def __init__(self, model: AISAC) -> None:
        super().__init__()
        self.actor = model.actor
        self.register_buffer("low", th.as_tensor(model.action_space.low))  # type: ignore[attr-defined]
        self.register_buffer("high", th.as_tensor(model.action_space.high))  # type: ignore[attr-defined]

    def forward(self, observations: th.Tensor) -> th.Tensor:
        return th.lerp(self.low, self.high, (self.actor(observations, deterministic=True) + 1) / 2)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=4000)
args = parser.parse_args()

model = AISAC("MlpPolicy", "Pendulum-v1", learning_starts=args.steps // 4, device="cpu", seed=0).learn(args.steps)
any_batch_size = ({0: th.export.Dim("batch")},)
program = th.export.export(DeterministicPolicy(model).eval(), (th.zeros(2, 3),), dynamic_shapes=any_batch_size)
th.export.save(program, "actor.pt2")

observations = np.array([model.observation_space.sample() for _ in range(100)])
exported = th.export.load("actor.pt2").module()(th.as_tensor(observations)).detach().numpy()
difference = np.abs(exported - model.predict(observations, deterministic=True)[0]).max()
print(f"Wrote actor.pt2. Largest difference from predict(): {difference:.6f}")
