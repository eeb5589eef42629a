"""What the annotations of Stakater's Reloader mean, so that moving over from it is one flag. All of this is pure."""

import contextlib
import re
from collections.abc import Iterator

from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, SECRET, Kind
from trimtab.kube.objects import Object, dig

_DOMAIN = "reloader.stakater.com"
_AUTO, _SEARCH = f"{_DOMAIN}/auto", f"{_DOMAIN}/search"
_TRUE = ("1", "t", "T", "true", "True", "TRUE")  # as Go reads a boolean
KINDS = (CONFIG_MAP, SECRET)


def opts_in(workload: Object) -> bool:
    return any(_is_auto(workload, kind) or _is_searching(workload, kind) or patterns(workload, kind) for kind in KINDS)


def triggers(workload: Object, kind: Kind, source: Object, *, is_used: bool) -> bool:
    """Whether an edit of the source restarts the workload's pods. The first rule that fits decides."""
    name, notes = objects.name(source), objects.annotations(source)
    excluded = _items(objects.annotations(workload).get(_excluding(kind), ""))
    if notes.get(f"{_DOMAIN}/ignore") == "true" or name in excluded:
        return False
    if any(_compiled(pattern) and re.fullmatch(pattern, name) for pattern in patterns(workload, kind)):
        return True
    is_matched = _is_searching(workload, kind) and notes.get(f"{_DOMAIN}/match") == "true"
    return is_used and (is_matched or _is_auto(workload, kind))


def patterns(workload: Object, kind: Kind) -> list[str]:
    """For the names of sources, which the pods need not refer to."""
    return _items(_in_force(workload, kind).get(_own(kind, "reload"), ""))


def not_acted_on(workload: Object) -> Iterator[str]:
    known = {_AUTO, _SEARCH, f"{_DOMAIN}/last-reloaded-from"}
    known |= {key for kind in KINDS for key in (_own(kind, "auto"), _own(kind, "reload"), _excluding(kind))}
    for key in sorted(objects.annotations(workload).keys() | _of_the_template(workload).keys()):
        if key.partition("/")[0].endswith(_DOMAIN) and key not in known:
            yield f"{objects.title(workload)}: the annotation {key} has no effect"
    for kind in KINDS:
        for pattern in (each for each in patterns(workload, kind) if not _compiled(each)):
            yield f"{objects.title(workload)}: {pattern!r} in {_own(kind, 'reload')} has no effect; list the names"


def _compiled(pattern: str) -> re.Pattern[str] | None:
    """None if it is invalid, or could take long: unlike Go's matching, Python's backtracks."""
    is_simple = not re.search(r"\)[*+{]", pattern) and len(re.findall(r"[*+{]", pattern)) <= 2
    with contextlib.suppress(re.error, OverflowError):
        return re.compile(pattern) if is_simple and len(re.findall(r"[?(]", pattern)) <= 6 else None
    return None


def _is_auto(workload: Object, kind: Kind) -> bool:
    notes = _in_force(workload, kind)
    return notes.get(_AUTO) in _TRUE or notes.get(_own(kind, "auto")) in _TRUE


def _is_searching(workload: Object, kind: Kind) -> bool:
    return _in_force(workload, kind).get(_SEARCH) == "true"


def _in_force(workload: Object, kind: Kind) -> dict[str, str]:
    own = objects.annotations(workload)
    has_any = own.keys() & {_AUTO, _SEARCH, _own(kind, "auto"), _own(kind, "reload")}
    return own if has_any else _of_the_template(workload)


def _of_the_template(workload: Object) -> dict[str, str]:
    found: dict[str, str] = dig(workload, "spec", "template", "metadata", "annotations", default={})
    return found


def _own(kind: Kind, name: str) -> str:
    return f"{kind.name.lower()}.{_DOMAIN}/{name}"


def _excluding(kind: Kind) -> str:
    return f"{kind.plural}.exclude.{_DOMAIN}/reload"


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]
