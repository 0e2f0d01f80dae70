"""Draw a study's figures and tables from its results.csv, with no training and no display."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sb3_aisac.study import statistics, tables
from sb3_aisac.study.plan import StudyError
from sb3_aisac.study.results import CSV_NAME, Groups, Result, group, read_results, stack


def draw_curve(ax: Axes, x: np.ndarray, by_seed: np.ndarray, label: str, color: str) -> Line2D:
    """The mean over seeds, in its 95% interval."""
    value, low, high = np.array([statistics.mean(column) for column in by_seed.T]).T
    (line,) = ax.plot(x, value, color=color, label=f"{label} (n={len(by_seed)})".replace("_", " "))
    ax.fill_between(x, low, high, color=color, alpha=0.2, linewidth=0)
    return line


def _save_curves(groups: Groups, labels: list[str], x_name: str, x_label: str, path: Path) -> None:
    figure = Figure(figsize=(4.8 * len(groups), 3.6), layout="constrained")
    for ax, (env, by_label) in zip(figure.subplots(1, len(groups), squeeze=False)[0], groups.items(), strict=True):
        for label, runs in by_label.items():
            # Seeds share their evaluation steps but not their times, so each evaluation stands at its mean time.
            draw_curve(ax, stack(runs, x_name).mean(0), stack(runs, "returns"), label, f"C{labels.index(label)}")
        ax.set(title=env, xlabel=x_label, ylabel="return")
        ax.legend(fontsize="x-small")
    figure.savefig(path, dpi=110)


def write_report(results: list[Result], out: Path) -> str:
    """Write the two figures and report.md, and return the report's text."""
    groups, labels = group(results), sorted({result.label for result in results})
    _save_curves(groups, labels, "steps", "env steps", out / "steps.png")
    _save_curves(groups, labels, "seconds", "seconds of training", out / "time.png")
    sections = [
        "# Study report",
        "Returns are the deterministic policy's at the last evaluation. Brackets and bands are 95% bootstrap "
        "intervals over seeds, which are too narrow when seeds are few.",
        tables.final_returns(groups),
        tables.race_to_baseline(groups),
        tables.returns_at_equal_time(groups),
        tables.interquartile_means(groups),
        tables.improvements(groups),
        "![Return against steps](steps.png)",
        "![Return against training time](time.png)",
        "\n".join(sorted({f"- {result.hardware}; {result.versions}" for result in results})),
    ]
    text = "\n\n".join(filter(None, sections)) + "\n"
    (out / "report.md").write_text(text, encoding="utf-8")
    return text


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m sb3_aisac report", description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that holds results.csv")
    folder = parser.parse_args().folder
    try:
        results = read_results(folder / CSV_NAME)
    except (StudyError, OSError, UnicodeDecodeError) as error:
        parser.error(str(error))
    if not results:
        parser.error(f"{folder / CSV_NAME} lists no run.")
    print(write_report(results, folder))


if __name__ == "__main__":
    main()
