import re

import pytest

from benchmarks import devices, plateaus, ports
from benchmarks.pages import RESULTS, publish
from benchmarks.speed.__main__ import PARTS as SPEED_PARTS

PAGE = "Method\n<!-- a -->\nold\n<!-- end -->\nMore\n<!-- b -->\nkept\n<!-- end -->\n"


def test_publishing_replaces_one_table_and_keeps_the_rest(tmp_path):
    (page := tmp_path / "page.md").write_text(PAGE)
    for text in ("first", r"| \1 |"):
        publish(page, "a", text)
        assert page.read_text() == PAGE.replace("old", f"\n{text}\n")
    with pytest.raises(ValueError, match="0 places for 'c'"):
        publish(page, "c", "lost")


@pytest.mark.parametrize(
    ("page", "parts"),
    [
        ("speed", SPEED_PARTS),
        ("devices", devices.PARTS),
        ("ports", ["ports"]),
        ("wide", ["peers", "widths"]),
        ("layerwise", ["fit", "compare", "plateaus"]),
        ("plateaus", ["variance", "landscapes"]),
    ],
)
def test_every_part_has_its_place(page, parts):
    marks = re.findall(r"<!-- (\w+) -->", (RESULTS / f"{page}.md").read_text(encoding="utf-8"))
    assert (sorted(marks[::2]), set(marks[1::2])) == (sorted(parts), {"end"})


def test_the_quick_plateau_scan_reports_its_slope_and_both_landscapes(capsys):
    plateaus.main(["--quick"])
    printed = capsys.readouterr().out
    assert re.search(r"changes by -0\.\d+ ± ", printed)
    ranges = re.findall(r"^\| (4|12) \| ([\d.]+) ", printed.split("Range of the loss")[1], re.MULTILINE)
    assert [qubits for qubits, _ in ranges] == ["4", "12"]
    assert all(0 < float(span) <= 2 for _, span in ranges)  # ZZ lies between −1 and 1


def test_the_quick_ports_reach_the_tutorials_loss(capsys):
    ports.main(["--quick"])
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[2:]]
    assert len(rows) == 4
    for row in rows:
        theirs, ours = map(float, row[3].split(" → "))
        assert ours < 1.1 * theirs + 1e-3
