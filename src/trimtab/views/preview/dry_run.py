"""Following a change from the objects that a user writes to all that it reaches, with nothing written."""

import contextlib
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import filterfalse

from trimtab import features
from trimtab.errors import TrimtabError
from trimtab.kube import kinds, objects
from trimtab.kube.client import Client, Query
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Key, Object, dig
from trimtab.kubeblocks.api import CONSTRAINT
from trimtab.redaction.objects import ObjectRedactor
from trimtab.runtime import marks
from trimtab.runtime.apply import applying, converge
from trimtab.runtime.crd import models
from trimtab.runtime.failures import InvalidError, StepError
from trimtab.runtime.feature import Resource
from trimtab.runtime.preview import Preview, PreviewContext
from trimtab.runtime.preview.overlay import Overlay, Place, place_of
from trimtab.runtime.settings import Settings
from trimtab.views import lookup
from trimtab.views.inputs.problems import Input
from trimtab.views.preview import kubectl
from trimtab.workflows.settings import DEV_IMAGE, WorkflowSettings
from trimtab.workloads import allowance
from trimtab.workloads.settings import WorkloadSettings

_CORE = [kind for kind in vars(kinds).values() if isinstance(kind, Kind)]


@dataclass(slots=True, eq=False)
class Operation:
    """What would happen to one object, and what follows from that."""

    kind: Kind
    before: Object | None
    after: Object | None  # None if it is deleted
    manifest: Object | None = None  # what the user or its owner applies
    children: list["Operation"] = field(default_factory=list)
    preview: Preview = field(default_factory=Preview)
    error: TrimtabError | None = None  # why it cannot be carried out
    source: Input | None = None  # None unless the user gave it

    @property
    def obj(self) -> Object:
        return self.after or self.before or {}

    @property
    def differs(self) -> bool:
        return not (self.before and self.after) or applying.content(self.before) != applying.content(self.after)

    @property
    def is_refused(self) -> bool:
        """As opposed to a wait for something that may come."""
        if isinstance(self.error, StepError):
            return self.error.stalled and self.error.is_own_fault
        return self.error is not None

    def walk(self) -> Iterator["Operation"]:
        yield self
        for child in self.children:
            yield from child.walk()


