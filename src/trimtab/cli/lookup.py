"""Finding the objects that a user names, and their children."""

from collections import defaultdict
from collections.abc import Sequence

from trimtab import features
from trimtab.errors import TrimtabError, UsageError
from trimtab.kube import objects
from trimtab.kube.client import Client, Query
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Key, Object
from trimtab.runtime import marks

OUR_KINDS = tuple(resource.kind for resource in features.RESOURCES)


def parse(target: str, kinds: Sequence[Kind]) -> tuple[Kind, str]:
    """Split `KIND/NAME`. The name is empty if there is none."""
    word, _, name = target.partition("/")
    for kind in kinds:
        if kind.answers_to(word):
            return kind, name
    known = ", ".join(f"{kind.name.lower()} ({', '.join(kind.short_names)})" for kind in kinds)
    raise UsageError(f"{word!r} is not a kind that this command knows. Write KIND/NAME with one of: {known}")


async def one(client: Client, kind: Kind, namespace: str, name: str) -> Object:
    if obj := await client.get(kind, namespace, name):
        return obj
    await every(client, kind, namespace, limit_to=name)  # a missing CRD answers 404 too, and needs another fix
    raise TrimtabError(f"there is no {kind.name}/{name} in the namespace {namespace}. Check the name, or pass -n")


async def every(client: Client, kind: Kind, namespace: str | None, *, limit_to: str = "") -> list[Object]:
    try:
        return await client.select(Query(kind, namespace, fields=limit_to and f"metadata.name={limit_to}"))
    except ApiError as error:
        if error.code == 404:
            raise TrimtabError(f"the CRD {kind.resource} is not installed. Run `trimtab install`") from error
        raise


async def marked(client: Client, kinds: Sequence[Kind], namespace: str | None) -> dict[Key, list[Object]]:
    """What Trimtab has made, by namespace and owner's title. Kinds that the user may not list are left out."""
    found: dict[Key, list[Object]] = defaultdict(list)
    for kind in kinds:
        try:
            listed = await client.select(Query(kind, namespace, marks.MANAGED_SELECTOR))
        except ApiError as error:
            if error.code != 403:
                raise
            continue
        for obj in listed:
            found[Key(objects.namespace(obj), objects.annotations(obj).get(marks.OWNER, ""))].append(obj)
    return found


def child_kinds(kind: Kind) -> tuple[Kind, ...]:
    return next(c.owns for feature in features.ALL for c in feature.controllers if c.kind == kind)
