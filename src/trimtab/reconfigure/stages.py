"""The next step of a change, given its record and the pods. It is pure, and time is an argument.

    try one pod -> watch it -> the rest -> Done
         any of these -> Fail -> Restore -> undo each pod that may have the change -> Done

Every step can be repeated, and what cannot be seen afterwards is recorded before it is done.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec.structs import replace

from trimtab.health import pods as health
from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.kube.kinds import DEPLOYMENT
from trimtab.kube.objects import Object
from trimtab.reconfigure import deployments, fleet
from trimtab.reconfigure.api.configuration import Run

DEFAULT_TRIAL_SECONDS = {"Nothing": 0, "Reload": 2, "Restart": 10}


@dataclass(frozen=True, slots=True)
class Scene:
    workload: Object
    pods: list[Object]
    now: datetime
    policy: str | None = None
    trial_seconds: int | None = None
    leaders: frozenset[str] = frozenset()  # the pods whose reload changes the others too
    can_reload_back: bool = True


@dataclass(frozen=True, slots=True)
class Record:
    run: Run


@dataclass(frozen=True, slots=True)
class Write:
    """Put the new files in the ConfigMaps."""


@dataclass(frozen=True, slots=True)
class Restore:
    """Take them out again."""


@dataclass(frozen=True, slots=True)
class Confirm:
    """See that the pods have the files, reload them if `reload`, and read the values back if `read_back`."""

    pods: list[Object]
    reload: bool = False
    read_back: bool = True


@dataclass(frozen=True, slots=True)
class Replace:
    pods: list[Object]
    are_broken: bool = False  # by our change; only those are deleted, and not evicted


@dataclass(frozen=True, slots=True)
class Patch:
    """Of the Deployment."""

    change: Object


@dataclass(frozen=True, slots=True)
class Wait:
    why: str
    until: datetime | None = None  # without it the wait is for a pod, and counts towards the deadline
    pod: Object | None = None
    is_suspect: bool = False


@dataclass(frozen=True, slots=True)
class Fail:
    why: str
    pod: Object | None = None


@dataclass(frozen=True, slots=True)
class Done:
    pass


Step = Record | Write | Restore | Confirm | Replace | Patch | Wait | Fail | Done


def next_step(run: Run, scene: Scene) -> Step:
    return _back(run, scene) if run.ending else _forward(run, scene)


def confirmed(run: Run, scene: Scene, done: list[Object]) -> Run:
    """The record after these pods were confirmed. The first one goes on trial, and with the policy rolling each."""
    run = replace(run, confirmed=run.confirmed | {objects.uid(p): fleet.exits(p) for p in done}, progress_at=scene.now)
    if run.ending or run.watched or (run.trial_passed and scene.policy != "rolling"):
        return run
    seconds = DEFAULT_TRIAL_SECONDS[run.action] if scene.trial_seconds is None else scene.trial_seconds
    return replace(run, watched=objects.uid(done[0]), watched_until=scene.now + timedelta(seconds=seconds))


def _forward(run: Run, scene: Scene) -> Step:
    if step := _casualty(run, scene) or _trial(run, scene):
        return step
    if not run.written and (run.trial_passed or not run.tries_first):
        return Write()
    if run.not_before and scene.now < run.not_before:
        return Wait("waiting to see whether the edit's author restarts the pods", run.not_before)
    if run.trial_passed and (change := deployments.released(scene.workload, run)):
        return Patch(change)
    if unwell := [pod for pod in scene.pods if objects.uid(pod) in run.unwell and not health.is_ready(pod)]:
        return Replace(unwell)

    def must_go(pod: Object) -> bool:
        if deployments.is_stamped(scene.workload, run):
            return not deployments.has_stamp(pod, run)
        return objects.uid(pod) in (run.outdated if run.action == "Restart" else run.behind)

    leaving = [pod for pod in scene.pods if must_go(pod)]
    pending = [pod for pod in scene.pods if not must_go(pod) and not fleet.is_confirmed(run, pod)]
    if run.action == "Restart" and (arrived := [pod for pod in pending if health.is_ready(pod)]):
        return Confirm(arrived)
    if run.action == "Nothing" and not (leaving or run.behind or run.unwell):
        return Done()
    if waiting := _unsettled(scene):
        return waiting
    if pending:
        return _reload(run, scene, pending)
    if leaving:
        return _restart(run, scene, leaving)
    if run.then_restart:
        return Record(replace(run, action="Restart", then_restart=False, confirmed={}, trial_passed=False))
    return Done()


def _casualty(run: Run, scene: Scene) -> Fail | None:
    """All pods share the files, so any that may have read them counts. One exit can be chance, except on trial."""
    for pod in scene.pods:
        uid = objects.uid(pod)
        cause = fleet.trouble(pod, scene.now)
        if uid == run.watched and not (fleet.is_confirmed(run, pod) and health.is_ready(pod)):
            return Fail(cause.summary if cause else f"pod {objects.name(pod)} stopped during its trial", pod)
        if cause and uid not in run.unwell and fleet.is_exposed(run, pod):
            is_loop = uid not in run.initial or fleet.exits(pod) - run.initial[uid] >= 2
            if is_loop and fleet.is_failing(pod, scene.now):
                return Fail(cause.summary, pod)
    return None


def _trial(run: Run, scene: Scene) -> Step | None:
    if not run.watched or not run.watched_until:
        return None
    pod = next((pod for pod in scene.pods if objects.uid(pod) == run.watched), None)
    if pod and scene.now < run.watched_until:
        return Wait(f"watching pod {objects.name(pod)}", run.watched_until)
    passed = run.trial_passed or pod is not None  # a pod that somebody deleted has shown nothing
    return Record(replace(run, watched="", watched_until=None, trial_passed=passed, progress_at=scene.now))


def _unsettled(scene: Scene) -> Wait | None:
    """No pod is touched while another is away, be that our doing or another tool's rollout."""
    for pod in scene.pods:
        if not health.is_ready(pod):
            return _awaiting(pod, scene)
    if (wanted := rollout.desired(scene.workload)) == 0:
        return Wait(f"{objects.title(scene.workload)} is scaled to zero, so no pod can confirm it", is_suspect=True)
    missing = f"{len(scene.pods)} of {wanted} pods exist" if len(scene.pods) != wanted else None
    why = missing or rollout.remaining(scene.workload)
    return Wait(f"waiting for {objects.title(scene.workload)}: {why}") if why else None