class DryRun:
    """With a cluster, the API server tries each write. With none, each is assumed to succeed."""

    def __init__(self, cluster: Client | None, dev_image: str | None = None) -> None:
        built_ins = [pair for feature in features.ALL for pair in feature.built_ins()] if cluster is None else []
        self._overlay = Overlay(
            cluster, [*(resource.kind for resource in features.RESOURCES), *_CORE, *allowance.USUAL]
        )
        # The operator's flags are not known here. Previews remark on what needs one.
        anything = frozenset("*")
        self._settings = Settings(
            other_namespaces=anything,
            features=(
                WorkloadSettings(other_kinds=anything, host_paths=True),
                WorkflowSettings(dev_image or DEV_IMAGE),
            ),
        )
        self._unvisited: list[Operation] = []
        self._known: dict[Place, Operation] = {}
        self.roots: list[Operation] = []
        for kind, manifest in built_ins:
            self._overlay.put(_assumed(kind, manifest), is_changed=False)

    @property
    def given(self) -> dict[Input, Operation]:
        """The roots that the user writes, in the order of writing. The other roots only read what has changed."""
        return {root.source: root for root in self.roots if root.source}

    async def give(self, source: Input, namespace: str) -> None:
        """Raises TrimtabError if the API server would not take it."""
        cluster = self._overlay.cluster
        # A saved status describes a cluster, so with none it does not count.
        stated = {key: value for key, value in source.obj.items() if cluster or key != "status"}
        kind, manifest = await kubectl.placed(self._overlay.discovery, stated, namespace)
        before = await self._overlay.stored(kind, objects.namespace(manifest), manifest["metadata"].get("name", ""))
        after = None
        with self._unless_its_namespace_is_new(manifest):
            after = await kubectl.dry_run(cluster, kind, manifest, before) if cluster else None
        self.roots.append(
            self._record(Operation(kind, before, after or _assumed(kind, manifest), manifest, source=source))
        )

    async def unfold(self) -> None:
        """Preview what is given, what that makes, and what reads any of it."""
        while True:
            for resource in features.RESOURCES:
                for operation in [each for each in self._unvisited if lookup.resource_of(each.obj) is resource]:
                    self._unvisited.remove(operation)
                    await self._visit(resource, operation)
                for reader in await self._possible_readers(resource):
                    await self._visit(resource, Operation(resource.kind, reader, reader), only_if_reached=True)
            if not self._unvisited:
                return

    async def foresee(self, reader: Object) -> Operation | None:
        """What one of our objects makes of all that is given, changed or not. None if it reads none of that."""
        if place_of(reader) not in self._known and (resource := lookup.resource_of(reader)):
            self._overlay.changed |= {place_of(root.obj) for root in self.given.values()}
            await self._visit(resource, Operation(resource.kind, reader, reader), only_if_reached=True)
        return self._known.get(place_of(reader))

    async def redactor(self) -> ObjectRedactor:
        """For all that has been unfolded."""
        operations = [operation for root in self.roots for operation in root.walk()]
        seen = [obj for operation in operations for obj in (operation.before, operation.after) if obj]
        constraints = [obj for obj in seen if objects.is_of(obj, CONSTRAINT)]
        with _unless_forbidden():
            constraints += await self._overlay.all_stored(Query(CONSTRAINT, None))
        names = {name for obj in constraints for name in dig(obj, "spec", "secretParameters", default=())}
        return ObjectRedactor(seen, self._overlay.secrets, names)

    def _record(self, operation: Operation) -> Operation:
        self._known[place_of(operation.obj)] = operation
        if operation.after:
            self._overlay.put(operation.after, is_changed=operation.differs)
            self._unvisited += [operation] if lookup.resource_of(operation.after) else []
        return operation

    async def _possible_readers(self, resource: Resource) -> list[Object]:
        if resource.is_history:
            return []
        followed = {(kind.group, kind.name) for kind in resource.follows}
        namespaces = {key.namespace or None for *what, key in self._overlay.changed if tuple(what) in followed}
        found: dict[Place, Object] = {}
        for namespace in namespaces:
            with _unless_forbidden():
                found |= {place_of(obj): obj for obj in await self._overlay.all_stored(Query(resource.kind, namespace))}
        return [obj for at, obj in found.items() if at not in self._known and not objects.is_terminating(obj)]

    async def _visit(self, resource: Resource, operation: Operation, *, only_if_reached: bool = False) -> None:
        context = PreviewContext(self._overlay, self._settings, resource.kind, operation.obj)
        try:
            operation.preview = await _previewed(resource, context)
        except (InvalidError, StepError) as error:
            operation.error = error
        if only_if_reached:
            if not context.has_read_a_change:
                return
            self._known[place_of(operation.obj)] = operation
            self.roots.append(operation)
        if marks.is_set(operation.obj, marks.SUSPEND) and not context.is_offline:
            operation.preview = Preview(remarks=["it is suspended, so nothing follows until it is resumed"])
        if operation.preview.status:
            foreseen = dig(operation.obj, "status", default={}) | operation.preview.status
            self._overlay.put(operation.obj | {"status": foreseen}, is_changed=False)
        await self._make_children(context, operation)

    async def _make_children(self, context: PreviewContext, owner: Operation) -> None:
        preview = owner.preview
        for manifest in filterfalse(lookup.is_history, preview.manifests):
            owner.children.append(self._record(await self._applied(manifest, owner.obj)))
        for obj, patch in preview.patches:
            owner.children.append(await self._patched(obj, patch))
        stays = {objects.identity(child.obj) for child in owner.children}
        for child in _live_children(context):
            if objects.identity(child) not in stays and preview.removes(child):
                owner.children.append(await self._deleted(child))

    async def _applied(self, manifest: Object, owner: Object) -> Operation:
        is_here = manifest["metadata"].get("namespace", objects.namespace(owner)) == objects.namespace(owner)
        child = converge.as_child(manifest, owner) if is_here else converge.fingerprinted(manifest)
        kind, cluster = await self._kind_of(child), self._overlay.cluster
        before = await self._overlay.stored(kind, *Key.of(child))
        operation = Operation(kind, before, _assumed(kind, child), child)
        if before and is_here and not converge.belongs(before, owner):
            operation.after, operation.error = before, converge.conflict(before, owner) if kind != kinds.CLAIM else None
        elif before and converge.is_in_place(child, before):
            operation.after = before
        elif cluster:
            try:
                with self._unless_its_namespace_is_new(child):
                    operation.after = await cluster.apply(kind, child, dry_run=True)
            except ApiError as error:
                # An application leaves out the fields that a member's kind lacks.
                operation.error = None if "not declared in schema" in str(error) else error
        return operation

    async def _patched(self, obj: Object, patch: Object) -> Operation:
        """It may be given too. Then the user's write comes first, and this one shows what the operator adds."""
        operation = Operation(await self._kind_of(obj), obj, _merged(obj, patch))
        if (given := self._known.get(place_of(obj))) is None and patch:
            operation.before = await self._overlay.stored(operation.kind, *Key.of(obj))
            operation.after = _merged(operation.before or obj, patch)
            return self._record(operation)
        if given and operation.after:
            self._overlay.put(operation.after, is_changed=operation.differs)
        return operation

    async def _deleted(self, obj: Object) -> Operation:
        """With what Kubernetes collects after it."""
        operation = self._record(Operation(await self._kind_of(obj), obj, None))
        if resource := lookup.resource_of(obj):
            context = PreviewContext(self._overlay, self._settings, resource.kind, obj)
            await _load(resource, context)
            collected = [child for child in _live_children(context) if objects.is_controlled_by(child, obj)]
            operation.children = [await self._deleted(child) for child in collected]
        return operation

    async def _kind_of(self, obj: Object) -> Kind:
        return await kubectl.kind_of(self._overlay.discovery, obj)

    @contextlib.contextmanager
    def _unless_its_namespace_is_new(self, obj: Object) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            if error.code != 404 or ("", kinds.NAMESPACE.name, Key("", objects.namespace(obj))) not in self._known:
                raise


