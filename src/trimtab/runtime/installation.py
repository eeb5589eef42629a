"""CustomResourceDefinitions: generating them from the models, installing them and removing them."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass

from trimtab.errors import TrimtabError
from trimtab.kube import objects, watch
from trimtab.kube.client import Client, Query
from trimtab.kube.kinds import CRD, Kind
from trimtab.kube.objects import Object
from trimtab.runtime import marks
from trimtab.runtime.apply import converge
from trimtab.runtime.crd import schema
from trimtab.runtime.feature import Feature, Resource

_NAMED = 5
_OURS = {marks.MANAGED: "true"}
_READY = '.status.conditions[?(@.type=="Ready")]'


def definition(resource: Resource) -> Object:
    kind = resource.kind
    columns = [
        {"name": "Ready", "type": "string", "jsonPath": f"{_READY}.status"},
        {"name": "Reason", "type": "string", "jsonPath": f"{_READY}.reason"},
        *({"name": column.name, "type": column.type, "jsonPath": column.path} for column in resource.columns),
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        {"name": "Message", "type": "string", "jsonPath": f"{_READY}.message", "priority": 1},
    ]
    root: Object = {
        "type": "object",
        "description": resource.description,
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": schema.of(resource.spec),
        },
    }
    version: Object = {
        "name": kind.version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": root},
    }
    if resource.status:
        # kstatus takes an object with no status for one that is up to date.
        root["properties"]["status"] = schema.of(resource.status) | {"default": {"observedGeneration": -1}}
        version["subresources"] = {"status": {}} | ({"scale": resource.scale} if resource.scale else {})
        version["additionalPrinterColumns"] = columns
    names = {
        "kind": kind.name,
        "listKind": f"{kind.name}List",
        "plural": kind.plural,
        "singular": kind.name.lower(),
        "shortNames": list(kind.short_names),
        "categories": [*resource.categories, "trimtab"],
    }
    versions = [version, *(version | {"name": name, "storage": False} for name in resource.also_served)]
    scope = "Namespaced" if kind.namespaced else "Cluster"
    return {
        "apiVersion": CRD.api_version,
        "kind": CRD.name,
        "metadata": {"name": kind.resource, "labels": _OURS},
        "spec": {"group": kind.group, "names": names, "scope": scope, "versions": versions},
    }


async def obstacle(client: Client, feature: Feature) -> str | None:
    """Why the feature cannot run in this cluster, if it cannot."""
    found = await _installed(client, _required_by(feature), metadata_only=True)
    if foreign := _foreign(found):
        return foreign
    if missing := [name for name, live in found.items() if live is None]:
        return f"the CRD {missing[0]} is not installed. Run `trimtab install`"
    return None


async def install(client: Client, features: Iterable[Feature], *, take_over: bool) -> AsyncIterator[str]:
    """Install each feature's CRDs, or none of them, and yield a line about each. A shared one is installed once."""
    done: set[Kind] = set()
    for feature in features:
        resources = [resource for resource in feature.crds if resource.kind not in done]
        found = await _installed(client, resources)
        if not take_over and (foreign := _foreign(found)):
            yield f"{feature.name}: skipped: {foreign}"
            continue
        for resource in resources:
            manifest = converge.fingerprinted(definition(resource))
            verb = await _put(client, CRD, manifest, found[resource.kind.resource])
            yield f"{feature.name}: CRD {resource.kind.resource} {verb}"
        for resource in resources:
            await _established(client, resource.kind.resource)
            done.add(resource.kind)
        for kind, manifest in feature.built_ins():
            yield f"{feature.name}: {kind.name} {objects.name(manifest)} {await _put_built_in(client, kind, manifest)}"


async def uninstall(client: Client, leaving: Sequence[Feature], known: Sequence[Feature]) -> AsyncIterator[str]:
    """Delete the features' CRDs, but for those that another installed feature requires, and yield a line about each."""
    found = await _installed(client, (resource for feature in known for resource in feature.crds), metadata_only=True)
    ours = {name for name, live in found.items() if live and _is_ours(live)}
    removals = plan_removal(leaving, known, ours)
    doomed = [each.resource for each in removals if each.resource.kind.resource in ours and not each.required_by]
    await _refuse_while_in_use(client, doomed)
    for removal in removals:
        name = removal.resource.kind.resource
        if (live := found[name]) is None:
            continue
        if name not in ours:
            yield f"{removal.feature}: CRD {name} skipped: another operator installed it"
        elif removal.required_by:
            yield f"{removal.feature}: CRD {name} kept for {', '.join(removal.required_by)}"
        elif await client.delete(CRD, live):
            yield f"{removal.feature}: CRD {name} deleted"


