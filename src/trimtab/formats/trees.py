"""The core of the formats that nest."""

import json
import re
from abc import abstractmethod
from typing import Any

from trimtab import workers
from trimtab.formats import commas, paths, spans, values
from trimtab.formats.base import Edit, Format, Refusal, Setting
from trimtab.formats.nodes import MAX_DEPTH, Node, Shape, check_expansion
from trimtab.formats.paths import Place

_NOT_UNICODE = re.compile("[\ud800-\udfff]")
_INDEX = re.compile("[1-9]?[0-9]")  # a larger number is a key, such as a port or an HTTP status


class TreeFormat(Format):
    """A subclass finds where values are written, and splices text. Which value is meant is decided here."""

    _has_types = True
    _large = 8 * 1024

    @abstractmethod
    def _parse(self, text: str) -> Node: ...

    @abstractmethod
    def _replace(self, text: str, place: Place, value: Any) -> str: ...

    @abstractmethod
    def _insert(self, text: str, place: Place, value: Any) -> str:
        """Write the missing steps, and the value at their end."""

    def _remove(self, text: str, place: Place, doomed: list[Node]) -> str:
        holder = next(node for node in reversed(place.chain[:-1]) if not node.implied)
        if holder.inline:
            return commas.remove(text, holder, doomed)
        return spans.cut(text, (spans.whole_lines(text, node.head, node.end) for node in doomed))

    def _typed(self, value: str, type: str | None, old: Node | None) -> Any:
        return values.typed(value, type, old.value if old and not old.opaque else None)

    def canonical(self, name: str) -> str:
        return paths.join(paths.split(name))

    def _read(self, text: str) -> dict[str, Setting]:
        line = spans.line_numbers(text)
        leaves = list(self._tree(text).leaves())
        # Where `a.b` is both a key and a path, the plain name goes to the one that `paths.find` reaches with it.
        owners = {paths.join(path): path for path in sorted((leaf[0] for leaf in leaves), reverse=True)}
        settings = {}
        for path, node, value in leaves:
            name = paths.join(path, exact=owners[paths.join(path)] != path)
            native = value if self._has_types and not node.opaque else None
            settings[name] = Setting(name, path, values.shown(value), line(node.head), native)
        return dict(sorted(settings.items(), key=lambda item: item[1].line))

    def _meaning(self, text: str) -> str:
        return _fingerprint(self._tree(text))

    def _set(self, text: str, name: str, value: str, type: str | None) -> Edit | None:
        root = self._tree(text)
        place = _find(root, name)
        node = place.node
        if place.missing:
            _check_room(place)
            new = self._typed(value, type, None)
            place, new = _with_lists(place, new) if self._has_types else (place, new)
            if not place.missing:  # a null becomes a list
                return self._replaced(text, root, place, new)
            text = self._insert(text, place, new)
            node.items.append(Node.of(values.nested(place.missing[1:], new), place.missing[0]))
            node.shape = Shape.MAP if node.shape is Shape.SCALAR else node.shape
            return Edit(text, _fingerprint(root))

        is_text = node.shape is Shape.SCALAR or node.value is not None
        old = node.value if is_text else node.plain()
        if values.shown(old) == value:
            return None
        new = self._typed(value, type, node)
        if _dump(new) == _dump(old):
            return None
        if not is_text and node.items:
            _check_same_shape(node, new)
        return self._replaced(text, root, place, new)

    def _replaced(self, text: str, root: Node, place: Place, new: Any) -> Edit:
        text, node = self._replace(text, place, new), place.node
        if self._has_types:
            fresh = Node.of(new)
            node.shape, node.items, node.value, node.implied = fresh.shape, fresh.items, fresh.value, False
        else:
            node.value = new
        return Edit(text, _fingerprint(root))

    def _unset(self, text: str, name: str) -> Edit | None:
        root = self._tree(text)
        place = _find(root, name)
        if place.missing:
            return None
        parent, node = place.chain[-2:]
        occurrences = [node] if parent.shape is Shape.LIST else [item for item in parent.items if item.key == node.key]
        text = self._remove(text, place, [piece for item in occurrences for piece in item.pieces()])
        for item in occurrences:
            item.removed = True
        return Edit(text, _fingerprint(root))

    def _tree(self, text: str) -> Node:
        if len(text) < self._large:
            return self._checked_tree(text)
        return workers.shared(self._key(text, "tree"), lambda: self._checked_tree(text))

    def _checked_tree(self, text: str) -> Node:
        # Bytes that were not UTF-8 upset the parsers. Edits go by position, so the bytes themselves survive.
        root = self._parse(_NOT_UNICODE.sub("\ufffd", text))
        check_expansion(text, root)
        return root


def _find(root: Node, name: str) -> Place:
    steps = paths.split(name)
    if len(steps) > MAX_DEPTH:
        raise Refusal(f"has more than {MAX_DEPTH} steps; use a shorter name")
    return paths.find(root, steps)


def _check_room(place: Place) -> None:
    node = place.node
    if not all(place.missing):
        raise Refusal(r"has an empty step; write \. for a dot that is part of a key")
    if not all(step.isprintable() for step in place.missing):
        raise Refusal("has a line break or another control character; remove it")
    if node.shape is Shape.SCALAR and node.value is not None:
        raise Refusal(r"lies below a plain value; unset that first, or write \. for a dot that is part of a key")
    if node.shape is Shape.LIST and place.missing[0] != str(len(node.items)):
        raise Refusal(f"lies in a list of {len(node.items)}; give an index, counting from 0")


def _with_lists(place: Place, value: Any) -> tuple[Place, Any]:
    """An index below what is null or missing begins a list. The steps from there on move into the value."""
    first = 0 if place.node.shape is Shape.SCALAR else 1
    steps = place.missing
    start = next((n for n in range(first, len(steps)) if _INDEX.fullmatch(steps[n])), len(steps))
    for step in reversed(steps[start:]):
        if step != "0" and _INDEX.fullmatch(step):
            raise Refusal(
                f"has the step {step} where there is no list or mapping yet; give the index 0 to begin a list, "
                f'or set the whole mapping, as in {{"{step}": "a"}}'
            )
        value = [value] if step == "0" else {step: value}
    return Place(place.chain, steps[:start]), value


def _check_same_shape(node: Node, new: Any) -> None:
    """A name that stops one step short must not wipe out everything below it."""
    if node.implied and node.shape is Shape.LIST:
        raise Refusal(f"occurs {len(node.items)} times; add an index, counting from 0")
    if node.shape is Shape.LIST and not isinstance(new, list):
        raise Refusal('is a list; give a JSON list, such as ["a", "b"], or add an index')
    if node.shape is Shape.MAP and not isinstance(new, dict):
        raise Refusal("holds other parameters; set one of them, or unset it first")


def _fingerprint(root: Node) -> str:
    return _dump(root.plain())


def _dump(value: Any) -> str:
    """To compare by. Unlike ==, it tells 1 from true, and takes NaN for NaN."""
    return json.dumps(value, sort_keys=True)