def _live_children(context: PreviewContext) -> Iterator[Object]:
    """Pruning an object's history, or collecting it with its owner, costs nothing that runs."""
    return filterfalse(lookup.is_history, context.children.all())


async def _previewed(resource: Resource, context: PreviewContext) -> Preview:
    if resource.preview is None:
        models.decode(context.obj.get("spec", {}), resource.spec, "spec")
        return Preview()
    await _load(resource, context)
    return await resource.preview(context)


async def _load(resource: Resource, context: PreviewContext) -> None:
    for controller in (c for feature in features.ALL for c in feature.controllers if c.kind == resource.kind):
        await context.load(controller.owns, controller.attached)


@contextlib.contextmanager
def _unless_forbidden() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.code != 403:
            raise


def _assumed(kind: Kind, manifest: Object) -> Object:
    """As the API server might store it."""
    metadata = manifest["metadata"]
    name = metadata.get("name") or f"{metadata.get('generateName', '')}x"
    # Selectors hold the owner's UID, which only the API server can give. A stand-in keeps the output stable.
    uid = str(uuid.uuid5(uuid.NAMESPACE_URL, kind.path(metadata.get("namespace"), name)))
    filled = {"name": name, "uid": uid, "generation": 1, "creationTimestamp": "2000-01-01T00:00:00Z"}
    stored = manifest | {"metadata": filled | {key: value for key, value in metadata.items() if value}}
    return kubectl.with_data_encoded(stored)


def _merged(obj: Object, patch: Object) -> Object:
    merged = dict(obj)
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merged(dig(obj, key, default={}), value) if isinstance(value, dict) else value
    return merged
