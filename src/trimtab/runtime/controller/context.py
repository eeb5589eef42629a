"""What a reconcile function is given."""

import functools
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeVar

import structlog

from trimtab.errors import TrimtabError
from trimtab.kube import objects
from trimtab.kube.client import Client, Query
from trimtab.kube.discovery import Discovery
from trimtab.kube.errors import ApiError, KubeError
from trimtab.kube.kinds import EVENT, POD, Kind
from trimtab.kube.objects import Key, Object
from trimtab.runtime import marks
from trimtab.runtime.apply.converge import Children
from trimtab.runtime.cache.informer import Cache
from trimtab.runtime.cache.references import ANY_NAME, References, Topic
from trimtab.runtime.settings import Settings
from trimtab.runtime.status.events import Recorder

log = structlog.get_logger()

T = TypeVar("T")


class ElsewhereError(TrimtabError):
    """An object refers to a namespace that the administrator has not opened to others."""


@dataclass(frozen=True, slots=True)
class Services:
    """What all passes of one controller share."""

    client: Client
    settings: Settings
    recorder: Recorder
    references: References[Key]
    kind: Kind
    event_parent: Kind | None
    child_caches: dict[Kind, Cache]
    observed_caches: Mapping[Kind, Cache]
    read_caches: Mapping[Kind, Cache]
    own: Callable[[Kind], Awaitable[bool]]
    discovery: Discovery
    shared: dict[Callable[[Settings], Any], Any]


class Context:
    """One pass over one object. Reads stay in the object's namespace, and whatever is read wakes it on a change."""

    def __init__(self, services: Services, obj: Object) -> None:
        self._services = services
        self.obj = obj
        self.now = datetime.now(UTC)
        self.client = services.client
        self.settings = services.settings
        self.discovery = services.discovery
        self.topics: set[Topic] = set()
        self.written: set[tuple[Key, str]] = set()  # the versions that its own writes have made
        self._reported: set[str] = set()

    @property
    def children(self) -> Children:
        return Children(
            self.client,
            self._services.kind,
            self.obj,
            self._services.child_caches,
            self.report,
            self.read,
            self.written,
        )

    def shared(self, make: Callable[[Settings], T]) -> T:
        """One value for all passes, made on first use. If it has a `close`, that is awaited as the operator stops.

        It dies with the process, so it may save work but must hold nothing that is needed to be right.
        """
        if make not in self._services.shared:
            self._services.shared[make] = make(self.settings)
        made: T = self._services.shared[make]
        return made

    def waker(self) -> Callable[[], None]:
        """For work that goes on beside the passes. It asks for another pass over this object."""
        return functools.partial(self._services.references.wake, Key.of(self.obj))

    def serves(self, kind: Kind) -> bool:
        """Whether the cluster has one of the controller's optional kinds. Raises KubeError if its API is down."""
        cache = {**self._services.child_caches, **self._services.observed_caches}[kind]
        if cache.doubt:
            raise KubeError(cache.doubt)
        return cache.is_served

    async def own(self, kind: Kind) -> bool:
        """Make it a kind of the controller's children, as if declared. False if the cluster does not serve it."""
        try:
            return await self._services.own(kind)
        except ApiError as error:
            if error.code != 404:
                raise
            return False

    def attached(self, kind: Kind) -> list[Object]:
        """The objects of one of the controller's attached kinds that point to this object."""
        return self._services.observed_caches[kind].marked_for(self.obj)

    def pods(self) -> list[Object]:
        """The pods of templates that were marked for this object. The controller must observe pods."""
        return self._services.observed_caches[POD].marked_for(self.obj)

    async def read(
        self,
        kind: Kind,
        name: str,
        *,
        metadata_only: bool = False,
        namespace: str | None = None,
        is_vouched_for: bool = False,
    ) -> Object | None:
        """Raises ElsewhereError for another namespace, unless the administrator allows it.

        `is_vouched_for`: a cluster-scoped object names it, which only an administrator can write.
        """
        namespace = namespace if namespace and is_vouched_for else self._allowed(namespace)
        await self._subscribe(kind, namespace, name)
        if cache := self._services.read_caches.get(kind):
            return cache.get(Key(namespace if kind.namespaced else "", name))
        return await self.client.get(kind, namespace, name, metadata_only=metadata_only)

    async def select(
        self, kind: Kind, selector: Object, *, namespace: str | None = None, metadata_only: bool = False
    ) -> list[Object]:
        namespace, labels = self._allowed(namespace), selector.get("matchLabels") or {}
        # Every match has each of the labels, so one is enough to listen for. Where there is a choice, the rarest.
        label = marks.INSTANCE if marks.INSTANCE in labels else next(iter(labels), None)
        await self._subscribe(kind, namespace, f"{label}={labels[label]}" if label else ANY_NAME)
        if not selector and (cache := self._services.read_caches.get(kind)):
            return cache.within(namespace if kind.namespaced else "")
        query = Query(kind, namespace, labels=objects.label_selector(selector), metadata_only=metadata_only)
        return await self.client.select(query)

    async def patch(self, change: Object | list[Object]) -> None:
        """Patch the object itself, outside its status, unless it has changed since the pass began."""
        kind, version = self._services.kind, self.obj["metadata"]["resourceVersion"]
        if isinstance(change, list):
            guard = {"op": "replace", "path": "/metadata/resourceVersion", "value": version}
            self.obj = await self.client.patch(kind, self.obj, [guard, *change])
        else:
            self.obj = await self.client.patch_if_unchanged(kind, self.obj, change)

    async def follow_all(self, kind: Kind) -> None:
        await self._subscribe(kind, objects.namespace(self.obj), ANY_NAME)

    async def follow_warnings(self, about: Object) -> None:
        await self._subscribe(EVENT, objects.namespace(about), objects.name(about))

    def report(self, reason: str, message: str, *, warning: bool = False) -> None:
        """Log something that happened, and record it as an Event. Once in a pass is enough."""
        if message in self._reported:
            return
        self._reported.add(message)
        (log.warning if warning else log.info)(message, reason=reason)
        parent_kind = self._services.event_parent
        self._services.recorder.record(self.obj, reason, message, warning=warning, parent_kind=parent_kind)

    def _allowed(self, namespace: str | None) -> str:
        own = objects.namespace(self.obj)
        if namespace and namespace != own and not self.settings.allows(namespace):
            raise ElsewhereError(f"it is in another namespace; run the operator with --allow-namespace {namespace}")
        return namespace or own

    async def _subscribe(self, kind: Kind, namespace: str, name: str) -> None:
        topic = Topic(kind, Key(namespace if kind.namespaced else "", name))
        self.topics.add(topic)
        await self._services.references.subscribe(Key.of(self.obj), topic)
