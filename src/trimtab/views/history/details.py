"""One entry of the timeline, opened."""

import contextlib
from datetime import datetime

import msgspec

from trimtab import redaction
from trimtab.changes.api import CHANGE
from trimtab.changes.checks import prometheus, requests
from trimtab.changes.errors import RefusedError
from trimtab.changes.guard import Guard
from trimtab.changes.history.change import Change
from trimtab.changes.history.record import Record
from trimtab.changes.history.store import Store
from trimtab.changes.sources import template
from trimtab.changes.targets import deployment
from trimtab.environments.api import ENVIRONMENT
from trimtab.errors import TrimtabError, UsageError
from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import POD
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks
from trimtab.runtime.status import SUSPENDED
from trimtab.views import environment, guarded, lookup, plans, status
from trimtab.views.config import subjects
from trimtab.views.history import diffs, entries, undoing
from trimtab.views.history.diffs import Diff
from trimtab.views.history.entries import Entry
from trimtab.views.history.undoing import Undo
from trimtab.views.plans import Reading


class Stage(msgspec.Struct):
    phase: str
    at: datetime


class Pod(msgspec.Struct, omit_defaults=True):
    name: str
    state: str
    message: str = ""


class Check(msgspec.Struct, omit_defaults=True):
    check: str
    bound: str
    result: str  # Passed, Failed, or Pending
    value: str = ""
    pod: str = ""


class Details(msgspec.Struct, rename="camel"):
    """Also the format of `history ENTRY -o json`."""

    entry: Entry
    undo: Undo
    excerpt: str = ""
    phases: list[Stage] = []
    diffs: list[Diff] = []
    total: int = 0  # the pods that must get it, of which `pods` may be only some
    done: int = 0
    pods: list[Pod] = []
    checks: list[Check] = []
    gaps: list[str] = []  # what cannot be shown, and why
    guard: str = ""  # as `Kind/name`
    is_suspended: bool = False
    plan: Reading | None = None

    @property
    def spread(self) -> str:
        if not self.total:
            return "as they are now"
        was_stopped = self.entry.result in ("RollingBack", "RolledBack", "Failed", "Superseded")
        return (
            f"{self.done} of {self.total} {'had confirmed it when it was stopped' if was_stopped else 'confirmed it'}"
        )


def is_entry(target: str) -> bool:
    word, _, name = target.partition("/")
    return word.lower() == entries.RUN or (bool(name) and CHANGE.answers_to(word))


async def of(client: Client, namespace: str | None, entry_id: str) -> Details:
    if namespace is None:
        raise UsageError("a name needs one namespace. Use -n instead of -A")
    word, _, name = entry_id.partition("/")
    if word.lower() == entries.RUN:
        return await _of_run(client, namespace, name)
    return await _of_change(lookup.Reader(client, namespace), (await lookup.one(client, [CHANGE], namespace, name))[1])


async def _of_run(client: Client, namespace: str, name: str) -> Details:
    owner, _, number = name.rpartition("-")
    if not (owner and number.isdecimal()):
        raise UsageError("name a run by its Environment and its number, as in run/staging-3")
    _, obj = await lookup.one(client, [ENVIRONMENT], namespace, owner)
    if (entry := next((each for each in entries.of_environment(obj) if str(each.number) == number), None)) is None:
        raise lookup.MissingError(f"{objects.title(obj)} keeps no run {number}. See `trimtab history env/{owner}`")
    run = next((each for each in environment.history(obj) if each.number == entry.number), None)
    found = Details(entry, undoing.of_run(entry, run.commit if run else ""))
    found.guard, found.is_suspended = objects.title(obj), marks.is_set(obj, marks.SUSPEND)
    if dig(obj, "status", "plan", "run") == entry.number:
        found.plan = await plans.waiting(client, obj)
    elif run and run.plan:
        try:
            found.plan = await plans.of_run(client, obj, run.number)
        except TrimtabError as error:
            is_forbidden = isinstance(error, ApiError) and error.code == 403
            why = "is in a Secret that you may not read" if is_forbidden else "is not kept"
            found.gaps.append(f"The text of its plan {why}. For what it printed: trimtab logs env/{owner}")
    return found


async def _of_change(reader: lookup.Reader, obj: Object) -> Details:
    entry, counts = entries.of_change(obj), entries.status_of(obj).pods
    found = Details(entry, Undo(""), entries.said(obj)[1])
    found.phases = [Stage(entry.result, entry.ended_at or entry.started_at)]
    if counts:
        found.total, found.done = counts.total, counts.done
        found.pods = [Pod(name, "Failed") for name in counts.failed]
    siblings = await guarded.changes_of(reader.client, obj)
    is_last = all(entries.status_of(each).revision <= entry.number for each in siblings)
    has_template = entry.origin == "Template"
    found.undo = undoing.of_change(entry, files=None, rollout_revision="", has_template=has_template, is_last=is_last)
    kind, _, name = entry.subject.partition("/")
    store = Store(reader.client, reader.namespace, kind, name)
    try:
        if kind in (each.name for each in rollout.KINDS):
            await _add_the_record(found, reader, obj, await Record.load(store), is_last=is_last)
        else:
            await _add_the_spec(found, store, obj, is_last=is_last)
    except ApiError as error:
        if error.code != 403:
            raise
        found.gaps.append(f"Its diff, pods and checks are not all shown: {error}")
        if entry.result == "Succeeded" and entry.origin in ("Edit", "Request"):
            found.undo = Undo("Somebody who may read its history can run `trimtab undo`. Or revert the edit.")
    return found


