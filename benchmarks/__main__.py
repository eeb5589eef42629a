"""Run the benchmarks, each beside its baseline. It takes Linux, and an otherwise idle machine."""

import argparse
import asyncio
import compileall
import importlib
import importlib.util
import sys
import time
import traceback
from pathlib import Path

import pytest

from benchmarks import findings, results
from benchmarks.findings import Record, SkippedError
from benchmarks.options import Options

_NAMES = (
    "converge",
    "guards",
    "overview",
    "reload",
    "rotation",
    "large",
    "unrelated",
    "neighbours",
    "large_file",
    "namespaces",
    "kinds",
    "postgres",
    "roles",
    "environment",
    "formats",
    "explain",
    "failover",
    "engine",
)
CASES = {name: importlib.import_module(f"benchmarks.cases.{name}") for name in _NAMES}


def main() -> None:
    names, options = _parse()
    for package in ("src", "benchmarks"):  # as an installed program is
        compileall.compile_dir(results.ROOT / package, quiet=2)
    is_whole = options.scale == 1 and options.rounds >= 3 and not options.profiles
    path, is_well = results.PUBLISHED if is_whole else results.TRIAL, True
    for name in names:
        print(f"{name}: {CASES[name].__doc__}", file=sys.stderr)
        began = time.monotonic()
        try:
            found = asyncio.run(CASES[name].run(options))
        except SkippedError as error:
            findings.say(f"skipped: {error}")
            continue
        except (Exception, pytest.fail.Exception):  # the other cases are still worth their time
            traceback.print_exc()
            is_well = False
            continue
        seconds = time.monotonic() - began
        results.save(path, name, Record(found, results.machine(), results.commit(), options.events, seconds))
        rows = findings.table(findings.HEADINGS, [row.cells() for row in found.rows])
        print(rows, *(profile.table() for profile in found.profiles), sep="\n\n", end="\n\n", flush=True)
        findings.say(f"{name} took {seconds:.0f} s, and is saved in {path}")
        is_well &= all(row.is_met for row in found.rows)
    sys.exit(not is_well)


def _parse() -> tuple[list[str], Options]:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="cases:\n" + "\n".join(f"  {name:12} {case.__doc__}" for name, case in CASES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help="all by default")
    parser.add_argument("--scale", type=float, default=1, metavar="F", help="multiply every size by this")
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="runs of each side; 3 by default")
    parser.add_argument("--fills", type=int, metavar="N", help="how often `large` converges 10,000; as --rounds")
    parser.add_argument("--events", action="store_true", help="have every side record Events")
    parser.add_argument("--profile", type=Path, metavar="DIR", help="write a CPU profile of each operator there")
    given = parser.parse_args()
    names, fills = given.cases or list(CASES), given.rounds if given.fills is None else given.fills
    if unknown := set(names) - CASES.keys():
        parser.error(f"there is no case {min(unknown)}; use {', '.join(CASES)}")
    if not 0 < given.scale <= 1 or min(given.rounds, fills) < 1:
        parser.error("--scale must be above 0 and at most 1, and --rounds and --fills at least 1")
    if "converge" in names and not importlib.util.find_spec("kopf"):
        parser.error("converge needs kopf: run `make bench`, or `uv sync --inexact --group bench`")
    if given.profile:
        given.profile.mkdir(parents=True, exist_ok=True)
    return names, Options(given.scale, given.rounds, fills, given.events, given.profile and given.profile.absolute())


if __name__ == "__main__":
    main()
