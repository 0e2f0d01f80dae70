"""Train AISAC for a million steps on the five locomotion tasks, and set its returns beside published ones. It resumes."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.figures import curve_panels, returns_curve
from benchmarks.publishing import publish
from benchmarks.tables import mean_and_seeds
from sb3_aisac import register
from sb3_aisac.study import command
from sb3_aisac.study.arms import Arm
from sb3_aisac.study.plan import plan_runs
from sb3_aisac.study.results import Groups, group, stack
from sb3_aisac.study.results_file import CSV_NAME, read_results
from sb3_aisac.study.tables import markdown
from sb3_aisac.zoo.registration import HYPERPARAMS

STEPS, SEEDS = 1_000_000, range(3)
ARMS = [Arm("defaults", "aisac", None, {}), Arm("large", "aisac", str(HYPERPARAMS / "aisac_large.yml"), {})]
# Mean returns on the v4 tasks at these steps, from results/baseline in github.com/dojeon-ai/SimbaV2.
PUBLISHED_STEPS = (100_000, 300_000, 1_000_000)
PUBLISHED = {
    "HalfCheetah-v5": {"SAC": (6200, 8600, 11300), "CrossQ": (8100, 10000, 12900)},
    "Hopper-v5": {"SAC": (1100, 2200, 2800), "CrossQ": (2800, 2600, 2500)},
    "Walker2d-v5": {"SAC": (700, 2500, 4500), "CrossQ": (3900, 5900, 6300)},
    "Ant-v5": {"SAC": (700, 3500, 5700), "CrossQ": (2300, 5700, 7000)},
    "Humanoid-v5": {"SAC": (600, 3000, 4800), "CrossQ": (2600, 9000, 10500)},
}
MARKERS = {"SAC": "ks", "CrossQ": "k^"}


def table(groups: Groups) -> str:
    rows = [
        [env, label, *mean_and_seeds(stack(runs, "returns")[:, -1]), *(str(curve[-1]) for curve in peers.values())]
        for env, peers in PUBLISHED.items()
        for label, runs in groups.get(env, {}).items()
    ]
    return markdown(["Task", "Setting", "Mean return", "By seed", *MARKERS], rows)


def figure(groups: Groups) -> Figure:
    envs = [env for env in PUBLISHED if env in groups]
    drawn = curve_panels(
        [(env, {f"AISAC, {label}": returns_curve(runs) for label, runs in groups[env].items()}) for env in envs]
    )
    for ax, env in zip(drawn.axes, envs, strict=True):
        for peer, returns in PUBLISHED[env].items():
            ax.plot(PUBLISHED_STEPS, returns, MARKERS[peer], fillstyle="none", label=f"{peer}, published")
        ax.legend(fontsize="small")
        ax.set_ylim(bottom=0)
    return drawn


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.locomotion", description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--envs", nargs="*", choices=PUBLISHED, default=list(PUBLISHED), help="with none, it only draws")
    command.add_launch_options(parser)
    args = parser.parse_args(arguments)
    register()
    with command.reporting_errors(parser):
        protocol = {"n_timesteps": STEPS, "eval_freq": STEPS // 20, "eval_episodes": 10, "device": "cpu"}
        if runs := plan_runs(ARMS, args.envs, SEEDS, [], False, **protocol):
            command.run_study(args, runs)
        groups = group(read_results(args.out / CSV_NAME))
    publish(args.out, "returns", table(groups), figure(groups))


if __name__ == "__main__":
    main()
