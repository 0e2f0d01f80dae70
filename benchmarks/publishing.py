"""Saving the table and the figure that answer one of the manual's questions."""

from pathlib import Path

from matplotlib.figure import Figure


def publish(folder: Path, name: str, table: str, figure: Figure) -> None:
    figure.savefig(folder / f"{name}.png", dpi=100)
    (folder / f"{name}.md").write_text(table + "\n", encoding="utf-8")
    print(table)
