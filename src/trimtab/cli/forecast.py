"""Following a change from the objects that a user writes to all that it reaches, with nothing written.

`validate`, `render`, `diff` and `apply` share this. With a cluster, each write is a dry run; without, it is assumed.
"""

import contextlib
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field

from trimtab import features
from trimtab.cli import as_kubectl
from trimtab.cli.redaction import Redactor
from trimtab.errors import TrimtabError
from trimtab.kube import kinds, objects
from trimtab.kube.client import Client, Query
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Key, Object, dig
from trimtab.reconfigure.api import CONSTRAINT
from trimtab.runtime import applying, converge, marks, models
from trimtab.runtime.failures import InvalidError, StepError
from trimtab.runtime.feature import Resource
from trimtab.runtime.preview import Preview, Rehearsal
from trimtab.runtime.settings import DEV_IMAGE, Settings
from trimtab.runtime.stage import Place, Stage, place_of
from trimtab.workloads import allowance

_CORE = [kind for kind in vars(kinds).values() if isinstance(kind, Kind)]


@dataclass(slots=True, eq=False)
class Change:
    kind: Kind
    before: Object | None
    after: Object | None  # None if it is deleted
    manifest: Object | None = None  # what its owner applies
    children: list["Change"] = field(default_factory=list)
    preview: Preview = field(default_factory=Preview)
    error: TrimtabError | None = None  # why it cannot be carried out
    is_given: bool = False

    @property
    def obj(self) -> Object:
        return self.after or self.before or {}

    @property
    def differs(self) -> bool:
        return not (self.before and self.after) or applying.content(self.before) != applying.content(self.after)

    def walk(self) -> Iterator["Change"]:
        yield self
        for child in self.children:
            yield from child.walk()


