"""The paper's two figures, and one each for the diagnostics, the actor's rate, the gains and the active variants."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy.signal import savgol_filter

from benchmarks.figures import curve_panels, grid, label_steps, panels
from benchmarks.paper.gains import (
    SETTINGS,
    SHARES_COMPARED,
    Pair,
    beside_the_ablation,
    by_action_samples,
    by_dimension,
    compared_tasks,
    dimension,
    samples_per_update,
)
from benchmarks.paper.measures import Runs, behavior_returns, load, mean_return, target_returns
from benchmarks.paper.stages import ARMS, CRITICS, PARENTS, by_value
from sb3_aisac.study import statistics
from sb3_aisac.study.figures import draw_curve
from sb3_aisac.study.results import Groups, stack

FIGURE_NAMES = {"InvertedPendulum-v5": "figure_1.png", "HalfCheetah-v5": "figure_2.png"}
COLORS = {"active": "C0", "on-policy": "C1"}
DIAGNOSTICS = {
    "variance_reduction": "variance reduction",
    "on_policy_variance": "on-policy gradient variance",
    "critic_error": "critic's relative error",
}


def smooth(curve: np.ndarray) -> np.ndarray:
    """A quadratic Savitzky-Golay filter over an eighth of the run, or five points. Gaps stay gaps."""
    known, smoothed = ~np.isnan(curve), curve.copy()
    if known.sum() >= (window := max(len(curve) // 8 | 1, 5)):
        smoothed[known] = savgol_filter(curve[known], window, polyorder=2)
    return smoothed


def _paper_figure(env: str, runs: dict[str, Runs]) -> Figure:
    figure, axes = grid(len(CRITICS), 2)
    for row, critic in zip(axes, CRITICS, strict=True):
        for ax, (policy, curve) in zip(row, (("Target", target_returns), ("Behavior", behavior_returns)), strict=True):
            for arm in ARMS:
                if seeds := runs.get(f"{arm}.{critic}"):
                    line = draw_curve(ax, stack(seeds, "steps")[0], curve(seeds), arm, COLORS[arm])
                    # The band stays that of the unsmoothed data.
                    line.set_ydata(smooth(np.asarray(line.get_ydata())))
            label_steps(ax, f"{policy} policy, {critic} critic", "return")
        row[1].sharey(row[0])
        row[0].autoscale(axis="y")
    figure.suptitle(env)
    return figure


def _diagnostics(groups: Groups) -> Figure:
    figure, axes = grid(len(groups), len(DIAGNOSTICS))
    for row, (env, runs) in zip(axes, reversed(groups.items()), strict=True):
        for ax, (name, y_label) in zip(row, DIAGNOSTICS.items(), strict=True):
            for label, seeds in runs.items():
                arm, _, critic = label.partition(".")
                # These span decades, so the means are geometric.
                with np.errstate(divide="ignore"):
                    logs = np.log10(stack(seeds, name))
                logs[np.isinf(logs)] = np.nan
                line = draw_curve(ax, stack(seeds, "steps")[0], logs, f"{arm}, {critic}", COLORS[arm])
                line.set_linestyle("-" if critic == "replay" else "--")
            ax.yaxis.set_major_formatter(lambda exponent, _: f"{float(f'{10**exponent:.2g}'):g}")
            label_steps(ax, env, y_label)
            # One legend serves them all, and covers no curve.
            ax.legend(handles=[]).remove()
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return figure


def _actor_rates(tasks: list[tuple[str, dict[str, Runs]]]) -> Figure:
    figure, axes = panels(len(tasks))
    for ax, (env, runs) in zip(axes, tasks, strict=True):
        for arm in ARMS:
            by_rate = {rate: mean_return(seeds) for rate, seeds in by_value(runs, arm).items()}
            value, low, high = np.array([statistics.mean(returns) for returns in by_rate.values()]).reshape(-1, 3).T
            ax.plot(list(by_rate), value, color=COLORS[arm], label=arm)
            ax.fill_between(list(by_rate), low, high, color=COLORS[arm], alpha=0.2, linewidth=0)
            for rate, returns in by_rate.items():
                ax.plot([rate] * len(returns), returns, ".", color=COLORS[arm])
        steps = next(iter(runs.values()))[0].steps[-1]
        ax.set_title(f"{env}, {steps:,.0f} steps")
        ax.set(xscale="log", xlabel="actor learning rate", ylabel="mean return over training")
        ax.legend(fontsize="small")
    return figure


def _draw_gains(ax: Axes, x: list[float], pairs: list[Pair], label: str, style: str) -> None:
    value, low, high = np.array([both.gain() for both in pairs]).reshape(-1, 3).T
    if pairs:
        ax.errorbar(x, value, (value - low, high - value), fmt=style, capsize=3, label=label)


def _gains_by_task(ax: Axes, out: Path) -> None:
    pairs = {setting: {env: both for env, both, _ in compared_tasks(out, stage)} for stage, setting in SETTINGS.items()}
    envs = sorted(dict.fromkeys(env for by_env in pairs.values() for env in by_env), key=dimension)
    for shift, (setting, by_env) in zip(np.linspace(-0.2, 0.2, len(pairs)), pairs.items(), strict=True):
        _draw_gains(ax, [envs.index(env) + shift for env in by_env], list(by_env.values()), setting, "o")
    names = [f"{env.rpartition('-')[0]} ({dimension(env)})" for env in envs]
    ax.set_xticks(range(len(envs)), names, rotation=25, ha="right", rotation_mode="anchor", size="small")
    ax.set_xlabel("task (action dimensions)")


def _gains_by_samples(ax: Axes, out: Path) -> None:
    counts: set[int] = set()
    for env, runs in by_dimension(beside_the_ablation(out, "samples")):
        pairs = by_action_samples(runs)
        counts.update(map(samples_per_update, pairs))
        _draw_gains(ax, list(map(samples_per_update, pairs)), pairs, env, "o-")
    ax.set(xscale="log", xlabel="samples per actor update")
    ax.set_xticks(sorted(counts), map(str, sorted(counts)))
    ax.minorticks_off()


def _gains(out: Path, draw: Callable[[Axes, Path], None]) -> Figure:
    figure, (ax,) = panels(1)
    figure.set_size_inches(*(1.3 * figure.get_size_inches()))
    draw(ax, out)
    if ax.containers:
        ax.legend(fontsize="small")
    ax.axhline(0, color="gray", linewidth=0.8)
    ax.set_ylabel("gain over on-policy draws")
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure


def _returns(
    tasks: list[tuple[str, dict[str, Runs]]], names: dict[str, str], curve: Callable[[Runs], np.ndarray], y_label: str
) -> Figure:
    """:param names: the labels to draw, with their names in the legend"""
    titled = [
        (title, {name: (stack(runs[label], "steps")[0], curve(runs[label])) for label, name in names.items() if label in runs})
        for title, runs in tasks
    ]
    return curve_panels(titled, y_label)


def save_figures(out: Path) -> None:
    """Draw what the stages that have run allow."""
    figures: dict[str, Figure] = {}
    if groups := load(out / "figures"):
        figures |= {FIGURE_NAMES[env]: _paper_figure(env, runs) for env, runs in groups.items()}
        figures["diagnostics.png"] = _diagnostics(groups)
    if tasks := [task for stage in ("long_tuning", "tuning") for task in by_dimension(load(out / stage))]:
        figures["actor_rates.png"] = _actor_rates(tasks)
    if any(load(out / stage) for stage in SETTINGS):
        figures["gains.png"] = _gains(out, _gains_by_task)
    if load(out / "samples"):
        figures["samples.png"] = _gains(out, _gains_by_samples)
    if groups := beside_the_ablation(out, "effects"):
        names = {label: f"acting_share={share:g}" for label, share in SHARES_COMPARED.items()} | {"on-policy": "on-policy"}
        figures["effects.png"] = _returns(by_dimension(groups), names, behavior_returns, "return of the training episodes")
    if groups := load(out / "variants"):
        families = [
            (env, {label: seeds for label, seeds in runs.items() if label.endswith(parent)})
            for env, runs in groups.items()
            for parent in PARENTS
        ]
        names = {
            prefix.lower() + parent: prefix.strip("_") + parent.upper() for prefix in ("Active_", "") for parent in PARENTS
        }
        figures["variants.png"] = _returns(families, names, target_returns, "return")
    for name, figure in figures.items():
        figure.savefig(out / name, dpi=100)
