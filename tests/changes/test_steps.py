"""The next step of a change, with time as an argument."""

from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from trimtab.changes import lifecycle
from trimtab.changes.history.change import Baseline, Change, Method, Rollout
from trimtab.changes.rollout import backward, failures, forward
from trimtab.changes.rollout.steps import View
from trimtab.changes.targets import deployment
from trimtab.kube.objects import format_time, name

START = datetime(2030, 1, 1, tzinfo=UTC)
PROBE = {"tcpSocket": {"port": 1}, "initialDelaySeconds": 3600}
OLD = ("app-0", "app-1", "app-2")


def at(seconds):
    return START + timedelta(seconds=seconds)


def pod(pod_name, state="ready", *, new=False, exits=0, scratch=False, **labels):
    ended = {"terminated": {"exitCode": 1, "startedAt": format_time(START), "finishedAt": format_time(START)}}
    status = {"name": "c", "ready": state == "ready", "restartCount": exits, "lastState": ended if exits else {}}
    status["state"] = ended if state == "down" else {"running": {"startedAt": format_time(START)}}
    lost = [{"type": "ContainersReady", "lastTransitionTime": format_time(at(50))}] * (state == "unready")
    return {
        "metadata": {
            "name": pod_name,
            "uid": pod_name + "'" * new,
            "labels": labels,
            "creationTimestamp": format_time(START),
        },
        "spec": {
            "nodeName": "n",
            "containers": [{"name": "c", "readinessProbe": PROBE}],
            "volumes": [{"emptyDir": {}}] * scratch,
        },
        "status": {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": str(state == "ready")}, *lost],
            "containerStatuses": [status],
        },
    }


def step(change, *special, seconds=100, updated=3, stamped=False, **view):
    pods = list(({n: pod(n) for n in OLD} | {name(p): p for p in special}).values())
    counts = {"observedGeneration": 1, "replicas": 3, "readyReplicas": 3, "updatedReplicas": updated}
    spec = {"replicas": 3, "template": {"metadata": {"annotations": STAMP if stamped else {}}}}
    workload = {"kind": "StatefulSet", "metadata": {"name": "app"}, "spec": spec, "status": counts}
    decide = backward if change.phase == "RollingBack" else forward
    found = decide.next_step(change, View(workload, pods, at(seconds), **view))
    verbs = {"are_broken": "Delete", "is_repair": "Mend", "reload": "Reload"}
    verb = next((verb for field, verb in verbs.items() if getattr(found, field, False)), type(found).__name__)
    return " ".join([verb, *(each if isinstance(each, str) else name(each) for each in getattr(found, "pods", ()))])


def but(change, phase=None, **fields):
    """With other fields in its rollout, or in that one's method."""
    method = replace(change.run.method, **{k: fields.pop(k) for k in list(fields) if k in Method.__struct_fields__})
    return replace(change, phase=phase or change.phase, rollout=replace(change.run, method=method, **fields))


STAMP = {"stamp": "1"}
FRESH = Change(
    "c", 2, "Request", START, "Trying", rollout=Rollout(Method("Restart"), Baseline(dict.fromkeys(OLD, 0)), START)
)
RESTART = but(FRESH, written=True, outdated=OLD)
RELOAD = but(RESTART, action="Reload")
SURGE = but(RESTART, replacement="Surge", stamp=STAMP)
ON_TRIAL = but(RESTART, confirmed={"app-2'": 0}, watched="app-2'", watched_until=at(200))
PASSED = but(RESTART, "Spreading", confirmed={"app-2'": 0})
NEW, EXTRA = pod("app-2", new=True), pod("extra")
UNREADY = [pod(each, "unready") for each in OLD]
UNMENDED = but(
    RELOAD, "Spreading", reloaded=OLD, reloaded_at=at(95), mended={"app-2": True}, confirmed=dict.fromkeys(OLD[:2], 0)
)
UNSCHEDULABLE = pod("extra", "starting") | {
    "status": {"conditions": [{"type": "PodScheduled", "reason": "Unschedulable"}]}
}


