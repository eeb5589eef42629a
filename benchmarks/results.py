"""The file of results, with the latest record of each case."""

import os
import platform
import re
import subprocess
from pathlib import Path

import msgspec

from benchmarks.findings import Record

ROOT = Path(__file__).parent.parent
PUBLISHED = ROOT / "benchmarks" / "results.json"
TRIAL = ROOT / ".trimtab" / "benchmarks" / "results.json"  # of runs that are shrunk, cut short or profiled


def load(path: Path) -> dict[str, Record]:
    return msgspec.json.decode(path.read_bytes(), type=dict[str, Record]) if path.exists() else {}


def save(path: Path, case: str, record: Record) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(msgspec.json.format(msgspec.json.encode(load(path) | {case: record}), indent=1) + b"\n")


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {model[1] if model else platform.machine()}, with Python {platform.python_version()}"


def commit() -> str:
    done = subprocess.run(["git", "describe", "--always", "--dirty"], cwd=ROOT, capture_output=True, text=True)
    return done.stdout.strip()
