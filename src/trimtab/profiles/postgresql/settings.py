"""PostgreSQL's rows of pg_settings, and whether they show a value that was asked for. All of this is pure."""

import re

from trimtab.formats import spelling
from trimtab.kube.objects import Object

_TYPES = {"bool": "boolean", "integer": "integer", "real": "number"}
# The server rewrites these texts.
_RESPELLED = re.compile(
    r"datestyle|(log_)?timezone|client_encoding|(cluster|application)_name|.*_(file|directory)|default_text_search_config"
)


def rule(setting: Object) -> Object:
    """It has no `enum`, since the server takes more choices than it lists."""
    found: Object = {"type": _TYPES.get(setting["vartype"], "string")}
    if setting["min_val"] is not None:
        read = int if setting["vartype"] == "integer" else float
        found |= {"minimum": read(setting["min_val"]), "maximum": read(setting["max_val"])}
    return found | ({spelling.UNIT: setting["unit"]} if setting["unit"] else {})


def is_dynamic(setting: Object) -> bool:
    """A reload reports TLS settings as applied even if they do not load, so only a restart can try those."""
    return setting["context"] not in ("postmaster", "internal") and not setting["name"].startswith("ssl")


def value(setting: Object) -> str:
    """Our session has a timeout of its own, and no TCP connection. A text can show as "(disabled)"."""
    is_masked = setting["source"] == "session" or setting["name"].startswith("tcp_") or setting["vartype"] == "string"
    return str(setting["reset_val" if is_masked else "setting"] or "")


def other_value(setting: Object | None, entry: Object, wanted: str) -> str | None:
    """The live value, if it is not the wanted one. `entry` is the name's last row in pg_file_settings."""
    is_applied = bool(entry.get("applied")) and entry["setting"] == wanted
    if setting is None:  # of an extension that is not loaded; the server keeps it for later
        return None if is_applied else "no value"
    shown = value(setting)
    if shown == wanted or (
        setting["vartype"] != "string" and spelling.same(wanted, shown, rule(setting), "postgresql")
    ):
        return None
    return None if is_applied and _shows_otherwise(setting, wanted) else spelling.with_unit(shown, rule(setting))


def _shows_otherwise(setting: Object, wanted: str) -> bool:
    """Where it does, the server's word that it takes this very line must do."""
    if setting["pending_restart"]:
        return False
    if setting["source"] in ("client", "user", "database", "database user", "global"):  # they win in our session
        return True
    if setting["vartype"] == "enum":
        return wanted.lower() not in map(str.lower, setting["enumvals"])
    if setting["vartype"] == "string":
        return _RESPELLED.fullmatch(setting["name"].lower()) is not None
    return wanted in ("-1", "0") and setting["context"] == "postmaster"  # it works the number out
