"""A nested file as a tree that knows where each value is written."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from trimtab.formats.base import MAX_VALUES, FormatError

MAX_DEPTH = 100
MAX_EXPANDED = 16 * 2**20  # characters in all full names and values

TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep; flatten it"


class Shape(Enum):
    SCALAR = auto()
    MAP = auto()
    LIST = auto()


@dataclass(slots=True, eq=False)
class Node:
    shape: Shape
    start: int = 0  # of the value
    end: int = 0
    value: Any = None  # of a scalar; also the text of an XML element, which is a map
    items: list["Node"] = field(default_factory=list)
    key: str = ""
    head: int = 0  # where the whole entry starts, with its key
    inner: int = 0  # a third position, where a format needs one: after YAML's colon or dash, after XML's text
    style: str = ""  # how it is written, in the format's own terms
    inline: bool = False  # a collection between brackets, with commas
    implied: bool = False  # has no text of its own and goes with its last item, like `a` in TOML's `a.b = 1`
    borrowed: bool = False  # its text is another key's, through a YAML alias
    repeats: bool = False  # items with one key make a list; otherwise the last one wins
    opaque: bool = False  # an expression, known only by its text
    removed: bool = False

    def __reduce__(self) -> tuple[type["Node"], tuple[Any, ...]]:
        return Node, _FIELDS(self)  # by position, which takes half the time of pickle's own way

    @classmethod
    def of(cls, value: Any, key: str = "") -> "Node":
        """A tree that is written nowhere."""
        if isinstance(value, dict):
            return cls(Shape.MAP, items=[cls.of(item, name) for name, item in value.items()], key=key)
        if isinstance(value, list):
            return cls(Shape.LIST, items=[cls.of(item) for item in value], key=key)
        return cls(Shape.SCALAR, value=value, key=key)

    def add(self, item: "Node", key: str = "", head: int | None = None) -> "Node":
        item.key, item.head = key, item.start if head is None else head
        self.items.append(item)
        return item

    def children(self) -> dict[str, "Node"]:
        """By the step that names each: its key, or its index."""
        items = [item for item in self.items if not item.is_gone()]
        if self.shape is Shape.LIST:
            return {str(index): item for index, item in enumerate(items)}
        groups: dict[str, list[Node]] = {}
        for item in items:
            groups.setdefault(item.key, []).append(item)
        return {
            key: Node(Shape.LIST, items=group, key=key, head=group[0].head, implied=True)
            if self.repeats and len(group) > 1
            else group[-1]
            for key, group in groups.items()
        }

    def is_gone(self) -> bool:
        return self.removed or (self.implied and all(item.is_gone() for item in self.items))

    def written(self) -> list["Node"]:
        """The entries that stand directly in it, in the file's order."""
        entries = (entry for item in self.items if not item.borrowed for entry in item.pieces())
        return sorted(entries, key=lambda entry: entry.head)

    def pieces(self) -> list["Node"]:
        """The entries that make it up: itself, unless it is implied."""
        return self.written() if self.implied else [self]

    def plain(self) -> Any:
        children = {step: child.plain() for step, child in self.children().items()}
        if self.shape is Shape.LIST:
            return list(children.values())
        if not children:
            return {} if self.shape is Shape.MAP and self.value is None else self.value
        return children | {"#text": self.value} if self.value else children

    def leaves(self, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], "Node", Any]]:
        """The path, node and value of each parameter below it."""
        for step, child in self.children().items():
            is_list_of_scalars = child.shape is Shape.LIST and all(
                item.shape is Shape.SCALAR and not item.opaque for item in child.items
            )
            if is_list_of_scalars or not child.items:
                yield (*path, step), child, child.plain()
                continue
            if child.value:
                yield (*path, step), child, child.value
            yield from child.leaves((*path, step))


_FIELDS = operator.attrgetter(*Node.__match_args__)


class Budget:
    """Stops a parser early in a file that is built to exhaust time, memory or the stack."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._nodes = 0

    def spend(self, position: int, depth: int) -> None:
        self._nodes += 1
        if depth > MAX_DEPTH:
            raise FormatError.at(self._text, position, TOO_DEEP)
        if self._nodes > MAX_VALUES:
            problem = f"the file has more than {MAX_VALUES:,} values, counting each use of an alias; split it"
            raise FormatError.at(self._text, position, problem)


def check_expansion(text: str, root: Node) -> None:
    """A long key is repeated in the name of everything below it, and a long value by every alias."""
    total, pending = 0, [(root, 0, 0)]
    while pending:
        node, depth, name_length = pending.pop()
        total += name_length + (len(node.value) if isinstance(node.value, str) else 0)
        if depth > MAX_DEPTH:
            raise FormatError.at(text, node.head, TOO_DEEP)
        if total > MAX_EXPANDED:
            raise FormatError.at(text, node.head, "its names and values expand to more than 16 MiB; shorten them")
        pending.extend((item, depth + 1, name_length + len(item.key) + 1) for item in node.items)