async def _add_the_record(found: Details, reader: lookup.Reader, obj: Object, record: Record, *, is_last: bool) -> None:
    entry, stored = found.entry, (await guarded.by_workload(reader.client, reader.namespace)).get(found.entry.subject)
    guard, found.guard = (subjects.of(stored), objects.title(stored)) if stored else (None, "")
    found.is_suspended = stored is not None and marks.is_set(stored, marks.SUSPEND)
    if (change := record.history.named(objects.name(obj))) is None:
        found.gaps += ["The workload's history no longer has its diff, pods and checks."] * bool(entry.ended_at)
        return
    found.phases, found.checks = _phases(change) or found.phases, _checks(change, guard)
    workload = await guarded.workload_of(reader.client, obj)
    found.pods = await _pods(reader, workload, change) or found.pods
    files = await diffs.of_files(reader, guard, record, change)
    found.diffs += files or ()
    found.gaps += ["The files to compare are no longer kept."] * (files is None)
    found.gaps += ["A Secret's values are never stored or shown."] * (change.origin == "Secret")
    earlier_holder = None
    if change.templates and workload:
        holders = await diffs.holders(reader, workload)
        templates, earlier_holder = diffs.of_template(workload, holders, change), holders.get(change.templates[0])
        found.diffs += templates or ()
        found.gaps += ["Kubernetes no longer keeps the pod templates to compare."] * (templates is None)
    earlier = diffs.live_before(record, change) if change.contents else None
    found.undo = undoing.of_change(
        entry,
        files=earlier.number if earlier else None,
        rollout_revision=template.revision_of(earlier_holder) if earlier_holder else "",
        has_template=bool(change.templates) or change.origin == "Template",
        is_last=is_last,
    )


async def _add_the_spec(found: Details, store: Store, obj: Object, *, is_last: bool) -> None:
    entry = found.entry
    found.guard = entry.subject
    if entry.origin != "Baseline":
        differing = await diffs.of_spec(store, dig(objects.controller(obj), "uid", default=""), entry.number)
        found.diffs += differing or ()
        found.gaps += ["The revisions to compare are no longer kept."] * (differing is None)
    if is_last:  # its own controller replaces the pods, so they are shown as they are now
        with contextlib.suppress(lookup.MissingError):
            trees = await status.gather(store.client, entry.subject, entry.namespace)
            found.is_suspended = trees[0].reason == SUSPENDED
            pods = [node for tree in trees for node in tree.walk() if node.kind == POD.name]
            found.pods = [Pod(pod.name, pod.state, pod.reason) for pod in pods]


async def _pods(reader: lookup.Reader, workload: Object | None, change: Change) -> list[Pod]:
    """The record has no row for an extra pod, unless that has failed."""
    found = [Pod(row.name, row.state, row.message or "not reached" * bool(change.ending)) for row in change.pods]
    if workload and change.phase == "Trying" and change.run.replacement == "Surge":
        name = objects.name(deployment.trial_pod(workload, change.number))
        if await reader.read(POD, name, metadata_only=True):
            found.insert(0, Pod(name, "Changing", "on trial"))
    return found


def _phases(change: Change) -> list[Stage]:
    """The present one comes last, though it may have been there before."""
    earlier = [Stage(phase, at) for phase, at in change.reached.items() if phase != change.phase]
    at = change.ended_at or change.reached.get(change.phase)
    return [*sorted(earlier, key=lambda stage: stage.at), Stage(change.phase, at)] if at else []


def _checks(change: Change, guard: Guard | None) -> list[Check]:
    """Those that have run, and while it is under way those that are still to."""
    found = {
        r.check: Check(r.check, r.bound, "Passed" if r.has_passed else "Failed", r.value, r.pod)
        for r in change.readings
    }
    with contextlib.suppress(RefusedError):
        for check in guard.rules.checks if guard and not (change.has_ended or change.ending) else ():
            label = prometheus.label(check.prometheus) if check.prometheus else requests.label(check)
            bound = prometheus.bound(check.prometheus) if check.prometheus else requests.bound(check)
            found.setdefault(label, Check(label, bound, "Pending"))
    return [msgspec.structs.replace(each, check=redaction.text(each.check)) for each in found.values()]
