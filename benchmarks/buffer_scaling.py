"""Time per training step with a full buffer of 100 thousand rows and of 1 million, and the bytes in a row."""

import statistics

import numpy as np
import torch as th
from speed import steps_per_second
from stable_baselines3 import SAC

from sb3_aisac import AISAC

ENV = "HalfCheetah-v5"


def columns(model: AISAC | SAC) -> list[np.ndarray]:
    return [value for value in vars(model.replay_buffer).values() if isinstance(value, np.ndarray)]


def with_full_buffer(n_rows: int) -> AISAC:
    model = AISAC("MlpPolicy", ENV, buffer_size=n_rows, seed=0).learn(2000)
    for column in columns(model):
        column[:] = np.resize(column[:2000], column.shape)
    model.replay_buffer.full = True
    return model.learn(20, reset_num_timesteps=False)


def main() -> None:
    th.set_num_threads(1)
    models = [with_full_buffer(n_rows) for n_rows in (100_000, 1_000_000)]
    ratios = [steps_per_second(models[0], 200) / steps_per_second(models[1], 200) for _ in range(7)]
    print(f"Time per step, 1M rows over 100k: {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")
    for model in (models[1], SAC("MlpPolicy", ENV)):
        print(
            f"Bytes per row, {type(model).__name__}: {sum(column.nbytes for column in columns(model)) / model.buffer_size:.0f}"
        )


if __name__ == "__main__":
    main()
