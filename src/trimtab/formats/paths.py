"""Dotted names, and finding them in a tree."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from trimtab.formats.nodes import Node

_TOKEN = re.compile(r"\\([.\\\[])|\[([0-9]+)\](?=[.\[]|\Z)|(\.)|(.)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Place:
    chain: list[Node]  # from the root to the last node that exists
    missing: list[str]  # the steps beyond it

    @property
    def node(self) -> Node:
        return self.chain[-1]


def split(name: str) -> list[str]:
    r"""`a\.b.c[0]` is the steps `a.b`, `c` and `0`."""
    steps: list[list[str]] = [[]]
    for found in _TOKEN.finditer(name):
        escaped, index, dot, other = found.groups()
        if dot or (index and found.start()):
            steps.append([])
        steps[-1].append(escaped or index or other or "")
    return ["".join(step) for step in steps]


def join(steps: Sequence[str], *, exact: bool = False) -> str:
    """The name of a path. Dots in keys are escaped only if it has to be exact, since `find` looks for such keys."""
    special = r"[\\.]|\[(?=[0-9]+\])" if exact else r"\\|\[(?=[0-9]+\])"
    return ".".join(re.sub(special, r"\\\g<0>", step) for step in steps)


def find(node: Node, steps: list[str]) -> Place:
    """Follow as many steps as exist, taking several at once where a key has dots in it."""
    best, children = Place([node], steps), node.children()
    for count in range(1, len(steps) + 1):
        if child := children.get(".".join(steps[:count])):
            below = find(child, steps[count:])
            if len(below.missing) < len(best.missing):
                best = Place([node, *below.chain], below.missing)
    return best
