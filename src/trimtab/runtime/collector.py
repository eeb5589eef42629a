"""Python's collector of cycles, in the operator's process."""

import asyncio
import gc

_SWEEP_SECONDS = 60


def relax() -> None:
    """Decoding JSON makes many objects and no cycles, so the usual pace is a waste. Call it after the imports."""
    gc.freeze()
    gc.set_threshold(20_000)


async def keep_sweeping() -> None:
    """At that pace old cycles would stay for days, and each broken connection leaves one with its TLS buffers."""
    while True:
        await asyncio.sleep(_SWEEP_SECONDS)
        gc.collect()
