"""What a kind's preview is given, and what it answers."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from trimtab.kube import objects
from trimtab.kube.client import Query
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object
from trimtab.runtime import marks
from trimtab.runtime.apply.converge import Children
from trimtab.runtime.cache.informer import Cache
from trimtab.runtime.cache.references import ANY_NAME, References, Topic
from trimtab.runtime.controller.context import Context, Services
from trimtab.runtime.preview.overlay import Overlay, place_of
from trimtab.runtime.settings import Settings
from trimtab.runtime.status.events import Recorder


@dataclass(frozen=True, slots=True)
class Cost:
    """Also a part of the format of `diff -o json`."""

    type: Literal["reload", "restart", "scale", "delete", "step"]
    message: str
    pods: int = 0


@dataclass(frozen=True, slots=True)
class Preview:
    manifests: list[Object] = field(default_factory=list)
    """The children that it applies."""
    patches: list[tuple[Object, Object]] = field(default_factory=list)
    """Objects that others write too, each with a merge patch."""
    removes: Callable[[Object], bool] = lambda child: False
    """Whether a child that is in neither list goes."""
    status: Object = field(default_factory=dict)
    """What other objects will find in its status."""
    costs: list[Cost] = field(default_factory=list)
    """Those that the children's differences do not show."""
    remarks: list[str] = field(default_factory=list)
    """What the change waits for, or what cannot be foreseen."""
    unsupported: tuple[str, ...] = ()
    findings: tuple[tuple[str, str], ...] = ()
    """Mistakes that do not stop it from being applied, each with the path of its field."""


class PreviewContext(Context):
    """A controller's context on an overlay, so that a preview can call the controller's own code."""

    def __init__(self, overlay: Overlay, settings: Settings, kind: Kind, obj: Object) -> None:
        self.overlay = overlay
        self._children: dict[Kind, Cache] = {}
        self._attached: dict[Kind, Cache] = {}
        services = Services(
            client=overlay,
            settings=settings,
            recorder=Recorder(overlay),
            references=References(overlay, None, lambda key: None),
            kind=kind,
            event_parent=None,
            child_caches=self._children,
            observed_caches=self._attached,
            read_caches={},
            own=self._own,
            discovery=overlay.discovery,
            shared={},
        )
        super().__init__(services, obj)

    async def load(self, owns: Iterable[Kind], attached: Mapping[Kind, Callable[[Object], str | None]]) -> None:
        for kind in owns:
            await self._own(kind)
        for kind, target_of in attached.items():
            self._attached[kind] = cache = Cache(Query(kind, objects.namespace(self.obj)))
            cache.owner_of = target_of
            for obj in await self.overlay.select(cache.query):
                cache.remember_anyway(obj)
            stored = await self.overlay.all_stored(cache.query)
            so_far = [obj for obj in stored if target_of(obj) == objects.title(self.obj)]
            for obj in (*cache.marked_for(self.obj), *so_far):  # one that points elsewhere from now on is a change too
                await self._subscribe(kind, objects.namespace(obj), objects.name(obj))

    @property
    def is_offline(self) -> bool:
        return self.overlay.cluster is None

    @property
    def children(self) -> Children:
        return _Unadopted(self.client, self._services.kind, self.obj, self._children, self.report, self.read, set())

    @property
    def has_read_a_change(self) -> bool:
        return any(self._is_changed(topic) for topic in self.topics)

    def is_changed(self, obj: Object) -> bool:
        return place_of(obj) in self.overlay.changed

    async def before(self) -> "PreviewContext | None":
        """The same object, with nothing staged. None if it is new."""
        kind = self._services.kind
        stored = await self.overlay.stored(kind, objects.namespace(self.obj), objects.name(self.obj))
        return PreviewContext(Overlay(self.overlay.cluster), self.settings, kind, stored) if stored else None

    def report(self, reason: str, message: str, *, warning: bool = False) -> None:
        """Nothing has happened."""

    async def _own(self, kind: Kind) -> bool:
        if kind not in self._children:
            self._children[kind] = cache = Cache(Query(kind, objects.namespace(self.obj), marks.MANAGED_SELECTOR))
            cache.is_served = await self.discovery.kind(kind.api_version, kind.name) is not None
            for child in await self.overlay.all_stored(cache.query) if cache.is_served else ():
                if objects.annotations(child).get(marks.OWNER) == objects.title(self.obj):
                    cache.remember_anyway(child)
        return self._children[kind].is_served

    async def _subscribe(self, kind: Kind, namespace: str, name: str) -> None:
        self.topics.add(Topic(kind, objects.Key(namespace if kind.namespaced else "", name)))

    def _is_changed(self, topic: Topic) -> bool:
        return any(
            (group, kind, key.namespace) == (topic.kind.group, topic.kind.name, topic.key.namespace)
            and topic.key.name in (key.name, ANY_NAME)
            for group, kind, key in self.overlay.changed
        )


@dataclass(frozen=True, slots=True)
class _Unadopted(Children):
    async def adopt(self, kind: Kind, name: str, *, controlled_by: Object | None = None) -> None:
        """That would be a write."""
