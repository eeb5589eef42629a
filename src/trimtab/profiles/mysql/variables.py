"""MySQL's system variables: how a value from an option file is set, and how it shows. All of this is pure."""

import posixpath
import re
from collections.abc import Iterable, Mapping

from trimtab.formats import spelling
from trimtab.kube.objects import Object
from trimtab.profiles import catalog
from trimtab.profiles.mysql import client

NULL = "\0"  # as a value to go back to; no option file can hold it
NAME = re.compile(r"[a-z0-9_]+(\.[a-z0-9_]+)?")

# Setting one of a group can change the others.
_GROUPS = (
    ("read_only", "super_read_only"),
    *((f"character_set_{what}", f"collation_{what}") for what in ("server", "database", "connection")),
    ("binlog_expire_logs_seconds", "expire_logs_days"),
    ("innodb_io_capacity", "innodb_io_capacity_max"),
    ("innodb_max_dirty_pages_pct", "innodb_max_dirty_pages_pct_lwm"),
    ("innodb_adaptive_max_sleep_delay", "innodb_thread_sleep_delay"),
    ("max_join_size", "sql_big_selects"),
)
_SWITCH = {"on": "ON", "true": "ON", "1": "ON", "off": "OFF", "false": "OFF", "0": "OFF"}
_MODES = {
    "ANSI": "REAL_AS_FLOAT,PIPES_AS_CONCAT,ANSI_QUOTES,IGNORE_SPACE,ONLY_FULL_GROUP_BY",
    "TRADITIONAL": "STRICT_TRANS_TABLES,STRICT_ALL_TABLES,NO_ZERO_IN_DATE,NO_ZERO_DATE,ERROR_FOR_DIVISION_BY_ZERO,"
    "NO_ENGINE_SUBSTITUTION",
}
_FLAG_LISTS = ("optimizer_switch", "optimizer_trace", "optimizer_trace_features")
_ENGINES = {"HEAP": "MEMORY", "MERGE": "MRG_MYISAM", "INNOBASE": "INNODB"}
_SIZED_AT_START = re.compile(
    r"performance_schema_.*|innodb_(buffer_pool_instances|open_files)|back_log|open_files_limit"
)
_IS_PATH = re.compile(r".*(dir|directory|_file|_path|socket|log_error|_index|relay_log)")


def identity(name: str) -> str:
    return re.sub(r"^(skip|enable|disable)_", "", name).replace("slave", "replica").replace("master", "source")


def with_companions(names: Iterable[str]) -> list[str]:
    given = list(names)
    return list(dict.fromkeys([*given, *(name for group in _GROUPS if set(group) & set(given) for name in group)]))


def has_companions(name: str) -> bool:
    return len(with_companions([name])) > 1


def switch(value: str) -> str | None:
    """ON or OFF, as an option file is read. An option that stands alone is on.

    Any other word, even `no`, is read as OFF by the server's own options and as the default by InnoDB's.
    """
    return _SWITCH.get(value.lower() or "on")


def rule(variable: Object) -> Object:
    """The server starts with a number out of range, and silently uses another. So ranges are ours to check."""
    if variable["max"] == "0":
        return {}
    if "." in variable["value"]:  # the bounds of a fraction are reported wrongly
        return {"type": "number"}
    return {"type": "integer", "minimum": int(variable["min"]), "maximum": int(variable["max"])}


def literal(value: str, variable: Object) -> str:
    """SQL that gives a variable what a start with this value would."""
    if value == NULL:
        return "NULL"
    if variable["value"] in ("ON", "OFF") and (position := switch(value)):
        return position
    number = spelling.number(value, "ini")
    if number is not None and (rule(variable) or (value.isdecimal() and not variable["is_text"])):  # a choice's index
        return f"{number:f}"
    if variable["name"] in _FLAG_LISTS and "default" not in value.split(","):  # or the flags that it omits would stay
        return client.text(f"default,{value}".rstrip(","))
    return client.text(value)


def is_live(wanted: str, variable: Object) -> bool:
    name, live = variable["name"], str(variable["value"])
    if wanted in (NULL, live):
        return wanted == live or bool(variable["is_null"])
    if rule(variable):
        is_left_to_it = wanted in ("-1", "0") and _SIZED_AT_START.fullmatch(name) is not None
        return is_left_to_it or spelling.same(wanted, live, rule(variable), "ini")
    if live in ("ON", "OFF") and (position := switch(wanted) or ("ON" if name == "log_bin" else None)):
        return position == live
    if _IS_PATH.fullmatch(name) and wanted:
        # It may be made absolute, and a log gets an ending.
        paths = {posixpath.normpath(posixpath.join(variable["datadir"], path)) for path in (wanted, live)}
        return len({re.sub(r"\.(err|index)$", "", path) for path in paths}) == 1
    if variable["is_text"]:
        return False
    if wanted.isdecimal() and int(wanted) < len(choices := variable["choices"]):
        return str(choices[int(wanted)]) == live
    asked, shown = (_members(value, variable["modes"]) for value in (wanted, live))
    if name in _FLAG_LISTS:
        return {flag for flag in asked if not flag.endswith("DEFAULT")} <= shown
    return asked == shown


def kind(variable: Object) -> Object:
    """Its choices in the order of their numbers, whether it is free text, and the members that bring others."""
    if listed := catalog.of("mysql").parameters.get(variable["name"]):
        return {"choices": listed.choices, "is_text": not listed.choices and not listed.ignores_case, "modes": _MODES}
    return {"choices": [], "is_text": not variable["value"].isupper(), "modes": {}}  # a plugin's choices are capitals


def _members(value: str, modes: Mapping[str, str]) -> set[str]:
    """A choice, or a set of them, whatever its order and case. Some members bring others, or have two names."""
    found = {part.strip() for part in re.sub(r"\bUTF8(?=_|$)", "UTF8MB3", value.upper()).split(",")} - {""}
    return {_ENGINES.get(part, part) for member in found for part in (member, *modes.get(member, member).split(","))}
