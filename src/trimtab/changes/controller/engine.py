"""One pass over one workload: go on with the change that is under way, or find the next one and begin it.

Every change goes through here, whoever began it, so two never overlap.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from trimtab import waiting
from trimtab.changes.api import Isolation, Subject
from trimtab.changes.controller import asked, baseline, clearance, holds, recovery, report, templates
from trimtab.changes.controller.edits import Edits
from trimtab.changes.copies import supply
from trimtab.changes.copies.pods import Pods
from trimtab.changes.errors import (
    INVALID_TARGET,
    LOOK_AGAIN,
    UNANSWERED,
    AbsentError,
    NotGuardedError,
    NotYetError,
    RefusedError,
)
from trimtab.changes.files import differences
from trimtab.changes.guard import Guard
from trimtab.changes.history import events, observation, timeline, writing
from trimtab.changes.history.observation import Observation
from trimtab.changes.history.record import History, Record
from trimtab.changes.history.revisions import Revision
from trimtab.changes.history.writer import Writer
from trimtab.changes.requests import Request
from trimtab.changes.rollout import probation
from trimtab.changes.rollout.runner import Runner
from trimtab.changes.targets import deployment
from trimtab.health import pods as health
from trimtab.health import rollout, verdict
from trimtab.health.examiner import Examiner
from trimtab.health.verdict import Health
from trimtab.kube import objects
from trimtab.kube.kinds import POD, SECRET
from trimtab.kube.objects import Object
from trimtab.runtime import marks, status
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import OutdatedError, StepError
from trimtab.runtime.status import PROGRESSING, Outcome, State

_UNTIL_THEN = "Until then no edit is applied, and a new pod template is held at its first pod"
_ASK_AGAIN = timedelta(seconds=10)  # no watch tells when a server answers


@dataclass(frozen=True, slots=True)
class Result:
    outcome: Outcome
    history: History | None = None  # None if the guard has none of its own
    isolation: Isolation | None = None  # for its status


async def reconcile(context: Context, guard: Guard, queue: Sequence[Request]) -> Result:
    """`queue` has the requests that have not ended, in the order of their turns."""
    result = await _pass(context, guard, queue)
    if guard.is_changing and not (result.history and result.history.running):
        # The finalizer follows the status, and our own write of that wakes nothing.
        return dataclasses.replace(result, outcome=dataclasses.replace(result.outcome, recheck_at=context.now))
    return result


async def _pass(context: Context, guard: Guard, queue: Sequence[Request]) -> Result:
    try:
        record = await observation.record_of(context, guard)
        await _check_owner(context, guard, record)
    except (NotYetError, RefusedError) as error:
        await _let_go(context, guard, str(error))
        return Result(_unusable(error), isolation=_meanwhile(guard, error))
    await _let_go(context, guard, "it now names another workload", but=record.store.name_for(""))

    writer = Writer(context, record)
    try:
        observed = await Observation.of(context, guard, record)
        await recovery.await_restore(writer, observed, queue)
    except (NotYetError, RefusedError) as error:
        is_own = record.secret is not None and objects.controller(record.secret) is not None
        if is_own and isinstance(error, RefusedError):
            await recovery.abandon(context, guard, record, str(error))
        outcome = await _published(writer, queue, _unusable(error)) if is_own else _unusable(error)
        if outcome.reason == INVALID_TARGET and _meanwhile(guard, error):
            outcome = dataclasses.replace(outcome, message=f"{outcome.message}. {_UNTIL_THEN}")
        return Result(outcome, writer.history if is_own else None, _meanwhile(guard, error))

    if writer.history.changes:  # without them, the revisions are all that is left to go by
        await writer.prune()
    pods, history = await Pods.of(observed), writer.history
    outcome = await _step(writer, observed, queue, pods)
    outcome = dataclasses.replace(outcome, conditions=(report.isolated(history, observed.target, pods.everyone),))
    await writer.save()
    await clearance.secure(observed, pods)
    context.shared(holds.Turns).note(context, history)
    await recovery.note_history(context)
    outcome = await _published(writer, queue, outcome)
    return Result(outcome, history, report.for_the_webhook(observed))


async def finalize(context: Context, guard: Guard) -> None:
    await _let_go(context, guard, f"the {context.obj['kind']} was deleted")


async def _step(writer: Writer, observed: Observation, queue: Sequence[Request], pods: Pods) -> Outcome:
    context, history, target = writer.context, writer.history, observed.target
    writing.drop_outdated(observed)
    templates.note(history, pods, is_complete=rollout.is_complete(target.workload))
    await clearance.follow(observed, pods)
    extra = await _trial_pod(context, observed)
    times = [await supply.supply(context, observed, pods, extra) if history.changes else None]

    def told(due: datetime | None, found: Health | None = None) -> Outcome:
        is_isolated = writing.is_isolated(observed, pods.everyone)
        outcome = report.outcome(history, found, observed.rollback_command, pods, is_isolated=is_isolated)
        return dataclasses.replace(outcome, recheck_at=min(filter(None, (due, *times)), default=None))

    edits = Edits(writer, observed, pods.released)
    if clearance.clear_if_harmless(observed, pods) or (observed.is_known and await edits.fall_back()):
        return told(context.now)
    if history.running:
        # No step is taken until deleting the guard has to wait for us.
        is_protected = marks.FINALIZER in context.obj["metadata"].get("finalizers", ())
        return told(await _run(writer, observed, queue, pods, extra) if is_protected else context.now)
    if not observed.is_known:
        if history.changes and not rollout.is_complete(target.workload):  # its new files are yet unproven
            unproven = (await _health(context, observed, pods.released)).as_outcome()
            return dataclasses.replace(unproven, message=f"it has other ConfigMaps now, and {unproven.message}")
        await baseline.take(writer, observed, pods)
    is_anew = await baseline.follow_webhook(writer, observed) or not observed.is_known
    if is_anew or templates.admit_sources(observed, pods):
        return told(context.now, await _health(context, observed, pods.everyone))
    try:
        has_acted = await _begin_next(edits, queue, pods)
    except NotYetError as error:
        return Outcome(State.RECONCILING, PROGRESSING, str(error), recheck_at=error.until)
    except AbsentError as error:
        return Outcome(State.RECONCILING, "NoPods", str(error))
    if history.running or (has_acted and history.rejected):
        return told(context.now)
    if not has_acted and "Edit" not in history.rejected and history.template:
        history.taken = target.digests
    times += [*writer.rechecks, *_rechecks(history, context.now)]
    found = await _health(context, observed, pods.everyone)
    return told(context.now if has_acted else found.recheck_at, found)


def _rechecks(history: History, now: datetime) -> Iterator[datetime]:
    """When each rejection needs a pass that no watch would cause."""
    for rejection in history.rejected.values():
        if rejection.reason == UNANSWERED:
            yield now + _ASK_AGAIN
        if rejection.take_out_at and rejection.take_out_at > now:
            yield rejection.take_out_at


async def _begin_next(edits: Edits, queue: Sequence[Request], pods: Pods) -> bool:
    """Whether it did anything. Raises NotYetError or AbsentError."""
    writer, observed, history, released = edits.writer, edits.observed, edits.writer.history, edits.pods
    alive = set(map(objects.uid, released))
    history.pods_behind = tuple(uid for uid in history.pods_behind if uid in alive)
    if again := status.is_requested_anew(writer.context.obj):
        history.reverts, history.recent = None, ()
        for rejection in history.rejected.values():
            rejection.is_due, rejection.put_backs = True, 0
    return (
        await edits.follow()
        or await templates.follow(writer, observed, pods)
        or await asked.overrides_in_spec(writer, observed, released, again=again)
        or await asked.secrets(writer, observed, released)
        or await asked.next_request(writer, observed, queue)
        or await probation.follow(writer, observed, released)
    )


async def _run(
    writer: Writer, observed: Observation, queue: Sequence[Request], pods: Pods, extra: Object | None
) -> datetime | None:
    change, revision, target = writer.history.changes[0], observed.running, observed.target
    has_other_sources = revision is not None and revision.sources != observed.written.sources
    if not change.contents or (has_other_sources and change.run.roll):  # it has no file to change, or none any more
        revision = Revision(observed.written.sources, {}, target.files, before=target.files)
        if has_other_sources and change.phase != "RollingBack":
            writer.advance(change, events.TurnedBack("Edited", "the pod template has changed again"))
    elif not observed.is_known or has_other_sources:
        why = "the workload has other ConfigMaps now, or the Secret with the live revision was deleted"
        await recovery.abandon(writer.context, observed.guard, observed.record, why)
        raise OutdatedError
    elif revision is None:
        revision = recovery.after_lost_revision(writer, observed)
        observed = dataclasses.replace(observed, files=revision.before)
    return await Runner(writer, observed, revision, queue, pods, extra).step()


async def _health(context: Context, observed: Observation, pods: list[Object]) -> Health:
    """Without the passwords in the files. The log is redacted before it is cut short."""
    examiner = Examiner.within(context)
    examiner = dataclasses.replace(examiner, excerpts=examiner.excerpts and verdict.IN_FULL)
    found = await examiner.rollout(observed.target.workload, pods)
    if found.state is State.READY:
        return found
    redactor = await waiting.in_thread(differences.redactor_for, observed.target, observed.live.files, observed.files)
    excerpt = verdict.excerpt(redactor.text(found.excerpt), verdict.IN_STATUS)
    return dataclasses.replace(found, summary=redactor.text(found.summary), excerpt=excerpt)


async def _trial_pod(context: Context, observed: Observation) -> Object | None:
    """The one that is on trial. Any other has served its purpose, or was left by a crash or a restore."""
    change, target, found = observed.history.running, observed.target, None
    is_due = change and change.phase == "Trying" and change.run.replacement == "Surge"
    wanted = deployment.trial_pod_name(target.workload, change.number) if change and is_due else ""
    for pod in await target.trial_pods(context):
        if objects.name(pod) == wanted and health.is_active(pod):
            found = pod
        elif not objects.is_terminating(pod) and await context.client.delete(POD, pod):
            context.report("Pod deleted", f"deleted {objects.title(pod)}, whose trial is over")
    return found


async def _check_owner(context: Context, guard: Guard, record: Record) -> None:
    """Whoever has the workload's history guards it. Raises RefusedError or NotYetError."""
    if record.secret and (owner := objects.controller(record.secret)) and owner["uid"] != objects.uid(context.obj):
        await context.read(SECRET, objects.name(record.secret), metadata_only=True)  # to be woken when it goes
        if (title := f"{owner['kind']}/{owner['name']}") == objects.title(context.obj):
            raise NotYetError(
                f"waiting for Kubernetes to delete the history of an earlier {title}", context.now + LOOK_AGAIN
            )
        if owner["kind"] == context.obj["kind"]:  # a mistake of its own may be why it has not taken that one's place
            await guard.target(context)
        raise NotGuardedError(f"{title} is for the same workload; merge the two")


