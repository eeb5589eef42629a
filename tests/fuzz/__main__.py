"""Fuzzes Trimtab's own parsers with atheris, and exits with 1 if it finds a fault."""

import argparse
import importlib.util
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.fuzz.targets import PART, TARGETS

# Bytes that are changed at random seldom spell these, and coverage does not see into a regular expression.
_WORDS = (
    *("\r\n", "\n  ", "\n- ", "\n---\n", ": ", " = ", "[]", "{}", "[0]", "''", '""', '"""', "\\\n", "<<", "&a ", "*a"),
    *("null", "true", "-1", "0x", "e999", "9" * 60, "[" * 60, "\\u0000", "\\ud800", "${", "<!--", "<![CDATA[", PART),
    *("é", "İ", "²", "\u0663", "\x85", "\xa0", "\u2028", "\ufeff", "\U0001f600"),
)


def fuzz(name, folder, seconds, seed):
    """The number of executions. Each fault's input is left in the folder."""
    folder.mkdir()
    words = folder / "words"
    words.write_text("".join('"' + "".join(f"\\x{byte:02x}" for byte in word.encode()) + '"\n' for word in _WORDS))
    flags = [f"-max_total_time={seconds}", f"-seed={seed}", f"-dict={words}", "-timeout=10", "-print_final_stats=1"]
    flags += ["-max_len=8192", "-len_control=0"]
    command = [sys.executable, "-m", "tests.fuzz.worker", name, str(folder), *flags]
    log = subprocess.run(command, capture_output=True, text=True, errors="replace").stderr
    if not (count := re.search(r"number_of_executed_units: (\d+)", log)):
        sys.exit(f"{name} could not be fuzzed:\n{log[-2000:]}")
    return int(count[1])


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"of {', '.join(TARGETS)}; the default is all")
    parser.add_argument("--seconds", type=int, default=15, help="for each target; the default is 15")
    parser.add_argument("--seed", type=int, default=0, help="the default is a new one each time")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run the targets once on a fault's input")
    given = parser.parse_args()
    names = given.targets or list(TARGETS)
    if unknown := set(names) - set(TARGETS):
        parser.error(f"there is no target {min(unknown)}")
    if given.seconds < 1:
        parser.error("--seconds must be 1 or more")
    if given.replay:
        for name in names:
            TARGETS[name].check(given.replay.read_bytes())
        return 0
    if not importlib.util.find_spec("atheris"):
        parser.error("atheris is not installed; run .venv/bin/uv sync --inexact --group faults")

    top, total, faults = Path(tempfile.mkdtemp(prefix="trimtab-fuzz-")), 0, []
    print(f"{'target':16} {'executions':>12} {'faults':>6}")
    for name in names:
        executions = fuzz(name, top / name, given.seconds, given.seed)
        found = sorted((top / name).glob("fault-*"))
        print(f"{name:16} {executions:12,} {len(found):6}", flush=True)
        total, faults = total + executions, faults + found
    print(f"{len(names)} targets, {total:,} executions, {len(faults)} faults")
    for fault in faults:
        print(f"python -m tests.fuzz {fault.parent.name} --replay {fault}")
    if not faults:
        shutil.rmtree(top)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
