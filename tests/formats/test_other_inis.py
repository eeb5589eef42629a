"""pgbouncer.ini and php.ini, which look like my.cnf and follow other rules."""

import pytest

from tests.formats.test_command import edit
from trimtab import formats
from trimtab.formats import EditError, FormatError

SHOP = "host=db connect_query='SELECT 1'"


@pytest.mark.parametrize(
    ("section", "text", "name", "value", "expected"),
    [
        ("databases", "[databases]\n", "shop", SHOP, f"[databases]\nshop = {SHOP}\n"),
        ("databases", "[databases]\na-b = x\n", "A_b", "y", "[databases]\na-b = x\nA_b = y\n"),
        ("databases", "[databases]\n'a b' = x\n", "a b", "y", "[databases]\n'a b' = y\n"),
        ("", "[databases]\n[users]\n", "databases.*", "host=db", "[databases]\n* = host=db\n[users]\n"),
        ("", "[pgbouncer]\na = b ; c\n", "pgbouncer.a", "x; y # z\\", "[pgbouncer]\na = x; y # z\\\n"),
        ("pgbouncer", "", "server_reset_query", "", "[pgbouncer]\nserver_reset_query = \n"),
    ],
)
def test_pgbouncer_takes_a_value_as_it_is(section, text, name, value, expected):
    assert formats.named("pgbouncer", section).set(text, name, value) == expected


@pytest.mark.parametrize(
    ("value", "written"),
    [
        ("2;/var/sess", '"2;/var/sess"'),
        ("256M", "256M"),
        ("Europe/Paris", "Europe/Paris"),
        ("Off", "Off"),
        ("None", '"None"'),
        ("M_PI", '"M_PI"'),
        ("E_ALL & ~(E_NOTICE | E_STRICT)", "E_ALL & ~(E_NOTICE | E_STRICT)"),
        ("E_ALL & (1", '"E_ALL & (1"'),
        ("tcp://redis:6379?auth=a&b", '"tcp://redis:6379?auth=a&b"'),
        ("1|2", '"1|2"'),
        ("yes please", '"yes please"'),
        ('a"${B}\\c', r'"a\"\${B}\\c"'),
        ("C:\\php\\", "'C:\\php\\'"),
        ('"${HOME}/a"', '"${HOME}/a"'),
    ],
)
def test_php_is_quoted_unless_it_has_to_work_the_value_out(value, written):
    php = formats.named("php")
    assert php.set("a = 1 ; b\n", "a", value) == f"a = {written} ; b\n"
    assert php.read(f"a = {written}\n")["a"].value == value


@pytest.mark.parametrize(
    ("section", "text", "name", "value", "expected"),
    [
        ("Session", "[PHP]\na = 1\n[Session]\n", "a", "2", "[PHP]\na = 2\n[Session]\n"),
        ("Session", "[Session]\n\n[Date]\n", "a.b", "2", "[Session]\na.b = 2\n\n[Date]\n"),
        ("", "[PATH=/www]\na = 1\n", "a", "2", "a = 2\n[PATH=/www]\na = 1\n"),
        ("X", "[HOST=a]\n[X]\n", "a", "2", "[X]\na = 2\n[HOST=a]\n[X]\n"),
        ("", "extension=a\nextension=b\n", "extension", "a b c", "extension=a\nextension=b\nextension=c\n"),
        ("", 'a = "E_ALL"\n', "a", "E_ERROR", "a = E_ERROR\n"),
    ],
)
def test_where_a_php_line_goes(section, text, name, value, expected):
    assert formats.named("php", section).set(text, name, value) == expected


@pytest.mark.parametrize(
    ("format", "name", "value", "words"),
    [
        ("pgbouncer", "pool_mode", "session", "needs a section"),
        ("pgbouncer", "pgbouncer.a", " b", "drop the blanks"),
        ("pgbouncer", "%include", "a", "another file"),
        ("pgbouncer", "pgbouncer.a", "b\nc = d", "line break"),
        ("php", "[PATH=/www]a", "1", "one path or host"),
        ("php", "yes", "1", "valid name"),
        ("php", "a", "b\nc = d", "line break"),
    ],
)
def test_what_cannot_be_written_is_refused(format, name, value, words):
    with pytest.raises(EditError, match=words):
        formats.named(format).set("", name, value)


@pytest.mark.parametrize(("format", "line"), [("pgbouncer", "a"), ("php", "a = b=c"), ("php", 'a = "b')])
def test_a_line_that_the_program_refuses_is_named(format, line):
    with pytest.raises(FormatError, match=r"^line 2: "):
        formats.named(format).read(f"[a]\n{line}\n")


@pytest.mark.parametrize(
    ("file", "section", "name", "value", "format"),
    [
        ("pgbouncer.ini", "databases", "shop", SHOP, "pgbouncer"),
        ("pgbouncer.ini", "pgbouncer", "server_reset_query", "", "pgbouncer"),
        ("pgbouncer.ini", "databases", "a_b", "host=other", "pgbouncer"),
        ("php.ini", "Session", "session.save_path", "2;/var/sess", "php"),
        ("php.ini-production", "", "Session.arg_separator.output", "&", "php"),
        ("zz-php.ini", "Session", "session.cookie_samesite", "None", "php"),
    ],
)
def test_ini_refuses_to_miswrite_their_files(tmp_path, file, section, name, value, format):
    (path := tmp_path / file).write_text(f"[{section or 'Session'}]\na-b = 1\n")
    result = edit(path, "--format", "ini", "--section", section, "--set", f"{name}={value}")
    assert (result.returncode, result.stdout) == (1, b"")
    assert f"use the format {format}" in result.stderr.decode()


@pytest.mark.parametrize(("file", "name"), [("pgbouncer.ini", "a.b"), ("php.ini", "a.b"), ("php.ini", "a.c.d")])
def test_ini_still_makes_the_edits_that_they_read_alike(file, name):
    ini = formats.named("ini")
    assert ini.set("[a]\nb = 1\n", name, "20", file=file) == ini.set("[a]\nb = 1\n", name, "20")


@pytest.mark.timeout(20)
def test_php_reads_many_unclosed_variables_in_one_pass():
    assert list(formats.named("php").read("a = " + "${" * 200_000)) == ["a"]
