"""Files that do not parse and edits that cannot be made. No message may repeat `hunter2`."""

import pytest

from tests.formats.support import edited, editor
from trimtab.formats import NAMES, EditError, FormatError

DEEP = 5000
ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))

BROKEN = [
    ("postgresql", "a = 1\nb = 'hunter2\n", 2),
    ("postgresql", "a = 1\n\nb = hunter2 x\n", 3),
    ("postgresql", "a = hunter2.x\n", 1),
    ("postgresql", "hunter2\n", 1),
    ("properties", "a=1\nb=C:\\users\\hunter2\n", 2),
    ("props-plus", "a=1,\\\n2\nb=\\uhunter2\n", 3),
    ("dotenv", "A=1\nB='hunter2\nC=1\n", 2),
    ("dotenv", "A='\n'\nhunter2\n", 3),
    ("redis", 'port 1\nrequirepass "hunter2\n', 2),
    ("redis", 'requirepass "a"hunter2\n', 1),
    ("ini", "[mysqld]\na: hunter2\n", 2),
    ("ini", "[mysqld]\n[hunter2\n", 2),
    ("ini", "[mysqld]\n\n=hunter2\n", 3),
    ("yaml", "a: 1\n b: hunter2\n", 2),
    ("yaml", "a: 1\nb: 'hunter2\nc: 1\n", 2),
    ("yaml", "a: 1\nb: *hunter2\n", 2),
    ("yaml", "a: &a [*a]\n", 1),
    ("yaml", "hunter2: 1\nhunter2: 2\n", 2),
    ("yaml", "a: 1\n---\nb: 1\n", 2),
    ("yaml", "a: 1\nb: \x01\n", 2),
    ("json", '{\n"a": 1,\n"b": hunter2}', 3),
    ("json", '{\n"a": NaN}', 2),
    ("toml", "a = 1\nb = hunter2\n", 2),
    ("toml", "[hunter2]\n[hunter2]\n", 2),
    ("toml", "a = 1\nb = [", 2),
    ("xml", "<a>\n<b>hunter2</a>", 2),
    ("xml", "<a>\n<hunter2:b/></a>", 2),
    ("xml", '<!DOCTYPE a [\n<!ENTITY e SYSTEM "hunter2">]><a>&e;</a>', 2),
    ("xml", '<!DOCTYPE a SYSTEM "a.dtd">\n<a>&hunter2;</a>', 2),
    ("hcl", 'a = 1\nb = = "hunter2"\n', 2),
    ("hcl", "a = 1\na = 2\n", 2),
    ("hcl", 'a = 1\nb = "hunter2\\q"\n', 2),
    *((name, text, 2) for name in NAMES for text in ("\n\0", "\na\rb")),
]

EXHAUSTING = {
    "many lines": ("redis", "a\n" * 50_001, "50,000 values"),
    "yaml brackets": ("yaml", "a: " + "[" * 150 + "]" * 150, "nested"),
    "yaml tag": ("yaml", "a: " + "!" * 500_000, "tag"),
    "yaml dashes": ("yaml", "- " * DEEP + "a", "nested"),
    "yaml aliases": ("yaml", ALIAS_BOMB, "alias"),
    "yaml aliases of a long value": ("yaml", f"a: &a {'x' * 20_000}\nb: [{'*a,' * 1000}]", "expand"),
    "json brackets": ("json", "[" * DEEP + "]" * DEEP, "nested"),
    "json digits": ("json", f"[{'1' * DEEP}]", "number"),
    "json long key": ("json", f'{{"{"k" * 100_000}": [{"{}," * 1000}1]}}', "expand"),
    "toml brackets": ("toml", "a = " + "[" * DEEP + "]" * DEEP, "nested"),
    "toml dots": ("toml", "a." * DEEP + "a = 1", "nested"),
    "toml dots in braces": ("toml", "a = " + f"{{{'a.' * 90}a = " * 90 + "1" + "}" * 90, "nested"),
    "xml elements": ("xml", "<a>" * DEEP + "</a>" * DEEP, "nested"),
    "xml entities": ("xml", '<!DOCTYPE a [<!ENTITY a "x"><!ENTITY b "&a;&a;">]><a>&b;</a>', "entity"),
    "hcl brackets": ("hcl", "a = " + "[" * DEEP + "]" * DEEP, "nested"),
    "hcl labels": ("hcl", "a " * DEEP + "{}", "nested"),
} | {f"{name} size": (name, "#" * (2**20 + 1), "1 MiB") for name in NAMES}

