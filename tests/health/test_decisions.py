"""The pure rules, with time as an argument."""

from datetime import UTC, datetime, timedelta

import pytest

from trimtab.health import pods, rollout, verdict
from trimtab.health.causes import Clock, Severity
from trimtab.health.stuck import stuck_pods
from trimtab.kube.objects import format_time
from trimtab.runtime.status import State

START = datetime(2030, 1, 1, tzinfo=UTC)
PROBE = {"readinessProbe": {"tcpSocket": {"port": 80}, "periodSeconds": 1}}


def at(seconds):
    return START + timedelta(seconds=seconds)


def pod(state, *, restarts=0, last=None, ready=False, since=0, name="app-0", revision="new", **container):
    conditions = [
        {"type": type_, "status": str(ready), "lastTransitionTime": format_time(at(since))}
        for type_ in ("Ready", "ContainersReady")
    ]
    status = {"name": "c", "state": state, "lastState": last or {}, "restartCount": restarts, "ready": ready}
    return {
        "metadata": {
            "name": name,
            "creationTimestamp": format_time(START),
            "labels": {"controller-revision-hash": revision},
            "ownerReferences": [{"uid": "set", "controller": True}],
        },
        "spec": {"nodeName": "n", "containers": [{"name": "c", "image": "i"} | container]},
        "status": {"phase": "Running", "conditions": conditions, "containerStatuses": [status]},
    }


def running(since=0):
    return {"running": {"startedAt": format_time(at(since))}}


def ended(code=1, start=0, end=1, reason="Error"):
    times = {"startedAt": format_time(at(start)), "finishedAt": format_time(at(end))}
    return {"terminated": {"exitCode": code, "reason": reason} | times}


BACKING_OFF = {"waiting": {"reason": "CrashLoopBackOff"}}
SLOW = {"readinessProbe": PROBE["readinessProbe"] | {"initialDelaySeconds": 120}}


@pytest.mark.parametrize(
    ("obj", "now", "expected"),
    [
        pytest.param(pod(running(), ready=True), 5, None, id="well"),
        pytest.param(pod({"waiting": {"reason": "ContainerCreating"}}), 99, "Progressing", id="pulling"),
        pytest.param(pod(running(), **PROBE), 29, "Progressing", id="booting"),
        pytest.param(pod(running(), **PROBE), 30, "ReadinessProbeFailed", id="not passing for long"),
        pytest.param(pod(running(), **SLOW), 122, "Progressing", id="within its own allowance"),
        pytest.param(pod(running(), since=9, **PROBE), 10, "ReadinessProbeFailed", id="was ready"),
        pytest.param(pod(running(), startupProbe={"exec": {}}, **PROBE), 99, "Progressing", id="startup probe"),
        pytest.param(pod(ended()), 2, "Restarting", id="one exit"),
        pytest.param(pod(running(2), restarts=1, last=ended(), ready=True), 3, None, id="back after one exit"),
        pytest.param(pod(BACKING_OFF, restarts=1, last=ended()), 5, "CrashLoop", id="two exits"),
        pytest.param(pod(running(9), restarts=2, last=ended(), ready=True), 10, "CrashLoop", id="between crashes"),
        pytest.param(pod(running(9), restarts=2, last=ended(), ready=True), 20, None, id="recovered"),
        pytest.param(pod(ended(end=9000), restarts=7), 9001, "Restarting", id="rare exits"),
        pytest.param(pod(ended(137, reason="OOMKilled")), 2, "OutOfMemory", id="out of memory"),
        pytest.param(
            pod(running(9), restarts=1, last=ended(137, reason="OOMKilled")), 10, "OutOfMemory", id="just now"
        ),
    ],
)
def test_the_reason_for_a_pod(obj, now, expected):
    cause = pods.cause(obj, pods.Evidence(), Clock(at(now)))
    assert (cause and cause.reason) == expected


def test_a_gate_that_holds_a_pod_is_named():
    def said(obj):
        cause = pods.cause(obj, pods.Evidence(), Clock(START))
        assert cause.severity is Severity.NORMAL
        return cause.summary

    waiting = {"metadata": pod({})["metadata"], "spec": {"schedulingGates": [{"name": "trimtab.dev/files"}]}}
    assert said(waiting) == "pod app-0 waits at the scheduling gate trimtab.dev/files"
    held = pod(running(), ready=True)
    held["spec"]["readinessGates"] = [{"conditionType": "open"}, {"conditionType": "trimtab.dev/proven"}]
    held["status"]["conditions"][0]["status"] = "False"
    held["status"]["conditions"].append({"type": "open", "status": "True"})
    assert said(held) == "pod app-0 has ready containers, and waits at the readiness gate trimtab.dev/proven"


