import gc
import platform
import subprocess
import sys

import pytest

from trimtab import collector

# Each buffer is followed by one that stays, so freeing it leaves a gap and no free end.
GAPS = """
from trimtab import collector
def resident(): return int(open("/proc/self/statm").read().split()[1])
pairs = [([b"x" * 50_000], b"y" * size) for size in [1000] * 1000]
for cycle, _ in pairs: cycle.append(cycle)
kept = [small for _, small in pairs]
del pairs, cycle
before = resident()
collector.sweep()
print(resident() / before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has malloc_trim")
def test_a_sweep_gives_back_the_memory_of_cycles_between_live_objects():
    assert float(subprocess.check_output([sys.executable, "-c", GAPS])) < 0.6


def test_pauses_may_overlap_and_fail():
    first, second = collector.paused(), collector.paused()
    first.__enter__()
    second.__enter__()
    assert not gc.isenabled()
    first.__exit__(ValueError, ValueError(), None)
    second.__exit__(None, None, None)
    assert gc.isenabled()