@pytest.mark.parametrize(
    ("change", "pods", "view", "expected"),
    [
        (FRESH, [], {}, "Write"),
        (RESTART, [], {}, "Replace app-2"),
        (RESTART, [pod("app-2", role="master")], {}, "Replace app-1"),
        (but(RESTART, primary_first=True, primaries=("app-0",)), [], {}, "Replace app-0"),
        (RESTART, [], {"updated": 1}, "Wait"),  # another tool's rollout
        (RESTART, [pod("app-2", "starting", new=True)], {}, "Wait"),
        (RESTART, [pod("app-2", "down", new=True)], {}, "Wait"),  # one exit can be chance
        (RESTART, [pod("app-2", "down", new=True, exits=1)], {}, "Fail"),
        (RESTART, [pod("app-0", "down", exits=1)], {}, "Fail"),  # it has read the file for reasons of its own
        (RESTART, [NEW], {}, "Confirm app-2"),
        (ON_TRIAL, [NEW], {}, "Wait"),
        (ON_TRIAL, [pod("app-2", new=True, exits=1)], {}, "Fail"),
        (ON_TRIAL, [NEW], {"seconds": 200}, "Judge"),
        (ON_TRIAL, [], {}, "TrialVoided"),
        (PASSED, [NEW], {}, "Replace app-1"),
        (but(PASSED, in_parallel=True), [NEW], {}, "Replace app-1 app-0"),
        (RELOAD, [], {}, "Reloading app-2"),  # a reload leaves no trace, so it is recorded first
        (but(RELOAD, reloaded=("app-2",)), [], {}, "Reload app-2"),
        (but(RELOAD, written=False, tries_first=True, reloaded=("app-2",)), [], {}, "Reload app-2"),
        (but(RELOAD, "Spreading", confirmed=dict.fromkeys(OLD, 0)), [], {}, "Done"),
        (but(RELOAD, "Spreading", confirmed=dict.fromkeys(OLD, 0), then_restart=True), [], {}, "ReloadedAll"),
        # A repair goes to the unready pods first, and the others do not wait for them.
        (RELOAD, UNREADY, {}, "Mending app-0 app-1 app-2"),
        (but(RELOAD, reloaded=OLD, mended=dict.fromkeys(OLD, False)), UNREADY, {}, "Mend app-0 app-1 app-2"),
        (but(RELOAD, reloaded=OLD[2:], mended={"app-2": True}), UNREADY[2:], {}, "Reloading app-1"),
        (UNMENDED, UNREADY[2:], {}, "Wait"),
        (UNMENDED, UNREADY[2:], {"seconds": 130}, "Done"),  # its fault has another cause
        (but(UNMENDED, confirmed={}, mended=dict.fromkeys(OLD, True)), UNREADY, {"seconds": 130}, "Wait"),
        (but(RELOAD, reloaded=OLD[2:]), UNREADY[2:], {}, "Wait"),  # this change has made it unready
        (RELOAD, [pod("app-2", "starting")], {}, "Wait"),  # a signal could kill it
        (SURGE, [], {"extra": pod("extra", "unready")}, "Wait"),  # it may be slow to start
        (SURGE, [pod("app-2", "unready", new=True)], {"extra": pod("extra", "unready")}, "Fail"),
        (SURGE, [], {}, "Surge"),
        (SURGE, [], {"extra": pod("extra", "starting")}, "Wait"),
        (SURGE, [], {"extra": pod("extra", "down", exits=1)}, "Fail"),
        (SURGE, [], {"extra": EXTRA}, "Confirm extra"),
        (SURGE, [], {"extra": UNSCHEDULABLE}, "FoundNoRoom"),
        (but(SURGE, evicts=True), [], {}, "Replace app-2"),
        (but(SURGE, "Spreading"), [], {}, "Stamping"),
        (but(SURGE, "Spreading", own_stamp=""), [], {}, "Stamp"),
        (but(SURGE, "Spreading", own_stamp=""), [], {"stamped": True}, "Wait"),
        (but(SURGE, replacement="Recreate"), [], {}, "Stamping"),
    ],
)
def test_forwards(change, pods, view, expected):
    assert step(change, *pods, **view) == expected


