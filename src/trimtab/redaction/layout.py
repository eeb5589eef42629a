"""Values under secret names in text that no parser reads: comments, scripts, and files of no known format.

It goes by what most formats have in common, and where it is in doubt it takes too much.
"""

import re
from collections.abc import Callable, Iterator

from trimtab.formats import spans
from trimtab.redaction import patterns
from trimtab.redaction.patterns import Span
from trimtab.redaction.values import is_trivial

_NAME = re.compile(r"(?<![\w.-])[\w.-]++")
_SEPARATOR = re.compile(
    r"""["']?(?:,?\s{0,80}+(?:</\w++>\s{0,80}+<)?["']?value["']?[ \t]*+[:=>]"""  # name: PASSWORD, value: x
    r"|\]?[ \t]*+(?:=>|:=|[=:>])|,(?= ?[\"'])|(?=[ \t]))[ \t]*+"
)
_LEAD = re.compile(r"""[ \t]*+(?P<comment>(?:[#;]|//)++)?[ \t]*+(?:- ++)*+(?:export ++)?["']?""")
_ACL = re.compile(r"(?im)^[ \t#]*+user \S++ (?=.*(?<!\S)[>#]\S)([^\r\n]++)")  # Redis
_USER_LIST = re.compile(r'(?m)^"[^"\n]++"[ \t]++"([^\r\n]+)"')  # PgBouncer
_PGPASS = re.compile(r"(?m)^[\w.*/-]++:(?:\d++|\*):[\w*-]++:[\w*-]++:([^\r\n]++)")
_STRING = r'''"""(?s:.*?)(?:"""|\Z)|\'\'\'(?s:.*?)(?:\'\'\'|\Z)|"(?:[^"\\]|\\[\s\S])*+"?|'[^']*+'?'''
_ENCLOSED = re.compile(rf"""{_STRING}|<<[-~]?["']?(\w++)(?s:.*?)(?:\n[ \t]*+\1\b|\Z)""")
_BRACKET = re.compile(rf"{_STRING}|[\[\]{{}}()]")
_REST_OF_LINE = re.compile(r"(?:\\\r?\n|[^\r\n])*+")
_ALONE = re.compile(r"""\s++(?=[\[{](?!\w)|"[^"\n]*+"(?![ \t]*+[:=]))""")
_BARE = re.compile(r"""["']?([^\s"',;<]*+)["']?(?:</[\w.-]++>|[,;])?(?:[ \t]++#.*)?\s*+""")
_SWITCH = re.compile(r"(?:true|false)[,}]")


def secrets(text: str, is_secret: Callable[[str], bool]) -> Iterator[Span]:
    for table in (_ACL, _USER_LIST, _PGPASS):
        yield from (found.span(1) for found in table.finditer(text))
    position = 0
    while name := _NAME.search(text, position):
        position = name.end()
        separator = _SEPARATOR.match(text, position) if is_secret(name[0]) else None
        if separator and (span := _value(text, name, separator)):
            position = span[1]
            yield span


def _value(text: str, name: re.Match[str], separator: re.Match[str]) -> Span | None:
    start, line = separator.end(), spans.line_start(text, name.start())
    lead = _LEAD.match(text, line)
    assert lead
    is_first = lead.end() >= name.start()
    if text.endswith("</", 0, name.start()) or _SWITCH.match(text, start):
        return None
    if text.endswith("<", 0, name.start()):
        start, end = text.find(">", name.end()) + 1 or start, text.find(f"</{name[0]}", start)
        end = end if end >= start else spans.skip(_REST_OF_LINE, text, start)
    elif not is_first and separator[0] == "=" and not text.startswith(("'", '"', "[", "("), start):
        return patterns.word(text, name.start(), start)
    else:
        start = spans.skip(_ALONE, text, start)
        end = spans.skip(_REST_OF_LINE, text, _closed(text, start))
        if is_first or start == end or text[start] in "|>":
            column = len(lead[0].rstrip("\"'").removesuffix("export "))
            end = _block_end(text, end, column, is_comment=bool(lead["comment"]), takes_items=":" in separator[0])
    value = text[start:end]
    if (bare := _BARE.fullmatch(value.strip())) and is_trivial(bare[1]):
        return None
    return end - len(value.lstrip()), start + len(value.rstrip())


def _closed(text: str, start: int) -> int:
    """Where the quotation or the bracket that opens at `start` ends."""
    if not text.startswith(("[", "{", "("), start):
        return spans.skip(_ENCLOSED, text, start)
    depth = 0
    for token in _BRACKET.finditer(text, start):
        depth += (token[0] in "[{(") - (token[0] in "]})")
        if not depth:
            return token.end()
    return len(text)


def _block_end(text: str, end: int, column: int, *, is_comment: bool, takes_items: bool) -> int:
    """Take the lines that are indented further than the name, and YAML's list items, which need not be."""
    position = end
    while (position := spans.next_line(text, position)) < len(text):
        line = text[position : spans.next_line(text, position)].rstrip()
        content = line.lstrip(" \t#;/" if is_comment else " \t")
        indent = len(line) - len(content)
        if is_comment and not line[:indent].strip():
            break
        if content and (indent > column or (takes_items and indent == column and content.startswith("- "))):
            end = position + len(line)
        elif content and not content.startswith("#"):
            break
    return end
