"""Keeping an application's workloads on the lists of its scopes. The scopes are the user's objects."""

from collections.abc import Iterable

from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.runtime.apply import patching
from trimtab.runtime.controller.context import Context
from trimtab.runtime.crd import models
from trimtab.runtime.failures import InvalidError, StepError
from trimtab.workloads import allowance, definitions, kinds
from trimtab.workloads.api import Reference
from trimtab.workloads.apps import api, fieldpaths
from trimtab.workloads.apps.catalog import Catalog

Name = tuple[str, str, str]  # API version, kind and name
Memberships = dict[Name, set[Name]]  # each scope's workloads


def memberships(records: Iterable[api.WorkloadRecord]) -> Memberships:
    found: Memberships = {}
    for record in records:
        for entry in record.scopes:
            if record.workload_ref:
                found.setdefault(_name(entry.scope_ref), set()).add(_name(record.workload_ref))
    return found


async def settle(context: Context, recorded: Memberships, wanted: Memberships) -> list[StepError]:
    """Leave the scopes that are no longer wanted, and join those that are on record. Returns what stood in the way.

    A scope is joined only once the status names it, so a crash cannot leave a reference that nobody knows of.
    """
    obstacles = []
    for scope in sorted(recorded.keys() | wanted.keys()):
        before, after = recorded.get(scope, set()), wanted.get(scope, set())
        try:
            await _edit(context, scope, join=after & before, leave=before - after)
        except StepError as error:
            if after:  # a scope that is gone has nothing to leave
                obstacles.append(error)
    return obstacles


async def _edit(context: Context, scope: Name, *, join: set[Name], leave: set[Name]) -> None:
    api_version, kind_name, name = scope
    title = f"{kind_name}/{name}"
    kind = await allowance.admitted(context, api_version, kind_name, f"the scope {title}")
    definition = await Catalog(context).definition(
        kinds.SCOPE_DEFINITION, kind.resource, definitions.ScopeDefinitionSpec
    )
    live = await context.read(kind, name)
    if definition is None or live is None:
        problem = "does not exist; create it" if definition else f"has no ScopeDefinition/{kind.resource}; create one"
        raise StepError(f"the scope {title}", problem, reason="NotFound", stalled=False, retry=False)
    if not definition.workload_refs_path:
        return
    field = f"ScopeDefinition/{kind.resource} spec.workloadRefsPath"
    path = fieldpaths.parse(definition.workload_refs_path, field)
    listed = fieldpaths.get(live, path) or []
    if not isinstance(listed, list):
        raise InvalidError(field, f"is no list in {title}; correct the path")

    def name_of(entry: Object) -> Name | None:
        return (
            (entry.get("apiVersion", ""), entry.get("kind", ""), entry.get("name", ""))
            if isinstance(entry, dict)
            else None
        )

    new = [entry for entry in listed if name_of(entry) not in leave]
    if joining := [each for each in sorted(join) if each not in map(name_of, listed)]:
        # A paused leader would put back what its successor took off, and no status would name it any more.
        await context.children.confirm_owner(is_unchanged=True)
        new += [models.encode(Reference(*each)) for each in joining]
    if new != listed or patching.is_held(live):
        change = {str(path[0]): live.get(str(path[0]))}
        fieldpaths.put(change, path, new, field)
        await patching.patch(context.client, kind, live, change)
        context.report("ScopeUpdated", f"updated the workloads of {objects.title(live)}")


def _name(reference: Reference) -> Name:
    return reference.api_version, reference.kind, reference.name
