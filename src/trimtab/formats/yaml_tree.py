"""The tree of a YAML file, built from ruamel.yaml's events, which have positions even for aliases."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from trimtab.formats import spans
from trimtab.formats.base import FormatError
from trimtab.formats.nodes import Budget, Node, Shape

PROPERTIES = re.compile(r"(?:[&!][^\s,\[\]{}]*+[ \t]*+)*+")  # an anchor and a tag

_TO_DASH = re.compile(r"(?:\s|#.*|[&!]\S*+)*+")
_TO_COLON = re.compile(r"\s*+:")
_WORDS: dict[str, Any] = {"": None, "~": None} | {
    spelling: value
    for word, value in {"null": None, "true": True, "false": False}.items()
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,3999})|0x[0-9A-Fa-f]{1,1000}|0o[0-7]{1,1000}")
_FLOAT = re.compile(r"[-+]?(?:(?:[0-9]++\.[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?|[0-9]++[eE][-+]?[0-9]++)")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_LONG_WORD = re.compile(r"(?<!\S)\S{20000,}")
_TAG = re.compile(r"(?:^|[\[{,:])!")
_CORE_TAG = "tag:yaml.org,2002:"


def parse(text: str) -> Node:
    """A scalar's style is its quote, `|`, `>`, `plain` or `alias`."""
    for word in _LONG_WORD.finditer(text):
        if _TAG.search(word[0]):  # ruamel takes quadratic time to decode one
            raise FormatError.at(text, word.start(), "has a tag that is too long; shorten it")
    try:
        return _Builder(text).document()
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:  # ruamel raises them all
        # Its message may quote the file. An unclosed quote or bracket is noticed late, so point at its start.
        context = getattr(error, "context", None) or ""
        is_unclosed = any(word in context for word in ("quoted scalar", "simple key", "flow sequence", "flow mapping"))
        mark = getattr(error, "context_mark" if is_unclosed else "problem_mark", None)
        position = mark.index if mark else getattr(error, "position", 0)
        problem = "not valid YAML; check the indentation (no tabs), the quotes and the brackets"
        raise FormatError.at(text, position, problem) from None


def resolve(plain: str) -> Any:
    """By YAML 1.2. What versions disagree on, such as `on` and 0644, stays as it is spelled."""
    if _INTEGER.fullmatch(plain):
        return int(plain, 0)
    if _NOT_FINITE.fullmatch(plain):
        return float(plain.replace(".", ""))
    return float(plain) if _FLOAT.fullmatch(plain) else _WORDS.get(plain, plain)


class _Builder:
    def __init__(self, text: str) -> None:
        self._text = text
        self._events: Iterator[Any] = YAML(typ="safe", pure=True).parse(text)
        self._anchors: dict[str, Node] = {}
        self._budget = Budget(text)

    def document(self) -> Node:
        root = None
        for event in self._events:
            if isinstance(event, events.DocumentStartEvent):
                node = self._node(next(self._events), 0)
                if root and node.start < node.end:
                    raise self._error(event, "starts a second document; keep one document in a file")
                root = root or node
        if root is None or (root.shape is Shape.SCALAR and root.start == root.end):
            return Node(Shape.MAP, root.start if root else len(self._text))
        if root.shape is Shape.SCALAR:
            raise FormatError.at(self._text, root.start, "is a single value; write name: value, with a space")
        return root

    def _node(self, event: Any, depth: int) -> Node:
        start, end = event.start_mark.index, event.end_mark.index
        self._budget.spend(start, depth)
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, "has an alias with no anchor before it; quote a value that starts with *")
            copy = self._borrow(self._anchors[event.anchor], start, depth)
            return replace(copy, start=start, end=end, style="alias", borrowed=False)
        self._anchors.pop(event.anchor, None)  # so that no node can hold itself
        if isinstance(event, events.ScalarEvent):
            node = self._scalar(event, start, end)
        else:
            is_map = isinstance(event, events.MappingStartEvent)
            node = Node(Shape.MAP if is_map else Shape.LIST, start, start, inline=bool(event.flow_style))
            self._fill(node, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _scalar(self, event: Any, start: int, end: int) -> Node:
        written, tag = self._text[start:end], str(event.tag or "")
        if event.style in ("|", ">"):  # it ends after the empty lines that follow it, which only `|+` keeps
            keeps_empty_lines = "+" in written.partition("\n")[0].partition("#")[0]
            end = start + len(spans.without_last_newline(written) if keeps_empty_lines else written.rstrip("\r\n"))
        node = Node(Shape.SCALAR, start, end, event.value, style=event.style or "plain")
        if tag and not tag.startswith(_CORE_TAG):  # such as !secret, which only the engine understands
            node.value, node.opaque = f"{tag} {event.value}", True
        elif tag != f"{_CORE_TAG}str" and (tag or not event.style):
            node.value = resolve(event.value)
        return node

    def _fill(self, node: Node, depth: int) -> None:
        keys: set[str] = set()
        merged: list[Node] = []
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            if node.shape is Shape.LIST:
                dash = None if node.inline else spans.skip(_TO_DASH, self._text, node.end)
                item = node.add(self._node(event, depth), head=dash)
                item.inner, node.end = item.head + 1, item.end
                continue
            if not isinstance(event, events.ScalarEvent):
                raise self._error(event, "has a key that is not plain text; quote it, or a value that starts with {")
            if event.value in keys and event.value != "<<":
                raise self._error(event, "repeats a key of its mapping; remove one of the two")
            keys.add(event.value)
            key = self._node(event, depth)
            item = node.add(self._node(next(self._events), depth), event.value, key.start)
            item.inner = spans.skip(_TO_COLON, self._text, key.end)
            if item.start == item.end:  # ruamel may place a missing value at the next token, lines further on
                item.start = item.end = item.inner
            node.end = item.end
            if event.value == "<<" and not event.style:
                item.removed = True  # it is in the text, but it is no parameter
                merged += item.items if item.shape is Shape.LIST else [item]
        if node.inline:
            node.end = event.end_mark.index
        for source in merged:
            if source.shape is not Shape.MAP:
                raise FormatError.at(self._text, source.start, "merges what is not a mapping; correct the alias")
            for key_name, inherited in source.children().items():
                if key_name not in keys:
                    keys.add(key_name)
                    node.items.append(self._borrow(inherited, source.head, depth))

    def _borrow(self, node: Node, position: int, depth: int) -> Node:
        self._budget.spend(position, depth)
        items = [self._borrow(item, position, depth + 1) for item in node.items if not item.removed]
        return replace(node, items=items, head=position, borrowed=True)

    def _error(self, event: Any, problem: str) -> FormatError:
        return FormatError.at(self._text, event.start_mark.index, problem)
