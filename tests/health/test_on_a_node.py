"""Real pods that really fail."""

import asyncio
import contextlib

import pytest

from tests.support import build, failures
from tests.support.programs import operating
from tests.support.space import eventually, is_stalled, message, ready
from trimtab.health import rollout
from trimtab.kube import objects, watch
from trimtab.kube.client import Query
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT, EVENT, POD, SECRET, STATEFUL_SET
from trimtab.views import why
from trimtab.workloads.kinds import WORKLOAD

pytestmark = pytest.mark.real_node


async def asked_why(space, target, reason, saying="", holds=lambda finding: True):
    async def answer():
        finding = await why.explain(space.client, target, space.name)
        return finding.reason == reason and saying in finding.message + finding.excerpt and holds(finding) and finding

    return await eventually(answer)


@pytest.mark.parametrize("failure", failures.FAILURES.values(), ids=failures.FAILURES)
async def test_fault_9_the_cause_is_in_the_ready_message_and_in_why(node, failure):
    await failures.prepare(node, failure)
    await node.apply(build.workload(failure.container, **failure.spec))
    obj = await failures.explained(node, failure)
    assert (ready(obj)["status"], is_stalled(obj)) == ("False", failure.stalls)
    assert objects.condition(obj, "Synced")["status"] == "True"
    assert "hunter2" not in str(obj)
    has_fix = failure.reason != "Progressing"  # `why` looks afresh, and the pod may just be between two states
    await asked_why(node, "cw/app", failure.reason, failure.words[-1], lambda finding: bool(finding.fix) == has_fix)


async def test_a_probe_that_never_passes_stalls_at_the_deadline(node):
    closed = {"tcpSocket": {"port": 81}, "periodSeconds": 1}
    await node.apply(build.workload(build.web(readinessProbe=closed), type="statefulset", progressDeadlineSeconds=10))
    obj = await node.reaches("ProgressDeadlineExceeded", saying="connection refused")
    assert is_stalled(obj)
    assert "readiness probe (port 81)" in message(obj)


async def test_a_pod_that_stops_passing_its_probe_is_named_at_once(node):
    probe = {"exec": {"command": ["sh", "-c", "test -e /tmp/ok || { echo disk full; exit 1; }"]}, "periodSeconds": 1}
    await node.apply(
        build.workload(build.container(f"touch /tmp/ok; sleep 3; rm /tmp/ok; {build.IDLE}", readinessProbe=probe))
    )
    await node.reaches("ReadinessProbeFailed", saying="fails its readiness probe (a command)")
    await node.reaches("ReadinessProbeFailed", saying="\ndisk full")


async def test_a_failing_liveness_probe_is_told_from_a_crash(node):
    probe = {"tcpSocket": {"port": 81}, "periodSeconds": 1, "failureThreshold": 1}
    await node.apply(build.workload(build.container(livenessProbe=probe)))
    assert "killed for failing its liveness probe" in message(await node.reaches("LivenessProbeFailed"))


async def test_a_new_revision_is_stuck_while_the_old_one_serves(node):
    await node.apply(build.workload())
    await node.reaches("Ready")
    await node.apply(build.workload(build.web(script=failures.CRASH)))
    await node.reaches("CrashLoop", saying="the previous revision still serves with 1 pod")
    await node.page("one")
    await node.apply(build.workload(build.web("two")))
    await node.reaches("Ready")
    await node.page("two")


async def test_a_missing_secret_heals_when_it_appears(node):
    await node.apply(build.workload(failures.FAILURES["missing Secret in a file"].container))
    await node.reaches("MissingSecret")
    await node.apply(build.manifest(SECRET, "db", stringData={"user": "x"}), SECRET)
    assert not is_stalled(await node.reaches("Ready"))


async def test_the_quota_error_of_an_abandoned_revision_is_not_held_against_the_next(node):
    def asking(memory):
        return build.workload(build.web(script=build.IDLE, resources={"memory": {"required": memory}}))

    quota = build.manifest(failures.QUOTA, "small", spec={"hard": {"requests.memory": "50Mi"}})
    await failures.prepare(node, failures.Failure({}, "", [], given=[(failures.QUOTA, quota)]))
    await node.apply(asking("100Mi"))
    await node.reaches("QuotaExceeded")
    await node.apply(asking("10Mi"))
    await node.reaches("Progressing", saying="has not yet passed its readiness probe")


