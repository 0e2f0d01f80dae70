"""The layout that the benchmarks' figures share."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

MAX_COLUMNS = 3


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
