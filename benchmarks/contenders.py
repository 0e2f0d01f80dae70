"""What the speed benchmark times. Libraries are imported late, because RLtools' MKL cannot share a process with torch."""

import pydoc
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import yaml

from benchmarks import discrete_tasks, rltools_peer

# Enough for everything that compiles to have done so.
N_UPDATES_BEFORE_TIMING = 120


class Pixels(gym.ObservationWrapper):
    """The numbers of an observation, painted over an image of the usual size. Rendering would outweigh the learner."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.observation_space = gym.spaces.Box(0, 255, (3, 84, 84), np.uint8)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return np.resize((128 + 15 * observation).astype(np.uint8), (3, 84, 84))


def make_env(name: str) -> gym.Env:
    if name == "pixels":
        return Pixels(gym.make("Pendulum-v1"))
    if name == "dict":
        return gym.wrappers.TimeAwareObservation(gym.make("HalfCheetah-v5"), flatten=False)
    if name in ("masked_taxi", "stepped_reacher"):
        return getattr(discrete_tasks, name)()
    if name == "goals":
        from stable_baselines3.common.envs import BitFlippingEnv

        return BitFlippingEnv(10, continuous=True, max_steps=10)
    return gym.make(name)


@dataclass(frozen=True)
class Contender:
    algorithm: str
    arguments: dict[str, Any] = field(default_factory=dict)
    env: str = "HalfCheetah-v5"
    n_envs: int = 1
    predicts: bool = False
    every_core: bool = False

    def start(self, device: str) -> Callable[[int], int]:
        """Warm up, and return a function that takes about n steps and says how many."""
        if self.algorithm.startswith("rltools"):
            return self._start_rltools()
        from stable_baselines3.common.env_util import make_vec_env

        arguments: dict[str, Any] = {"policy": "MlpPolicy", "learning_starts": 128, "buffer_size": 100_000, "device": device}
        arguments |= self.arguments
        if "replay_buffer_class" in arguments:
            arguments["replay_buffer_class"] = pydoc.locate(arguments["replay_buffer_class"])
        algorithm: Any = pydoc.locate(self.algorithm)
        model = algorithm(env=make_vec_env(lambda: make_env(self.env), self.n_envs), seed=0, **arguments)
        observation = model.observation_space.sample()

        def learn(n_steps: int) -> int:
            before = model.num_timesteps
            return model.learn(n_steps, reset_num_timesteps=False).num_timesteps - before

        def predict(n_steps: int) -> int:
            return len([model.predict(observation, deterministic=True) for _ in range(n_steps)])

        learn(model.learning_starts + (20 * self.n_envs + N_UPDATES_BEFORE_TIMING if arguments.get("compile") else 6))
        return predict if self.predicts else learn

    def _start_rltools(self) -> Callable[[int], int]:
        state = rltools_peer.start(lambda: make_env(self.env), 0)
        return lambda n_steps: len([state.step() for _ in range(n_steps)])


def _pair(env: str = "HalfCheetah-v5", n_envs: int = 1, **arguments: Any) -> tuple[Contender, Contender]:
    ours = Contender("sb3_aisac.AISAC", {"compile": True, **arguments}, env, n_envs)
    # As many updates per transition as AISAC makes.
    return ours, Contender("stable_baselines3.SAC", {"gradient_steps": -1, **arguments}, env, n_envs)


def _paper() -> tuple[Contender, Contender]:
    entry = yaml.safe_load((Path(__file__).parents[1] / "hyperparams/aisac_paper.yml").read_text())["default"]
    n_envs, _ = entry.pop("n_envs"), entry.pop("n_timesteps")
    entry["policy_kwargs"] = eval(entry["policy_kwargs"])
    shared = {name: entry[name] for name in ("train_freq", "gradient_steps")}
    shared["policy_kwargs"] = {"net_arch": entry["policy_kwargs"]["net_arch"]}
    ours, theirs = _pair(n_envs=n_envs, batch_size=128, **shared)
    return replace(ours, arguments=ours.arguments | entry), theirs


AISAC, SAC = _pair()
SACS_SIZE = {"batch_size": 256, "policy_kwargs": {"net_arch": [256, 256]}}
PEERS = {
    "AISAC, compiled": AISAC,
    "AISAC, `compile=False`": replace(AISAC, arguments={"compile": False}),
    "AISAC, compiled, at SAC's network and batch size": _pair(**SACS_SIZE)[0],  # type: ignore[arg-type]
    "AISAC, compiled, `n_bins=0`": _pair(policy_kwargs={"n_bins": 0})[0],
    "RLtools' SAC, at AISAC's sizes and actor delay": Contender("rltools.SAC"),
    "SBX's SAC": Contender("sbx.SAC"),
}
# Each way in, and the same for SAC.
WAYS_IN = {
    "8 envs": _pair(n_envs=8),
    "64 envs": _pair(n_envs=64),
    "`gradient_steps=1`": _pair(gradient_steps=1),
    "Humanoid-v5": _pair("Humanoid-v5"),
    "Discrete actions (CartPole-v1, and Pendulum-v1 for SAC)": (_pair("CartPole-v1")[0], _pair("Pendulum-v1")[1]),
    "Masks (Taxi, and Pendulum-v1 for SAC)": (_pair("masked_taxi")[0], _pair("Pendulum-v1")[1]),
    "MultiDiscrete actions (Reacher-v5)": (_pair("stepped_reacher")[0], _pair("Reacher-v5")[1]),
    "gSDE": _pair(use_sde=True),
    "Dict observations": _pair("dict", policy="MultiInputPolicy"),
    "HER": _pair("goals", policy="MultiInputPolicy", replay_buffer_class="stable_baselines3.HerReplayBuffer"),
    "Images": _pair("pixels", policy="CnnPolicy", buffer_size=5000),
    "The paper's setting": _paper(),
    "`predict`": (replace(AISAC, arguments={}, predicts=True), replace(SAC, predicts=True)),
    "torch's default thread count": (replace(AISAC, every_core=True), replace(SAC, every_core=True)),
    "ActiveSAC": (Contender("sb3_aisac.ActiveSAC"), SAC),
    "ActiveTD3, against TD3": (Contender("sb3_aisac.ActiveTD3"), Contender("stable_baselines3.TD3")),
    "ActiveTQC, against TQC": (Contender("sb3_aisac.ActiveTQC"), Contender("sb3_contrib.TQC")),
}
# SAC is on the GPU in every pair.
ON_A_GPU = {
    "AISAC": (AISAC, SAC),
    "AISAC, `compile=False`": (PEERS["AISAC, `compile=False`"], SAC),
    "AISAC, at SAC's network and batch size": (PEERS["AISAC, compiled, at SAC's network and batch size"], SAC),
    "AISAC, on one thread of that machine's CPU": (_pair(device="cpu")[0], SAC),
    **{name: WAYS_IN[name] for name in ("64 envs", "Humanoid-v5", "Images")},
}