async def test_a_normal_start_is_never_called_a_failure(node):
    data = {"volumes": [{"name": "data", "mountPath": "/d", "disk": {"required": "1Gi"}}]}
    slow = build.web(script=f"sleep 5; {build.SERVE}", resources=data)
    reasons = set()
    async with (
        contextlib.aclosing(watch.follow(node.client, Query(WORKLOAD, node.name))) as events,
        asyncio.timeout(90),
    ):
        while not isinstance(await anext(events), watch.ListFinished):
            pass
        await node.apply(build.workload(slow, initContainers=[build.container("sleep 2", name="setup")]))
        while "Ready" not in reasons:
            reasons.add(ready((await anext(events)).obj).get("reason"))
    assert reasons == {None, "Progressing", "Ready"}
    assert not [
        e for e in await node.all(EVENT) if e["type"] == "Warning" and e["involvedObject"]["kind"] == WORKLOAD.name
    ]


async def test_log_text_is_bounded_and_is_never_in_events(node):
    await node.apply(
        build.workload(build.container(r"for i in $(seq 99); do printf '\033[31mhunter2%09999d\n' 0; done; exit 1"))
    )
    obj = await node.reaches("CrashLoop", saying="hunter2")
    assert len(message(obj)) < 1500
    assert "\x1b" not in message(obj)
    assert "hunter2" not in (await node.event("CrashLoop"))["message"]


async def test_without_log_excerpts_the_status_has_none_and_why_still_does(idle_node):
    async with operating(idle_node, log_excerpts=False):
        await idle_node.apply(build.workload(build.container(failures.CRASH)))
        await idle_node.reaches("CrashLoop")
        await asked_why(idle_node, "cw/app", "CrashLoop", "FATAL")
        assert "FATAL" not in str((await idle_node.settle())["status"])


@pytest.mark.parametrize(("kind", "word"), [(DEPLOYMENT, "deploy"), (STATEFUL_SET, "sts"), (POD, "pod")])
async def test_why_needs_no_operator_for_plain_kinds(idle_node, kind, word):
    async def start(name, pod):
        pod["terminationGracePeriodSeconds"] = 0
        await idle_node.apply(
            build.manifest(POD, name, spec=pod) if kind == POD else build.rollout(kind, name, pod), kind
        )

    def mounting(**source):
        mounts = [{"name": "v", "mountPath": "/v"}]
        return {"containers": [build.container(volumeMounts=mounts)], "volumes": [{"name": "v", "configMap": source}]}

    await idle_node.apply(build.manifest(CONFIG_MAP, "there"), CONFIG_MAP)
    await start("well", mounting(name="there"))
    await start("no-map", mounting(name="absent"))
    await start("no-key", mounting(name="there", items=[{"key": "k", "path": "k"}]))
    await start("no-env", {"containers": [build.container(envFrom=[{"configMapRef": {"name": "absent"}}])]})
    assert (await asked_why(idle_node, f"{word}/well", "Ready")).state == "Ready"
    await asked_why(idle_node, f"{word}/no-map", "MissingConfigMap", "ConfigMap absent")
    await asked_why(idle_node, f"{word}/no-env", "MissingConfigMap", "ConfigMap absent")
    await asked_why(idle_node, f"{word}/no-key", "MissingKey", "key k, which the ConfigMap there")


async def test_kubernetes_counts_a_partition_from_the_first_ordinal_as_we_do(idle_node):
    def version(name):
        pod = {"containers": [build.container(env=[{"name": "VERSION", "value": name}])]}
        spec = {"ordinals": {"start": 5}, "updateStrategy": {"rollingUpdate": {"partition": 1}}}
        return build.rollout(STATEFUL_SET, "app", pod, replicas=2, **spec)

    for name in ("old", "new"):
        await idle_node.apply(version(name), STATEFUL_SET)
        obj = await idle_node.until(STATEFUL_SET, rollout.is_complete)
    found = await idle_node.all(POD)
    versions = {objects.name(pod): pod["spec"]["containers"][0]["env"][0]["value"] for pod in found}
    assert versions == {"app-5": "old", "app-6": "new"}
    assert all(rollout.is_up_to_date(pod, obj, None) for pod in found)
