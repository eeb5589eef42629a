"""Telling a guard's verdict on an edit from what it said before. A guard's own generation does not move for an edit."""

from collections.abc import Sequence
from dataclasses import dataclass

from trimtab.changes.api import ENDS
from trimtab.changes.sources import template
from trimtab.changes.targets import mounts
from trimtab.guards import reloader
from trimtab.guards.guard import is_for_reloader
from trimtab.health import members, rollout, secrets
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.objects import Key, Object, dig
from trimtab.runtime.status import State
from trimtab.views import findings, guarded
from trimtab.views.preview.dry_run import Operation

_REACTION = 5.0  # to withdraw a complaint, which takes no check
_JUDGING = 30.0  # a rejected edit that is only put back gets no new Change


@dataclass(slots=True)
class Edit:
    """What is about to be written to one guarded workload, and to what its pods read."""

    guard: Object  # as it was before
    given: list[Operation]
    earlier: frozenset[str]  # the UIDs of the Changes that are about something else
    is_new: bool  # what the pods read differs from what is stored
    is_due: bool  # it gets a Change of its own, and only that can make it Ready

    @property
    def has_new_template(self) -> bool:
        """One that gets a Change. Only a guard with a webhook follows templates, and not the return from a bad one."""
        if (
            dig(self.guard, "status", "isolation") is None
            or findings.from_status(self.guard).state != State.READY.value
        ):
            return False
        return any(
            _rolls(each.before, each.obj) for each in self.given if each.before and members.has_rollout(each.obj)
        )

    def has(self, obj: Object) -> bool:
        return any((each.obj["kind"], Key.of(each.obj)) == (obj["kind"], Key.of(obj)) for each in self.given)

    async def speaker(self, client: Client, guard: Object, elapsed: float) -> Object | None:
        """The guard or a Change: whichever has the latest word on this edit. None while neither has one."""
        state = findings.from_status(guard).state
        changes = [change for change in await guarded.changes_of(client, guard) if self._is_own(change)]
        if changes:  # a pass writes its Changes first
            is_behind = dig(changes[-1], "status", "phase") not in ("Succeeded", "Superseded")
            return changes[-1] if is_behind and state == State.READY.value else guard
        if state == State.READY.value:
            return None if self.is_due else guard
        is_stale = _complaint(guard) == _complaint(self.guard)
        if state == State.STALLED.value and is_stale and any(each.differs for each in self.given):
            return guard if elapsed > (_JUDGING if self.is_due and self.is_new else _REACTION) else None
        return guard

    def _is_own(self, change: Object) -> bool:
        return objects.uid(change) not in self.earlier and dig(change, "status", "origin") not in (None, "Request")


async def among(client: Client, given: Sequence[Operation]) -> list[Edit]:
    """One for each guard whose workload is given, or reads something that is."""
    found = []
    by_namespace: dict[str, dict[str, Operation]] = {}
    for each in given:
        if objects.group(each.obj) in ("", "apps") and each.kind.namespaced:
            by_namespace.setdefault(objects.namespace(each.obj), {})[objects.title(each.obj)] = each
    for namespace, written in by_namespace.items():
        for title, guard in (await guarded.by_workload(client, namespace)).items():
            workload = written[title].obj if title in written else await guarded.workload_of(client, guard)
            if workload and (own := _read_by(guard, workload, written)):
                found.append(await _edit(client, guard, own))
    return found


async def _edit(client: Client, guard: Object, given: list[Operation]) -> Edit:
    is_new = any(_differs(each, *at) for each in given for at in (("data",), ("binaryData",), ("spec", "template")))
    changes = await guarded.changes_of(client, guard)
    earlier = (objects.uid(change) for change in changes if is_new or dig(change, "status", "phase") in ENDS)
    return Edit(guard, given, frozenset(earlier), is_new, is_due=is_new)


def _read_by(guard: Object, workload: Object, written: dict[str, Operation]) -> list[Operation]:
    titles = {objects.title(workload), *(f"ConfigMap/{name}" for name in mounts.config_maps_used(workload))}
    titles |= {f"Secret/{use.name}" for use in secrets.uses(workload["spec"]["template"])}
    if is_for_reloader(guard, workload):  # whose annotations can name what no pod refers to
        named = (each for each in written.values() if each.obj["kind"] in ("ConfigMap", "Secret"))
        titles |= {objects.title(e.obj) for e in named if reloader.triggers(workload, e.kind, e.obj, is_used=False)}
    return [written[title] for title in sorted(titles & written.keys())]


def _complaint(guard: Object) -> tuple[str, str]:
    """Without the later sentences, which follow the pods."""
    ready = objects.condition(guard, "Ready")
    return ready.get("reason", ""), ready.get("message", "").partition(". ")[0]


def _rolls(before: Object, after: Object) -> bool:
    is_other = template.digest(before["spec"]["template"]) != template.digest(after["spec"]["template"])
    return is_other and rollout.to_update(after) > 0 and not after["spec"].get("paused")


def _differs(operation: Operation, *path: str) -> bool:
    return bool(dig(operation.before, *path) != dig(operation.after, *path))