def test_a_mount_failure_that_is_over_is_not_a_cause():
    event = {"reason": "FailedMount", "message": 'secret "db" not found', "lastTimestamp": format_time(START)}
    evidence = pods.Evidence([event | {"involvedObject": {}}])
    waiting = pod({"waiting": {"reason": "ContainerCreating"}})
    assert pods.cause(waiting, evidence, Clock(START)).severity is Severity.FAILURE
    waiting["status"]["conditions"].append({"type": "PodReadyToStartContainers", "status": "True"})
    assert pods.cause(waiting, evidence, Clock(START)).severity is Severity.NORMAL


def test_a_suspect_asks_to_be_looked_at_again_and_stalls_at_the_deadline():
    def judged(seconds):
        clock = Clock(at(seconds))
        health = verdict.judge(
            pods.cause(pod(running(), **PROBE), pods.Evidence(), clock), clock, timedelta(seconds=60)
        )
        return health.state, health.reason, health.recheck_at

    assert judged(1) == (State.RECONCILING, "Progressing", at(30))
    assert judged(30) == (State.RECONCILING, "ReadinessProbeFailed", at(60))
    assert judged(60) == (State.STALLED, "ReadinessProbeFailed", None)


def stateful_set(spec=None, **status):
    done = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), 3)
    done |= {"observedGeneration": 2, "currentRevision": "new", "updateRevision": "new"}
    metadata = {"name": "app", "uid": "set", "generation": 2}
    return {
        "kind": "StatefulSet",
        "metadata": metadata,
        "spec": {"replicas": 3} | (spec or {}),
        "status": done | status,
    }


def daemon_set(spec=None, **status):
    counts = ("desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled", "numberReady")
    metadata = {"name": "app", "generation": 2, "annotations": {"deprecated.daemonset.template.generation": "2"}}
    done = dict.fromkeys(counts, 3) | {"observedGeneration": 2}
    return {"kind": "DaemonSet", "metadata": metadata, "spec": spec or {}, "status": done | status}


@pytest.mark.parametrize(
    ("obj", "complete"),
    [
        (daemon_set(), True),
        (daemon_set(updatedNumberScheduled=2), False),
        (daemon_set(numberReady=2), False),
        (daemon_set({"minReadySeconds": 5}, numberAvailable=2), False),
        (daemon_set({"updateStrategy": {"type": "OnDelete"}}, updatedNumberScheduled=0), True),
        (stateful_set(), True),
        (stateful_set(observedGeneration=1), False),
        (stateful_set(updatedReplicas=2), False),
        (stateful_set(replicas=4), False),
        (stateful_set(readyReplicas=2), False),
        (stateful_set({"minReadySeconds": 5}, availableReplicas=2), False),
        (stateful_set(currentRevision="old"), False),
        (
            stateful_set(
                {"updateStrategy": {"rollingUpdate": {"partition": 2}}}, updatedReplicas=1, currentRevision="old"
            ),
            True,
        ),
        (stateful_set({"updateStrategy": {"type": "OnDelete"}}, updatedReplicas=0, currentRevision="old"), True),
    ],
)
def test_when_a_rollout_is_complete(obj, complete):
    assert rollout.is_complete(obj) == complete


def test_only_a_broken_pod_of_another_template_is_deleted_and_only_while_the_new_one_is_well():
    def stuck(*candidates, **status):
        obj = stateful_set(currentRevision="old", **status)
        return [p["metadata"]["name"] for p in stuck_pods(obj, list(candidates), at(5))]

    broken = pod(BACKING_OFF, restarts=2, last=ended(), revision="old")
    assert stuck(broken, pod(running(), ready=True, name="app-1", revision="bad")) == ["app-0"]
    assert stuck(pod(running(), revision="bad", **PROBE)) == ["app-0"]
    assert stuck(pod(running(), revision="old", **PROBE)) == []
    assert stuck(broken, pod(running(), name="app-1", **PROBE)) == []
    assert stuck(broken, observedGeneration=1) == []


@pytest.mark.parametrize(
    ("name", "revision", "is_current"),
    [("app-5", "old", True), ("app-6", "old", False), ("app-6", "new", True), ("app-0", "old", False)],
)
def test_a_partition_counts_from_the_first_ordinal(name, revision, is_current):
    spec = {"ordinals": {"start": 5}, "updateStrategy": {"rollingUpdate": {"partition": 1}}}
    assert rollout.is_up_to_date(pod(running(), name=name, revision=revision), stateful_set(spec), None) == is_current
