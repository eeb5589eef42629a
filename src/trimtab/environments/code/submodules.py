"""Where a git submodule comes from, and which of its parent's credentials it gets."""

import posixpath
import re

from msgspec.structs import replace

from trimtab.environments import api

_REMOTE = re.compile(
    r"(?P<origin>(?P<scheme>\w+)://(?:[^/]*@)?(?P<host>[^/:@]*|\[[^/]*\])(?::(?P<port>\d*))?/"
    r"|(?:[^/@:]*@)?(?P<scp_host>[^/:]+):(?!//))(?P<path>.*)"
)


def declared(configuration: str) -> dict[str, str]:
    """Each URL by its path, from `git config --null --list` of .gitmodules. `update = none` leaves one out."""
    modules: dict[str, dict[str, str]] = {}
    for entry in filter(None, configuration.split("\0")):
        key, _, value = entry.partition("\n")
        name, _, field = key.rpartition(".")
        modules.setdefault(name, {})[field] = value
    return {m["path"]: m["url"] for m in modules.values() if {"path", "url"} <= m.keys() and m.get("update") != "none"}


def source(parent: api.Source, url: str, commit: str) -> api.Source:
    """One on its parent's server is fetched as the parent is, even if it names ssh and the parent https.

    No other server gets the token.
    """
    own, other = _REMOTE.fullmatch(parent.url), _REMOTE.fullmatch(url)
    if url.startswith(("./", "../")):
        origin, path = (own["origin"], own["path"]) if own else ("", parent.url)
        return replace(parent, url=origin + posixpath.normpath(posixpath.join(path, url)), ref=commit)
    if own and other and _is_same_server(own, other):
        return replace(parent, url=own["origin"] + other["path"], ref=commit)
    return api.Source(url=url, ref=commit)


def _is_same_server(one: re.Match[str], other: re.Match[str]) -> bool:
    hosts = {(each["host"] or each["scp_host"] or "").lower() for each in (one, other)}
    has_another_port = one["scheme"] == other["scheme"] and one["port"] != other["port"]
    return len(hosts) == 1 and not has_another_port
