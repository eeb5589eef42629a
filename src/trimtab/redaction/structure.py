"""Values under secret names in a file that one of our formats can parse."""

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from trimtab import formats
from trimtab.formats import Format, paths, values
from trimtab.formats.lines import LineFormat
from trimtab.formats.nodes import Node, Shape
from trimtab.formats.trees import TreeFormat
from trimtab.redaction import layout
from trimtab.redaction.patterns import Span
from trimtab.redaction.values import is_trivial

# In {name: PASSWORD, value: x}, and in XML's forms of it, one field names the other.
LABELS = ("name", "key", "@name", "@key")
LABELLED = ("value", "values", "@value")

_BY_EXTENSION = {"yml": "yaml", "tf": "hcl", "tfvars": "hcl", "env": "dotenv", "cnf": "ini", "php": ""}
_COMMENTS = re.compile(r"<!--(?s:.*?)(?:-->|\Z)|/\*(?s:.*?)(?:\*/|\Z)|(?:#|//).*+(?:\s++(?:#|//).*+)*+")
_BOM = "\ufeff"


@dataclass(slots=True)
class Found:
    spans: list[Span] = field(default_factory=list)
    values: list[str] = field(default_factory=list)  # to hide in the rest of the file too, as at a YAML anchor


@dataclass(frozen=True, slots=True)
class _Value:
    start: int
    end: int
    text: str
    is_secret: bool
    is_password: bool  # secret by its own name, unlike the user's name in a block of credentials
    is_written: bool = True


def format_of(file: str) -> Format | None:
    extension = posixpath.basename(file).rpartition(".")[2].lower() if "." in file else ""
    name = _BY_EXTENSION.get(extension, extension)
    return formats.named(name) if name in formats.NAMES else None


def secrets(text: str, format: Format, is_secret: Callable[[str], bool]) -> Found:
    """Raises FormatError."""
    format.read(text)
    text = text.replace(_BOM, "\n", 1) if text.startswith(_BOM) else text  # positions stay as they are
    found = Found()
    if isinstance(format, TreeFormat):
        written = sorted(_leaves(format._tree(text), (), is_secret), key=lambda value: value.start)
        unread = _unread(text, [value for value in written if value.is_written])
    else:
        assert isinstance(format, LineFormat)
        written, unread = list(_statements(text, format, is_secret)), iter([(0, len(text))])
    for value in written:
        if value.is_secret and not is_trivial(value.text):
            found.spans += [_inside_quotes(text, value)] if value.is_written else []
            found.values += [value.text] if value.is_password or not value.is_written else []
        elif inner := list(layout.secrets(value.text, is_secret)):  # a script, or a file within the file
            found.spans += _within(text, value, inner) if value.is_written else []
    for start, end in unread:
        found.spans += [(start + first, start + last) for first, last in layout.secrets(text[start:end], is_secret)]
    return found


def _statements(text: str, format: LineFormat, is_secret: Callable[[str], bool]) -> Iterator[_Value]:
    for each in format._statements(text):
        is_password = is_secret(each.name) or is_secret(format.canonical(each.name))
        yield _Value(
            each.value_start, each.value_end, each.value, is_password or any(map(is_secret, each.path)), is_password
        )


def _leaves(
    node: Node, path: tuple[str, ...], is_secret: Callable[[str], bool], *, is_below: bool = False, is_own: bool = False
) -> Iterator[_Value]:
    """Every value, those too that a later one with the same key overrides."""
    labels = [item.value for item in node.items if item.key in LABELS and isinstance(item.value, str)]
    is_labelled = any(map(is_secret, labels))
    if node.value is not None:
        end = node.end if node.shape is Shape.SCALAR else node.inner
        is_own = is_own or is_labelled
        is_written = not node.borrowed and node.style != "alias"
        yield _Value(node.start, end, values.shown(node.value), is_below or is_own, is_own, is_written)
    follows_flag = False
    for index, item in enumerate(node.items):
        if node.shape is Shape.LIST:
            steps, own = (*path, str(index)), is_own or follows_flag
            follows_flag = is_secret_flag(item.value, is_secret)
        else:
            steps, own = (*path, item.key), is_secret(item.key) or (is_labelled and item.key in LABELLED)
        own = own or (not (is_below or is_own) and is_secret(paths.join(steps)))
        yield from _leaves(item, steps, is_secret, is_below=is_below or is_own, is_own=own)


def is_secret_flag(word: object, is_secret: Callable[[str], bool]) -> bool:
    """Whether the next word of a command is secret."""
    return isinstance(word, str) and word.startswith("-") and "=" not in word and is_secret(word.lstrip("-"))


def _unread(text: str, written: list[_Value]) -> Iterator[Span]:
    """The comments, which lie between the values."""
    starts, ends = [0, *(value.end for value in written)], [*(value.start for value in written), len(text)]
    for start, end in zip(starts, ends, strict=True):
        yield from (found.span() for found in _COMMENTS.finditer(text, start, max(start, end)))


def _within(text: str, value: _Value, inner: list[Span]) -> list[Span]:
    """Where pieces of a value are written. If escapes or folding have changed one, that is all of the value."""
    places = []
    position = value.start
    for first, last in inner:
        # With what leads up to it, so that the same word earlier in the value is not taken for it.
        lead = value.text[value.text.rfind("\n", 0, first) + 1 : first][-40:].lstrip()
        if not lead or (at := text.find(lead + value.text[first:last], position, value.end)) < 0:
            return [_inside_quotes(text, value)]
        position = at + len(lead) + last - first
        places.append((at + len(lead), position))
    return places


def _inside_quotes(text: str, value: _Value) -> Span:
    start, end = value.start, value.end
    if end - start > 1 and text[end - 1] in "'\"":
        if text[start] == text[end - 1]:
            return start + 1, end - 1
        if text[start - 1 : start] == text[end - 1]:  # an XML attribute starts after its quote
            return start, end - 1
    return start, end
