"""The one store for the content of revisions. It uses Secrets, since files and specs can hold passwords.

A content is named by its hash, so it is stored once however many revisions have it, and it never changes. One that
does not fit a Secret is cut into parts.
"""

import base64
import hashlib
import itertools
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from trimtab import waiting
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, names
from trimtab.runtime.apply.converge import Children

CONTENT = marks.PREFIX + "content"  # label: the id of the content of which a Secret holds a part

_PART_BYTES = 900 * 1024
_STRAY_AFTER = timedelta(days=1)
_MAX_BYTES = 64 * 2**20


def id_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


@dataclass(frozen=True, slots=True)
class Store:
    """One workload's contents. They are found by its name, so a backup that is restored has them too."""

    client: Client
    namespace: str
    kind: str
    name: str

    def name_for(self, suffix: str) -> str:
        """For any object that belongs to the workload's history."""
        suffix = f"-{self.kind.lower()}-{suffix}"
        return names.shortened(self.name, names.MAX_NAME - len(suffix)) + suffix

    def secrets(self, content: bytes) -> list[Object]:
        """The manifests that hold it."""
        packed, content_id = zlib.compress(content), id_of(content)
        return [
            {
                "apiVersion": SECRET.api_version,
                "kind": SECRET.name,
                "metadata": {"name": self._part_name(content_id, index), "labels": {CONTENT: content_id}},
                "type": "trimtab.dev/revision",
                "data": {"content": base64.b64encode(packed[start : start + _PART_BYTES]).decode()},
            }
            for index, start in enumerate(range(0, len(packed), _PART_BYTES))
        ]

    async def put(self, children: Children, content: bytes) -> str:
        """Returns its id. The caller's controller must own Secrets."""
        await children.apply(await waiting.in_thread(self.secrets, content))
        return id_of(content)

    async def get(self, content_id: str, children: Children | None = None) -> bytes | None:
        """None if a part is gone, or is not what we wrote. With `children`, their cache saves the requests."""
        content, unpacker = b"", zlib.decompressobj()
        for index in itertools.count():
            name = self._part_name(content_id, index)
            part = (children and children.get(SECRET, name)) or await self.client.get(SECRET, self.namespace, name)
            if part is None:
                return None
            try:
                content += unpacker.decompress(base64.b64decode(dig(part, "data", "content", default="")), _MAX_BYTES)
            except zlib.error:
                return None
            if unpacker.eof or len(content) >= _MAX_BYTES:
                break
        return content if id_of(content) == content_id else None

    def _part_name(self, content_id: str, index: int) -> str:
        return self.name_for(f"{content_id}-{index}" if index else content_id)


def content_in(secret: Object) -> str | None:
    return objects.labels(secret).get(CONTENT)


async def keep_only(children: Children, kept: Collection[str]) -> None:
    """Delete the owner's other contents. A restored one gets time for the history that names it to arrive."""
    for secret in children.caches[SECRET].marked_for(children.owner):
        age = datetime.now(UTC) - objects.parse_time(secret["metadata"]["creationTimestamp"])
        is_ours = objects.is_controlled_by(secret, children.owner) or (
            not objects.controller(secret) and age > _STRAY_AFTER
        )
        if content_in(secret) in kept and not objects.controller(secret):
            await children.claim(secret)
        elif content_in(secret) not in (None, *kept) and is_ours:
            await children.delete(secret)
