"""Running the draw and the update, plain or replayed."""

from typing import Any

import numpy as np
import torch as th

from sb3_aisac.aisac.collector import Collected
from sb3_aisac.aisac.policies import AISACPolicy
from sb3_aisac.aisac.temperature import FixedTemperature
from sb3_aisac.aisac.update import Learner, Plan, Report
from sb3_aisac.compiling.replayer import Replayer
from sb3_aisac.compiling.watching import Watch
from sb3_aisac.guards.randomness import RandomStream
from sb3_aisac.networks.nests import to_tensors
from sb3_aisac.replay.sampling import Batch

# A build takes about as long as replaying saves on this many draws, or steps of the critic.
REPAID_AFTER = 10_000


class Engine:
    watch: Watch | None = None

    def __init__(self, device: th.device, history: dict[str, list[float]], totals: dict[str, int]) -> None:
        """:param totals: the draws and the critic steps over which the history was counted. They are saved with it."""
        self.device, self.replayer, self.totals = device, Replayer(device, history), totals
        self.n_expected_draws = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy of the model has its own tensors, to which nothing here is bound.
        return Engine, (self.device, self.replayer.history, self.totals)

    def follow(self, policy: AISACPolicy, temperature: FixedTemperature, actor_lead: th.Tensor, setting: bool | str) -> None:
        """Bind to the networks, if they are not as they were."""
        self.replayer.setting = setting
        optimizers = [*policy.optimizers().values(), *filter(None, [temperature.optimizer])]
        if self.watch and self.learner.policy is policy and not self.watch.has_new_structure(optimizers):
            if self.watch.has_new_attributes():
                self.replayer.forget()
            return
        if self.watch:
            # It belonged to the weights as they were.
            actor_lead.zero_()
        self.learner: Learner = Learner(policy, temperature, actor_lead)
        self.watch = Watch(policy, optimizers)
        self.replayer.forget()
        self.replayer.audits = bool(self.watch.custom)
        self.obstacle = "it has hooks, which a replay would not call" if self.watch.has_hooks else None
        if any(hasattr(module, "_orig_mod") for module in self.watch.custom):
            self.obstacle = "a part of it went through torch.compile"
        is_flat = all(descent.is_flat for descent in self.learner.descents.values())
        self.update_obstacle = self.obstacle or (None if is_flat else "its optimiser is not a plain Adam or AdamW")

    def expect(self, n_draws: float) -> None:
        """A run is starting that makes this many draws after its warm-up."""
        self.n_expected_draws = self.totals["draws"] + n_draws

    def _growth(self) -> float:
        """The factor by which the calls so far will have grown at the end of this run."""
        return max(self.n_expected_draws / max(self.totals["draws"], 1), 1)

    def _call(self, function: Any, plan: Any, arguments: Any, stream: RandomStream, training: bool, *rest: Any) -> Any:
        assert self.watch is not None
        if not self.watch.custom:
            return self.replayer.call(function, plan, arguments, stream, *rest)
        with stream.lent(self.device):
            self.learner.policy.set_training_mode(training)
            return self.replayer.call(function, plan, arguments, stream, *rest)

    def draw(self, observations: Any, held: np.ndarray | None, uniform: bool, stream: RandomStream) -> list[np.ndarray]:
        self.totals["draws"] += self.replayer.is_on and not uniform
        # The warm-up is too short to repay a build.
        share = 0 if uniform else self._growth() / REPAID_AFTER
        arguments = to_tensors((observations, held), self.device)
        tensors = self._call(self.learner.draw, uniform, arguments, stream, False, share, self.obstacle)
        return [tensor.cpu().numpy() for tensor in tensors]

    def update(
        self, plan: Plan, batch: Batch, collected: Collected | None, numbers: list[float], stream: RandomStream, n_left: int
    ) -> Report:
        """:param n_left: the critic steps that the current ``train`` has yet to make"""
        self.totals["updates"] += self.replayer.is_on * plan.n_critic_steps
        growth = max(self._growth(), 1 + n_left / max(self.totals["updates"], 1))
        arguments = batch, collected, th.from_numpy(np.array(numbers, dtype=np.float32)).to(self.device)
        share = growth * plan.n_critic_steps / REPAID_AFTER
        return self._call(self.learner.update, plan, arguments, stream, True, share, self.update_obstacle)
