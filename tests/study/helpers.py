import numpy as np

from sb3_aisac import register
from sb3_aisac.study import command
from sb3_aisac.study.results import Result

register()

TINY = ["--envs", "Pendulum-v1", "--seeds", "1", "--n-timesteps", "20", "--eval-freq", "10", "--eval-episodes", "1"]
OUT = ["--out", "my study", "--jobs", "1"]


def plan(*arguments):
    return command.plan(command.make_parser().parse_args([*TINY, *OUT, *arguments]))


def result(label="a", seed=0, returns=(1, 2, 3), seconds=(1, 2, 3), steps=(10, 20, 30), updates=None, **others):
    curves = (np.array(curve, dtype=float) for curve in (steps, seconds, updates or steps, returns, returns))
    described = {"env": "Env-v0", "machine": "here", "hardware": "cpu", "versions": "v", "settings": {}} | others
    return Result(label, described.pop("env"), seed, *curves, **described)
