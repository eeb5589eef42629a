"""Write the saved results into docs/performance.md, with their plot: `python -m benchmarks.report`."""

import argparse
import re
import statistics
from collections import defaultdict
from pathlib import Path

from benchmarks import findings, results
from benchmarks.findings import Point, Record

_PLOT = "performance.svg"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.report", description=__doc__)
    parser.add_argument("--results", type=Path, default=results.PUBLISHED)
    parser.add_argument("--page", type=Path, default=results.ROOT / "docs" / "performance.md")
    given = parser.parse_args()
    cases = results.load(given.results)
    if not (records := list(cases.values())):
        parser.error(f"there is nothing in {given.results}; run `make bench`")

    page = _replaced(given.page.read_text(), "results", _results(records))
    for name, record in cases.items():
        page = _replaced(page, f"profile of {name}", "\n\n".join(each.table() for each in record.findings.profiles))
    if points := _medians([point for record in records for point in record.findings.points]):
        _plot(points, given.page.with_name(_PLOT))
        page = _replaced(page, "sizes", _sizes(points))
    given.page.write_text(page)


def _results(records: list[Record]) -> str:
    machines = "; ".join(dict.fromkeys(record.machine for record in records))
    events = " or ".join(dict.fromkeys("on" if record.events else "off" for record in records))
    rows = [row.cells() for record in records for row in record.findings.rows]
    about = f"Measured on {machines}.\nThe same cores ran the cluster. Events were {events} on every side."
    return f"{about}\n\n{findings.table(findings.HEADINGS, rows)}"


def _sizes(points: list[Point]) -> str:
    rows = [[p.side, f"{p.workloads:,}", f"{p.cpu_seconds:.1f} s", f"{p.megabytes:.0f} MB"] for p in points]
    sizes = findings.table(["operator", "workloads", "CPU to converge them", "peak memory"], rows)
    return f"![CPU and memory against the number of workloads]({_PLOT})\n\n{sizes}"


def _medians(points: list[Point]) -> list[Point]:
    groups = defaultdict(list)
    for point in points:
        groups[point.side, point.workloads].append((point.cpu_seconds, point.megabytes))
    return [Point(*key, *map(statistics.median, zip(*runs, strict=True))) for key, runs in sorted(groups.items())]


def _plot(points: list[Point], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.2), layout="constrained")
    panels = {"cpu_seconds": "CPU to converge, s", "megabytes": "peak memory, MB"}
    for axes, (field, label) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for side in dict.fromkeys(point.side for point in points):
            own = [point for point in points if point.side == side]
            axes.plot([p.workloads for p in own], [getattr(p, field) for p in own], "o-", label=side)
        axes.set(xlabel="workloads", ylabel=label, xlim=(0, None), ylim=(0, None))
        axes.grid(alpha=0.3)
        axes.legend()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "trimtab"}):  # small, and the same each time
        figure.savefig(path, metadata={"Date": None})


def _replaced(page: str, part: str, text: str) -> str:
    start, end = f"<!-- {part} -->", "<!-- end -->"
    return re.sub(f"{start}.*?{end}", lambda _: f"{start}\n\n{text}\n\n{end}", page, flags=re.DOTALL)


if __name__ == "__main__":
    main()
