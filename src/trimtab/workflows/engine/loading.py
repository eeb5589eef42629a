"""Whether a dev workflow's pods have loaded its present files. Until they have, it is not Ready."""

import contextlib
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from msgspec.structs import replace as changed

from trimtab.health import pods, rollout, secrets, verdict
from trimtab.health.causes import LogSource
from trimtab.health.examiner import Examiner
from trimtab.health.verdict import Health
from trimtab.kube import objects
from trimtab.kube.errors import KubeError
from trimtab.kube.objects import Object, dig
from trimtab.runtime import names, status
from trimtab.runtime.controller.context import Context
from trimtab.runtime.status import PROGRESSING, State
from trimtab.workflows.api import Loading
from trimtab.workflows.engine import answers
from trimtab.workflows.engine.answers import Answer
from trimtab.workflows.engine.inquiries import Files, Inquiries
from trimtab.workflows.render.pod import CONTAINER
from trimtab.workflows.states import REFUSED

_POLL_SECONDS = 1
_GRAVITY = ("Loaded", "Unconfirmed", "Pending", "Refused")
_LOADING = Health(State.RECONCILING, PROGRESSING, "the engine is loading its files")
_STALE = Health(State.STALLED, "FilesNotLoaded", "the engine goes on with earlier files", "Delete its pod")
_TOUCHES = 3
_SUMMARY = "the engine refuses the flow, its properties or its resources"
_FIX = "Correct what it reports; the workflow then recovers by itself"


@dataclass(frozen=True, slots=True)
class Finding:
    health: Health
    record: Loading
    needs_new_pod: bool = False


async def examine(
    context: Context, deployment: Object, health: Health, files: Files, stored: Loading | None
) -> Finding:
    """`health` is the rollout's, which stands unless the engine has more to say."""
    current = _newest(deployment, context.pods())
    running = [pod for pod in current if dig(_container(pod), "state", "running")]
    lives = names.digest(sorted((objects.uid(pod), _container(pod)["restartCount"]) for pod in running))
    record = _still_true(stored, context.obj, files.hash, lives, context.now)
    if not current:
        return Finding(health, record)
    for pod in current:
        if found := await _ended_by_refusal(context, pod, health, record):
            return found
    was_refused = stored is not None and stored.verdict == "Refused" and stored.pods == lives
    if stored and was_refused and stored.edit != record.edit and not all(_container(p).get("started") for p in running):
        return Finding(_LOADING, record, needs_new_pod=True)  # a reload after a failed first build can keep its classes

    shown = _shown(context, health, record)
    if not running or record.verdict in ("Loaded", "Unconfirmed"):
        return Finding(shown, record)
    inquiries, uid = context.shared(Inquiries), objects.uid(context.obj)
    occasion = f"{record.edit} {record.since} {lives}"
    is_settled = record.verdict == "Refused" or record.touches > _TOUCHES
    if is_settled and record.pods == lives and (rest := inquiries.rest(uid, occasion)):
        return Finding(_again_in(shown, rest, context.now), record)
    if (given := inquiries.answers(context.client, uid, running, files, occasion)) is None:
        return Finding(_again_in(shown, _POLL_SECONDS, context.now), record)

    pod, worst = max(zip(running, given, strict=True), key=lambda each: _GRAVITY.index(each[1].verdict))
    if worst.verdict == "Unconfirmed" and not pods.is_ready(pod):  # it is starting, and its probes will wake us
        return Finding(shown, record)
    if worst.verdict == "Refused" and record.verdict != "Refused" and not record.touches:
        worst = Answer("Pending")  # it may have read files that were being replaced, so it gets them once more
    note = worst.text if worst.verdict == "Unconfirmed" else ""
    record = changed(record, verdict=worst.verdict, pods=lives, note=note)
    if worst.verdict in ("Loaded", "Unconfirmed"):
        return Finding(_shown(context, health, record), record)
    # The engine misses properties that change during a reload, so it may be going by earlier ones.
    record = changed(record, touches=min(record.touches + 1, _TOUCHES + 1))
    if record.touches <= _TOUCHES:
        record = changed(record, touched_at=objects.format_time(context.now))
    if worst.verdict == "Refused":
        shown = await _refused(context, health, worst.text, LogSource(pod, CONTAINER, previous=False))
    else:
        shown = _shown(context, health, record)
    return Finding(_again_in(shown, 0, context.now), record)


