"""Print the gradient variance of saved AISAC models, at states that their target policies visit."""

import argparse
from pathlib import Path

import numpy as np
import torch as th
from stable_baselines3.common.env_util import make_vec_env

from sb3_aisac import AISAC, gradient_variance
from sb3_aisac.study.tables import markdown


def visited_states(model: AISAC, env_id: str, n_steps: int = 4096, stride: int = 8) -> np.ndarray:
    env = make_vec_env(env_id, seed=0)
    th.manual_seed(0)
    observations = [np.asarray(env.reset())]
    while len(observations) < n_steps:
        observations.append(np.asarray(env.step(model.predict(observations[-1])[0])[0]))
    return np.concatenate(observations[::stride])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+", help="run folders of a study or the zoo, such as logs/aisac/Ant-v5_1")
    th.set_num_threads(1)
    rows = []
    for run in parser.parse_args().runs:
        env_id = run.name.rpartition("_")[0]
        model, plain = AISAC.load(run / f"{env_id}.zip"), AISAC.load(run / f"{env_id}.zip", advantage="baseline")
        states = visited_states(model, env_id)
        raw_q, *own = gradient_variance(model, states, n_draws=64)
        estimates = raw_q, gradient_variance(plain, states, n_draws=64).baseline, *own
        rows.append([env_id, str(model.seed), *(str(estimate).replace("+-", "±") for estimate in estimates)])
    print(markdown(["Env", "Seed", "Raw Q", "Baseline", "Tangent", "Tangent, active", "Reparameterised", "Reduction"], rows))


if __name__ == "__main__":
    main()
