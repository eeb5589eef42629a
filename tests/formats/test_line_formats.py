"""The formats with a parameter on each line, byte for byte. A value of None unsets."""

import pytest

from tests.formats.support import edited, editor, values
from trimtab import formats
from trimtab.errors import UsageError
from trimtab.formats import Setting

LIMITS = "client-output-buffer-limit slave 1 1 1\nclient-output-buffer-limit pubsub 2 2 2\n"

EDITS = {
    "postgresql": [
        ("Work_Mem\t=  4MB  # c\n", "work_mem", "64MB", "Work_Mem\t=  64MB  # c\n"),
        ("a 1\na '2'\n", "a", "3", "a 1\na '3'\n"),
        ("a 1\n#a = 5\nb 2\nA = 2 # c\n", "a", None, "#a = 5\nb 2\n"),
        ("a=1", "b", "it's C:\\", "a=1\nb='it''s C:\\\\'"),
        ("a = 1\n", "a", "'x, ''y'''", "a = 'x, ''y'''\n"),
        ("a = 1\n", "a", "'1'", "a = 1\n"),
        ("a = 1\n", "a", "'x' # 'y'", "a = '''x'' # ''y'''\n"),
        ("a = 1\n", "a", "1.5GB", "a = '1.5GB'\n"),
        ("a = 1\n", "a", "pg_catalog.english", "a = 'pg_catalog.english'\n"),
        ("a = 1\n", "a", "", "a = ''\n"),
        ("include 'x'\n", "include", None, ""),
    ],
    "properties": [
        ("a = '1'\n", "a", '"$user"', "a = '\"$user\"'\n"),
        ("a = '1' # c\n", "A", "x y", "a = 'x y' # c\n"),
        ("a = 1 # c\n", "a", "x y", "a = 'x y' # c\n"),
        ("a = '1'\n", "b", "/x", "a = '1'\nb = '/x'\n"),
        ("a=1\n", "b", "/x #y", "a=1\nb=/x \\#y\n"),
        ("a=1\n", "a", "'x, y'", "a='x, y'\n"),
        ('a="1"\n', "a", 'x"', 'a="x\\""\n'),
    ],
    "props-plus": [
        ("a : 1,\\\n  2\nb 3\n", "a", "4", "a : 4\nb 3\n"),
        ("a : 1,\\\n  2\nb 3\n", "a", None, "b 3\n"),
        ("a=1\n", "A", "'x'", "a=1\nA='x'\n"),
        ("a=1\n", "b c", " é😀\\", "a=1\nb\\ c=\\ \\u00e9\\ud83d\\ude00\\\\\n"),
        ("a\n", "a", "1", "a=1\n"),
        ("# c\\\na=1\n", "a", "${b}", "# c\\\na=${b}\n"),
    ],
    "dotenv": [
        ("export A=1 # c\n", "A", "2", "export A=2 # c\n"),
        ("export A=1\n", "B", "${A} $(id)", "export A=1\nexport B='${A} $(id)'\n"),
        ('A="1"\n', "A", "x y", 'A="x y"\n'),
        ('A="1"\n', "A", "$B", "A='$B'\n"),
        ("A=1\n", "A", "it's `${B}`", 'A="it\'s \\`\\${B}\\`"\n'),
        ("A= # c\n", "A", "1", "A= 1 # c\n"),
    ],
    "redis": [
        (LIMITS, "client-output-buffer-limit pubsub", "3 3 3", LIMITS.replace("2", "3")),
        (LIMITS, "client-output-buffer-limit", "pubsub 3 3 3", LIMITS.replace("2", "3")),
        (LIMITS, "Client-Output-Buffer-Limit  replica", "3 3 3", LIMITS.replace("1", "3")),
        (LIMITS, "client-output-buffer-limit", "normal 0 0 0", f"{LIMITS}client-output-buffer-limit normal 0 0 0\n"),
        ("save 900 1\n# c\nsave 300 10\n", "save", "60 5", "# c\nsave 60 5\n"),
        ("save 900 1\nsave 300 10\n", "save", "900 1 300 10", "save 900 1\nsave 300 10\n"),
        ("save 900 1\n", "save", "", 'save ""\n'),
        ("save 900 1\n", "save", '""', 'save ""\n'),
        ("save 900 1\n", "save", '"60 5"', "save 60 5\n"),
        ("", "bind", "* -::1", "bind * -::1\n"),
        ("", "requirepass", 'a "b" #c', 'requirepass "a \\"b\\" #c"\n'),
        ("", "requirepass", '"a b"', 'requirepass "a b"\n'),
        ("", "rename-command CONFIG", "", 'rename-command CONFIG ""\n'),
        ("user alice on\n", "user", 'Alice on ">a b"', 'user alice on\nuser Alice on ">a b"\n'),
        ("", "loadmodule", "/A.so", "loadmodule /A.so\n"),
        ("loadmodule /A.so\n", "loadmodule /A.so", "X 1", "loadmodule /A.so X 1\n"),
        ("search-timeout 1\n", "search-timeout", "500", "search-timeout 500\n"),
        ("maxmemory-policy a\nMAXMEMORY 1\n", "maxmemory", None, "maxmemory-policy a\n"),
    ],
    "ini": [
        (
            "[mysqld]\nloose-Max-Connections = 1 # c\n",
            "max_connections",
            "2",
            "[mysqld]\nloose-Max-Connections = 2 # c\n",
        ),
        ("[mysqld]\na=1\n[x]\na=1\n[MYSQLD]\na=2\n", "a", "3", "[mysqld]\na=1\n[x]\na=1\n[MYSQLD]\na=3\n"),
        ("[mysqld]\na=1\n[x]\na=1\n[mysqld]\na=2\n", "a", None, "[mysqld]\n[x]\na=1\n[mysqld]\n"),
        ("[mysqld]\na = 1\n\n# c\n[x]\n", "b", "2", "[mysqld]\na = 1\nb = 2\n\n# c\n[x]\n"),
        ("[x]\na=1", "a", "2", "[x]\na=1\n\n[mysqld]\na=2"),
        ("[mysqld]\nlog-bin # c\n", "log_bin", "x", "[mysqld]\nlog-bin=x # c\n"),
        ("[mysqld]\n", "skip-name-resolve", "", "[mysqld]\nskip-name-resolve\n"),
        ("[mysqld]\n", "sql_mode", "", '[mysqld]\nsql_mode=""\n'),
        ("[mysqld]\n", "a", 'x#"\\', '[mysqld]\na="x#\\"\\\\"\n'),
        ("[mysqld]\n", "a", "'x#y'", "[mysqld]\na='x#y'\n"),
        ("[mysqld]\nreplicate-do-db=a\nreplicate_do_db=b\n", "replicate-do-db", "c", "[mysqld]\nreplicate_do_db=c\n"),
    ],
}

