"""The next step of a change, with time as an argument."""

from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from trimtab.kube.objects import format_time, name
from trimtab.reconfigure import deployments, fleet, last_words, stages
from trimtab.reconfigure.api.configuration import Run
from trimtab.reconfigure.stages import Scene

START = datetime(2030, 1, 1, tzinfo=UTC)
OLD = ("app-0", "app-1", "app-2")


def at(seconds):
    return START + timedelta(seconds=seconds)


def pod(pod_name, state="ready", *, new=False, exits=0, scratch=False, **labels):
    ended = {"terminated": {"exitCode": 1, "startedAt": format_time(START), "finishedAt": format_time(START)}}
    status = {"name": "c", "ready": state == "ready", "restartCount": exits, "lastState": ended if exits else {}}
    status["state"] = ended if state == "down" else {"running": {"startedAt": format_time(START)}}
    return {
        "metadata": {
            "name": pod_name,
            "uid": pod_name + "'" * new,
            "labels": labels,
            "creationTimestamp": format_time(START),
        },
        "spec": {"nodeName": "n", "containers": [{"name": "c"}], "volumes": [{"emptyDir": {}}] * scratch},
        "status": {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": str(state == "ready")}],
            "containerStatuses": [status],
        },
    }


def step(run, *special, seconds=100, updated=3, **scene):
    pods = list(({n: pod(n) for n in OLD} | {name(p): p for p in special}).values())
    counts = {"observedGeneration": 1, "replicas": 3, "readyReplicas": 3, "updatedReplicas": updated}
    workload = {"kind": "StatefulSet", "metadata": {"name": "app"}, "spec": {"replicas": 3}, "status": counts}
    found = stages.next_step(run, Scene(workload, pods, at(seconds), **scene))
    verb = (
        "Delete"
        if getattr(found, "are_broken", False)
        else "Reload"
        if getattr(found, "reload", False)
        else type(found).__name__
    )
    return " ".join([verb, *map(name, getattr(found, "pods", ()))])


FRESH = Run("Restart", START, initial=dict.fromkeys(OLD, 0))
RESTART = replace(FRESH, written=True, outdated=OLD)
RELOAD = replace(RESTART, action="Reload")
ON_TRIAL = replace(RESTART, confirmed={"app-2'": 0}, watched="app-2'", watched_until=at(200))
PASSED = replace(RESTART, confirmed={"app-2'": 0}, trial_passed=True)
NEW = pod("app-2", new=True)


@pytest.mark.parametrize(
    ("run", "pods", "scene", "expected"),
    [
        (FRESH, [], {}, "Write"),
        (RESTART, [], {}, "Replace app-2"),
        (RESTART, [pod("app-2", role="master")], {}, "Replace app-1"),
        (replace(RESTART, primary_first=True, primaries=("app-0",)), [], {}, "Replace app-0"),
        (RESTART, [], {"updated": 1}, "Wait"),  # another tool's rollout
        (RESTART, [pod("app-2", "starting", new=True)], {}, "Wait"),
        (RESTART, [pod("app-2", "down", new=True)], {}, "Wait"),  # one exit can be chance
        (RESTART, [pod("app-2", "down", new=True, exits=1)], {}, "Fail"),
        (RESTART, [pod("app-0", "down", exits=1)], {}, "Fail"),  # it has read the file for reasons of its own
        (RESTART, [NEW], {}, "Confirm app-2"),
        (ON_TRIAL, [NEW], {}, "Wait"),
        (ON_TRIAL, [pod("app-2", new=True, exits=1)], {}, "Fail"),
        (ON_TRIAL, [NEW], {"seconds": 200}, "Record"),
        (PASSED, [NEW], {}, "Replace app-1"),
        (PASSED, [NEW], {"policy": "parallel"}, "Replace app-1 app-0"),
        (RELOAD, [], {}, "Record"),  # a reload leaves no trace, so it is recorded first
        (replace(RELOAD, reloaded=("app-2",)), [], {}, "Reload app-2"),
        (replace(RELOAD, written=False, tries_first=True, reloaded=("app-2",)), [], {}, "Reload app-2"),
        (replace(RELOAD, confirmed=dict.fromkeys(OLD, 0), trial_passed=True), [], {}, "Done"),
    ],
)
def test_forwards(run, pods, scene, expected):
    assert step(run, *pods, **scene) == expected


BACK = replace(RESTART, ending="Failed", restored=True, outdated=(*OLD, "app-2'"), confirmed={"app-0": 0, "app-1": 0})
RELOAD_BACK = replace(BACK, action="Reload", reloaded=("app-2",))


@pytest.mark.parametrize(
    ("run", "pods", "scene", "expected"),
    [
        (replace(BACK, restored=False), [], {}, "Restore"),
        (BACK, [pod("app-2", "down", new=True, exits=1)], {}, "Delete app-2"),
        (BACK, [pod("app-2", "starting", new=True)], {}, "Replace app-2"),  # not broken, so not deleted
        (BACK, [NEW], {}, "Replace app-2"),
        (replace(BACK, outdated=OLD), [pod("app-2", "down", new=True, exits=1)], {}, "Fail"),  # with the old file too
        (replace(BACK, confirmed={}), [], {}, "Confirm app-0 app-1 app-2"),
        (RELOAD_BACK, [], {}, "Reload app-2"),
        (RELOAD_BACK, [], {"can_reload_back": False}, "Replace app-2"),
        (RELOAD_BACK, [pod("app-2", "down", exits=1)], {}, "Delete app-2"),
        (RELOAD_BACK, [pod("app-2", "down", exits=1, scratch=True)], {}, "Wait"),
        (replace(RELOAD_BACK, confirmed=dict.fromkeys(OLD, 0)), [], {}, "Done"),
    ],
)
def test_back(run, pods, scene, expected):
    assert step(run, *pods, **scene) == expected


@pytest.mark.parametrize(
    ("strategy", "slowed"),
    [
        ({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%"}}, {"maxSurge": 1, "maxUnavailable": 0}),
        ({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0}}, {"maxSurge": 0, "maxUnavailable": 1}),
        ({"type": "Recreate"}, None),
    ],
)
def test_a_deployment_never_surges_against_its_owners_wish(strategy, slowed):
    deployment = {"spec": {"strategy": strategy, "progressDeadlineSeconds": 600}}
    run = replace(RESTART, stamp={"key": "1"})
    change = deployments.rolling(deployment, run, deployments.own_settings(deployment, run))
    assert change["spec"]["strategy"].get("rollingUpdate") == slowed


@pytest.mark.parametrize(("readers", "expected"), [({"main"}, True), ({"c"}, False)])
def test_a_looping_sidecar_is_seen_even_while_it_runs(readers, expected):
    looping = pod("app-0", exits=2)
    looping["spec"]["containers"].append({"name": "main"})
    assert fleet.is_only_a_sidecar_failing(looping, readers, START) == expected


def test_the_lines_that_tell_why_are_picked_from_a_log():
    assert last_words.telling("starting\n>>> 'hz x'\nnot an integer\nbye") == ">>> 'hz x'\nnot an integer"
    assert last_words.telling("one\ntwo") == "one\ntwo"
