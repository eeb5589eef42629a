"""`trimtab config edit`."""

import codecs
import sys
from pathlib import Path

from trimtab import formats
from trimtab.errors import UsageError
from trimtab.formats.base import MAX_LENGTH

_MAX_BYTES = 4 * MAX_LENGTH  # no encoding takes more for a character
_UTF_16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def show(file: str, format_name: str, section: str, assignments: list[str], removals: list[str]) -> None:
    editor = formats.named(format_name, section)
    if section and format_name not in formats.WITH_SECTIONS:
        which = ", ".join(formats.WITH_SECTIONS)
        raise UsageError(f"--section is only for {which}; with {format_name}, give each parameter's full name")
    changes = [parse_assignment(assignment) for assignment in assignments]
    source = "standard input" if file == "-" else file
    data = _read(file, source)
    # The BOM stays in the text, and bytes that are not UTF-8 pass through as surrogates.
    encoding = _UTF_16.get(data[:2], "utf-8")
    errors = "surrogateescape" if encoding == "utf-8" else "strict"
    try:
        text = data.decode(encoding, errors)
        editor.read(text)  # so that a broken file is refused even if nothing is to change
        for name in removals:
            text = editor.unset(text, name)
        for name, value in changes:
            text = editor.set(text, name, value, file=file)
    except UnicodeDecodeError:
        raise UsageError(f"{source}: starts as UTF-16 but is not; save the file as UTF-8") from None
    except formats.FormatError as error:
        raise UsageError(f"{source}: {error}") from None
    sys.stdout.buffer.write(text.encode(encoding, errors))
    sys.stdout.buffer.flush()


def parse_assignment(assignment: str) -> tuple[str, str]:
    """Split NAME=VALUE at its first =. The error does not repeat the argument, which may be a password."""
    name, equals, value = assignment.partition("=")
    if not equals or not name.strip():
        raise UsageError("a parameter is set as NAME=VALUE, as in work_mem=64MB; add the name and the =")
    return name.strip(), value


def _read(file: str, source: str) -> bytes:
    try:
        if file == "-":
            data = sys.stdin.buffer.read(_MAX_BYTES + 1)
        else:
            with Path(file).open("rb") as stream:
                data = stream.read(_MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{source}: cannot be read: {error.strerror}") from error
    if len(data) > _MAX_BYTES:
        raise UsageError(f"{source}: is larger than 1 MiB, which no ConfigMap holds; split it")
    return data
