"""The content of revisions. Each is kept in a Secret, since files and overrides can hold passwords."""

import base64
import gzip

import msgspec

from trimtab.health import rollback
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object, dig
from trimtab.reconfigure.changes import Change
from trimtab.reconfigure.overrides import Override
from trimtab.reconfigure.target import Files
from trimtab.runtime import packing

_KEY = "snapshot.json.gz"


class Snapshot(msgspec.Struct, frozen=True, omit_defaults=True):
    """A stored format: fields may only be added, with defaults."""

    config_maps: tuple[str, ...]
    base: Files  # as their owner last wrote them
    files: Files  # with the overrides
    overrides: tuple[Override, ...] = ()
    before: Files = {}  # what the ConfigMaps held when the change began, and hold again after a rollback
    changes: tuple[Change, ...] = ()  # for the pods
    edits: tuple[Override, ...] = ()  # what a request adds to the spec's overrides, once it has succeeded
    replaces: bool = False  # it replaces them instead


def secret_name(configuration: Object, number: int) -> str:
    return rollback.secret_name(configuration, str(number))


def secret(configuration: Object, number: int, snapshot: Snapshot) -> Object:
    packed = gzip.compress(msgspec.json.encode(snapshot, order="deterministic"), mtime=0)
    return {
        "apiVersion": SECRET.api_version,
        "kind": SECRET.name,
        "metadata": {"name": secret_name(configuration, number)},
        "type": "trimtab.dev/revision",
        "data": {_KEY: base64.b64encode(packed).decode()},
    }


async def load(client: Client, configuration: Object, number: int) -> Snapshot | None:
    """None if the Secret is gone, or is not what we wrote."""
    name = secret_name(configuration, number)
    stored = await client.get(SECRET, objects.namespace(configuration), name) if number else None
    if stored is None or not objects.is_controlled_by(stored, configuration):
        return None
    try:
        return packing.unpack(dig(stored, "data", _KEY, default=""), Snapshot)
    except packing.DamagedError:
        return None
