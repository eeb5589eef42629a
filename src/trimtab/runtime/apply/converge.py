"""Making an owner's children match their manifests: check ownership, apply what differs, prune the rest."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass

from trimtab.kube import objects
from trimtab.kube.client import Client, Query
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Key, Object, dig
from trimtab.runtime import fieldsets, marks, names, status
from trimtab.runtime.cache.informer import Cache
from trimtab.runtime.failures import OutdatedError, StepError, step
from trimtab.runtime.telemetry import metrics

# No object has this version, so an apply that states it creates, or fails with 409. It can never overwrite.
_ONLY_IF_ABSENT = {"resourceVersion": "1"}


def fingerprinted(manifest: Object) -> Object:
    """The manifest with a hash of itself, which shows a change even where the change only removes a field."""
    notes = objects.annotations(manifest) | {marks.APPLIED: names.digest(manifest)}
    return _with_metadata(manifest, annotations=notes)


def is_in_place(manifest: Object, live: Object) -> bool:
    """Whether applying the fingerprinted manifest would change nothing."""
    return _was_applied(manifest, live) and fieldsets.still_own(live, manifest)


def as_child(manifest: Object, owner: Object) -> Object:
    """The manifest as it is applied. A child always lands in its owner's namespace."""
    metadata = marks.marked(manifest["metadata"], owner) | {"namespace": objects.namespace(owner)}
    if not marks.is_set(manifest, marks.KEEP):
        metadata["ownerReferences"] = [_controller_reference(owner)]
    return fingerprinted(manifest | {"metadata": metadata})


def is_inherited(child: Object) -> bool:
    """Whether the child is still as another operator made it."""
    return marks.APPLIED not in objects.annotations(child)


def belongs(child: Object, owner: Object) -> bool:
    if objects.controller(child):
        return objects.is_controlled_by(child, owner)
    # Ours without a reference: kept for its data, or orphaned by an earlier owner of this name.
    return objects.annotations(child).get(marks.OWNER) == objects.title(owner)


