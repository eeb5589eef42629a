"""Finding the objects that a user names, and their children."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from trimtab import features
from trimtab.errors import TrimtabError, UsageError
from trimtab.kube import objects
from trimtab.kube.client import Client, Query
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Key, Object
from trimtab.runtime import marks

OUR_KINDS = tuple(resource.kind for resource in features.RESOURCES)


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

    async def select(self, kind: Kind, selector: Object) -> list[Object]:
        return await self.client.select(Query(kind, self.namespace, objects.label_selector(selector)))


def parse(target: str, kinds: Sequence[Kind]) -> tuple[list[Kind], str]:
    """Split `KIND/NAME`. The name is empty if there is none. Two API groups can have a kind of one name."""
    word, _, name = target.partition("/")
    if named := {kind.name for kind in kinds if kind.answers_to(word)}:
        return [kind for kind in kinds if kind.answers_to(word) or (kind.name in named and "." not in word)], name
    known = ", ".join(dict.fromkeys(kind.name.lower() for kind in kinds))
    raise UsageError(f"{word!r} is not a kind that this command knows. Write KIND/NAME with one of: {known}")


async def one(client: Client, kinds: Sequence[Kind], namespace: str, name: str) -> tuple[Kind, Object]:
    for kind in kinds:
        if obj := await client.get(kind, namespace, name):
            return kind, obj
    await every(client, kind, namespace, limit_to=name)  # a missing CRD answers 404 too, and needs another fix
    raise TrimtabError(f"there is no {kind.name}/{name} in the namespace {namespace}. Check the name, or pass -n")


async def every(client: Client, kind: Kind, namespace: str | None, *, limit_to: str = "") -> list[Object]:
    try:
        return await client.select(Query(kind, namespace, fields=limit_to and f"metadata.name={limit_to}"))
    except ApiError as error:
        if error.code == 404:
            raise NotInstalledError(kind) from error
        raise


async def marked(client: Client, kinds: Sequence[Kind], namespace: str | None) -> dict[Key, list[Object]]:
    """What Trimtab has made, by namespace and owner's title. Kinds that are absent or forbidden are left out."""
    found: dict[Key, list[Object]] = defaultdict(list)
    for kind in kinds:
        try:
            listed = await client.select(Query(kind, namespace, marks.MANAGED_SELECTOR))
        except ApiError as error:
            if error.code not in (403, 404):
                raise
            continue
        for obj in listed:
            found[Key(objects.namespace(obj), objects.annotations(obj).get(marks.OWNER, ""))].append(obj)
    return found


def child_kinds(kind: Kind) -> tuple[Kind, ...]:
    return next(c.owns for feature in features.ALL for c in feature.controllers if c.kind == kind)