READINGS = [
    ("postgresql", "a 'x''\\'\\n\\101#' # c\nB=-1.5e3\n", {"a": "x''\nA#", "b": "-1.5e3"}),
    ("postgresql", "include 'a'\ninclude 'b'\ninclude_dir 'c'\n", {"include": "a b", "include_dir": "c"}),
    ("properties", "A = 'x' # c\nb = x y # z\nc=#fff\n", {"a": "x", "b": "x y # z", "c": "#fff"}),
    ("props-plus", "A = 'x' # c\nb\\=:\\u0041\\\n  \\t\n", {"A": "'x' # c", "b=": "A\t"}),
    (
        "dotenv",
        "A=x#y z  # c\nexport=1\nB=\"\\n\\q\"\nC='\\n'\n",
        {"A": "x#y z", "export": "1", "B": "\n\\q", "C": "\\n"},
    ),
    ("redis", 'save 1 1\nsave ""\nsave 2 2\nsave 3 3\n', {"save": "2 2 3 3"}),
    ("redis", 'a "\\xc3\\xa9\\n"\ninclude x\ninclude y\n', {"a": "é\n", "include": "x y"}),
    ("redis", 'user A on ">b c"\n', {"user A": 'on ">b c"'}),
    (
        "ini",
        "[client]\nPort=1\n[mysqld]\nbare\n!include a\n!include b\n",
        {"[client]port": "1", "bare": "", "!include": "a b"},
    ),
    ("ini", '[mysqld]\na="x#y" # c\nb=x;y#c\nc=\\s\\q\n', {"a": "x#y", "b": "x;y", "c": " \\q"}),
    ("ini", "[mysqld]\nplugin-load-add=a\nplugin_load_add=b\n", {"plugin_load_add": "a b"}),
]


@pytest.mark.parametrize(
    ("name", "before", "parameter", "value", "after"), [(name, *row) for name, rows in EDITS.items() for row in rows]
)
def test_edit(name, before, parameter, value, after):
    assert edited(name, before, parameter, value) == after


@pytest.mark.parametrize(("name", "text", "expected"), READINGS)
def test_read(name, text, expected):
    assert values(name, text) == expected


def test_a_setting_has_the_spelling_and_the_line_of_the_occurrence_that_wins():
    settings = editor("ini").read("[mysqld]\na_b=1\n\nloose-A-b=2\n")
    assert settings == {"a_b": Setting("loose-A-b", ("loose-A-b",), "2", 4)}


def test_without_a_section_ini_names_start_with_theirs():
    ini, text = formats.named("ini"), "top=1\n[mysqld-8.0]\nloose-a.b=1\n"
    assert [(s.name, s.path) for s in ini.read(text).values()] == [
        ("top", ("top",)),
        ("mysqld-8.0.loose-a.b", ("mysqld-8.0", "loose-a.b")),
    ]
    assert ini.set(text, "mysqld-8.0.a.b", "2") == text.replace("b=1", "b=2")
    assert ini.set(text, "mysqld-8.0.c", "2") == f"{text}c=2\n"
    assert ini.set(text, "client.c.d", "2") == f"{text}\n[client]\nc.d=2\n"
    assert ini.set(text, "next", "2") == text.replace("top=1\n", "top=1\nnext=2\n")


@pytest.mark.parametrize(("name", "section"), [("conf", ""), ("ini", "a]\n[b"), ("ini", "[mysqld]")])
def test_an_unknown_format_or_an_impossible_section_is_wrong_usage(name, section):
    with pytest.raises(UsageError):
        formats.named(name, section)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("postgresql", "a = 1\n", r"a = '%m\t%p'"),
        ("properties", "a = '1'\n", r"a = '%m\t%p'"),
        ("props-plus", "a=1\n", r"a=%m\t%p"),
        ("ini", "a=1\n", r'a="%m\t%p"'),
        ("redis", "a '1'\n", r'a "%m\t%p"'),
        ("dotenv", "a=1\n", "a='%m\t%p'"),
        ("pgbouncer", "a = 1\n", "a = %m\t%p"),
        ("php", "a = 1\n", 'a = "%m\t%p"'),
    ],
)
def test_a_tab_is_written_as_the_program_reads_one(name, text, expected):
    assert formats.named(name).set(text, "a", "%m\t%p") == expected + "\n"
