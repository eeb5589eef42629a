"""Changes and Terraform runs, as one list in the order of time. It takes no right to read Secrets."""

from dataclasses import dataclass
from datetime import datetime

import msgspec

from trimtab import redaction
from trimtab.changes.api import CHANGE, ENDS, ChangeStatus
from trimtab.changes.history import timeline
from trimtab.environments.api import ENVIRONMENT, PastRun
from trimtab.environments.scheduling import transitions
from trimtab.errors import UsageError
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks.api import CLUSTER, CONFIGURATION
from trimtab.runtime import status
from trimtab.views import environment, guarded, lookup

RUN = "run"  # in the place of a kind, as in run/staging-3


class Entry(msgspec.Struct, omit_defaults=True, rename="camel", kw_only=True):
    """Also the format of `history -o json`."""

    id: str  # `change/NAME` or `run/ENVIRONMENT-NUMBER`
    namespace: str
    subject: str  # the workload or the Environment, as `Kind/name`
    number: int
    origin: str
    what: str
    who: str
    result: str
    message: str
    started_at: datetime
    ended_at: datetime | None = None
    seconds: int | None = None  # once it has ended

    @property
    def duration(self) -> str:
        return "" if self.seconds is None else spelled(self.seconds)


@dataclass(frozen=True, slots=True)
class Listing:
    entries: list[Entry]  # oldest first
    gaps: list[str]  # what this user may not see


async def listing(
    client: Client, namespace: str | None, target: str | None = None, since: datetime | None = None
) -> Listing:
    """What is still open is listed however long ago it began."""
    subjects = await _subjects(client, namespace, target) if target else None
    found: list[Entry] = []
    failures: list[lookup.NotInstalledError | ApiError] = []
    sources = {CHANGE: lambda obj: [of_change(obj)], ENVIRONMENT: of_environment}
    if subjects:
        wants_runs = subjects[0].startswith(f"{ENVIRONMENT.name}/")
        del sources[CHANGE if wants_runs else ENVIRONMENT]
    for kind, read in sources.items():
        try:
            found += [entry for obj in await lookup.every(client, kind, namespace) for entry in read(obj)]
        except (lookup.NotInstalledError, ApiError) as error:  # a feature may be off, or not this user's
            if isinstance(error, ApiError) and error.code != 403:
                raise
            failures.append(error)
    if len(failures) == len(sources):
        raise failures[0]
    if subjects is not None:
        found = [e for e in found if e.subject in subjects or f"{e.subject.partition('/')[0]}/" in subjects]
    if target and not found and target.partition("/")[2]:  # a deleted workload may have a history, a misspelt one none
        await lookup.named(client, target, lookup.TREE_KINDS, namespace or "")
    found = [entry for entry in found if not (since and entry.ended_at and entry.ended_at < since)]
    found.sort(key=lambda entry: (entry.started_at, entry.namespace, entry.subject, entry.number))
    return Listing(found, [f"some entries are left out: {each}" for each in failures if isinstance(each, ApiError)])


def status_of(change: Object) -> ChangeStatus:
    """A restored Change has no status, but an annotation with its result."""
    ended = None if change.get("status") else timeline.ended(change)
    return ended.status if ended else status.stored(change, ChangeStatus)


def said(change: Object) -> tuple[str, str]:
    """Its message, and the log lines that come with it."""
    ended = None if change.get("status") else timeline.ended(change)
    text = ended.message if ended else objects.condition(change, "Ready").get("message", "")
    message, _, excerpt = redaction.text(text).partition(f"\n{status.EXCERPT_HEADING}\n")
    return message, excerpt


def of_change(change: Object) -> Entry:
    found = status_of(change)
    started_at = found.started_at or objects.parse_time(change["metadata"]["creationTimestamp"])
    ended_at = (found.ended_at or started_at) if found.phase in ENDS else None
    revision = dig(change, "spec", "request", "revision")
    what = ": ".join(filter(None, (f"back to revision {revision}" if revision else "", found.summary)))
    return Entry(
        id=f"change/{objects.name(change)}",
        namespace=objects.namespace(change),
        subject="{kind}/{name}".format_map(change["spec"]["workloadRef"]),
        number=found.revision,
        origin=found.origin or "Request",
        what=redaction.text(what) or ("a request" if "request" in change["spec"] else "not yet checked"),
        who=found.who or ("" if found.origin == "Secret" else found.by),
        result="Waiting" if found.phase == "Checking" else found.phase or "Pending",  # a check that passes ends at once
        message=said(change)[0],
        started_at=started_at,
        ended_at=ended_at,
        seconds=_between(started_at, ended_at) if ended_at else None,
    )


def of_environment(obj: Object) -> list[Entry]:
    record = transitions.opened(obj)
    found = [_of_run(obj, run) for run in record.history]
    for name, step in record.steps.items():
        if step.state == transitions.RUNNING:
            now = step.last_transition_time
            running = _of_run(obj, PastRun(record.last_run + 1, name, transitions.RUNNING, now, now, step.message))
            return [*found, msgspec.structs.replace(running, ended_at=None, seconds=None)]
    for entry in found:
        if record.plan and record.plan.run == entry.number and entry.result == "Waiting":
            entry.result, entry.ended_at, entry.seconds = "AwaitingApproval", None, None
    return found


def spelled(seconds: int) -> str:
    minutes, hours = seconds // 60, seconds // 3600
    return f"{hours}h{minutes % 60}m" if hours else f"{minutes}m{seconds % 60}s" if minutes else f"{seconds}s"


def _of_run(obj: Object, run: PastRun) -> Entry:
    started_at = run.started_at or run.ended_at
    return Entry(
        id=f"{RUN}/{objects.name(obj)}-{run.number}",
        namespace=objects.namespace(obj),
        subject=objects.title(obj),
        number=run.number,
        origin=run.step,
        what=redaction.text(environment.gist(run)),
        who=run.who or run.approved_by,
        result=run.result,
        message=redaction.text(run.message),
        started_at=started_at,
        ended_at=run.ended_at,
        seconds=_between(started_at, run.ended_at),
    )


def _between(start: datetime, end: datetime) -> int:
    return max(0, round((end - start).total_seconds()))  # two clocks gave them


async def _subjects(client: Client, namespace: str | None, target: str) -> list[str]:
    """As `Kind/name`, or `Kind/` for all of a kind. A guard or a Cluster stands for its workloads."""
    kinds, name = lookup.parse(target, lookup.TREE_KINDS)
    if name and namespace is None:
        raise UsageError("a name needs one namespace. Use -n instead of -A")
    if kinds[0] == CHANGE or (not name and kinds[0] in (*guarded.KINDS, CLUSTER)):
        raise UsageError(f"name one object, as in {target.rstrip('/')}/NAME, or leave the argument out")
    if kinds[0] not in (*guarded.KINDS, CLUSTER):
        return [f"{kind.name}/{name}" for kind in kinds]
    assert namespace
    kind, obj = await lookup.one(client, kinds, namespace, name)
    guards = [obj] if kind != CLUSTER else await lookup.visible(client, CONFIGURATION, namespace)
    own = (guard for guard in guards if guard is obj or dig(guard, "spec", "clusterRef") == name)
    return ["/".join(reference) for guard in own if (reference := guarded.reference(guard))]