BACK = but(RESTART, "RollingBack", restores=1, outdated=(*OLD, "app-2'"), confirmed={"app-0": 0, "app-1": 0})
RELOAD_BACK = but(BACK, action="Reload", reloaded=("app-2",))


@pytest.mark.parametrize(
    ("change", "pods", "view", "expected"),
    [
        (but(BACK, restores=0), [], {}, "Restore"),
        (BACK, [pod("app-2", "down", new=True, exits=1)], {}, "Delete app-2"),
        (BACK, [pod("app-2", "starting", new=True)], {}, "Replace app-2"),  # not broken, so not deleted
        (BACK, [NEW], {}, "Replace app-2"),
        (but(BACK, outdated=OLD), [pod("app-2", "down", new=True, exits=1)], {}, "Fail"),  # with the old file too
        (but(BACK, confirmed={}), [], {}, "Confirm app-0 app-1 app-2"),
        (RELOAD_BACK, [], {}, "Reload app-2"),
        (but(RELOAD_BACK, reloaded=OLD, confirmed={}), UNREADY[:1], {}, "Reload app-0"),
        (RELOAD_BACK, [], {"can_reload_back": False}, "Replace app-2"),
        (RELOAD_BACK, [pod("app-2", "down", exits=1)], {}, "Delete app-2"),
        (RELOAD_BACK, [pod("app-2", "down", exits=1, scratch=True)], {}, "Wait"),
        (but(RELOAD_BACK, confirmed=dict.fromkeys(OLD, 0)), [], {}, "Done"),
    ],
)
def test_back(change, pods, view, expected):
    assert step(change, *pods, **view) == expected


@pytest.mark.parametrize(
    ("spec", "template", "modes", "holds_data", "expected"),
    [
        ({}, {}, None, False, "Surge"),
        ({}, {}, ["ReadWriteMany"], False, "Surge"),
        ({}, {}, ["ReadWriteOnce"], False, "Evict"),
        ({}, {}, None, True, "Evict"),  # what clients wrote to an extra pod would be lost with it
        ({}, {"containers": [{"ports": [{"hostPort": 80}]}]}, None, False, "Evict"),
        ({}, {"hostNetwork": True}, None, False, "Evict"),
        ({"strategy": {"rollingUpdate": {"maxSurge": 0}}}, {}, None, False, "Evict"),
        ({"strategy": {"type": "Recreate"}, "replicas": 2}, {}, None, False, "Evict"),
        ({"strategy": {"type": "Recreate"}}, {}, ["ReadWriteOnce"], True, "Recreate"),
    ],
)
def test_a_deployment_gets_an_extra_pod_only_where_two_can_coexist(spec, template, modes, holds_data, expected):
    obj = {"spec": spec | {"template": {"spec": {"containers": [{}]} | template}}}
    claims = [{"spec": {"accessModes": modes}}] if modes else []
    assert deployment.replacement(obj, claims, holds_data=holds_data) == expected


@pytest.mark.parametrize(("readers", "expected"), [({"main"}, True), ({"c"}, False)])
def test_a_looping_sidecar_is_seen_even_while_it_runs(readers, expected):
    looping = pod("app-0", exits=2)
    looping["spec"]["containers"].append({"name": "main"})
    assert lifecycle.is_only_a_sidecar_failing(looping, readers, START) == expected


def test_the_lines_that_tell_why_are_picked_from_a_log():
    assert failures.telling("starting\n>>> 'hz x'\nnot an integer\nbye") == ">>> 'hz x'\nnot an integer"
    assert failures.telling("one\ntwo") == "one\ntwo"


def test_a_rollback_waits_for_the_successor_of_a_pod_that_came_after_the_change_began():
    undoing = but(FRESH, "RollingBack", baseline=Baseline({"app-0": 0}), outdated=("app-0", "app-1"), restores=1)
    workload = {"kind": "StatefulSet", "metadata": {"name": "app"}, "spec": {"replicas": 2}}
    assert "bring back its pods" in backward.next_step(undoing, View(workload, [pod("app-0")], at(100))).why
