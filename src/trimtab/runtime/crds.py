"""CustomResourceDefinitions: generating them from the models, and installing them."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from trimtab.errors import TrimtabError
from trimtab.kube import objects, watch
from trimtab.kube.client import Client, Query
from trimtab.kube.kinds import CRD, Kind
from trimtab.kube.objects import Object
from trimtab.runtime import converge, marks, schema
from trimtab.runtime.feature import Feature, Resource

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
    found = await _installed(client, feature, metadata_only=True)
    if foreign := _foreign(found):
        return foreign
    if missing := [name for name, live in found.items() if live is None]:
        return f"the CRD {missing[0]} is not installed. Run `trimtab install`"
    return None


async def install(client: Client, feature: Feature, *, take_over: bool) -> AsyncIterator[str]:
    """Install the feature's CRDs, or none of them, and yield a line about each."""
    found = await _installed(client, feature)
    if not take_over and (foreign := _foreign(found)):
        yield f"skipped: {foreign}"
        return
    for resource in feature.resources:
        manifest = converge.fingerprinted(definition(resource))
        verb = await _put(client, CRD, manifest, found[resource.kind.resource])
        yield f"CRD {resource.kind.resource} {verb}"
    for resource in feature.resources:
        await _established(client, resource.kind.resource)
    for kind, manifest in feature.built_ins():
        yield f"{kind.name} {objects.name(manifest)} {await _put_built_in(client, kind, manifest)}"


async def users_objects(client: Client, feature: Feature) -> list[Object]:
    """All that would go with the feature's CRDs, but for what `install` brought."""
    kinds = [
        r.kind for r in feature.resources if (live := await client.get(CRD, None, r.kind.resource)) and _is_ours(live)
    ]
    found = [obj for kind in kinds for obj in await client.select(Query(kind, metadata_only=True))]
    return [obj for obj in found if objects.namespace(obj) or not _is_ours(obj)]


async def uninstall(client: Client, feature: Feature) -> AsyncIterator[str]:
    for name, live in (await _installed(client, feature)).items():
        if live and not _is_ours(live):
            yield f"CRD {name} skipped: another operator installed it"
        elif live and await client.delete(CRD, live):
            yield f"CRD {name} deleted"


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


async def _installed(client: Client, feature: Feature, *, metadata_only: bool = False) -> dict[str, Object | None]:
    names = [resource.kind.resource for resource in feature.resources]
    return {name: await client.get(CRD, None, name, metadata_only=metadata_only) for name in names}


def _foreign(found: dict[str, Object | None]) -> str | None:
    for name, live in found.items():
        if live and not _is_ours(live):
            return f"another operator installed the CRD {name}. Stop it, then run `trimtab install --take-over`"
    return None


def _is_ours(crd: Object) -> bool:
    return marks.MANAGED in objects.labels(crd)