def _awaiting(pod: Object, scene: Scene) -> Wait:
    cause = fleet.trouble(pod, scene.now)
    return Wait(cause.summary if cause else f"pod {objects.name(pod)} is starting", pod=pod, is_suspect=bool(cause))


def _reload(run: Run, scene: Scene, pending: list[Object]) -> Step:
    batch = fleet.in_turns(run, pending, scene.leaders)[: None if run.trial_passed else 1]
    if run.action == "Nothing":
        return Confirm(pending)
    if untold := tuple(uid for uid in map(objects.uid, batch) if uid not in run.reloaded):
        return Record(replace(run, reloaded=run.reloaded + untold))
    return Confirm(batch, reload=True)


def _restart(run: Run, scene: Scene, leaving: list[Object]) -> Step:
    if scene.workload["kind"] != DEPLOYMENT.name or run.action != "Restart":
        at_once = scene.policy == "parallel" and run.trial_passed
        return Replace(fleet.in_turns(run, leaving, frozenset())[: None if at_once else 1])
    if deployments.is_stamped(scene.workload, run):
        return Wait(f"waiting for {objects.title(scene.workload)} to replace its pods")
    own = deployments.own_settings(scene.workload, run)
    if run.own_settings != own:
        return Record(replace(run, own_settings=own))
    return Patch(deployments.rolling(scene.workload, run, own))


def _back(run: Run, scene: Scene) -> Step:
    if not run.restored:
        return Restore()
    is_static = run.action == "Restart" or run.then_restart

    def must_go(pod: Object) -> bool:
        if objects.uid(pod) not in run.outdated:
            return False
        if run.written and fleet.has_started_anew(run, pod) and (is_static or not scene.can_reload_back):
            return True
        return objects.uid(pod) in run.reloaded and not scene.can_reload_back and objects.name(pod) != run.culprit

    def is_broken(pod: Object) -> bool:
        if objects.uid(pod) not in run.outdated or health.is_ready(pod) or not fleet.trouble(pod, scene.now):
            return False
        # After a mere reload it recovers by itself with the old file. Hurrying that is not worth an emptyDir's data.
        return must_go(pod) or not (fleet.is_running(pod) or fleet.has_empty_dir(pod["spec"]))

    def is_locked(pod: Object) -> bool:
        """The reload has shut us out, so only a restart brings back the old values."""
        is_culprit = objects.name(pod) == run.culprit and objects.uid(pod) in run.reloaded
        return run.stuck and is_culprit and not (fleet.is_confirmed(run, pod) or fleet.has_empty_dir(pod["spec"]))

    present = [pod for pod in scene.pods if not deployments.has_stamp(pod, run)]  # the Deployment removes the others
    exposed = [pod for pod in present if fleet.is_exposed(run, pod)]
    if broken := [pod for pod in exposed if is_broken(pod) and objects.uid(pod) not in run.unwell]:
        return Replace(broken, are_broken=True)
    if starting := [pod for pod in exposed if (must_go(pod) and not health.is_ready(pod)) or is_locked(pod)]:
        return Replace(starting)
    for pod in exposed:
        if objects.uid(pod) not in run.outdated and fleet.is_failing(pod, scene.now):
            return Fail(_awaiting(pod, scene).why, pod)

    pending = [
        pod for pod in present if not must_go(pod) and not fleet.is_confirmed(run, pod) and fleet.is_running(pod)
    ]
    if to_reload := [pod for pod in pending if pod in exposed and objects.uid(pod) in run.outdated]:
        return Confirm(fleet.in_turns(run, to_reload, scene.leaders), reload=True)
    if bystanders := [pod for pod in pending if pod not in exposed and run.written]:
        return Confirm(bystanders, read_back=False)
    if arrived := [pod for pod in pending if pod in exposed and health.is_ready(pod)]:
        return Confirm(arrived)
    if unready := [pod for pod in exposed if not health.is_ready(pod)]:
        return _awaiting(unready[0], scene)
    if len(present) != len(scene.pods) or len(present) < min(len(run.initial), rollout.desired(scene.workload)):
        return Wait(f"waiting for {objects.title(scene.workload)} to bring back its pods")
    if leaving := [pod for pod in exposed if must_go(pod)]:
        return _unsettled(scene) or Replace(fleet.in_turns(run, leaving, frozenset())[:1])
    return Done()
