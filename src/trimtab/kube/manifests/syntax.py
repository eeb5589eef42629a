"""YAML's syntax, within limits. kubectl's parser is a port of libyaml, so libyaml reads it here too."""

import contextlib
import functools
import re
from collections.abc import Iterator
from typing import Any

import yaml
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.tag import Tag

from trimtab.errors import UsageError

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 100
TAG = "tag:yaml.org,2002:"
UNTAGGED = "?"

_LEAST_BYTES = 16  # what a value counts for when an alias repeats it, however short it is
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"
_SLIPS = {
    "\xa0": "this line or the one before has a no-break space; type a plain one",
    r"^ *\t": "indent with spaces, not tabs",
    "^```": "remove the Markdown fence",
    r"^\s*/[/*]": "remove the comment, as neither JSON nor YAML has this kind",
    r"\{\{": "render the template first, or put {{ }} in quotes",
}
_CONTROL = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")


class Fault(Exception):
    """A problem on a line, which counts from 0. It never quotes a value, which may be secret."""

    def __init__(self, line: int, problem: str) -> None:
        self.line, self.problem = line, problem


@contextlib.contextmanager
def explained(source: str, text: str) -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        raise UsageError(f"{source}:{fault.line + 1}: {fault.problem}") from None
    except yaml.MarkedYAMLError as error:
        # An open quote or a missing colon is noticed later than where it has to be mended.
        is_earlier = error.context in ("while scanning a simple key", "while scanning a quoted scalar")
        mark = error.context_mark if is_earlier else error.problem_mark
        line = mark.line if mark else 0
        problem = f"not valid YAML: {error.problem} {error.context or ''}".strip() + hint(text, line)
        is_deep = "nesting depth" in problem  # libyaml looks ahead, and meets its own limit first
        raise UsageError(f"{source}:{line + 1}: {_TOO_DEEP if is_deep else problem}") from error
    except RecursionError as error:
        raise UsageError(f"{source}: {_TOO_DEEP}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise UsageError(f"{source}: {' '.join(str(error).split())}") from error


def hint(text: str, line: int) -> str:
    """The usual slip behind a syntax error on that line, to end its message with. It may show only a line later."""
    near = "\n".join(text.split("\n")[max(line - 1, 0) : line + 1])
    if re.match(r"\s*/[/*]", text):  # YAML takes it for the start of a key, which may go on for many lines
        near = text[:100]
    return next((f"; {fix}" for slip, fix in _SLIPS.items() if re.search(slip, near, re.MULTILINE)), "")


@functools.lru_cache(maxsize=1)
def nodes(text: str) -> list[Any]:
    """The syntax tree of each document, which knows lines and spellings. Empty for JSON that is not also YAML."""
    text = text.replace("\t", " ") if text.lstrip().startswith("{") else text
    with contextlib.suppress(yaml.YAMLError, Fault):
        return list(Composer(text).documents())
    return []


class Composer:
    """Builds syntax trees, and stops at a limit before anything is expanded. libyaml's own has no limits."""

    def __init__(self, text: str) -> None:
        if found := _CONTROL.search(text):
            fix = "save the file as UTF-8" if found[0] == "\0" else "remove it"
            raise Fault(text.count("\n", 0, found.start()), f"has the control character U+{ord(found[0]):04X}; {fix}")
        self._next = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(text).get_event
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = 0  # so far, with aliases expanded
        self._repeated = 0  # the aliases' share of that

    def documents(self) -> Iterator[Any]:
        while event := self._next():
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
                yield self._node(self._next(), 0)

    def _node(self, event: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise Fault(event.start_mark.line, _TOO_DEEP)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        before = self._size
        node: Any
        if isinstance(event, yaml.ScalarEvent):
            self._size += max(len(event.value), _LEAST_BYTES)
            node = ScalarNode(_tag(event.tag or ("!" if event.style else UNTAGGED)), event.value, event.start_mark)
        else:
            self._size += _LEAST_BYTES
            items = []
            while not isinstance(inner := self._next(), yaml.CollectionEndEvent):
                items.append(self._node(inner, depth + 1))
            if isinstance(event, yaml.MappingStartEvent):
                node = MappingNode(_tag("!"), list(zip(items[::2], items[1::2], strict=True)), event.start_mark)
            else:
                node = SequenceNode(_tag("!"), items, event.start_mark)
        if event.anchor:
            self._anchors[event.anchor] = node, self._size - before
        return node

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            fix = "put a value that starts with * in quotes"
            raise Fault(event.start_mark.line, f"not valid YAML: no anchor ends before this alias; {fix}")
        node, size = self._anchors[event.anchor]
        self._size += size
        self._repeated += size
        if self._repeated > MAX_BYTES:
            raise Fault(event.start_mark.line, f"its aliases expand to more than {MAX_BYTES // 2**20} MiB")
        return node


@functools.lru_cache
def _tag(name: str) -> Tag:
    """Making one for every node would take longer than parsing."""
    return Tag(suffix=name)
