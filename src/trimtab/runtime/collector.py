"""Python's collector of cycles, in the operator's process."""

import gc


def relax() -> None:
    """Decoding JSON makes many objects and no cycles, so the usual pace is a waste. Call it after the imports."""
    gc.freeze()
    gc.set_threshold(20_000)
