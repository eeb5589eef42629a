"""Python's collector of cycles, and the memory that the C library holds on to."""

import contextlib
import ctypes
import gc
import sys
from collections.abc import Iterator

_SWEEP_SECONDS = 60


def relax() -> None:
    """Decoding JSON makes many objects and no cycles, so the usual pace is a waste. Call it after the imports."""
    gc.freeze()
    gc.set_threshold(20_000)


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """For building much that stays alive, which the collector would go through again and again as it grows."""
    if not gc.isenabled():  # whoever paused it, perhaps another thread, will start it again
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@contextlib.contextmanager
def without(package: str) -> Iterator[None]:
    """Meanwhile it cannot be imported, so a library to which it is optional leaves it out of memory."""
    if package in sys.modules:
        yield
        return
    sys.modules[package] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules[package]


def sweep() -> None:
    gc.collect()
    # By itself, glibc gives back only the end of its heap, so gaps between buffers would add up.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(ctypes.c_size_t(0))


async def keep_sweeping() -> None:
    """At the relaxed pace old cycles would stay for days, and each broken connection leaves one with its buffers."""
    import asyncio  # `trimtab --help` loads this module

    while True:
        await asyncio.sleep(_SWEEP_SECONDS)
        sweep()
