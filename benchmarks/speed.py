"""
Steps per second of AISAC and its peers on one thread, in interleaved rounds after a warm-up.

Run it on an idle machine, and trust the ratios rather than the rates. SBX joins in if it is installed.
"""

import argparse
import importlib.util
import os
import statistics
import time
from typing import Any

import torch as th
from sb3_contrib import TQC, CrossQ
from stable_baselines3 import SAC

from sb3_aisac import AISAC

SAC_SIZE = {"batch_size": 256, "policy_kwargs": {"net_arch": [256, 256]}}
# Enough updates for everything that compiles to have done so.
WARM_UP_STEPS = 60


def contenders() -> dict[str, tuple[Any, dict[str, Any]]]:
    found: dict[str, tuple[Any, dict[str, Any]]] = {
        "SAC": (SAC, {}),
        "AISAC": (AISAC, {}),
        'AISAC, `behavior="target"`': (AISAC, {"behavior": "target"}),
        "AISAC, `compile=True`": (AISAC, {"compile": True}),
        "AISAC at SAC's network and batch size": (AISAC, SAC_SIZE),
        "The same with `compile=True`": (AISAC, SAC_SIZE | {"compile": True}),
        "TQC": (TQC, {}),
        "CrossQ": (CrossQ, {}),
    }
    if importlib.util.find_spec("sbx"):
        import sbx

        found["SBX's SAC"] = (sbx.SAC, {})
    return found


def steps_per_second(model: Any, n_steps: int) -> float:
    start = time.perf_counter()
    model.learn(n_steps, reset_num_timesteps=False)
    if th.cuda.is_initialized():
        th.cuda.synchronize()
    return n_steps / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="HalfCheetah-v5")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=200, help="per algorithm and round")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    th.set_num_threads(1)
    if hasattr(os, "sched_setaffinity"):
        # JAX has no reliable thread setting, but it sizes its pools by the cores that it may use.
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    models = {}
    for name, (algorithm, kwargs) in contenders().items():
        model = algorithm("MlpPolicy", args.env, seed=0, device=args.device, **kwargs)
        models[name] = model.learn(model.learning_starts + WARM_UP_STEPS)
    rounds = [{name: steps_per_second(model, args.steps) for name, model in models.items()} for _ in range(args.rounds)]

    print("| Algorithm | Steps per second | Against SAC | Range over rounds |\n|---|---|---|---|")
    for name in models:
        rate, ratios = statistics.median(rates[name] for rates in rounds), [rates[name] / rates["SAC"] for rates in rounds]
        print(f"| {name} | {rate:.0f} | {statistics.median(ratios):.2f} | {min(ratios):.2f} to {max(ratios):.2f} |")


if __name__ == "__main__":
    main()
