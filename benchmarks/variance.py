"""Print the gradient variance of every final AISAC model in a study's folder, at states that its target policy visits."""

import argparse
from pathlib import Path

import numpy as np
import torch as th
from stable_baselines3.common.env_util import make_vec_env

from sb3_aisac import AISAC, gradient_variance


def visited_states(model: AISAC, env_id: str, n_steps: int = 4096, stride: int = 8) -> np.ndarray:
    env = make_vec_env(env_id, seed=0)
    th.manual_seed(0)
    observations = [np.asarray(env.reset())]
    while len(observations) < n_steps:
        observations.append(np.asarray(env.step(model.predict(observations[-1])[0])[0]))
    return np.concatenate(observations[::stride])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    th.set_num_threads(1)
    print("| Env | Seed | Raw Q | Baseline | Active | Reparameterised | Reduction |\n|---|---|---|---|---|---|---|")
    for folder in parser.parse_args().folders:
        for run in sorted(folder.glob("aisac/*_*")):
            env_id = run.name.rpartition("_")[0]
            model = AISAC.load(run / f"{env_id}.zip")
            estimates = gradient_variance(model, visited_states(model, env_id))
            print(f"| {env_id} | {model.seed} | " + " | ".join(map(str, estimates)).replace("+-", "±") + " |")


if __name__ == "__main__":
    main()
