"""The one diff, and its printer."""

import pytest

from trimtab.cli import printing
from trimtab.views import textdiff
from trimtab.views.textdiff import DiffLine

OLD, NEW = "a\nb\nc\nd\ne\nf\n", "A\nb\nc\nd\ne\nF\n"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("a\n", "a\n", []),
        ("", "a\n", [("+", "a")]),
        ("-- a comment\n@@ b\n\n", "++ c\n@@ b\n\n", [("-", "-- a comment"), ("+", "++ c"), (" ", "@@ b"), (" ", "")]),
    ],
)
def test_a_line_is_never_mistaken_for_a_sign(old, new, expected):
    lines = textdiff.compare(old, new, context=2)
    assert [(line.sign, line.text) for line in lines[1:]] == expected
    assert textdiff.parse("\n".join(map(str, lines))) == lines


def test_a_file_is_printed_with_its_heading_line_numbers_and_remarks():
    lines = [*textdiff.compare(OLD, NEW, context=1), DiffLine("~", "password changes")]
    assert [(text.plain, text.style) for text in printing.diff(lines, heading="app.conf")] == [
        ("app.conf", "bold"),
        *[("@@ -1,2 +1,2 @@", "dim"), ("-a", "red"), ("+A", "green"), (" b", "")],
        *[("@@ -5,2 +5,2 @@", "dim"), (" e", ""), ("-f", "red"), ("+F", "green")],
        ("~password changes", "yellow"),
    ]


def test_without_line_numbers_dots_stand_between_the_hunks():
    printed = printing.diff(textdiff.compare(OLD, NEW, context=0), indent="  ", line_numbers=False)
    assert [text.plain for text in printed] == ["  -a", "  +A", "   ...", "  -f", "  +F"]