@dataclass(frozen=True, slots=True)
class Children:
    """One owner's children, for the length of one pass. Methods that write raise StepError or OutdatedError."""

    client: Client
    owner_kind: Kind
    owner: Object
    caches: Mapping[Kind, Cache]
    report: Callable[[str, str], None]  # an Event's reason and message
    read: Callable[[Kind, str], Awaitable[Object | None]]  # a live read that wakes the owner on a change
    written: set[tuple[Key, str]]

    def get(self, kind: Kind, name: str) -> Object | None:
        child = self.caches[kind].get(Key(objects.namespace(self.owner), name))
        return child if child and belongs(child, self.owner) else None

    def all(self) -> list[Object]:
        return [c for cache in self.caches.values() for c in cache.marked_for(self.owner) if belongs(c, self.owner)]

    async def apply(self, manifests: Iterable[Object]) -> list[Object]:
        """Apply, in order, the manifests that differ, and return all the live objects."""
        applied = []
        for manifest in manifests:
            with step(f"cannot apply the {manifest['kind'].lower()}"):
                applied.append(await self._apply(self._kind_of(manifest), as_child(manifest, self.owner)))
        return applied

    async def prune(
        self,
        wanted: Iterable[Object],
        spare: Callable[[Object], bool] = lambda child: False,
        *,
        unowned_too: bool = False,
    ) -> None:
        """Delete the children that are neither wanted nor spared. Those marked to keep stay, unless `unowned_too`."""
        kept: dict[tuple[str, str], set[str]] = {}
        for each in wanted:
            kept.setdefault((objects.group(each), each["kind"]), set()).add(objects.name(each))
        others = [
            child
            for kind, cache in self.caches.items()
            for child in cache.marked_for(self.owner, but=kept.get((kind.group, kind.name), ()))
        ]
        for child in others:
            is_ours_to_delete = unowned_too or objects.is_controlled_by(child, self.owner)
            if is_ours_to_delete and belongs(child, self.owner) and not spare(child):
                await self.delete(child)

    async def delete(self, child: Object) -> None:
        with step(f"cannot gc the {child['kind'].lower()}"):
            if not objects.is_terminating(child) and await self.client.delete(self._kind_of(child), child):
                self.report(f"{child['kind']} deleted", f"deleted {objects.title(child)}")

    async def release(self, child: Object) -> None:
        """Take the owner's reference off, so that the child outlives it."""
        owners = child["metadata"].get("ownerReferences", [])
        others = [ref for ref in owners if ref["uid"] != objects.uid(self.owner)]
        if others != owners:
            await self.client.patch_if_unchanged(self._kind_of(child), child, {"metadata": {"ownerReferences": others}})

    async def claim(self, child: Object) -> Object:
        """Become the owner of an object that has none, as after a restore."""
        others = child["metadata"].get("ownerReferences", [])
        metadata = marks.marked({}, self.owner) | {"ownerReferences": [_controller_reference(self.owner), *others]}
        with step(f"cannot take over the {child['kind'].lower()}"):
            await self.confirm_owner()
            return self._remember(
                await self.client.patch_if_unchanged(self._kind_of(child), child, {"metadata": metadata})
            )

    async def replace(self, manifest: Object, live: Object | None) -> Object:
        """Write a child that holds state. It fails unless the child is still `live`, whatever the cache shows."""
        version = {key: live["metadata"][key] for key in ("uid", "resourceVersion")} if live else _ONLY_IF_ABSENT
        with step(f"cannot apply the {manifest['kind'].lower()}"):
            if live is None:
                await self.confirm_owner()
            return await self._send(self._kind_of(manifest), _with_metadata(as_child(manifest, self.owner), **version))

    async def write_status(self, child: Object, new: Object) -> None:
        """For a child that has no controller of its own."""
        self._remember(await status.write(self.client, self._kind_of(child), child, new))

    async def adopt(self, kind: Kind, name: str, *, controlled_by: Object | None = None) -> None:
        """Take over an object that another operator made for the owner, or for one of its children."""
        with step(f"cannot take over the {kind.name.lower()}"):
            live = await self.client.get(kind, objects.namespace(self.owner), name)
            if live and objects.is_controlled_by(live, controlled_by or self.owner):
                await self._adopt(kind, live)

    async def confirm_owner(self, *, is_unchanged: bool = False) -> None:
        """Ask the server whether the owner is still there, before a write that would outlast it."""
        owner = await self.client.get(self.owner_kind, *Key.of(self.owner), metadata_only=True)
        if owner is None or objects.uid(owner) != objects.uid(self.owner) or objects.is_terminating(owner):
            raise OutdatedError
        if is_unchanged and owner["metadata"]["resourceVersion"] != self.owner["metadata"]["resourceVersion"]:
            raise OutdatedError

    async def _apply(self, kind: Kind, manifest: Object) -> Object:
        live = self.caches[kind].get(Key.of(manifest))
        if live is None:
            return await self._create(kind, manifest)
        if not belongs(live, self.owner):
            return await self._meet(kind, manifest)
        if objects.is_terminating(live):
            raise _busy(live, "is being deleted, and will be made again once it is gone")
        intact = is_in_place(manifest, live)
        if intact and not status.is_reconcile_requested(self.owner):
            return live
        if objects.controller(manifest) and not objects.controller(live):
            await self.confirm_owner()

        applied = await self._update(kind, manifest, live)
        if not intact and applied["metadata"]["resourceVersion"] != live["metadata"]["resourceVersion"]:
            verb = "repaired" if _was_applied(manifest, live) else "updated"
            metrics.REPAIRS.labels(kind.name).inc(verb == "repaired")
            self.report(f"{kind.name} {verb}", f"{verb} {objects.title(manifest)}")
        return applied

    async def _create(self, kind: Kind, manifest: Object) -> Object:
        if dig(self.owner, "status", "observedGeneration", default=-1) > 0:
            await self.confirm_owner()  # the child may be gone because its owner is going
        try:
            created = await self._send(kind, _with_metadata(manifest, **_ONLY_IF_ABSENT))
        except ApiError as error:
            if error.code != 409:
                raise
            return await self._meet(kind, manifest)
        if status.is_current(self.owner) and self.caches[kind].was_just_deleted(Key.of(manifest)):
            metrics.REPAIRS.labels(kind.name).inc()
        self.report(f"{kind.name} created", f"created {objects.title(manifest)}")
        return created

    async def _update(self, kind: Kind, manifest: Object, live: Object) -> Object:
        # With the version, a write that arrives late, as a paused leader's does, cannot bring back an old spec.
        guarded = _with_metadata(manifest, uid=objects.uid(live), resourceVersion=live["metadata"]["resourceVersion"])
        try:
            return await self._send(kind, guarded)
        except ApiError as error:
            if error.code == 422 and "metadata.uid" in error.fields:
                raise OutdatedError from error
            # If the server once took this very manifest, what it refuses now is somebody's edit.
            if error.code != 422 or not _was_applied(manifest, live):
                raise
            whole = await self.client.get(kind, *Key.of(live))
            managers = whole and fieldsets.reclaimed(whole, error.fields)
            if not whole or not managers:
                raise
        whole = await self.client.patch_if_unchanged(kind, whole, {"metadata": {"managedFields": managers}})
        return await self._send(kind, _with_metadata(guarded, resourceVersion=whole["metadata"]["resourceVersion"]))

    async def _meet(self, kind: Kind, manifest: Object) -> Object:
        """Deal with an object that holds the child's name and that the cache does not show as ours."""
        live = await self.read(kind, objects.name(manifest))
        if live is None:
            raise OutdatedError
        if not belongs(live, self.owner):
            # It may hang on a sibling that is yet to be taken over.
            if await self._adopt_strays():
                raise OutdatedError
            raise conflict(live, self.owner)
        await self._adopt(kind, live)
        await self._adopt_strays()
        raise OutdatedError  # what is rendered can depend on the live children

    async def _adopt_strays(self) -> bool:
        """Find the owner's children that lack our label, which the caches cannot see. True if there were any."""
        found = False
        for kind in [kind for kind, cache in self.caches.items() if cache.is_served]:
            query = Query(kind, objects.namespace(self.owner), labels=f"!{marks.MANAGED}", metadata_only=True)
            for stray in await self.client.select(query):
                if objects.is_controlled_by(stray, self.owner) and not objects.is_terminating(stray):
                    await self._adopt(kind, stray)
                    found = True
        return found

    async def _adopt(self, kind: Kind, live: Object) -> None:
        metadata = marks.marked({}, self.owner)
        if metadata["labels"].items() <= objects.labels(live).items():
            return  # the cache is only late
        await self.confirm_owner()
        if (previous := objects.controller(live)) and is_inherited(live):
            others = [ref for ref in live["metadata"]["ownerReferences"] if ref is not previous]
            metadata["ownerReferences"] = [_controller_reference(self.owner), *others]
            metadata["managedFields"] = fieldsets.inherited(live, previous["uid"])
        self.caches[kind].remember(await self.client.patch_if_unchanged(kind, live, {"metadata": metadata}))
        self.report(f"{kind.name} adopted", f"took over {objects.title(live)}")

    async def _send(self, kind: Kind, manifest: Object) -> Object:
        return self._remember(await self.client.apply(kind, manifest))

    def _remember(self, written: Object) -> Object:
        self.caches[self._kind_of(written)].remember(written)
        self.written.add((Key.of(written), written["metadata"]["resourceVersion"]))
        return written

    def _kind_of(self, obj: Object) -> Kind:
        return next(kind for kind in self.caches if objects.is_of(obj, kind))