REFUSED = [
    *(
        (name, "", "a", value, "control character")
        for name in ("postgresql", "properties", "props-plus", "dotenv", "redis", "ini")
        for value in ("hunter2\nb=1", "hunter2\r", "hunter2\u2028")
    ),
    *((name, "", "include", "hunter2", "another file") for name in ("postgresql", "properties", "redis")),
    ("postgresql", "", "Include_If_Exists", "hunter2", "another file"),
    ("postgresql", "", "a = 1 #", "hunter2", "valid name"),
    ("postgresql", "", "a", "'hunter2\\n'", "control character"),
    ("ini", "", "!include", "hunter2", "another file"),
    ("ini", "", "[client]port", "hunter2", "only the section"),
    ("ini", "", "a", "hunter2" * 1000, "longer"),
    ("ini", "", "replicate-do-db", "a hunter2", "one value on each line"),
    ("redis", "", "include x", "hunter2", "valid name"),
    ("redis", "", "user", "", "needs a user"),
    ("redis", "", "user a", "'hunter2", "unbalanced"),
    ("redis", "", "client-output-buffer-limit", "normal 0 0 0 pubsub 1 1 hunter2", "one class"),
    ("dotenv", "", "A B", "hunter2", "valid name"),
    ("yaml", "a: &x 1\nb: *x\n", "a", "hunter2", "anchor"),
    ("yaml", "a: &x {k: 1}\nb: *x\n", "b.k", "hunter2", "alias"),
    ("yaml", "a: &x {k: 1}\nb: {<<: *x}\n", "a.new", "hunter2", "anchor"),
    ("yaml", "a: &x {k: 1}\nb: {<<: *x}\n", "b.k", None, "inherited"),
    ("yaml", "a: {b: 1}\n", "a", "hunter2", "holds other parameters"),
    ("yaml", "a: [1]\n", "a", "hunter2", "is a list"),
    ("json", '{"a": 1}', "a.b", "hunter2", "below a plain value"),
    ("json", '{"a": [1]}', "a.5", "hunter2", "list of 1"),
    ("json", "{}", "a..b", "hunter2", "empty step"),
    ("json", "{}", "a." * 100 + "a", "hunter2", "100 steps"),
    ("toml", "", "a", str(2**63), "64 bits"),
    ("toml", "", "a", '["hunter2", null]', "no null"),
    ("xml", "<a/>", "b.c", "hunter2", "root element"),
    ("xml", "<a/>", "a.b><c", "hunter2", "valid name"),
    ("xml", "<a/>", "a.x:b", "hunter2", "prefix"),
    ("xml", "<a/>", "a", "hunter2\x01", "control character"),
    ("xml", "<a><b/><b/></a>", "a.b", "hunter2", "occurs 2 times"),
    ("xml", "<a><b/></a>", "a", "hunter2", "holds other elements"),
    ("xml", "<a>1<!-- c -->2</a>", "a", "hunter2", "comment"),
    ("hcl", "", "a b", "hunter2", "valid name"),
    ("hcl", 'l "a" {}\n', "l.b", "hunter2", "labels"),
]


@pytest.mark.parametrize(("name", "text", "line"), BROKEN)
def test_a_file_that_does_not_parse_is_refused_with_its_line(name, text, line):
    chosen = editor(name)
    for attempt in (chosen.read, lambda text: chosen.set(text, "a", "1"), lambda text: chosen.unset(text, "a")):
        with pytest.raises(FormatError, match=rf"^line {line}: .+; .+$") as caught:
            attempt(text)
        assert caught.value.line == line
        assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("toml", "a =\xa01\n", "no-break space"),
        ("toml", "```toml\na = 1\n```\n", "Markdown"),
        ("json", '// saved\n{"a": 1}', "remove the comment"),
        ("json", '{"a": 1,\n}', "remove the comma"),
        ("json", '{"a": [1, ]}', "remove the comma"),
        ("hcl", "a = <<-END \n  b\n  END\n", "blanks after the word that opens the heredoc"),
    ],
)
def test_slips_that_are_hard_to_see_are_named(name, text, words):
    with pytest.raises(FormatError, match=words):
        editor(name).read(text)


@pytest.mark.parametrize("case", EXHAUSTING)
def test_a_file_that_would_exhaust_the_operator_is_refused(case):
    name, text, words = EXHAUSTING[case]
    with pytest.raises(FormatError, match=words):
        editor(name).read(text)


@pytest.mark.parametrize(("name", "text", "parameter", "value", "words"), REFUSED, ids=lambda value: ascii(value)[:20])
def test_a_refused_edit_names_the_parameter_and_the_fix(name, text, parameter, value, words):
    with pytest.raises(EditError, match=words) as caught:
        edited(name, text, parameter, value)
    assert str(caught.value).startswith(parameter[:200] + ": ")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("schema", ["integer", "number", "boolean", "array", "object"])
def test_a_value_that_is_not_of_the_schemas_type_is_refused(schema):
    with pytest.raises(EditError, match=r"^a: takes "):
        editor("json").set("{}", "a", "hunter2", schema)


@pytest.mark.parametrize("name", NAMES)
def test_a_line_break_in_a_name_does_not_reach_the_message(name):
    with pytest.raises(EditError) as caught:
        editor(name).set("", "a\nb", "1")
    assert "\n" not in str(caught.value)
