"""What must not be forgotten about an object's revisions. It lives in a Secret, since a backup keeps no status.

The Secret's name has the object's UID. So after a restore the saved one can arrive at any time: its name is never
taken by one that the operator has made meanwhile.
"""

import base64
import contextlib
from dataclasses import dataclass

import msgspec

from trimtab.changes.history.store import Store, id_of
from trimtab.changes.specs.attempts import Attempts
from trimtab.changes.specs.revisions import Contents, Revision, Revisions, encoded
from trimtab.kube import objects
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object, dig
from trimtab.runtime.apply import converge
from trimtab.runtime.controller.context import Context
from trimtab.runtime.crd.models import Model
from trimtab.runtime.failures import OutdatedError

TYPE = "trimtab.dev/history"


class Record(Model):
    revisions: Revisions = msgspec.field(default_factory=Revisions)
    contents: dict[str, Contents] = msgspec.field(default_factory=dict)  # of the Ready revisions and the latest
    attempts: Attempts = ()

    @property
    def content_ids(self) -> set[str]:
        return {content_id for contents in self.contents.values() for content_id in contents.ids}


@dataclass(frozen=True, slots=True)
class Archive:
    """One object's record, and the contents that it names."""

    context: Context

    @property
    def store(self) -> Store:
        obj = self.context.obj
        return Store(self.context.client, objects.namespace(obj), obj["kind"], objects.name(obj))

    def read(self) -> Record | None:
        """Of its own and those that a restore has brought, the one that knows most."""

        def rank(found: tuple[Object, Record]) -> tuple[bool, int, bool]:
            secret, record = found
            latest = record.attempts[0].number if record.attempts else 0
            return bool(record.revisions.ready), latest, objects.name(secret) == self._name

        readable = [(secret, record) for secret in self._secrets() if (record := decoded(secret))]
        return max(readable, key=rank)[1] if readable else None

    async def write(self, record: Record, *, instead_of: Record | None) -> None:
        """If it differs. It fails unless the Secret is as the cache shows it."""
        children, secrets = self.context.children, self._secrets()
        if self.read() != instead_of:
            raise OutdatedError
        live = next((secret for secret in secrets if objects.name(secret) == self._name), None)
        if live is None or decoded(live) != record or not objects.controller(live):
            data = {"record": base64.b64encode(msgspec.json.encode(record, order="sorted")).decode()}
            head = {"apiVersion": SECRET.api_version, "kind": SECRET.name, "metadata": {"name": self._name}}
            await children.replace(head | {"type": TYPE, "data": data}, live)
        for restored in (secret for secret in secrets if secret is not live):
            await children.delete(restored)

    async def put(self, revision: Revision) -> None:
        children = self.context.children
        for content in map(encoded, (revision.spec, *revision.files.values())):
            if await self.store.get(id_of(content), children) is None:
                await self.store.put(children, content)

    async def ready(self, record: Record) -> dict[str, Revision]:
        """The Ready revisions that the store still has, newest first."""
        found = {each.id: await self._get(record.contents[each.id]) for each in record.revisions.ready}
        return {name: revision for name, revision in found.items() if revision}

    async def _get(self, contents: Contents) -> Revision | None:
        """None if any of it is gone, or has been altered."""
        found = {content_id: await self.content(content_id) for content_id in sorted(contents.ids)}
        whole = {content_id: content for content_id, content in found.items() if content is not None}
        if len(whole) < len(found):
            return None
        return Revision(whole[contents.spec], {name: whole[each] for name, each in contents.files.items()})

    async def content(self, content_id: str) -> Object | None:
        found = await self.store.get(content_id, self.context.children)
        return None if found is None else msgspec.json.decode(found, type=Object)

    @property
    def _name(self) -> str:
        return self.store.name_for(objects.uid(self.context.obj))

    def _secrets(self) -> list[Object]:
        owner = self.context.obj
        marked = self.context.children.caches[SECRET].marked_for(owner)
        return [secret for secret in marked if secret.get("type") == TYPE and converge.belongs(secret, owner)]


def decoded(secret: Object) -> Record | None:
    """None if somebody has altered it."""
    with contextlib.suppress(msgspec.DecodeError):
        record = msgspec.json.decode(base64.b64decode(dig(secret, "data", "record", default="")), type=Record)
        named = {each.id for each in record.revisions.ready} | {each.id for each in record.attempts[:1]}
        if named <= record.contents.keys():
            return record
    return None
