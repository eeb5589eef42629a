"""Redis's names and values, and how CONFIG GET shows them. All of this is pure."""

import re

from trimtab.formats import spelling
from trimtab.profiles.catalog import Parameter

LIMITS = "client-output-buffer-limit"

_OLD_NAMES = {"slave": "replica", "ziplist": "listpack", "lua-time-limit": "busy-reply-threshold", "_": "-"}
_FLAG_LISTS = ("shutdown-on-sigint", "shutdown-on-sigterm")
_NUMBER_LISTS = ("save", LIMITS, "oom-score-adj-values", "latency-tracking-info-percentiles", "maxmemory-clients")


def identity(name: str) -> str:
    directive, space, subject = name.partition(" ")
    return re.sub("|".join(_OLD_NAMES), lambda old: _OLD_NAMES[old[0]], directive) + space + subject


def is_live(name: str, wanted: str, live: str, listed: Parameter | None) -> bool:
    if wanted == live:
        return True
    if name == "notify-keyspace-events":  # the flags are reordered, and A stands for most of them
        return _events(wanted) == _events(live)
    if name == "dir":  # it is made absolute
        return not wanted.startswith("/") or wanted.rstrip("/") == live.rstrip("/")
    if name == "oom-score-adj":
        return wanted.lower().replace("relative", "yes") == live.replace("relative", "yes")
    if name in _FLAG_LISTS:
        return set(wanted.lower().split()) - {"default"} == set(live.split()) - {"default"}
    if listed and not listed.rule.keys() & {"type", "enum"} and not name.startswith((*_NUMBER_LISTS, "unixsocketperm")):
        return False
    words = wanted.split(), live.split()
    return len(words[0]) == len(words[1]) and all(
        spelling.same(*pair, {}, "redis") for pair in zip(*words, strict=True)
    )


def _events(flags: str) -> set[str]:
    return set(flags.replace("A", "g$lshzxetd"))