def conflict(live: Object, owner: Object) -> StepError:
    ref = objects.controller(live)
    holder = f"{ref['kind']}/{ref['name']}" if ref else "somebody else"
    if holder == objects.title(owner):
        return _busy(live, f"belongs to an earlier {holder}, and Kubernetes has yet to delete it")
    holder = objects.annotations(live).get(marks.OWNER, holder)
    cause = f"{objects.title(live)} exists and belongs to {holder}. Use another name, or delete it if it is unwanted"
    return StepError(f"cannot apply the {live['kind'].lower()}", cause, reason="Conflict", stalled=True, retry=False)


def _busy(live: Object, why: str) -> StepError:
    name, cause = f"cannot apply the {live['kind'].lower()}", f"{objects.title(live)} {why}"
    return StepError(name, cause, reason="AwaitingDeletion", stalled=False, retry=False)


def _was_applied(manifest: Object, live: Object) -> bool:
    return objects.annotations(live).get(marks.APPLIED) == objects.annotations(manifest)[marks.APPLIED]


def _controller_reference(owner: Object) -> Object:
    return objects.reference(owner) | {"controller": True, "blockOwnerDeletion": True}


def _with_metadata(obj: Object, **fields: object) -> Object:
    return obj | {"metadata": obj["metadata"] | fields}
