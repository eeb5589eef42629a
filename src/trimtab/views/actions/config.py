"""Asking the operator for a change: with a Change, or with an OpsRequest where the workload has a Configuration."""

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass

from trimtab.changes.api import CHANGE, ENDS, ChangeRequest, ChangeSpec, Setting, Subject
from trimtab.changes.files import overrides
from trimtab.changes.history import revisions
from trimtab.changes.history.observation import Observation
from trimtab.changes.planning import approval
from trimtab.changes.planning.approval import Risk
from trimtab.changes.requests import Request
from trimtab.errors import TrimtabError
from trimtab.guards import requests as changes
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks import policies, requests
from trimtab.kubeblocks.api import REQUEST
from trimtab.kubeblocks.configuration import Configuration
from trimtab.runtime import marks, names
from trimtab.runtime.apply import authors
from trimtab.runtime.crd import models
from trimtab.views import guarded
from trimtab.views.actions import guarding, identity

_KEPT_SECONDS = 24 * 3600  # an OpsRequest holds its values in the clear, and the history does not need it


@dataclass(frozen=True, slots=True)
class Asked:
    values: Sequence[tuple[str, str | None]] = ()  # None unsets
    file: str | None = None
    policy: str | None = None
    revision: int | None = None
    force: bool = False
    restart: bool = False


def drafted(observed: Observation, asked: Asked) -> Request:
    guard = observed.guard
    homes = [overrides.home_of(observed.target, observed.files, name, asked.file) for name, _ in asked.values]
    settings = [Setting(file, *pair, mount) for (mount, file), pair in zip(homes, asked.values, strict=True)]
    kind = REQUEST if isinstance(guard, Configuration) else CHANGE
    metadata = {
        "namespace": objects.namespace(guard.obj),
        "generateName": f"{names.shortened(objects.name(guard.obj), 50)}-",
    }
    head = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}
    if isinstance(guard, Configuration):
        obj = head | {"spec": _ops_request(guard, asked, settings)}
        return requests.OpsRequest.of(obj).for_engine(guard.spec.component_name)
    strategy = policies.STRATEGIES[asked.policy] if asked.policy else None
    request = ChangeRequest(tuple(settings), asked.revision, asked.restart, strategy, asked.force)
    workload = Subject(guard.rules.workload.kind, guard.rules.workload.name)
    return changes.of(head | {"spec": models.encode(ChangeSpec(workload, request))})


async def going_back(observed: Observation, number: int | None) -> Asked:
    """With no number, it also calls off the change that is under way."""
    if number is not None:
        return Asked(revision=number)
    return Asked(revision=await _way_back(observed), force=observed.history.running is not None)


async def _way_back(observed: Observation) -> int:
    history, live = observed.history, observed.live
    # While an edit or a change is not live, the way back is the live revision itself.
    stays = history.running or observed.is_astray or "Edit" in history.rejected
    for change in (each for each in history.changes if each.phase == "Succeeded" and each.contents):
        if stays:
            return change.number
        if change.number < history.live:  # dropping an edit makes a revision that is the same as the one before
            earlier = await revisions.load(observed.record.store, change)
            if earlier is None or (earlier.files, earlier.overrides) != (live.files, live.overrides):
                return change.number
    undo = f"kubectl -n {observed.record.store.namespace} rollout undo {observed.target.title.lower()}"
    hint = f". For an earlier pod template, run `{undo}`" if len(history.templates) > 1 else ""
    raise TrimtabError(f"{objects.title(observed.guard.obj)} has no earlier revision to go back to{hint}")


async def opt_in(client: Client, observed: Observation) -> AsyncIterator[str]:
    """Tells what it has to do. The guard comes first, or the annotation would get the workload a default one."""
    target, guard = observed.target, observed.guard
    before = None if objects.uid(guard.obj) else await guarded.guard_of(client, target.workload)
    try:
        if not objects.uid(guard.obj):
            created = objects.title(await client.create(guarded.kind_of(guard.obj), guard.obj))
            yield f"Created {created}{f', in place of {objects.title(before)}' if before else ''}."
    except ApiError as error:
        if error.code != 409:  # somebody else's first change has just made it
            raise
    if not guard.has_opted_in(target.workload):
        await client.patch(target.kind, target.workload, {"metadata": {"annotations": {guard.opt_in: "true"}}})
        yield f"Opted {target.title} in, with the annotation {guard.opt_in}."
    if before:  # it would be handed the request, and take that with it when it goes
        await guarding.until_replaced(client, before, guard.obj)


async def submit(client: Client, observed: Observation, request: Request, agreed: Sequence[Risk]) -> Object:
    notes = {marks.APPROVE: approval.token(agreed, observed.target.title)} if agreed else {}
    metadata = request.obj["metadata"] | {"annotations": notes | authors.signature(await identity.user(client))}
    return await client.create(kind_of(request.obj), request.obj | {"metadata": metadata})


def kind_of(request: Object) -> Kind:
    return CHANGE if objects.is_of(request, CHANGE) else REQUEST


def result(request: Object) -> str | None:
    """In one word, once it has ended or waits for a person."""
    phase = dig(request, "status", "phase")
    if objects.condition(request, "Ready").get("reason") == approval.AWAITING:  # for more than the preview saw
        return approval.AWAITING
    if objects.is_of(request, CHANGE):
        return {"Succeeded": "Succeed", "Superseded": "Aborted"}.get(phase, "Failed") if phase in ENDS else None
    return phase if phase in requests.ENDS else None


def news(request: Object) -> Iterator[str]:
    """Its progress so far."""
    if dig(request, "status", "phase") in ("Trying", "Spreading", "RollingBack"):
        yield objects.condition(request, "Ready")["message"].partition("\n")[0].rpartition("; ")[2]
    for component in dig(request, "status", "components", default={}).values():
        yield from (f"{p['objectKey']}: {p['message']}" for p in component.get("progressDetails", ()) if "message" in p)
    if objects.condition(request, requests.ONE_FAILED):
        yield "rolling back"


def _ops_request(configuration: Configuration, asked: Asked, settings: Sequence[Setting]) -> Object:
    files: dict[tuple[str, str], list[Object]] = {}
    for each in settings:
        value = {} if each.value is None else {"value": each.value}
        files.setdefault((each.config_map, each.file), []).append({"key": each.name} | value)
    policy = {"policy": asked.policy} if asked.policy else {}
    items = [{"name": item, "keys": [{"key": file, "parameters": own}]} | policy for (item, file), own in files.items()]
    change: Object = {"configurations": items} if items else {"revision": asked.revision}
    component = {"componentName": configuration.spec.component_name}
    what: Object = {"type": requests.RECONFIGURING, "reconfigure": component | change}
    return {
        **({"type": requests.RESTART, "restart": [component]} if asked.restart else what),
        "clusterName": configuration.spec.cluster_ref,
        "ttlSecondsAfterSucceed": _KEPT_SECONDS,
        "ttlSecondsAfterUnsuccessfulCompletion": _KEPT_SECONDS,
    } | ({"force": True} if asked.force else {})
