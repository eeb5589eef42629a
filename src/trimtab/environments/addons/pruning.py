"""A job's record of the objects that it has applied, kept in the target cluster in kubectl-tmplt's format."""

from collections.abc import Iterator

import msgspec

from trimtab.environments.addons.failures import at, is_invalid
from trimtab.environments.addons.jobs import Apply, Job
from trimtab.environments.addons.target import Identity, Target
from trimtab.environments.errors import RunError
from trimtab.environments.transcript import Transcript
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import CONFIG_MAP, NAMESPACE
from trimtab.kube.objects import Object, dig

Listing = dict[Identity, str]  # with each object's version, in the order of applying

_KEY = "deployed"


class _Gvk(msgspec.Struct):
    group: str = ""
    version: str = ""
    kind: str = ""


class _Entry(msgspec.Struct, rename={"gvk": "GVK", "namespace": "Namespace", "name": "Name"}):
    gvk: _Gvk
    namespace: str = ""
    name: str = ""


def encode(listing: Listing) -> str:
    entries = [_Entry(_Gvk(key.group, version, key.kind), key.namespace, key.name) for key, version in listing.items()]
    return msgspec.json.encode(entries).decode()


def decode(text: str) -> Listing:
    try:
        entries = msgspec.json.decode(text, type=list[_Entry] | None) or []
    except msgspec.DecodeError as error:
        raise RunError(f"its key {_KEY} is not a list of objects ({error}); repair it, or delete it") from None
    return {Identity(e.gvk.group, e.gvk.kind, e.namespace, e.name): e.gvk.version for e in entries}


class Store:
    """An object is listed before it is applied and until it is deleted, so a crash loses none.

    For a job with no `prune.store`, the list is kept nowhere.
    """

    def __init__(self, job: Job, target: Target) -> None:
        self._job, self._target, self._spec = job, target, job.file.prune.store
        self._title = f"prune.store {self._spec.namespace}/{self._spec.name}"
        self._listed: Listing = {}
        self._applied: Listing = {}
        self._has_namespace = False

    @classmethod
    async def of(cls, job: Job, target: Target) -> "Store":
        store = cls(job, target)
        with at(f"{job.name}: {store._title}"):
            live = await target.client.get(CONFIG_MAP, store._spec.namespace, store._spec.name)
            store._listed = decode(dig(live, "data", _KEY) or "[]")
        return store

    async def apply(self, manifest: Object, transcript: Transcript) -> None:
        kind, manifest = await self._target.placed(manifest)
        key, before = Identity.of(manifest), self._listed
        if key not in before:
            with at(self._title):
                await self._save(before | {key: kind.version})
        with at(f"cannot apply {key}"):
            try:
                transcript.note(f"{key} {await self._target.apply(kind, manifest)}")
            except ApiError as error:
                if key not in before and (error.code < 500 or is_invalid(error)):
                    await self._save(before)  # we have not touched it, and it may be somebody else's
                raise
        self._applied[key] = kind.version

    async def prune(self, transcript: Transcript) -> None:
        """Call it once all jobs have run."""
        spared: Listing = {}
        for key, version in reversed(self._listed.items()):
            with at(f"{self._job.name}: cannot prune {key}"):
                if key not in self._applied and not await self._release(key, transcript):
                    spared = {key: version} | spared
        with at(f"{self._job.name}: {self._title}"):
            await self._save(spared | self._applied)

    async def _release(self, key: Identity, transcript: Transcript) -> bool:
        """Delete the object unless a job still needs it. False if it has to stay on the list."""
        target = self._target
        kind = await target.discovery.in_group(key.group, key.kind)
        live = kind and await target.client.get(kind, key.namespace or target.namespace, key.name)
        if not kind or not live or target.has_applied(live):
            return True
        holds_store = kind == NAMESPACE and key.name == self._spec.namespace
        if needed := self._title if holds_store else target.applied_within(live):
            transcript.note(f"warning: {key} is not pruned, because {needed} would go with it")
            return False
        if await target.delete(kind, live):
            transcript.say(f"{key} pruned")
        return True

    async def _save(self, listing: Listing) -> None:
        if self._spec.name:
            await self._make_namespace()
            data = {key: str(value) for key, value in self._spec.x.items()} | {_KEY: encode(listing)}
            metadata = {"namespace": self._spec.namespace, "name": self._spec.name}
            await self._target.write(
                CONFIG_MAP, {"apiVersion": "v1", "kind": CONFIG_MAP.name, "metadata": metadata, "data": data}
            )
        self._listed = listing

    async def _make_namespace(self) -> None:
        """A job may keep its store in a namespace that it makes itself, and the store is needed first."""
        name = self._spec.namespace
        if not self._has_namespace and not await self._target.client.get(NAMESPACE, None, name):
            bare = {"apiVersion": "v1", "kind": NAMESPACE.name, "metadata": {"name": name}}
            own = next((m for m in self._manifests() if Identity.of(m) == Identity.of(bare)), bare)
            await self._target.apply(NAMESPACE, own)
        self._has_namespace = True

    def _manifests(self) -> Iterator[Object]:
        for step in self._job.steps:
            if isinstance(step.work, Apply):
                yield from step.work.manifests
