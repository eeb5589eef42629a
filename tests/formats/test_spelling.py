"""Checking a value against its rule."""

import pytest

from trimtab.formats import spelling

NUMBER, INTEGER = {"type": "number"}, {"type": "integer"}


@pytest.mark.parametrize(
    ("text", "rule", "format"),
    [
        ("null", {}, "yaml"),
        ("null", {}, "properties"),
        ("null", INTEGER | {"nullable": True}, "yaml"),
        ("null", {"type": ["integer", "null"]}, "json"),
        ("null", {"enum": [None, 1]}, "json"),
        ("[1,null]", {"type": "array", "items": INTEGER | {"nullable": True}}, "yaml"),
        ("1.7976931348623157E308", NUMBER | {"maximum": 1.7976931348623157e308}, "properties"),
        ("4.9E-324", NUMBER | {"minimum": 0, "exclusiveMinimum": True}, "properties"),
        ("1.79769e+308", NUMBER, "postgresql"),
        ("9223372036854775807", NUMBER | {"maximum": 2**63 - 1}, "properties"),
        ("0." + "3" * 40, NUMBER, "ini"),
        ("Infinity", NUMBER, "yaml"),
        ("128M", INTEGER | {"minimum": 2**27}, "php"),
    ],
)
def test_what_is_accepted(text, rule, format):
    assert spelling.problem(text, rule, format) is None


@pytest.mark.parametrize(
    ("text", "rule", "format", "words"),
    [
        ("null", INTEGER, "yaml", "is not a whole number"),
        ("null", {"enum": [1]}, "yaml", "is not one of 1"),
        ("a", {"type": ["integer", "null"]}, "yaml", "is not a whole number"),
        ("1", {"type": "null"}, "yaml", "does not satisfy"),
        ("1.8E308", NUMBER, "properties", "is not a number"),
        ("1E308", INTEGER | {"maximum": 5}, "properties", "out of range"),
        ("Infinity", NUMBER | {"maximum": 5}, "yaml", "out of range"),
        ("Infinity", NUMBER, "postgresql", "is not a number"),
    ],
)
def test_what_is_not(text, rule, format, words):
    assert words in spelling.problem(text, rule, format)
