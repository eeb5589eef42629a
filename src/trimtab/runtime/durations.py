"""Durations as kubectl takes them."""

import re

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def seconds(duration: str) -> float | None:
    """From a text such as 1h30m, or a number of seconds. None for anything else."""
    text = re.sub(r"^([\d.]+)$", r"\1s", duration)
    if not re.fullmatch(r"(\d{1,6}(\.\d+)?(ms|s|m|h)){1,4}", text):
        return None
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(r"([\d.]+)([a-z]+)", text))
