"""The speed benchmark's saved timings, with a table and a figure for the peers, the ways in and a GPU."""

import json
import statistics
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.publishing import publish
from sb3_aisac.study.tables import markdown

HEADER = ["What runs", "Steps per second", "Against SAC", "Range over rounds"]
# By row, the steps per second in each round, ours first and then SAC's.
Timings = dict[str, list[tuple[float, float]]]


def _ratios(rounds: list[tuple[float, float]]) -> list[float]:
    return [ours / theirs for ours, theirs in rounds]


def cells(name: str, rounds: list[tuple[float, float]]) -> list[str]:
    rate, ratios = statistics.median(ours for ours, _ in rounds), _ratios(rounds)
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}" if min(ratios) < max(ratios) else ""
    return [name, f"{rate:.0f}", f"{statistics.median(ratios):.2f}", spread]


def figure(timings: Timings) -> Figure:
    drawn = Figure(figsize=(9, 0.9 + 0.3 * len(timings)), layout="constrained")
    ax = drawn.subplots()
    medians = [statistics.median(_ratios(rounds)) for rounds in timings.values()]
    ax.bar_label(ax.barh([name.replace("`", "") for name in timings], medians), fmt="%.1f", padding=3)
    ax.set_xlabel("steps per second, against SAC")
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    return drawn


def _read(folder: Path, table: str) -> Timings:
    path = folder / f"{table}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def save(folder: Path, table: str, name: str, rounds: list[tuple[float, float]]) -> None:
    """A row replaces the one of its name, and the others stay."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{table}.json").write_text(json.dumps(_read(folder, table) | {name: rounds}) + "\n")


def draw(folder: Path) -> None:
    for table in ("peers", "ways", "gpu"):
        if timings := _read(folder, table):
            publish(folder, table, markdown(HEADER, [cells(*row) for row in timings.items()]), figure(timings))
