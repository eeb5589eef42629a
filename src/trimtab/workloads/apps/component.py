"""Component: checking one, and keeping a revision of each of its specs."""

import re

from trimtab.kube import objects
from trimtab.kube.client import Query
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import CONTROLLER_REVISION
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, names, status
from trimtab.runtime.controller.context import Context
from trimtab.runtime.crd import models
from trimtab.runtime.failures import InvalidError, step
from trimtab.runtime.status import Outcome, State
from trimtab.workloads import kinds
from trimtab.workloads.apps import api, fieldpaths

KEPT = 50

_LABEL = "controller.oam.dev/component"
# An annotation, NUMBER/DIGEST. A Component that is restored before its revisions must not count from 1 again.
_LATEST = marks.PREFIX + "latest-revision"


def checked(spec: Object, at: str = "spec") -> api.ComponentSpec:
    """Raises InvalidError. Whether a path fits the workload shows only with the values that an application gives."""
    found = models.decode(spec, api.ComponentSpec, at)
    is_whole = all(isinstance(found.workload.get(key), str) for key in ("apiVersion", "kind"))
    if not is_whole and not isinstance(found.workload.get("type"), str):
        raise InvalidError(
            f"{at}.workload", "needs apiVersion and kind, or the name of a WorkloadDefinition as its type"
        )
    for index, parameter in enumerate(found.parameters):
        if any(earlier.name == parameter.name for earlier in found.parameters[:index]):
            raise InvalidError(
                f"{at}.parameters[{index}].name", f"{parameter.name} is there twice; join their fieldPaths"
            )
        for number, path in enumerate(parameter.field_paths):
            fieldpaths.parse(path, f"{at}.parameters[{index}].fieldPaths[{number}]")
    return found


async def reconcile(context: Context) -> Outcome:
    component = context.obj
    latest = status.stored(component, api.ComponentStatus).latest_revision
    # Revisions are not cached: there are many, and they never change.
    is_recorded = status.is_current(component) and objects.condition(component, "Ready").get("status") == "True"
    if not (latest and is_recorded) or status.is_reconcile_requested(component):
        with step("cannot record a revision"):
            checked(component.get("spec", {}))
            revision = await _record(context)
        latest = api.Revision(objects.name(revision), revision["revision"])
    if latest.revision > 1 and _noted(component) != (latest.revision, True):
        note = f"{latest.revision}/{names.digest(component['spec'])}"
        await context.patch({"metadata": {"annotations": {_LATEST: note}}})
    new = api.ComponentStatus(latest_revision=latest)
    return Outcome(State.READY, "Ready", f"its latest revision is {latest.name}", status=new)


def revision_name(component: str, number: int) -> str:
    return f"{names.shortened(component, names.MAX_NAME - 12)}-v{number}"


async def _record(context: Context) -> Object:
    component = context.obj
    query = Query(CONTROLLER_REVISION, objects.namespace(component), f"{_LABEL}={_label(component)}")
    revisions = sorted(await context.client.select(query), key=lambda revision: revision["revision"])
    own = [each for each in revisions if objects.is_controlled_by(each, component) or not objects.controller(each)]
    for restored in (each for each in own if not objects.controller(each)):
        await _claim(context, restored)
    known = max(
        [dig(component, "status", "latestRevision", "revision", default=0), *(r["revision"] for r in revisions)]
    )
    noted, is_unchanged = _noted(component)
    if noted > known or not (own and dig(own[-1], "data", "spec") == component["spec"]):
        number = noted if noted > known and is_unchanged else max(known, noted) + 1
        own.append(await context.client.create(CONTROLLER_REVISION, _revision(component, number)))
    await _drop(context, own[:-KEPT])
    return own[-1]


async def _claim(context: Context, revision: Object) -> None:
    """A patch spells `data` anew, which the API server refuses unless the restoring tool spelled it as Go does."""
    owners = [_owner(context.obj), *revision["metadata"].get("ownerReferences", ())]
    try:
        await context.client.patch_if_unchanged(
            CONTROLLER_REVISION, revision, {"metadata": {"ownerReferences": owners}}
        )
    except ApiError as error:
        if error.fields != ["data"]:  # otherwise it serves as it is, and only outlives its Component
            raise


def _revision(component: Object, number: int) -> Object:
    name, place = objects.name(component), {"namespace": objects.namespace(component)}
    data = {key: component[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": {"name": name} | place}
    metadata = {
        "name": revision_name(name, number),
        "labels": {_LABEL: _label(component)},
        "ownerReferences": [_owner(component)],
    }
    return {"metadata": metadata | place, "revision": number, "data": data}


def _label(component: Object) -> str:
    return names.shortened(objects.name(component))


def _owner(component: Object) -> Object:
    return objects.reference(component) | {"controller": True}


def _noted(component: Object) -> tuple[int, bool]:
    """The number in its annotation, and whether that is of the present spec."""
    found = re.fullmatch(r"([0-9]{1,9})/(.*)", objects.annotations(component).get(_LATEST, ""))
    return (int(found[1]), found[2] == names.digest(component["spec"])) if found else (0, False)


async def _drop(context: Context, old: list[Object]) -> None:
    apps = await context.client.select(Query(kinds.APPLICATION, objects.namespace(context.obj))) if old else []
    pinned = {entry.get("revisionName") for app in apps for entry in dig(app, "spec", "components", default=())}
    for revision in old:
        if objects.name(revision) not in pinned:
            await context.client.delete(CONTROLLER_REVISION, revision)
