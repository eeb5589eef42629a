"""The values that a pod has from Secrets, to take them out of what it prints."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from trimtab.errors import TrimtabError
from trimtab.kube import objects, references
from trimtab.kube.client import Client
from trimtab.kube.errors import KubeError
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object, dig
from trimtab.redaction import Redactor


class UnknownError(TrimtabError):
    """We cannot tell which values the pod has, so nothing that it has printed may be shown."""


class Use(NamedTuple):
    name: str
    keys: frozenset[str]  # empty for all
    is_optional: bool


async def redactor(client: Client, pod: Object, started: datetime | None = None) -> Redactor:
    """For the output of a container that `started` then. Raises UnknownError."""
    found = Redactor()
    for variable in (each for container in _containers(pod) for each in container.get("env", ())):
        if found.is_secret(variable["name"]):
            found.hide_passwords(variable.get("value", ""))
    read: dict[str, Object | None] = {}
    for use in dict.fromkeys(uses(pod)):
        if use.name not in read:
            read[use.name] = await _read(client, objects.namespace(pod), use.name)
        if (secret := read[use.name]) is None:
            if use.is_optional:
                continue
            raise UnknownError(f"the Secret {use.name} is gone")
        if started and _written_at(secret, use.keys) > started:
            raise UnknownError(f"the Secret {use.name} has changed since the container started")
        data = secret.get("data", {})
        found.hide_secret({"data": {key: data[key] for key in data if key in use.keys or not use.keys}})
    return found


def uses(pod: Object) -> Iterator[Use]:
    """Those of all its containers, since one can hand a value to the next through a volume."""
    for ref in references.to(SECRET, pod.get("spec", {})):
        keys = frozenset(item["key"] for item in ([ref] if "key" in ref else ref.get("items", ())))
        yield Use(ref.get("secretName") or ref.get("name", ""), keys, bool(ref.get("optional")))


def _containers(pod: Object) -> list[Object]:
    return [each for field in ("initContainers", "containers") for each in dig(pod, "spec", field, default=())]


async def _read(client: Client, namespace: str, name: str) -> Object | None:
    try:
        return await client.get(SECRET, namespace, name)
    except KubeError:
        raise UnknownError(f"the Secret {name} cannot be read") from None


def _written_at(secret: Object, keys: frozenset[str]) -> datetime:
    """The latest moment at which these values may have changed, by the API server's record of who wrote what."""
    stamps = [secret["metadata"]["creationTimestamp"]]
    for entry in secret["metadata"].get("managedFields", ()):
        fields = {name for part in ("f:data", "f:stringData") for name in dig(entry, "fieldsV1", part, default=())}
        if "time" in entry and (any(f"f:{key}" in fields for key in keys) if keys else fields):
            stamps.append(entry["time"])
    return max(map(objects.parse_time, stamps))
