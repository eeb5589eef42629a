"""`trimtab config edit`, run as a user runs it."""

import subprocess
import sys

import pytest

from tests.support.programs import ENVIRONMENT


def edit(*arguments, stdin=b""):
    command = [sys.executable, "-m", "trimtab", "config", "edit", *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, env=ENVIRONMENT, check=False)


def test_it_prints_the_result_and_leaves_the_file(tmp_path):
    file, before = tmp_path / "my.cnf", b"\xef\xbb\xbf[mysqld]\r\na=1\r\nb=2"
    file.write_bytes(before)
    result = edit(file, "--format", "ini", "--section", "mysqld", "--set", "a=x=y", "--set", "c=3", "--unset", "b")
    assert (result.returncode, result.stdout, result.stderr) == (0, b"\xef\xbb\xbf[mysqld]\r\na=x=y\r\nc=3", b"")
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("postgresql", "# é\na = 1\n", "latin-1"),
        ("yaml", "# é\na: 1\n", "latin-1"),
        ("toml", "\ufeffa = 1", "utf-16-be"),
    ],
)
def test_the_encoding_survives(name, text, encoding):
    result = edit("-", "--format", name, "--set", "a=2", stdin=text.encode(encoding))
    assert result.stdout == text.replace("1", "2").encode(encoding)


@pytest.mark.parametrize(
    ("arguments", "stdin", "code", "words"),
    [
        ("- --format conf", b"", 2, "use one of ini, "),
        ("- --format yaml --section a", b"", 2, "only for ini, pgbouncer, php"),
        ("- --format redis --set hunter2", b"", 2, "NAME=VALUE"),
        ("missing.conf --format redis", b"", 2, "missing.conf: cannot be read"),
        ("- --format json", b'{\n"a": hunter2}', 2, "standard input: line 2: "),
        ("- --format redis", b"\xff\xfea", 2, "save the file as UTF-8"),
        ("- --format redis --set include=hunter2", b"", 1, "include: "),
    ],
)
def test_bad_input_gives_one_line(arguments, stdin, code, words):
    result = edit(*arguments.split(), stdin=stdin)
    assert (result.returncode, result.stdout, result.stderr.count(b"\n")) == (code, b"", 1)
    assert words in result.stderr.decode()
    assert b"hunter2" not in result.stderr


def test_the_heavy_parsers_are_loaded_only_when_asked_for():
    program = "import sys, trimtab.cli.main; trimtab.formats.named('redis'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not {"hcl2", "lark", "ruamel.yaml"} & set(modules)