class Forecast:
    def __init__(self, cluster: Client | None, dev_image: str | None = None) -> None:
        built_ins = [pair for feature in features.ALL for pair in feature.built_ins()] if cluster is None else []
        self._stage = Stage(cluster, [*(resource.kind for resource in features.RESOURCES), *_CORE, *allowance.USUAL])
        # The operator's flags are not known here. Previews remark on what needs one.
        anything = frozenset("*")
        self._settings = Settings(
            other_namespaces=anything, other_kinds=anything, host_paths=True, dev_image=dev_image or DEV_IMAGE
        )
        self._unvisited: list[Change] = []
        self._known: dict[Place, Change] = {}
        self.roots: list[Change] = []
        for kind, manifest in built_ins:
            self._stage.put(_assumed(kind, manifest), is_changed=False)

    async def give(self, manifest: Object, namespace: str) -> Change:
        """Raises TrimtabError if the API server would not take it."""
        cluster = self._stage.cluster
        kind, manifest = await as_kubectl.placed(self._stage.discovery, manifest, namespace)
        before = await self._stage.stored(kind, objects.namespace(manifest), manifest["metadata"].get("name", ""))
        after = None
        with self._unless_its_namespace_is_new(manifest):
            after = await as_kubectl.dry_run(cluster, kind, manifest, before) if cluster else None
        self.roots.append(self._record(Change(kind, before, after or _assumed(kind, manifest), is_given=True)))
        return self.roots[-1]

    async def unfold(self) -> None:
        """Preview what is given, what that makes, and what reads any of it."""
        while True:
            for resource in features.RESOURCES:
                for change in [each for each in self._unvisited if _resource(each.obj) is resource]:
                    self._unvisited.remove(change)
                    await self._visit(resource, change)
                for reader in await self._possible_readers(resource):
                    await self._visit(resource, Change(resource.kind, reader, reader), only_if_reached=True)
            if not self._unvisited:
                return

    async def redactor(self) -> Redactor:
        """For all that has been unfolded."""
        changes = [change for root in self.roots for change in root.walk()]
        seen = [obj for change in changes for obj in (change.before, change.after) if obj]
        constraints = [obj for obj in seen if objects.is_of(obj, CONSTRAINT)]
        with _unless_forbidden():
            constraints += await self._stage.all_stored(Query(CONSTRAINT, None))
        names = {name for obj in constraints for name in dig(obj, "spec", "secretParameters", default=())}
        return Redactor(seen, self._stage.secrets, names)

    def _record(self, change: Change) -> Change:
        self._known[place_of(change.obj)] = change
        if change.after:
            self._stage.put(change.after, is_changed=change.differs)
            self._unvisited += [change] if _resource(change.after) else []
        return change

    async def _possible_readers(self, resource: Resource) -> list[Object]:
        followed = {(kind.group, kind.name) for kind in resource.follows}
        namespaces = {key.namespace or None for *what, key in self._stage.changed if tuple(what) in followed}
        found: dict[Place, Object] = {}
        for namespace in namespaces:
            with _unless_forbidden():
                found |= {place_of(obj): obj for obj in await self._stage.all_stored(Query(resource.kind, namespace))}
        return [obj for at, obj in found.items() if at not in self._known and not objects.is_terminating(obj)]

    async def _visit(self, resource: Resource, change: Change, *, only_if_reached: bool = False) -> None:
        context = Rehearsal(self._stage, self._settings, resource.kind, change.obj)
        try:
            change.preview = await _previewed(resource, context)
        except (InvalidError, StepError) as error:
            change.error = error
        if only_if_reached:
            if not context.has_read_a_change:
                return
            self._known[place_of(change.obj)] = change
            self.roots.append(change)
        if marks.is_set(change.obj, marks.SUSPEND) and not context.is_offline:
            change.preview = Preview(remarks=["it is suspended, so nothing follows until it is resumed"])
        if change.preview.status:
            foreseen = dig(change.obj, "status", default={}) | change.preview.status
            self._stage.put(change.obj | {"status": foreseen}, is_changed=False)
        await self._make_children(context, change)

    async def _make_children(self, context: Rehearsal, owner: Change) -> None:
        preview = owner.preview
        for manifest in preview.manifests:
            owner.children.append(self._record(await self._applied(manifest, owner.obj)))
        for obj, patch in preview.patches:
            owner.children.append(await self._patched(obj, patch))
        stays = {objects.identity(child.obj) for child in owner.children}
        for child in context.children.all():
            if objects.identity(child) not in stays and preview.removes(child):
                owner.children.append(await self._deleted(child))

    async def _applied(self, manifest: Object, owner: Object) -> Change:
        is_here = manifest["metadata"].get("namespace", objects.namespace(owner)) == objects.namespace(owner)
        child = converge.as_child(manifest, owner) if is_here else converge.fingerprinted(manifest)
        kind, cluster = await self._kind_of(child), self._stage.cluster
        before = await self._stage.stored(kind, *Key.of(child))
        change = Change(kind, before, _assumed(kind, child), child)
        if before and is_here and not converge.belongs(before, owner):
            change.after, change.error = before, converge.conflict(before, owner) if kind != kinds.CLAIM else None
        elif before and converge.is_in_place(child, before):
            change.after = before
        elif cluster:
            try:
                with self._unless_its_namespace_is_new(child):
                    change.after = await cluster.apply(kind, child, dry_run=True)
            except ApiError as error:
                # An application leaves out the fields that a member's kind lacks.
                change.error = None if "not declared in schema" in str(error) else error
        return change

    async def _patched(self, obj: Object, patch: Object) -> Change:
        """It may be given too. Then the user's write comes first, and this one shows what the operator adds."""
        change = Change(await self._kind_of(obj), obj, _merged(obj, patch))
        if (given := self._known.get(place_of(obj))) is None and patch:
            change.before = await self._stage.stored(change.kind, *Key.of(obj))
            change.after = _merged(change.before or obj, patch)
            return self._record(change)
        if given and change.after:
            self._stage.put(change.after, is_changed=change.differs)
        return change

    async def _deleted(self, obj: Object) -> Change:
        """With what Kubernetes collects after it."""
        change = self._record(Change(await self._kind_of(obj), obj, None))
        if resource := _resource(obj):
            context = Rehearsal(self._stage, self._settings, resource.kind, obj)
            await _load(resource, context)
            collected = [child for child in context.children.all() if objects.is_controlled_by(child, obj)]
            change.children = [await self._deleted(child) for child in collected]
        return change

    async def _kind_of(self, obj: Object) -> Kind:
        return await as_kubectl.kind_of(self._stage.discovery, obj)

    @contextlib.contextmanager
    def _unless_its_namespace_is_new(self, obj: Object) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            if error.code != 404 or ("", kinds.NAMESPACE.name, Key("", objects.namespace(obj))) not in self._known:
                raise


def _resource(obj: Object) -> Resource | None:
    return next((r for r in features.RESOURCES if r.kind.name == obj["kind"] and r.serves(obj["apiVersion"])), None)


async def _previewed(resource: Resource, context: Rehearsal) -> Preview:
    if resource.preview is None:
        models.decode(context.obj.get("spec", {}), resource.spec, "spec")
        return Preview()
    await _load(resource, context)
    return await resource.preview(context)


async def _load(resource: Resource, context: Rehearsal) -> None:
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
    return as_kubectl.with_data_encoded(stored)


def _merged(obj: Object, patch: Object) -> Object:
    merged = dict(obj)
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merged(dig(obj, key, default={}), value) if isinstance(value, dict) else value
    return merged
