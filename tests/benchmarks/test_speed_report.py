from pathlib import Path

from benchmarks import speed_report


def test_a_ratio_is_taken_within_each_round_and_a_row_timed_again_replaces_the_old_one():
    folder = Path("my speeds")
    speed_report.save(folder, "peers", "first", [(1, 1)])
    speed_report.save(folder, "peers", "second", [(500, 100)])
    speed_report.save(folder, "peers", "first", [(1000, 100), (900, 50), (1200, 150)])
    speed_report.draw(folder)
    assert (folder / "peers.md").read_text().splitlines()[2:] == [
        "| first | 1000 | 10.00 | 8.00 to 18.00 |",
        "| second | 500 | 5.00 |  |",
    ]
    assert {path.name for path in folder.glob("*.png")} == {"peers.png"}
