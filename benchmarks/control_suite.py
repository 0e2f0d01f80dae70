"""DeepMind Control tasks as ``dmc-walker-walk-v0`` and so on, with flat observations and each action held twice."""

import os
from typing import Any

import gymnasium as gym

TASKS = ("walker-walk", "cheetah-run", "finger-turn_hard", "cartpole-swingup_sparse", "pendulum-swingup")


class HeldTwice(gym.Wrapper):
    def step(self, action: Any) -> Any:
        step = self.env.step(action)
        if step[2] or step[3]:
            return step
        observation, reward, *rest = self.env.step(action)
        return observation, float(step[1]) + float(reward), *rest


def make(task: str, render_mode: str | None = None) -> gym.Env:
    os.environ.setdefault("MUJOCO_GL", "disable")
    return HeldTwice(gym.wrappers.FlattenObservation(gym.make(f"shimmy:dm_control/{task}-v0")))


for _task in TASKS:
    gym.register(f"dmc-{_task}-v0", f"{__name__}:make", kwargs={"task": _task})
