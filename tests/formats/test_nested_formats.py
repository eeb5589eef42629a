"""The formats that nest, byte for byte. A value of None unsets."""

import pytest

from tests.formats.support import edited, editor, values
from trimtab import formats
from trimtab.formats import Setting

MERGED = "a: &a\n  x: 1\nb:\n  <<: *a\n"

EDITS = {
    "yaml": [
        ("a: !!str 1\n", "a", "2", 'a: "2"\n'),
        ("log:\n    a: 1  # c\n", "log.a", "2", "log:\n    a: 2  # c\n"),
        ("log:\n    a: 1\n# c\nz: 1\n", "log.b.c", "x", "log:\n    a: 1\n    b:\n        c: x\n# c\nz: 1\n"),
        ("a: '1'\n", "a", "it's", "a: 'it''s'\n"),
        ("a: x\n", "a", "500", 'a: "500"\n'),
        ("a: 1\n", "a", "64MB", "a: 64MB\n"),
        ("a: 1\n", "a", "0.50", "a: 0.50\n"),
        ("", "country", "no", 'country: "no"\n'),
        ("a: on\n", "a", "off", "a: off\n"),
        ("a: 0644\n", "a", "0600", "a: 0600\n"),
        ("a: true\n", "a", "off", "a: false\n"),
        ("a: # c\nb: 1\n", "a", "1", "a: 1 # c\nb: 1\n"),
        ("a: # c\nb: 1\n", "a.x", "1", "a: # c\n  x: 1\nb: 1\n"),
        ("a: | # c\n  x\n\nb: 1\n", "a", "y\nz: 1", 'a: "y\\nz: 1" # c\n\nb: 1\n'),
        ("a: |\n  x", "b", "1", "b: 1\na: |\n  x"),
        ("a: |\n  x\nb: 1", "b", None, "a: |\n  x\n"),
        ("a.b: 1\n", "a.b", "2", "a.b: 2\n"),
        ("", "a\\.b", "2", "a.b: 2\n"),
        ("a:\n- x # c\n- z\n", "a[0]", "w", "a:\n- w # c\n- z\n"),
        ("a:\n- x\n", "a.1", "z", "a:\n- x\n- z\n"),
        ("a:\n  - x\n", "a", '["p", 1]', "a:\n  - p\n  - 1\n"),
        ("a:\n- x\n- z\n", "a.0", None, "a:\n- z\n"),
        ("a: # c\n  b: 1\nz: 1\n", "a.b", None, "a: {} # c\nz: 1\n"),
        ("- a: 1\n  b: 2\n", "0.a", None, "- b: 2\n"),
        ("a: {b: 1, c: 2}\n", "a.c", None, "a: {b: 1}\n"),
        ("a: &x 1\n", "a", "2", "a: &x 2\n"),
        ("a: &x 1\nb: *x\n", "b", "2", "a: &x 1\nb: 2\n"),
        (MERGED, "b.x", "2", f"{MERGED}  x: 2\n"),
        ("# c\n---\n", "a", "1", "# c\n---\na: 1\n"),
        ("a: 1\n...\n", "b", "1", "a: 1\nb: 1\n...\n"),
    ],
    "json": [
        ("{\n}\n", "a", "1", '{\n  "a": 1\n}\n'),
        ('{\n\t"a": 1\n}\n', "b.c", "x", '{\n\t"a": 1,\n\t"b": {"c": "x"}\n}\n'),
        ('{\n\t"a": 1,\n\t"b": 2\n}\n', "b", None, '{\n\t"a": 1\n}\n'),
        ('{"a":1}', "B", "true", '{"a":1,"B":true}'),
        ('{"a": 1, "b": 2, "a": 3}', "a", None, '{"b": 2}'),
        ('{"a": 1, "a": 2}', "a", "3", '{"a": 1, "a": 3}'),
        ('{"a": 1}', "a", "9007199254740993", '{"a": 9007199254740993}'),
        ('{"a": [1, 2]}', "a.2", "3", '{"a": [1, 2, 3]}'),
        ('{"a": null}', "a.b", "007", '{"a": {"b": "007"}}'),
        ('{"a": {"b": 1}, "a.b": 2}', "a\\.b", "3", '{"a": {"b": 1}, "a.b": 3}'),
    ],
    "toml": [
        ("[log]\n  a = 1 # c\n\n[z]\n", "log.b", "x", '[log]\n  a = 1 # c\n  b = "x"\n\n[z]\n'),
        ("a = 1\n", "log.file.size", "1", "a = 1\n\n[log.file]\nsize = 1\n"),
        ("# top\n\n# c\n[z]\n", "a", "1", "# top\n\na = 1\n# c\n[z]\n"),
        ("a.b = 1\n[z]\n", "a.c", "2", "a.b = 1\na.c = 2\n[z]\n"),
        ("[a.b]\n", "a.c", "2", "[a.b]\n\n[a]\nc = 2\n"),
        ("[[s]]\na = 1\n[[s]]\na = 2\n", "s.1.a", "3", "[[s]]\na = 1\n[[s]]\na = 3\n"),
        ("[[s]]\na = 1\n[s.t]\n[[s]]\na = 2\n", "s[0]", None, "[[s]]\na = 2\n"),
        ("[a]\nx = 1\n[z]\n[a.b]\ny = 1\n", "a", None, "[z]\n"),
        ("a = [\n  1, # c\n]\n", "a.1", "2", "a = [\n  1, # c\n  2,\n]\n"),
        ("a = 'x'\n", "a", "C:\\", "a = 'C:\\'\n"),
        ("a = 2001-01-01\n", "a", "2002-02-02", "a = 2002-02-02\n"),
        ("", "a", "null", 'a = "null"\n'),
    ],
    "xml": [
        ("<a>\n  <b> 1 </b>\n</a>", "a.b", "<&>", "<a>\n  <b> &lt;&amp;&gt; </b>\n</a>"),
        ("<a>\n\t<b/>\n</a>", "a.c.d", "1", "<a>\n\t<b/>\n\t<c><d>1</d></c>\n</a>"),
        ("<a>\n\t<b/> <!-- c -->\n\t<b/>\n</a>", "a.b", None, "<a>\n</a>"),
        ("<a><b>1</b><b>2</b></a>", "a.b[1]", "3", "<a><b>1</b><b>3</b></a>"),
        ("<a b='1' c=\">\"/>", "a.@b", "'\n", "<a b='&apos;&#10;' c=\">\"/>"),
        ("<a b='1' c='2'/>", "a.@b", None, "<a c='2'/>"),
        ("<a b='1'/>", "a", "x", "<a b='1'>x</a>"),
        ("<a><![CDATA[1]]></a>", "a", "<", "<a><![CDATA[<]]></a>"),
        ("<a>1<!-- c --></a>", "a", "2", "<a>2<!-- c --></a>"),
        (
            "<?xml version='1.0' encoding='latin1'?><a/>",
            "a",
            "é",
            "<?xml version='1.0' encoding='latin1'?><a>&#233;</a>",
        ),
    ],
    "hcl": [
        ("a   = 1 # c\n", "a", "-2", "a   = -2 # c\n"),
        ("a = var.b + 1 # c\n", "a", "var.c", 'a = "var.c" # c\n'),
        ('a = "${b}"\n', "a", "1", 'a = "1"\n'),
        ("", "a", "${b} %{c} $${d", 'a = "$${b} %%{c} $$\\u007bd"\n'),
        ('l "a" {\n\tx = 1\n}\n', "l.a.y", "2", 'l "a" {\n\tx = 1\n\ty = 2\n}\n'),
        ('l "a" {\n}\n', "l.b.x", "1", 'l "a" {\n}\n\nl "b" {\n  x = 1\n}\n'),
        ("b {}\n", "b.x", "1", "b {\n  x = 1\n}\n"),
        ("b { x = 1 }\nb { x = 2 }\n", "b.1.x", "3", "b { x = 1 }\nb { x = 3 }\n"),
        ('l "a" {\n}\nz = 1\nl "b" {\n}\n', "l", None, "z = 1\n"),
        ("a = { b = 1 }\n", "a.c d", "2", 'a = { b = 1, "c d" = 2 }\n'),
        ("a = <<E\nx\nE\nb = 1\n", "a", "y", 'a = "y"\nb = 1\n'),
    ],
}

