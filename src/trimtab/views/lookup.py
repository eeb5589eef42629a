"""Finding the objects that a user names, and their children."""

import contextlib
import difflib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from trimtab import features
from trimtab.errors import TrimtabError, UsageError
from trimtab.health import examiner, rollout
from trimtab.kube import objects
from trimtab.kube.client import Client, Query
from trimtab.kube.discovery import Discovery
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import DEPLOYMENT, POD, SECRET, Kind
from trimtab.kube.objects import Key, Object, dig
from trimtab.runtime import marks
from trimtab.runtime.apply import converge
from trimtab.runtime.feature import Resource

OUR_KINDS = tuple(resource.kind for resource in features.RESOURCES if resource.status)
TREE_KINDS = (*OUR_KINDS, *rollout.KINDS)
EXAMINED_KINDS = (*OUR_KINDS, *examiner.KINDS)  # `why` and `logs` take ordinary workloads and pods too
# A failure in the past says nothing of what runs now, so objects of these kinds show only when the user names them.
HISTORY_KINDS = frozenset(
    r.kind for feature in features.ALL for r in (*feature.resources, *feature.uses) if r.is_history
)
_FEW_WORKLOADS = 10


class MissingError(TrimtabError):
    """There is no such object."""


class NotInstalledError(TrimtabError):
    def __init__(self, kind: Kind) -> None:
        super().__init__(f"the CRD {kind.resource} is not installed. Run `trimtab install`")


@dataclass(frozen=True, slots=True)
class Reader:
    """Reads in one namespace as a controller's context does, for code that the two share."""

    client: Client
    namespace: str

    async def read(self, kind: Kind, name: str, *, metadata_only: bool = False) -> Object | None:
        return await self.client.get(kind, self.namespace, name, metadata_only=metadata_only)

    async def select(self, kind: Kind, selector: Object, *, metadata_only: bool = False) -> list[Object]:
        return await self.client.select(
            Query(kind, self.namespace, objects.label_selector(selector), metadata_only=metadata_only)
        )


def parse(target: str, kinds: Sequence[Kind]) -> tuple[list[Kind], str]:
    """Split `KIND/NAME`. The name is empty if there is none. Two API groups can have a kind of one name."""
    word, _, name = target.partition("/")
    if named := {kind.name for kind in kinds if kind.answers_to(word)}:
        return [kind for kind in kinds if kind.answers_to(word) or (kind.name in named and "." not in word)], name
    spellings = [name for kind in kinds for name in (kind.name.lower(), *kind.short_names)]
    if near := difflib.get_close_matches(word.lower(), spellings, n=1, cutoff=0.8):
        raise UsageError(f"{word!r} is not a kind that this command knows. Did you mean {near[0]}?")
    if not name:
        shortest = min((kind.short_names[0] for kind in kinds if kind.short_names), key=len, default=spellings[0])
        example = "deployment" if kinds[0] == DEPLOYMENT else shortest
        raise UsageError(f"{word!r} is not a kind. Write KIND/NAME, such as {example}/{word}")
    known = ", ".join(dict.fromkeys(kind.name.lower() for kind in kinds))
    raise UsageError(f"{word!r} is not a kind that this command knows. Write KIND/NAME with one of: {known}")


async def named(client: Client, target: str, kinds: Sequence[Kind], namespace: str) -> tuple[Kind, Object]:
    found, name = parse(target, kinds)
    if not name:
        raise UsageError(f"name one object, as in {target.rstrip('/')}/NAME")
    return await one(client, found, namespace, name)


async def one(client: Client, kinds: Sequence[Kind], namespace: str, name: str) -> tuple[Kind, Object]:
    for kind in kinds:
        if obj := await client.get(kind, namespace, name):
            return kind, obj
    await every(client, kind, namespace, limit_to=name)  # a missing CRD answers 404 too, and needs another fix
    raise MissingError(f"there is no {kind.name}/{name} in the namespace {namespace}. Check the name, or pass -n")