async def _let_go(context: Context, guard: Guard, why: str, but: str | None = None) -> None:
    """Abandon the changes of the guard's workloads. `but` names one to go on with; the others' histories then go."""
    for store in recovery.own_records(context):
        if but is None or store.name_for("") != but:
            record = await Record.load(store)
            await recovery.abandon(context, guard, record, why)
            if but and record.secret:
                await context.children.delete(record.secret)


def _meanwhile(guard: Guard, error: NotYetError | RefusedError) -> Isolation | None:
    """A mistake in the guard must not hand new pods an edit that was kept from them."""
    return None if isinstance(error, NotGuardedError) else guard.isolation


def _unusable(error: NotYetError | RefusedError) -> Outcome:
    if isinstance(error, NotYetError):
        return Outcome(State.RECONCILING, PROGRESSING, str(error), recheck_at=error.until)
    return Outcome(State.STALLED, INVALID_TARGET, str(error))


async def _published(writer: Writer, queue: Sequence[Request], outcome: Outcome) -> Outcome:
    """A quota or a policy that refuses Changes must not hold up a rollback."""
    context, subject = writer.context, Subject(writer.store.kind, writer.store.name)
    try:
        obstacle = outcome.message if outcome.reason in (INVALID_TARGET, PROGRESSING, "NoPods") else ""
        await timeline.publish(context, subject, report.entries(writer.history, queue, obstacle))
    except StepError as error:
        if error.reason != "Conflict":  # then another guard is taking the Changes over, and the history will follow
            context.report(error.step, str(error), warning=True)
        retry_at = context.now + LOOK_AGAIN
        outcome = dataclasses.replace(outcome, recheck_at=min(outcome.recheck_at or retry_at, retry_at))
    return outcome