READINGS = [
    (
        "yaml",
        f"{MERGED}c: [1, on]\nd: ~\ne: !secret x\n",
        {"a.x": "1", "b.x": "1", "c": '[1,"on"]', "d": "null", "e": "!secret x"},
    ),
    ("json", '{"a.b": 1, "a": {"b": 2}, "c": [{"d": {}}]}', {"a\\.b": "1", "a.b": "2", "c.0.d": "{}"}),
    ("toml", 'a = 0x10\nb = """\nx"""\n[[c]]\nd = [1.5, true]\n', {"a": "16", "b": "x", "c.0.d": "[1.5,true]"}),
    ("xml", '<a b="1">\n x &amp;\n y <!-- c --></a>', {"a": "x &\n y", "a.@b": "1"}),
    ("xml", "<a><b>1</b><c/><b>2</b></a>", {"a.b.0": "1", "a.b.1": "2", "a.c": ""}),
    ("hcl", 'a = f( 1 , /* c */ "x y" )\nb = [1e3, "$${x}"]\n', {"a": 'f(1,"x y")', "b": '[1000.0,"${x}"]'}),
    ("hcl", "a = <<-E\n  x\n   y\n  E\n", {"a": "x\n y\n"}),
]


@pytest.mark.parametrize(
    ("name", "before", "parameter", "value", "after"), [(name, *row) for name, rows in EDITS.items() for row in rows]
)
def test_edit(name, before, parameter, value, after):
    assert edited(name, before, parameter, value) == after


