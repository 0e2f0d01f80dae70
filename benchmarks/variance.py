"""The gradient variance of saved AISAC models, at states that their target policies visit."""

import argparse
import json
from pathlib import Path

import numpy as np
import torch as th
from matplotlib.figure import Figure
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.publishing import publish
from sb3_aisac import AISAC, gradient_variance
from sb3_aisac.diagnostics.variance import Estimate
from sb3_aisac.study.tables import markdown

ESTIMATORS = ["Raw Q", "Baseline", "Tangent", "Tangent, active", "Reparameterised"]
# A run's env and seed, and each estimator's variance and then the reduction, with their standard errors.
Row = tuple[str, int | None, list[tuple[float, float]]]


def visited_states(model: AISAC, env_id: str, n_steps: int = 4096, stride: int = 8) -> np.ndarray:
    env = make_vec_env(env_id, seed=0)
    th.manual_seed(0)
    observations = [np.asarray(env.reset())]
    while len(observations) < n_steps:
        observations.append(np.asarray(env.step(model.predict(observations[-1])[0])[0]))
    return np.concatenate(observations[::stride])


def measure(run: Path) -> Row:
    env_id = run.name.rpartition("_")[0]
    model, plain = AISAC.load(run / f"{env_id}.zip"), AISAC.load(run / f"{env_id}.zip", advantage="baseline")
    states = visited_states(model, env_id)
    raw_q, *own = gradient_variance(model, states, n_draws=64)
    estimates = raw_q, gradient_variance(plain, states, n_draws=64).baseline, *own
    # Discrete actions have no reparameterised gradient.
    return env_id, model.seed, [estimate or (np.nan, np.nan) for estimate in estimates]


def table(variances: list[Row]) -> str:
    rows = [
        [env, str(seed), *(str(Estimate(*each)).replace("+-", "±") for each in estimates)]
        for env, seed, estimates in variances
    ]
    return markdown(["Env", "Seed", *ESTIMATORS, "Reduction"], rows)


def figure(variances: list[Row]) -> Figure:
    """Raw Q is left out, since it would flatten the rest."""
    drawn = Figure(figsize=(8, 3.5), layout="constrained")
    ax, shown = drawn.subplots(), np.array([estimates for *_, estimates in variances])[:, 1 : len(ESTIMATORS)]
    means, errors = (shown / shown[:, :1, :1]).T
    for place, name in enumerate(ESTIMATORS[1:]):
        ax.bar(np.arange(len(shown)) + 0.2 * place - 0.3, means[place], 0.2, yerr=errors[place], label=name)
    ax.set_xticks(range(len(shown)), [env for env, *_ in variances])
    ax.set_ylabel("variance, against the baseline's")
    drawn.legend(loc="outside right center", frameon=False)
    return drawn


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.variance", description=__doc__)
    parser.add_argument("runs", type=Path, nargs="*", help="run folders such as logs/aisac/Ant-v5_1; with none, it only draws")
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args(arguments)
    th.set_num_threads(1)
    path = args.out / "variances.json"
    if args.runs:
        args.out.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(list(map(measure, args.runs))) + "\n")
    variances = json.loads(path.read_text())
    publish(args.out, "variances", table(variances), figure(variances))


if __name__ == "__main__":
    main()
