"""Component: checking one, and keeping a revision of each of its specs."""

from trimtab.kube import objects
from trimtab.kube.client import Query
from trimtab.kube.kinds import CONTROLLER_REVISION
from trimtab.kube.objects import Object, dig
from trimtab.runtime import models, names, status
from trimtab.runtime.context import Context
from trimtab.runtime.failures import InvalidError, step
from trimtab.runtime.status import Outcome, State
from trimtab.workloads import kinds
from trimtab.workloads.apps import api, fieldpaths

KEPT = 50

_LABEL = "controller.oam.dev/component"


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
    latest = dig(component, "status", "latestRevision")
    # Revisions are not cached: there are many, and they never change.
    is_recorded = status.is_current(component) and objects.condition(component, "Ready").get("status") == "True"
    if not (latest and is_recorded) or status.is_reconcile_requested(component):
        with step("cannot record a revision"):
            checked(component.get("spec", {}))
            revision = await _record(context)
        latest = {"name": objects.name(revision), "revision": revision["revision"]}
    return Outcome(State.READY, "Ready", f"its latest revision is {latest['name']}", fields={"latestRevision": latest})


def revision_name(component: str, number: int) -> str:
    return f"{names.shortened(component, names.MAX_NAME - 12)}-v{number}"


async def _record(context: Context) -> Object:
    component, label = context.obj, {_LABEL: names.shortened(objects.name(context.obj))}
    query = Query(CONTROLLER_REVISION, objects.namespace(component), objects.label_selector({"matchLabels": label}))
    revisions = sorted(await context.client.select(query), key=lambda revision: revision["revision"])
    own = [revision for revision in revisions if objects.is_controlled_by(revision, component)]
    if not (own and dig(own[-1], "data", "spec") == component["spec"]):
        number = 1 + max(
            [dig(component, "status", "latestRevision", "revision", default=0), *(r["revision"] for r in revisions)]
        )
        owner = objects.reference(component) | {"controller": True}
        metadata = {"name": revision_name(objects.name(component), number), "labels": label, "ownerReferences": [owner]}
        place = {"namespace": objects.namespace(component)}
        data = {key: component[key] for key in ("apiVersion", "kind", "spec")}
        data["metadata"] = {"name": objects.name(component)} | place
        own.append(
            await context.client.create(
                CONTROLLER_REVISION, {"metadata": metadata | place, "revision": number, "data": data}
            )
        )
    await _drop(context, own[:-KEPT])
    return own[-1]


async def _drop(context: Context, old: list[Object]) -> None:
    apps = await context.client.select(Query(kinds.APPLICATION, objects.namespace(context.obj))) if old else []
    pinned = {entry.get("revisionName") for app in apps for entry in dig(app, "spec", "components", default=())}
    for revision in old:
        if objects.name(revision) not in pinned:
            await context.client.delete(CONTROLLER_REVISION, revision)
