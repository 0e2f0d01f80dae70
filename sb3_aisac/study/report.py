"""Draw a study's figures and tables from its results.csv, with no training and no display."""

import argparse
from pathlib import Path

from sb3_aisac.study import tables
from sb3_aisac.study.comparable import by_length, by_machine
from sb3_aisac.study.errors import StudyError
from sb3_aisac.study.figures import save_curves
from sb3_aisac.study.results import Result, group
from sb3_aisac.study.results_file import CSV_NAME, read_results


def report_text(results: list[Result]) -> str:
    machines = by_machine(results)
    parts = [
        "# Study report",
        "Returns are the deterministic policy's at the last evaluation. Brackets and bands are 95% bootstrap "
        "intervals over seeds, which are too narrow when seeds are few. Compare figures only within a section.",
        "![Return against steps](steps.png)",
        "![Return against training time](time.png)" if machines else "",
    ]
    if n_unknown := sum(not result.machine for result in results):
        parts.append(f"Times are left out for the {n_unknown} of {len(results)} runs whose machine is not recorded.")
    for length, groups in by_length(results).items():
        sections = (tables.final_returns, tables.race_to_baseline, tables.interquartile_means, tables.improvements)
        parts += [f"## After {length} steps", *(section(groups) for section in sections)]
    for machine, runs in machines.items():
        parts += [f"## Time on {tables.literal(machine)}", tables.times(group(runs))]
    parts += ["## Versions", "\n".join(sorted({f"- {tables.literal(result.versions)}" for result in results}))]
    return "\n\n".join(filter(None, parts)) + "\n"


def write_report(results: list[Result], out: Path) -> str:
    """Write the figures and report.md, and return the report's text."""
    labels = sorted({result.label for result in results})
    save_curves(group(results), labels, "steps", "env steps", out / "steps.png")
    timed = {
        f"{task}\n{machine}": by_label
        for machine, runs in by_machine(results).items()
        for task, by_label in group(runs).items()
    }
    if timed:
        save_curves(timed, labels, "seconds", "seconds of training", out / "time.png")
    text = report_text(results)
    (out / "report.md").write_text(text, encoding="utf-8")
    return text


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m sb3_aisac report", description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that holds results.csv")
    folder = parser.parse_args().folder
    try:
        if not (results := read_results(folder / CSV_NAME)):
            raise StudyError(f"{folder / CSV_NAME} lists no run.")
        print(write_report(results, folder))
    except (StudyError, OSError) as error:
        parser.exit(2, f"{parser.prog}: error: {error}\n")


if __name__ == "__main__":
    main()