@dataclass(frozen=True, slots=True)
class Removal:
    feature: str
    resource: Resource
    required_by: tuple[str, ...]  # the features that stay, and keep it from going


def plan_removal(leaving: Sequence[Feature], known: Sequence[Feature], installed: Container[str]) -> list[Removal]:
    """One entry for each CRD of the leaving features. `installed` holds the names of our CRDs in the cluster."""
    shared = {resource.kind for feature in known for resource in feature.uses}

    def is_installed(feature: Feature) -> bool:
        # A shared CRD comes with any feature that uses it, so it says nothing about the one that it belongs to.
        return any(r.kind.resource in installed for r in feature.resources if r.kind not in shared)

    gone = {feature.name for feature in leaving}
    staying = {f.name: {r.kind for r in _required_by(f)} for f in known if f.name not in gone and is_installed(f)}
    removals: dict[Kind, Removal] = {}
    for feature in leaving:
        for resource in feature.crds:
            required_by = tuple(name for name, kinds in staying.items() if resource.kind in kinds)
            removals.setdefault(resource.kind, Removal(feature.name, resource, required_by))
    return list(removals.values())


async def _refuse_while_in_use(client: Client, resources: Iterable[Resource]) -> None:
    """Deleting a CRD deletes its objects, and with them their pods. So users must have none."""
    left = [
        f"{resource.kind.name} {objects.Key.of(obj)}"
        for resource in resources
        for obj in await client.select(Query(resource.kind, metadata_only=True))
        if _is_a_users(resource, obj)
    ]
    if left:
        more = f" and {len(left) - _NAMED} more" if len(left) > _NAMED else ""
        raise TrimtabError(
            f"this would delete {', '.join(left[:_NAMED])}{more}, so nothing was removed. "
            "Delete those first; with `kubectl delete --cascade=orphan`, what they run stays"
        )


def _is_a_users(resource: Resource, obj: Object) -> bool:
    is_built_in = not objects.namespace(obj) and _is_ours(obj)
    is_record = resource.is_history and bool(obj["metadata"].get("ownerReferences"))
    return not (is_built_in or is_record)


def _required_by(feature: Feature) -> Iterator[Resource]:
    return (resource for each in feature.with_needs() for resource in each.crds)


async def _put_built_in(client: Client, kind: Kind, manifest: Object) -> str:
    manifest = converge.fingerprinted(manifest | {"metadata": manifest["metadata"] | {"labels": _OURS}})
    live = await client.get(kind, None, objects.name(manifest))
    if live and not _is_ours(live):
        return "skipped: somebody else made one of that name"
    return await _put(client, kind, manifest, live)


async def _put(client: Client, kind: Kind, manifest: Object, live: Object | None) -> str:
    if live and converge.is_in_place(manifest, live):
        return "unchanged"
    if live and not _is_ours(live):
        # An apply alone would leave the other operator's settings, such as a conversion webhook.
        await client.patch(kind, live, [{"op": "replace", "path": "/spec", "value": manifest["spec"]}])
    await client.apply(kind, manifest)
    return "created" if live is None else "updated" if _is_ours(live) else "taken over"


async def _established(client: Client, name: str) -> None:
    def is_settled(crd: Object) -> bool:
        if (accepted := objects.condition(crd, "NamesAccepted")).get("status") == "False":
            raise TrimtabError(f"the CRD {name} clashes with another: {accepted.get('message')}")
        return objects.condition(crd, "Established").get("status") == "True"

    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(60):
            await watch.until(client, CRD, None, name, is_settled)
            return
    raise TrimtabError(f"the CRD {name} was not established within a minute. See `kubectl describe crd {name}`")


async def _installed(
    client: Client, resources: Iterable[Resource], *, metadata_only: bool = False
) -> dict[str, Object | None]:
    names = dict.fromkeys(resource.kind.resource for resource in resources)
    return {name: await client.get(CRD, None, name, metadata_only=metadata_only) for name in names}


def _foreign(found: dict[str, Object | None]) -> str | None:
    for name, live in found.items():
        if live and not _is_ours(live):
            return f"another operator installed the CRD {name}. Stop it, then run `trimtab install --take-over`"
    return None


def _is_ours(crd: Object) -> bool:
    return marks.MANAGED in objects.labels(crd)
