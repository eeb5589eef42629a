"""Workflows whose pods really run. Their image is a stand-in, and no workflow engine."""

import asyncio
import contextlib
import itertools

import pytest

from tests.support import build, flows
from tests.support.flows import CRASHING, STAND_IN, quick, reaches, running
from tests.support.programs import operating, trimtab
from tests.support.space import PATIENCE, eventually, message
from trimtab.kube import objects, pods, watch
from trimtab.kube.client import Query
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT, POD, REPLICA_SET, SECRET
from trimtab.workflows.kinds import PLATFORM, WORKFLOW
from trimtab.workflows.settings import WorkflowSettings

pytestmark = pytest.mark.real_node


@pytest.fixture(autouse=True)
def _images(load_image):
    load_image(STAND_IN)
    load_image(CRASHING)


async def serves(space, url, words):
    """From inside the cluster, since the node's address cannot be reached from outside."""

    async def answers():
        pod = next(pod for pod in await space.all(POD) if objects.condition(pod, "Ready").get("status") == "True")
        return words in (await pods.execute(space.client, pod, "workflow", ["timeout", "2", "wget", "-qO-", url])).out

    await eventually(answers, ignoring=(pods.ExecError, RuntimeError))


async def test_fault_4_a_dev_workflow_heals_runs_and_takes_edits_in_the_same_pod(node):
    def wanted(say):
        resources = {"configMaps": [{"configMap": {"name": "specs"}, "workflowPath": "specs/"}]}
        return quick(image=None, flow={"states": [flows.state(data={"say": say}, end=True)]}, resources=resources)

    await node.apply(flows.platform(devMode={"baseImage": STAND_IN}), PLATFORM)
    assert running(await flows.run(node, wanted("first"))) == ("False", "ExternalResourcesNotFound")
    why = await trimtab("why", "sf/app", "-n", node.name, "--kubeconfig", node.cluster.kubeconfig)
    assert (why.code, "ConfigMap not found: specs" in why.out) == (1, True)

    await node.apply(build.manifest(CONFIG_MAP, "specs", data={"api": "one"}), CONFIG_MAP)
    obj = await reaches(node, "Ready")
    endpoint, (pod,) = obj["status"]["endpoint"], await node.all(POD)
    assert running(obj) == ("True", "")
    await serves(node, endpoint, '"say":"first"')
    await serves(node, obj["status"]["address"]["url"], '"id":"app"')

    files = endpoint.removesuffix("app") + "files"
    edits = [
        (node.apply(wanted("second"), WORKFLOW), endpoint, '"say":"second"'),
        (node.edit(CONFIG_MAP, {"data": {"api": "two"}}, "specs"), f"{files}/specs/api", "two"),
        (
            node.edit(CONFIG_MAP, {"data": {"application.properties": "a=1"}}, "app-props"),
            f"{files}/application.properties",
            "a=1",
        ),
    ]
    for edit, url, words in edits:
        token = objects.annotations(await node.get(POD, objects.name(pod)))["trimtab.dev/refresh"]
        await edit
        await node.until(
            POD, lambda now, token=token: objects.annotations(now)["trimtab.dev/refresh"] != token, objects.name(pod)
        )
        await serves(node, url, words)
    (same,) = await node.all(POD)
    assert (objects.uid(same), same["status"]["containerStatuses"][0]["restartCount"]) == (objects.uid(pod), 0)


async def test_faults_1_3_and_6_a_crashing_one_is_restarted_three_times_and_a_fixed_image_heals_it(idle_node):
    space, stamps = idle_node, []
    async with operating(space, WorkflowSettings(recovery_interval=3)):
        async with (
            contextlib.aclosing(watch.follow(space.client, Query(WORKFLOW, space.name))) as events,
            asyncio.timeout(2 * PATIENCE),
        ):
            while not isinstance(await anext(events), watch.ListFinished):
                pass
            obj = await space.apply(quick(image=CRASHING), WORKFLOW)
            while objects.condition(obj, "Running").get("reason") != "AttemptToRedeployFailed":
                obj = (await anext(events)).obj
                stamps += {obj["status"].get("lastTimeRecoverAttempt")} - {None, *stamps}
        times = list(map(objects.parse_time, stamps))
        assert [(later - earlier).total_seconds() > 3 for earlier, later in itertools.pairwise(times)] == [True, True]
        assert (obj["status"]["recoverFailureAttempts"], len(await space.all(REPLICA_SET))) == (3, 4)
        assert "ends with exit code 1" in objects.condition(obj, "Running")["message"]
        await reaches(space, "AttemptToRedeployFailed", "ERROR: the stand-in cannot start")

        await space.apply(quick(), WORKFLOW)
        status = (await reaches(space, "Ready"))["status"]
        assert not status.keys() & {"recoverFailureAttempts", "lastTimeRecoverAttempt"}
        await space.settle(kind=WORKFLOW)
        assert len(await space.all(REPLICA_SET)) == 5  # clearing the count has restarted nothing


async def test_a_missing_secret_costs_no_restart(node):
    await node.apply(quick(container={"envFrom": [{"secretRef": {"name": "keys"}}]}), WORKFLOW)
    await reaches(node, "MissingSecret")
    obj = await node.settle(kind=WORKFLOW)
    assert (running(obj), "recoverFailureAttempts" in obj["status"]) == (("False", "DeploymentIsUnavailable"), False)
    await node.apply(build.manifest(SECRET, "keys"), SECRET)
    await reaches(node, "Ready")


async def test_fault_7_a_stuck_gitops_rollout_is_named_and_rolled_back_and_scaling_does_not_retry_it(node):
    guarded = {"annotations": build.ROLLBACK}
    await node.apply(quick("gitops", metadata=guarded), WORKFLOW)
    await reaches(node, "Ready")
    await node.apply(quick("gitops", image=CRASHING, metadata=guarded), WORKFLOW)
    assert running(await reaches(node, "CrashLoop", "the previous revision still serves")) == ("True", "")
    assert "the stand-in cannot start" in message(await reaches(node, "RolledBack", "and is ready"))
    await node.edit(WORKFLOW, {"spec": {"replicas": 2}}, subresource="scale")
    await node.until(WORKFLOW, lambda obj: obj["status"]["replicas"] == 2)
    await reaches(node, "RolledBack")
    assert flows.main_container(await node.get(DEPLOYMENT))["image"] == STAND_IN


async def test_after_a_bad_property_is_rolled_back_a_new_pod_starts_with_the_good_one(node):
    def properties(text):
        return build.manifest(CONFIG_MAP, "app-props", data={"application.properties": text})

    script = """grep -q good /deployments/config/application.properties || { echo 'ERROR: bad property'; exit 1; }
        mkdir -p /tmp/q/health; cd /tmp; touch q/health/live q/health/ready q/health/started
        trap exit TERM; httpd -f -p 8080 & wait $!"""
    picky = quick("gitops", {"command": ["sh", "-c", script]}, metadata={"annotations": build.ROLLBACK})
    await node.put(properties("level=good"), picky)
    await reaches(node, "Ready")
    await node.put(properties("level=bad"))
    assert "ERROR: bad property" in message(await reaches(node, "RolledBack", "and is ready"))

    await node.edit(WORKFLOW, {"spec": {"replicas": 2}}, subresource="scale")
    await node.until(WORKFLOW, lambda obj: obj["status"]["replicas"] == 2)
    await reaches(node, "RolledBack", "and is ready")
    await node.put(properties("level=good again"))
    await reaches(node, "Ready")
