"""redis.conf, and Valkey's."""

import re
from collections.abc import Iterator

from trimtab.formats import spans
from trimtab.formats.base import Edit, FormatError, Refusal
from trimtab.formats.lines import Assignment, LineFormat, Spelling, Statement, unescape_bytes

# Their first argument is part of the parameter's name.
_KEYED = {
    "client-output-buffer-limit": "a class, as in client-output-buffer-limit pubsub",
    "rename-command": "a command, as in rename-command FLUSHALL",
    "user": "a user, as in user default",
    "loadmodule": "a path, as in loadmodule /modules/search.so",
}
_SEVERAL_ARGUMENTS = frozenset(
    {"bind", "latency-tracking-info-percentiles", "oom-score-adj-values", "rdma-bind", "replicaof", "save", "slaveof"}
    | {"client-output-buffer-limit", "loadmodule", "shutdown-on-sigint", "shutdown-on-sigterm", "user"}
)
_KEEPS_CASE = ("user", "loadmodule")  # to Redis, Alice and alice are two users

_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:\\'|[^'])*+'""")
_ARGUMENT = re.compile(rf"""(?=[^ \t])([^ \t"']*+)({_QUOTED.pattern})?+(?![^ \t])""")
_BARE = re.compile(r"""[^\s"'\\]+""")
_ESCAPE = re.compile(rb"\\x([0-9A-Fa-f]{2})|\\(.)")
_LETTERS = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"b": b"\b", b"a": b"\a"}


class Redis(LineFormat):
    _separator = " "
    _valid_name = re.compile(rf"""(?i:{"|".join(_KEYED)}) [^\s"']+|\w[\w.-]*""", re.ASCII)
    _name_rule = "one word of letters, digits, dots, - and _"
    _includes = frozenset({"include"})
    _repeating = frozenset({"save", "sentinel"})

    def canonical(self, name: str) -> str:
        directive, _, subject = " ".join(name.split()).partition(" ")
        directive = directive.lower()
        subject = subject if directive in _KEEPS_CASE else subject.lower()
        if (directive, subject) == ("client-output-buffer-limit", "slave"):
            subject = "replica"
        return f"{directive} {subject}".strip()

    def _combine(self, key: str, values: list[str]) -> str:
        if key == "save" and "" in values:  # which forgets the lines before it
            values = values[len(values) - values[::-1].index("") :]
        return super()._combine(key, values)

    def _scan(self, text: str) -> Iterator[Statement]:
        for start, line in spans.lines(text):
            if not line.strip(" \t") or line.lstrip(" \t").startswith("#"):
                continue
            if (found := _arguments(line)) is None:
                raise FormatError.at(text, start, "has unbalanced quotes; close them, and put a space after them")
            words = [_decode(argument) for argument in found]
            directive = words[0].lower()
            if directive == "client-output-buffer-limit" and len(words) > 5 and len(words) % 4 == 1:
                raise FormatError.at(text, start, "limits several classes of client; give each class its own line")
            split = 2 if directive in _KEYED and len(words) > 1 else 1
            name_end = start + found[split - 1].end()
            value_start = start + found[split].start() if found[split:] else name_end
            quote = (found[split][2] or "")[:1] if found[split:] else ""
            name, value = " ".join(words[:split]), _value(directive, words[split:])
            yield Statement(name, value, start, name_end, value_start, start + found[-1].end(), quote)

    def _set(self, text: str, name: str, value: str, type: str | None) -> Edit | None:
        name = re.sub(" +", " ", name.strip(" "))
        if name.lower() in _KEYED:
            subject, _, value = value.strip(" ").partition(" ")
            if not subject:
                raise Refusal(f"needs {_KEYED[name.lower()]}")
            name, value = f"{name} {subject}", value.lstrip(" ")
        if name.lower() == "sentinel":
            raise Refusal("Sentinel rewrites these lines itself; use its SENTINEL SET command")
        return super()._set(text, name, value, type)

    def _unset(self, text: str, name: str) -> Edit | None:
        if (key := self.canonical(name)) in _KEYED:
            raise Refusal(f"needs {_KEYED[key]}")
        return super()._unset(text, name)

    def _spell(self, assignment: Assignment) -> Spelling:
        directive, value = self.canonical(assignment.name).partition(" ")[0], assignment.value
        if directive not in _SEVERAL_ARGUMENTS:
            if _QUOTED.fullmatch(value):
                return Spelling(value, _words(value)[0])
            if not _had_several_arguments(assignment):
                return Spelling(_encode(value, assignment.quote), value)
        words = _words(value)
        if len(words) == 1 and directive not in _KEEPS_CASE:
            words = _words(words[0])  # the whole list in quotes, as CONFIG SET takes it
        if directive == "client-output-buffer-limit" and len(words) != 3:
            raise Refusal("takes a hard limit, a soft limit and seconds for one class, as in 32mb 8mb 60")
        written = " ".join(map(_encode, words)) or ("" if directive in _KEEPS_CASE else '""')
        return Spelling(written, _value(directive, words))

    def _line(self, assignment: Assignment, name: str, written: str) -> str:
        return super()._line(assignment, name, written).rstrip(" ")

    def _usual_separator(self, assignment: Assignment) -> str:
        return self._separator


def _had_several_arguments(assignment: Assignment) -> bool:
    """That is all there is to go by for a module's directive. Redis has no trailing comments, but people write them."""
    words = _words(assignment.text[assignment.old.value_start : assignment.old.value_end]) if assignment.old else []
    return len(words) > 1 and not any(word.startswith("#") for word in words)


def _arguments(line: str) -> list[re.Match[str]] | None:
    arguments, position = [], 0
    while (position := spans.skip_blanks(line, position)) < len(line):
        if not (found := _ARGUMENT.match(line, position)):
            return None
        arguments.append(found)
        position = found.end()
    return arguments


def _words(value: str) -> list[str]:
    if (found := _arguments(value)) is None:
        raise Refusal("the value has unbalanced quotes; close them, and put a space after them")
    return [_decode(argument) for argument in found]


def _value(directive: str, words: list[str]) -> str:
    """Several arguments keep the quotes that they need, so that `a "b c"` and `a b c` differ."""
    if words == [""] or (len(words) == 1 and directive not in _SEVERAL_ARGUMENTS):
        return words[0]
    return " ".join(map(_encode, words))


def _decode(argument: re.Match[str]) -> str:
    bare, quoted = argument[1], argument[2] or "''"
    if quoted[0] == "'":
        return bare + quoted[1:-1].replace("\\'", "'")
    return bare + unescape_bytes(_ESCAPE, quoted[1:-1], _LETTERS, 16)


def _encode(word: str, quote: str = "") -> str:
    if not quote and _BARE.fullmatch(word):
        return word
    if quote == "'" and not re.search(r"['\\\t]", word):
        return f"'{word}'"
    return '"' + re.sub(r'["\\]', r"\\\g<0>", word).replace("\t", r"\t") + '"'
