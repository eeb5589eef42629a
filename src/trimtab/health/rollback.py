"""Going back to the last revision that was Ready. The decision is pure, and all its state lives in the status."""

import base64
from datetime import datetime, timedelta

import msgspec

from trimtab.health import pods, rollout
from trimtab.health.causes import Clock, Severity
from trimtab.health.verdict import SCALED_TO_ZERO, Health
from trimtab.kube import objects
from trimtab.kube.kinds import SECRET, STATEFUL_SET
from trimtab.kube.objects import Object, dig
from trimtab.runtime import names
from trimtab.runtime.models import Model
from trimtab.runtime.status import Outcome, State

ROLLED_BACK = "RolledBack"

GRACE = timedelta(seconds=10)  # a Secret applied together with the change may arrive just after its pod
PROBATION = timedelta(minutes=2)  # a failure later than this after a revision was first Ready is not its fault

_KEPT = 2


class ReadyRevision(Model):
    id: str
    """A hash of the spec."""
    since: datetime
    """When the revision was first Ready."""


class Rejection(Model):
    id: str
    """The revision that failed."""
    cause: str
    """Why it failed."""
    excerpt: str = ""
    """The last output of the container that failed."""


class Revisions(Model):
    ready: tuple[ReadyRevision, ...] = ()
    """The latest revisions that were Ready, newest first. A Secret holds the spec of each."""
    rejected: Rejection | None = None
    """Set while the spec has failed, and the newest Ready revision runs in its place."""

    def running(self, wanted: str) -> str:
        """The revision to run when the spec asks for `wanted`."""
        return self.ready[0].id if self.rejected and self.rejected.id == wanted and self.ready else wanted


def rejected_revision(obj: Object) -> object:
    return dig(obj, "status", "revisions", "rejected", "id")


def revision_id(spec: Object) -> str:
    return names.digest(spec, 10)


def advance(revisions: Revisions, wanted: str, health: Health, clock: Clock, *, blameless: bool = False) -> Revisions:
    """Take in the health of the running revision. A rejection stands until the spec changes.

    A revision is `blameless` if going back would run the very same pods.
    """
    running = revisions.running(wanted)
    rejected = revisions.rejected if running != wanted else None
    record = next((revision for revision in revisions.ready if revision.id == running), None)
    others = tuple(revision for revision in revisions.ready if revision.id != running)
    is_incumbent = record is not None and record is revisions.ready[0]

    if health.state is State.READY and health.reason != SCALED_TO_ZERO:  # no pods, no proof
        record = record if record and is_incumbent else ReadyRevision(running, clock.now.replace(microsecond=0))
        return Revisions((record, *others)[:_KEPT], rejected)
    began = health.since if health.overdue and health.since else clock.now
    is_proven = record is not None and is_incumbent and began > record.since + PROBATION
    has_failed = health.state is State.STALLED and (health.since is None or clock.has_passed(health.since + GRACE))
    if has_failed and others and not is_proven and not blameless:
        return Revisions(others, rejected or Rejection(wanted, health.summary, health.excerpt))
    return Revisions(revisions.ready, rejected)


def outcome(rejected: Rejection, running: str, health: Health) -> Outcome:
    """What a rolled-back object says. `health` is that of the revision that runs instead."""
    state = "is ready" if health.state is State.READY else f"is not ready: {health.summary}"
    message = (
        f"this spec failed and was rolled back: {rejected.cause}. "
        f"The last Ready revision ({running}) runs in its place, and {state}. Change the spec to try again."
    )
    return Outcome(State.STALLED, ROLLED_BACK, message, rejected.excerpt)


def secret_name(owner: Object, revision: str) -> str:
    suffix = f"-{owner['kind'].lower()}-{revision}"
    return names.shortened(objects.name(owner), names.MAX_NAME - len(suffix)) + suffix


def secret(owner: Object, spec: Object) -> Object:
    """A Secret, since a spec can hold passwords."""
    return {
        "apiVersion": SECRET.api_version,
        "kind": SECRET.name,
        "metadata": {"name": secret_name(owner, revision_id(spec))},
        "type": "trimtab.dev/revision",
        "data": {"spec": base64.b64encode(msgspec.json.encode(spec, order="sorted")).decode()},
    }


def stored_spec(stored: Object | None, revision: str) -> Object | None:
    """The spec in a revision's Secret; None if the Secret is gone or has been altered."""
    try:
        spec = msgspec.json.decode(base64.b64decode(dig(stored, "data", "spec", default="")), type=Object)
    except msgspec.DecodeError:
        return None
    return spec if revision_id(spec) == revision else None


def stuck_pods(obj: Object, candidates: list[Object], now: datetime) -> list[Object]:
    """The pods to delete so that a StatefulSet moves on. It never replaces an unready pod, even of an old template."""
    if obj["kind"] != STATEFUL_SET.name or not rollout.is_observed(obj):
        return []
    unready = [pod for pod in rollout.pods_of(obj, candidates, []) if pods.is_active(pod) and not pods.is_ready(pod)]
    if any(rollout.is_up_to_date(pod, obj, None) for pod in unready):
        return []  # the newest template has yet to prove that it is any better

    def is_stuck(pod: Object) -> bool:
        abandoned = objects.labels(pod).get("controller-revision-hash") != dig(obj, "status", "currentRevision")
        cause = pods.cause(pod, pods.Evidence(), Clock(now))
        return abandoned or dig(pod, "status", "phase") == "Pending" or bool(cause and cause.severity > Severity.NORMAL)

    return [pod for pod in unready if is_stuck(pod)]