def _still_true(stored: Loading | None, obj: Object, files: str, lives: str, now: datetime) -> Loading:
    """A refusal stands until the engine takes it back, even if the kubelet restarts it for failing its probes."""
    edit = names.digest([files, obj["metadata"]["generation"]])
    if stored is None or stored.edit != edit:
        return Loading(edit, now.replace(microsecond=0), touched_at=stored.touched_at if stored else "")
    is_refused = objects.condition(obj, "Ready").get("reason") == REFUSED
    holds = is_refused if stored.verdict == "Refused" else stored.pods == lives
    return stored if holds else Loading(edit, stored.since, touched_at=stored.touched_at)


async def _ended_by_refusal(context: Context, pod: Object, health: Health, record: Loading) -> Finding | None:
    container = _container(pod)
    has_ended = bool(dig(container, "state", "terminated"))
    if container.get("started") or not (has_ended or dig(container, "lastState", "terminated")):
        return None
    source, error = LogSource(pod, CONTAINER, previous=not has_ended), ""
    with contextlib.suppress(KubeError):  # then the crash stands as it is
        log = await context.client.logs(pod, CONTAINER, previous=source.previous, lines=400, max_bytes=2**18)
        error = answers.refusal_in_log(verdict.printable(log))
    if not error:
        return None
    if source.started and source.started >= record.since:
        refused = await _refused(context, health, error, source)
        return Finding(refused, changed(record, verdict="Refused", pods=""))
    # That was about earlier files, and the kubelet may wait five minutes before it tries these.
    stamp = dig(context.obj, "status", "restartedAt")
    is_replaced = bool(stamp) and objects.parse_time(stamp) >= record.since
    return Finding(_LOADING, record, needs_new_pod=not is_replaced)


async def _refused(context: Context, health: Health, error: str, source: LogSource) -> Health:
    examiner, excerpt = Examiner.within(context), ""
    with contextlib.suppress(secrets.UnknownError):
        if examiner.excerpts:
            excerpt = answers.excerpt(await examiner.redacted(error, source), examiner.excerpts)
    return _refusal(health, excerpt)


def _refusal(health: Health, excerpt: str) -> Health:
    fix = _FIX if excerpt else f"Read its error with `trimtab logs`. {_FIX}"
    return Health(State.STALLED, REFUSED, _SUMMARY, fix, excerpt, still_serving=health.still_serving)


def _shown(context: Context, health: Health, record: Loading) -> Health:
    if record.verdict == "Refused":
        message = objects.condition(context.obj, "Ready").get("message", "")
        return _refusal(health, message.partition(f"\n{status.EXCERPT_HEADING}\n")[2])
    if health.state is not State.READY or record.verdict == "Loaded":
        return health
    if record.verdict == "Unconfirmed":
        return replace(health, summary=f"{health.summary}, but the engine has not confirmed its files: {record.note}")
    return _STALE if record.touches > _TOUCHES else _LOADING


def _again_in(health: Health, seconds: float, now: datetime) -> Health:
    moment = now + timedelta(seconds=seconds)
    return replace(health, recheck_at=min(moment, health.recheck_at or moment))


def _newest(deployment: Object, candidates: list[Object]) -> list[Object]:
    """The pods of the present template. An earlier one may lack a resource that the flow now needs."""
    active = [pod for pod in candidates if pods.is_active(pod)]
    if not (active and rollout.is_observed(deployment) and rollout.count(deployment, "updatedReplicas")):
        return []
    last = max(active, key=lambda pod: pod["metadata"]["creationTimestamp"])
    same = (pod for pod in active if objects.controller(pod) == objects.controller(last))
    return sorted((pod for pod in same if dig(pod, "status", "podIP")), key=objects.name)


def _container(pod: Object) -> Object:
    reported = dig(pod, "status", "containerStatuses", default=())
    return next((each for each in reported if each["name"] == CONTAINER), {})
