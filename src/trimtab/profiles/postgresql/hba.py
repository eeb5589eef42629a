"""Whom pg_hba.conf lets in, and what is wrong with pg_ident.conf. All of this is pure."""

import ipaddress
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trimtab.formats.postgresql import INCLUDES
from trimtab.profiles.postgresql import startup
from trimtab.profiles.reading import Include, Line, Problem

REJECT = "reject"

_FIELD = re.compile(r'#.*|((?:"[^"]*"?|,\s*|[^\s"#,])+)')
_TOKEN = re.compile(r'(?:"[^"]*"?|[^\s",])+')


@dataclass(frozen=True, slots=True)
class Client:
    user: str
    database: str | None  # None for physical replication
    address: str | None  # None on the socket
    is_encrypted: bool | None = None  # None if it would connect either way
    roles: tuple[str, ...] = ()
    password: str = "scram"  # how the server stores it: scram, md5 or none
    is_replica: bool = False

    def __str__(self) -> str:
        where = f"at {self.address}" if self.address else "on the socket"
        return f"the replica {self.user} {where}" if self.is_replica else f"{self.user} {where} in {self.database}"


def includes(line: str, path: str) -> Include | None:
    found = _fields(line)
    if len(found) == 2 and found[0][0] in INCLUDES:
        return startup.included(found[0][0], found[1][0].strip('"'), path)
    return None


def methods(lines: Sequence[Line], client: Client) -> set[str]:
    """How the client would have to log in. There are several if a line needs a lookup, as of a host's name."""
    found = set()
    for _, (kind, *rest) in _records(lines):
        width = 2 if kind == ["local"] else 4 if len(rest) > 3 and _is_address(rest[3][0]) else 3
        if len(rest) <= width:
            continue
        verdicts = [
            _connects(kind[0], client),
            _any([_names_database(token, client) for token in rest[0]]),
            _any([_names_user(token, client) for token in rest[1]]),
            width == 2 or _holds("/".join(field[0] for field in rest[2:width]), client.address),
        ]
        if False not in verdicts:
            found.add(_usable(rest[width][0], client))
            if None not in verdicts:
                return found
    return found | {REJECT}


def ident_errors(lines: Sequence[Line]) -> Iterator[Problem]:
    for line, fields in _records(lines):
        if len(fields) < 3 or any(len(field) > 1 for field in fields[:3]):
            yield Problem(
                f"the map {fields[0][0]} needs one system user and one database user on each line", line.place, False
            )


def ident_patterns(lines: Sequence[Line]) -> Iterator[tuple[Line, str]]:
    for line, fields in _records(lines):
        names = [field[0].strip('"') for field in fields[1:3]]
        yield from ((line, name[1:]) for name in names if name.startswith("/"))


def _records(lines: Sequence[Line]) -> Iterator[tuple[Line, list[list[str]]]]:
    text = ""
    for line in lines:
        text += line.text.removesuffix("\\")
        if not line.text.endswith("\\"):
            if fields := _fields(text):
                yield line, fields
            text = ""


def _fields(text: str) -> list[list[str]]:
    return [tokens for field in _FIELD.findall(text) if (tokens := _TOKEN.findall(field))]


def _any(verdicts: list[bool | None]) -> bool | None:
    return True if True in verdicts else None if None in verdicts else False


def _connects(kind: str, client: Client) -> bool | None:
    if (kind == "local") != (client.address is None):
        return False
    if kind in ("hostssl", "hostnossl"):
        return None if client.is_encrypted is None else client.is_encrypted == (kind == "hostssl")
    return kind != "hostgssenc" or None


def _names_database(token: str, client: Client) -> bool | None:
    if token.startswith("@"):
        return None
    if client.database is None or token == "replication":
        return client.database is None and token == "replication"
    keywords = {"all": True, "sameuser": client.database == client.user, "samerole": client.database in client.roles}
    return keywords.get(token.replace("samegroup", "samerole"), _names(token, client.database))


def _names_user(token: str, client: Client) -> bool | None:
    if token.startswith("+"):
        return token[1:].strip('"') in (client.user, *client.roles)
    return token == "all" or _names(token, client.user)


def _names(token: str, name: str) -> bool | None:
    return None if token.lstrip('"').startswith(("/", "@")) else token.replace('"', "") == name


def _is_address(text: str) -> bool:
    return re.fullmatch(r"[\d.]+|[\da-fA-F:]*:[\da-fA-F:]*", text) is not None


def _holds(network: str, address: str | None) -> bool | None:
    if network == "all":
        return True
    try:
        return ipaddress.ip_address(address or "") in ipaddress.ip_network(network, strict=False)
    except ValueError:  # a host's name, samehost or samenet
        return None


def _usable(method: str, client: Client) -> str:
    lacks = {"scram-sha-256": ("md5", "none"), "md5": ("none",), "password": ("none",)}
    return REJECT if client.password in lacks.get(method, ()) else method