@pytest.mark.parametrize(("name", "text", "expected"), READINGS)
def test_read(name, text, expected):
    assert values(name, text) == expected


@pytest.mark.parametrize("name", ["yaml", "json", "toml", "hcl"])
@pytest.mark.parametrize(
    ("old", "value", "schema", "expected"),
    [
        (None, "500", None, 500),
        (None, "500", "string", "500"),
        ("300", "500", None, 500),
        ("slow", "500", None, "500"),
        ("slow", "500", "integer", 500),
        ("1", "0.5", "number", 0.5),
        ("slow", "ON", "boolean", True),
        ("true", "no", None, False),
        ("slow", '[1, "a"]', "array", [1, "a"]),
    ],
)
def test_fault_9_the_type_comes_from_the_schema_else_the_old_value_else_the_looks(name, old, value, schema, expected):
    text = editor(name).set("", "log.slow-threshold", old) if old else ""
    native = editor(name).read(editor(name).set(text, "log.slow-threshold", value, schema))["log.slow-threshold"].native
    assert (native, type(native)) == (expected, type(expected))


def test_a_key_with_dots_is_one_step_and_is_found_by_either_spelling():
    yaml = editor("yaml")
    assert yaml.read("a:\n  b.c: 1\n") == {"a.b.c": Setting("a.b.c", ("a", "b.c"), "1", 2, 1)}
    assert yaml.canonical("a.b\\.c") == "a.b.c"


def test_an_expression_has_no_native_value():
    assert editor("hcl").read('a = "${b}"\n')["a"] == Setting("a", ("a",), '"${b}"', 1, None)


@pytest.mark.parametrize(
    ("name", "text", "parameter", "expected"),
    [
        ("yaml", 'rule_files:\n  # - "x.yml"\n', "rule_files.0", 'rule_files: [a.yml]\n  # - "x.yml"\n'),
        ("yaml", "a: null\n", "a[0].b", "a: [{b: a.yml}]\n"),
        ("yaml", "a:\n", "a.b.0", "a:\n  b: [a.yml]\n"),
        ("yaml", "", "a.0.b.0", "a: [{b: [a.yml]}]\n"),
        ("yaml", "a: [1]\n", "a.1.0", "a: [1, [a.yml]]\n"),
        ("yaml", "a: {}\n", "a.0", 'a: {"0": a.yml}\n'),
        ("yaml", "", "a.404", 'a:\n  "404": a.yml\n'),
        ("json", '{"a": null}', "a.0", '{"a": ["a.yml"]}'),
        ("json", "{}", "a.0.b", '{"a": [{"b": "a.yml"}]}'),
        ("toml", "", "a.0.b", 'a = [{b = "a.yml"}]\n'),
        ("hcl", "", "a.0", 'a = ["a.yml"]\n'),
    ],
)
def test_the_index_0_begins_a_list(name, text, parameter, expected):
    assert formats.named(name).set(text, parameter, "a.yml") == expected


@pytest.mark.parametrize("text", ["", "a:\n"])
def test_another_number_could_be_an_index_or_a_key(text):
    with pytest.raises(formats.EditError, match="give the index 0 to begin a list, or set the whole mapping"):
        formats.named("yaml").set(text, "a.1", "b")
