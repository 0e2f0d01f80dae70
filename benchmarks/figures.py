"""The layout that the benchmarks' figures share."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from sb3_aisac.study.figures import draw_curve
from sb3_aisac.study.results import Result, stack

MAX_COLUMNS = 3
# By name in the legend, the steps and each seed's values at them.
Curves = dict[str, tuple[np.ndarray, np.ndarray]]


def grid(n_rows: int, n_columns: int) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(4.6 * n_columns, 3.2 * n_rows), layout="constrained")
    return figure, figure.subplots(n_rows, n_columns, squeeze=False)


def panels(count: int) -> tuple[Figure, list[Axes]]:
    figure, axes = grid(-(-count // MAX_COLUMNS), min(count, MAX_COLUMNS))
    for spare in axes.flat[count:]:
        spare.remove()
    return figure, list(axes.flat[:count])


def label_steps(ax: Axes, title: str, y_label: str) -> None:
    ax.set(title=title, xlabel="env steps", ylabel=y_label)
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    if ax.lines:
        ax.legend(fontsize="small")


def curve_panels(titled: list[tuple[str, Curves]], y_label: str = "return") -> Figure:
    figure, axes = panels(len(titled))
    for ax, (title, curves) in zip(axes, titled, strict=True):
        for place, (name, (steps, by_seed)) in enumerate(curves.items()):
            draw_curve(ax, steps, by_seed, name, f"C{place}")
        label_steps(ax, title, y_label)
    return figure


def returns_curve(runs: list[Result]) -> tuple[np.ndarray, np.ndarray]:
    return stack(runs, "steps")[0], stack(runs, "returns")
