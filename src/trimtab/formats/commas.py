"""Adding to and removing from `[a, b]` and `{a: 1, b: 2}`, which JSON, YAML, TOML and HCL write alike."""

import re

from trimtab.formats import spans
from trimtab.formats.nodes import Node

_TO_COMMA = re.compile(r"(?:\s|#.*|//.*|/\*[\s\S]*?\*/)*+,")


def add(text: str, collection: Node, entry: str, *, between: str = ", ", optional: bool = False) -> str:
    """`optional` says that a line break does as well as a comma."""
    if not (entries := collection.written()):
        closing = collection.end - 1
        if not spans.starts_line(text, closing):
            return spans.insert(text, closing, entry)
        return spans.insert_lines(text, spans.line_start(text, closing), [f"{spans.indent(text, closing)}  {entry}"])
    last = entries[-1]
    after = spans.skip(_TO_COMMA, text, last.end)
    if not (spans.starts_line(text, last.head) and spans.ends_line(text, after)):
        return spans.insert(text, last.end, between + entry)
    has_comma = after > last.end
    line = spans.indent(text, last.head) + entry + ("," if has_comma else "")
    text = spans.insert_lines(text, spans.next_line(text, after), [line])
    return text if has_comma or optional else spans.insert(text, last.end, ",")


def remove(text: str, collection: Node, doomed: list[Node]) -> str:
    entries, pieces, gone = collection.written(), [], set(doomed)
    for entry in doomed:
        after = spans.skip(_TO_COMMA, text, entry.end)
        if "\n" in text[entry.end : after]:  # the comma leads the next line
            pieces += [(entry.head, entry.end), (after - 1, after)]
        else:
            start, end = spans.whole_lines(text, entry.head, after)
            pieces.append((start, spans.skip_blanks(text, end) if end == after > entry.end else end))
    kept, last = [entry for entry in entries if entry not in gone], entries[-1]
    # The comma after the new last entry must not be left dangling, unless the file likes it so.
    if kept and last in gone and not _TO_COMMA.match(text, last.end) and (comma := _TO_COMMA.match(text, kept[-1].end)):
        is_same_line = "\n" not in text[comma.end() : last.head]
        pieces.append((comma.end() - 1, last.head if is_same_line else comma.end()))
    return spans.cut(text, pieces)