async def every(client: Client, kind: Kind, namespace: str | None, *, limit_to: str = "") -> list[Object]:
    try:
        return await client.select(Query(kind, namespace, fields=limit_to and f"metadata.name={limit_to}"))
    except ApiError as error:
        if error.code == 404:
            raise NotInstalledError(kind) from error
        raise


async def visible(client: Client, kind: Kind, namespace: str) -> list[Object]:
    """Oldest first. A cluster need not have the kind, and another operator's objects need not be ours to read."""
    try:
        with contextlib.suppress(NotInstalledError):
            return sorted(await every(client, kind, namespace), key=objects.age)
    except ApiError as error:
        if error.code != 403:
            raise
    return []


class ChildIndex:
    """What Trimtab has made. Each kind is listed once; one that is absent or forbidden counts as empty."""

    def __init__(self, client: Client, namespace: str | None) -> None:
        self._client = client
        self._namespace = namespace
        self._discovery = Discovery(client)
        self.pods = PodIndex(client)
        self._listed: dict[Kind, dict[Key, list[Object]]] = {}

    async def marked_for(self, owner: Object, kind: Kind) -> list[Object]:
        if kind not in self._listed:
            self._listed[kind] = defaultdict(list)
            for obj in await self._list(kind):
                marked = Key(objects.namespace(obj), objects.annotations(obj).get(marks.OWNER, ""))
                self._listed[kind][marked].append(obj)
        return self._listed[kind][Key(objects.namespace(owner), objects.title(owner))]

    async def children(self, owner: Object) -> list[Object]:
        """All but its history, and the Secrets that a controller keeps for itself."""
        kinds = [kind for kind in child_kinds(owner) if kind != SECRET and kind not in HISTORY_KINDS]
        for each in dig(owner, "status", "memberKinds", default=()):
            kinds += filter(None, [await self._discovery.kind(each["apiVersion"], each["kind"])])
        return [obj for kind in kinds for obj in await self.marked_for(owner, kind) if converge.belongs(obj, owner)]

    async def _list(self, kind: Kind) -> list[Object]:
        try:
            return await self._client.select(
                Query(kind, self._namespace, marks.MANAGED_SELECTOR, metadata_only=kind == SECRET)
            )
        except ApiError as error:
            if error.code not in (403, 404):
                raise
            return []


class PodIndex:
    """The API server goes through all of a namespace's pods for each selector. Past a few, they are listed once."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._asked: Counter[str] = Counter()
        self._by_label: dict[str, dict[tuple[str, str], list[Object]]] = {}

    async def of(self, workload: Object) -> list[Object]:
        namespace, selector = objects.namespace(workload), workload["spec"]["selector"]
        self._asked[namespace] += 1
        if self._asked[namespace] <= _FEW_WORKLOADS or not selector.get("matchLabels"):
            return await Reader(self._client, namespace).select(POD, selector)
        if namespace not in self._by_label:
            self._by_label[namespace] = defaultdict(list)
            for pod in await self._client.select(Query(POD, namespace)):
                for label in objects.labels(pod).items():
                    self._by_label[namespace][label].append(pod)
        candidates = min((self._by_label[namespace][label] for label in selector["matchLabels"].items()), key=len)
        return [pod for pod in candidates if objects.matches(pod, selector)]


def is_ours(obj: Object) -> bool:
    return any(objects.is_of(obj, kind) for kind in OUR_KINDS)


def is_history(obj: Object) -> bool:
    return any(objects.is_of(obj, kind) for kind in HISTORY_KINDS)


def resource_of(obj: Object) -> Resource | None:
    return next((r for r in features.RESOURCES if r.kind.name == obj["kind"] and r.serves(obj["apiVersion"])), None)


def child_kinds(owner: Object) -> tuple[Kind, ...]:
    controllers = (controller for feature in features.ALL for controller in feature.controllers)
    return next((controller.owns for controller in controllers if objects.is_of(owner, controller.kind)), ())
