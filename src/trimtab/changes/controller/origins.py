"""Noting who made a change, and from what. A moment later another write may have covered the traces."""

from msgspec.structs import replace

from trimtab.changes import contents
from trimtab.changes.history.change import Change
from trimtab.changes.history.observation import Observation
from trimtab.changes.rollout import holding
from trimtab.changes.sources import template
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.discovery import Discovery
from trimtab.kube.kinds import CONFIG_MAP, SECRET
from trimtab.kube.objects import Key, Object
from trimtab.runtime.apply import authors


async def noted(change: Change, observed: Observation, pods: list[Object]) -> Change:
    if change.origin == "Template" and not change.templates and (earlier := await holding.before(observed, pods)):
        change = replace(change, templates=(template.digest(earlier), template.digest(observed.target.template)))
    if change.who or change.request:
        return change
    edited = await _edited(change, observed)
    latest = max(edited, key=lambda obj: authors.edit_of(obj).get("time", ""), default=None)
    return replace(change, who=await authors.of(observed.reader.client, latest))


async def of_request(change: Change, client: Client, request: Object) -> Change:
    return replace(change, who=await authors.of(client, await _with_managers(client, request)))


async def _edited(change: Change, observed: Observation) -> list[Object]:
    target, reader = observed.target, observed.reader
    if change.origin == "Template":
        return [target.workload]
    if change.origin == "Edit":
        known = observed.written.files
        differing = [s.obj for name, s in target.sources.items() if s.files != contents.within(name, known)]
        sources = differing or [source.obj for source in target.sources.values()]
        return [*sources, target.workload] if observed.has_new_template else sources  # which can bring an old edit
    if change.origin == "Secret":
        kinds, titles = {kind.name: kind for kind in (SECRET, CONFIG_MAP)}, (t.split("/") for t in observed.rotated)
        namespace = objects.namespace(target.workload)
        found = [await reader.client.get(kinds[kind], namespace, name, metadata_only=True) for kind, name in titles]
        return list(filter(None, found))
    return list(filter(None, [await _with_managers(reader.client, observed.guard.obj)]))


async def _with_managers(client: Client, cached: Object) -> Object | None:
    kind = await Discovery(client).kind(cached["apiVersion"], cached["kind"])
    return await client.get(kind, *Key.of(cached), metadata_only=True) if kind else None
