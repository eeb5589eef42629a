"""The Secrets that a workload's pods read. Only digests leave this module: a Secret is never copied or stored."""

from trimtab.changes.reader import Reader
from trimtab.health import secrets
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, SECRET, Kind
from trimtab.kube.objects import Object
from trimtab.runtime import names

Digests = dict[str, str]  # by `Kind/name/key`, with * as the key for the whole object
Watched = tuple[Kind, secrets.Use]


def used_by(workload: Object) -> list[Watched]:
    return [(SECRET, use) for use in dict.fromkeys(secrets.uses(workload["spec"]["template"]))]


async def digests(reader: Reader, workload: Object, watched: list[Watched]) -> Digests:
    """A required one that is missing is left out: it may be in the middle of a replacement."""
    salt = objects.Key.of(workload)
    found: Digests = {}
    read = {(kind, name): await reader.read(kind, name) for kind, name in {(k, use.name) for k, use in watched}}
    for kind, use in watched:
        if (obj := read[kind, use.name]) or use.is_optional:
            data = (obj or {}).get("data", {}) | ((obj or {}).get("binaryData", {}) if kind == CONFIG_MAP else {})
            parts = {key: data.get(key) for key in use.keys} or {"*": data}
            found |= {f"{kind.name}/{use.name}/{key}": names.digest([salt, part]) for key, part in parts.items()}
    return found


def differing(old: Digests, new: Digests) -> tuple[str, ...]:
    """As `Kind/name`. One that only either has comes or goes with the pod template, and is no edit."""
    return titles({key: new[key] for key in old.keys() & new.keys() if old[key] != new[key]})


def within(title: str, found: Digests) -> Digests:
    return {key: digest for key, digest in found.items() if key.rpartition("/")[0] == title}


def titles(found: Digests) -> tuple[str, ...]:
    return tuple(sorted({key.rpartition("/")[0] for key in found}))
