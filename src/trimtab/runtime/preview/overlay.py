"""A cluster as it would be once some objects were written. Nothing ever is."""

from collections.abc import Iterable
from typing import Any

from trimtab.kube import objects
from trimtab.kube.client import Client, Query
from trimtab.kube.discovery import Discovery
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Key, Object

Place = tuple[str, str, Key]  # API group, kind and key


def place(kind: Kind, namespace: str | None, name: str) -> Place:
    return kind.group, kind.name, Key(namespace if namespace and kind.namespaced else "", name)


def place_of(obj: Object) -> Place:
    return objects.group(obj), obj["kind"], Key.of(obj)


class Overlay(Client):
    """Reads see the staged objects in place of the stored ones. With no `cluster`, they see nothing else."""

    def __init__(self, cluster: Client | None, known_kinds: Iterable[Kind] = ()) -> None:
        if cluster:
            super().__init__(cluster.transport)
        self.cluster = cluster
        self.discovery = Discovery(cluster) if cluster else _Assumed(self, known_kinds)
        self.staged: dict[Place, Object] = {}
        self.changed: set[Place] = set()
        self.secrets: set[str] = set()  # values that a preview may have put where nothing marks them as secret
        self._listed: dict[Query, list[Object]] = {}

    def put(self, obj: Object, *, is_changed: bool) -> None:
        self.staged[place_of(obj)] = obj
        if is_changed:
            self.changed.add(place_of(obj))

    async def get(self, kind: Kind, namespace: str | None, name: str, *, metadata_only: bool = False) -> Object | None:
        staged = self.staged.get(place(kind, namespace, name))
        return staged or await self.stored(kind, namespace, name, metadata_only=metadata_only)

    async def stored(
        self, kind: Kind, namespace: str | None, name: str, *, metadata_only: bool = False
    ) -> Object | None:
        return await self.cluster.get(kind, namespace, name, metadata_only=metadata_only) if self.cluster else None

    async def select(self, query: Query) -> list[Object]:
        """A stored object is taken to match still. One that is new is matched only by `key=value` terms."""
        found = {place_of(obj): self.staged.get(place_of(obj), obj) for obj in await self.all_stored(query)}
        terms = dict(term.split("=", 1) for term in query.labels.split(",") if "=" in term)
        for at, obj in self.staged.items():
            is_within = at[:2] == (query.kind.group, query.kind.name) and query.namespace in (None, at[2].namespace)
            if is_within and terms.items() <= objects.labels(obj).items():
                found.setdefault(at, obj)
        return list(found.values())

    async def all_stored(self, query: Query) -> list[Object]:
        if self.cluster and query not in self._listed:
            try:
                self._listed[query] = await self.cluster.select(query)
            except ApiError as error:
                if error.code != 404:
                    raise
        return self._listed.setdefault(query, [])

    async def request(self, method: str, path: str, *, params: dict[str, str] | None = None, **options: Any) -> bytes:
        assert method == "GET" or (params or {}).get("dryRun"), "a preview must not write"
        if self.cluster is None:
            raise ApiError(404, {"message": "there is no cluster to ask"})
        return await self.cluster.request(method, path, params=params, **options)


class _Assumed(Discovery):
    """With no cluster, any kind is taken to be served, and to be namespaced unless it is known not to be."""

    def __init__(self, client: Client, known: Iterable[Kind]) -> None:
        super().__init__(client)
        self._known = list(known)

    async def kind(self, api_version: str, name: str) -> Kind:
        group = api_version.rpartition("/")[0]
        like = next((kind for kind in self._known if (kind.group, kind.name) == (group, name)), None)
        return Kind(api_version, name, like.plural if like else f"{name.lower()}s", (), not like or like.namespaced)

    async def resource(self, name: str, version: str = "") -> Kind | None:
        return next((kind for kind in self._known if kind.resource == name), None)
