"""The report's figures."""

from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sb3_aisac.study import statistics
from sb3_aisac.study.comparable import marked
from sb3_aisac.study.results import Result, stack

MAX_COLUMNS = 3
# A longer curve is thinned, since each point costs a bootstrap and the figure has no more pixels.
MAX_POINTS = 400


def draw_curve(ax: Axes, x: np.ndarray, by_seed: np.ndarray, label: str, color: str) -> Line2D:
    """The mean over seeds, in its 95% interval."""
    shown = np.linspace(len(x) - 1, 0, min(len(x), MAX_POINTS)).round().astype(int)[::-1]
    value, low, high = np.array([statistics.mean(column) for column in by_seed.T[shown]]).T
    (line,) = ax.plot(x[shown], value, color=color, label=f"{label} (n={len(by_seed)})", marker="o" if len(x) == 1 else "")
    ax.fill_between(x[shown], low, high, color=color, alpha=0.2, linewidth=0)
    return line


@rc_context({"text.parse_math": False})
def save_curves(panels: dict[str, dict[str, list[Result]]], labels: list[str], x_name: str, x_label: str, path: Path) -> None:
    """A panel under each title. A label's place in ``labels`` sets its color."""
    n_columns = min(len(panels), MAX_COLUMNS)
    n_rows = -(-len(panels) // n_columns)
    figure = Figure(figsize=(4.8 * n_columns, 3.6 * n_rows), layout="constrained")
    for place, (title, by_label) in enumerate(panels.items(), start=1):
        ax = figure.add_subplot(n_rows, n_columns, place)
        # Seeds share their evaluation steps but not their times, so each evaluation stands at its mean time.
        lines = [
            draw_curve(ax, stack(runs, x_name).mean(0), stack(runs, "returns"), marked(label, runs), f"C{labels.index(label)}")
            for label, runs in by_label.items()
        ]
        ax.set(title=title, xlabel=x_label, ylabel="return")
        # Left to itself, the legend drops a label that begins with an underscore.
        ax.legend(lines, [str(line.get_label()) for line in lines], fontsize="x-small")
    figure.savefig(path, dpi=110)
