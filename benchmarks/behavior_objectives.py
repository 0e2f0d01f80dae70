"""
Compare the behavior objectives on one trained model: refit the head under each, with the actor and
the critic frozen, and print the variance reduction and the cost of a fit step.

    python benchmarks/behavior_objectives.py MODEL.zip REPLAY_BUFFER.pkl
"""

import argparse
import time

import torch as th

from sb3_aisac import AISAC, gradient_variance
from sb3_aisac.behavior.samples import MIN_FIT_DRAWS, behavior_loss, sample_behavior


def refit_head(model: AISAC, n_steps: int) -> None:
    policy, head = model.policy, model.policy.behavior_head
    assert head is not None
    th.nn.init.zeros_(head.weight)
    th.nn.init.zeros_(head.bias)
    for _ in range(n_steps):
        states = policy.states(model.replay_buffer.sample(64).observations)
        loss = behavior_loss(sample_behavior(states, MIN_FIT_DRAWS, th.randn))
        assert loss is not None
        head.optimizer.zero_grad()
        loss.backward()
        head.optimizer.step()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("replay_buffer")
    parser.add_argument("--fit-steps", type=int, default=600)
    args = parser.parse_args()
    th.set_num_threads(1)
    print("| Objective | Variance reduction | ms per fit step |\n|---|---|---|")
    for objective in ("norm", "output", "parameter"):
        model = AISAC.load(args.model, behavior_objective=objective)
        model.load_replay_buffer(args.replay_buffer)
        start = time.perf_counter()
        refit_head(model, args.fit_steps)
        milliseconds = 1000 * (time.perf_counter() - start) / args.fit_steps
        print(f"| {objective} | {gradient_variance(model).reduction} | {milliseconds:.1f} |")


if __name__ == "__main__":
    main()
