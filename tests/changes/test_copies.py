"""The pods of a revision that works are never handed the files of one that fails."""

import pytest

from tests.support import build, flows
from tests.support.space import eventually
from trimtab.changes.specs import copies
from trimtab.health.pods import is_active, is_ready
from trimtab.kube import objects, pods
from trimtab.kube.kinds import CONFIG_MAP, CONTROLLER_REVISION, DEPLOYMENT, POD, STATEFUL_SET
from trimtab.runtime.apply import volumes
from trimtab.workflows import files
from trimtab.workflows.kinds import WORKFLOW
from trimtab.workloads.kinds import WORKLOAD

PICKY = """cat {files} > /tmp/read; echo $WORD >> /tmp/read; ! grep bad /tmp/read || exit 1
    mkdir -p /tmp/q/health; cd /tmp; touch index.html q/health/live q/health/ready q/health/started
    trap exit TERM; httpd -f -p 8080 & wait $!"""


def workload(word, annotations, **spec):
    return [build.workload(build.web(word, PICKY.format(files="/www/*")), annotations=annotations, **spec)]


def stateful(word, annotations):
    return workload(word, annotations, type="statefulset")


def workflow(word, annotations):
    """The word is in the user's properties, in the managed ones, in a mounted file and in a variable."""
    container = {
        "command": ["sh", "-c", PICKY.format(files="/deployments/config/* /extra/*")],
        "envFrom": [{"configMapRef": {"name": "extra"}}],
        "volumeMounts": [{"name": "extra", "mountPath": "/extra"}],
    }
    flow = flows.quick("gitops", container, metadata={"annotations": annotations})
    flow["spec"]["podTemplate"]["volumes"] = [{"name": "extra", "configMap": {"name": "extra"}}]
    managed = {"name": "managed", "valueFrom": {"configMapKeyRef": {"name": "app-props", "key": "for-the-platform"}}}
    return [
        build.manifest(CONFIG_MAP, "app-props", data={"application.properties": f"a={word}", "for-the-platform": word}),
        build.manifest(CONFIG_MAP, "extra", data={"WORD": word}),
        flows.platform(properties={"flow": [] if annotations else [managed]}),  # a rollback leaves the platform's
        flow,
    ]


def restarts(pod):
    return pod["status"]["containerStatuses"][0]["restartCount"]


async def run(space, pod, *command):
    return (await pods.execute(space.client, pod, pod["spec"]["containers"][0]["name"], command)).out


async def serving(space, word, count=1, but=None):
    """The ready pods, once that many have started with the word."""

    async def find():
        ready = [pod for pod in await space.all(POD) if is_active(pod) and is_ready(pod) and objects.uid(pod) != but]
        found = [pod for pod in ready if word in await run(space, pod, "cat", "/tmp/read")]
        return len(found) == count and found

    return await eventually(find, ignoring=pods.ExecError)


@pytest.mark.real_node
@pytest.mark.parametrize(
    ("manifests", "annotations"),
    [
        pytest.param(workload, {}, id="workload"),
        pytest.param(workflow, {}, id="workflow"),
        pytest.param(stateful, {}, id="stateful", marks=pytest.mark.long),
        pytest.param(workload, build.ROLLBACK, id="workload with rollback", marks=pytest.mark.long),
        pytest.param(workflow, build.ROLLBACK, id="workflow with rollback", marks=pytest.mark.long),
    ],
)
async def test_an_old_pod_restarts_and_is_replaced_with_its_own_files(node, load_image, manifests, annotations):
    load_image(flows.STAND_IN)
    kind, count = WORKFLOW if manifests is workflow else WORKLOAD, 2 if manifests is stateful else 1
    await node.put(*manifests("first", annotations))
    await node.reaches("Ready", kind=kind)
    await node.edit(STATEFUL_SET if manifests is stateful else DEPLOYMENT, {"spec": {"replicas": count}})
    old, *_ = await serving(node, "first", count)

    await node.put(*manifests("bad", annotations))
    await node.reaches("CrashLoop", kind=kind)
    await volumes.refresh(node.client, old, "as the kubelet does every minute")
    await run(node, old, "sh", "-c", "kill 1")
    again = await node.until(POD, lambda pod: restarts(pod) > 1 or (restarts(pod) and is_ready(pod)), objects.name(old))
    assert restarts(again) == 1
    if annotations:
        await node.reaches("RolledBack", saying="and is ready", kind=kind)
    assert list(map(objects.uid, await serving(node, "first"))) == [objects.uid(old)]
    if manifests is not stateful:  # which makes every new pod from its newest template
        await node.delete(POD, objects.name(old))
        await serving(node, "first", but=objects.uid(old))

    await node.put(*manifests("second", annotations))
    await serving(node, "second", count)

    async def only_these_files_are_left():
        texts = [str(each["data"]) for each in await node.all(CONFIG_MAP) if objects.controller(each)]
        return len(texts) == (4 if manifests is workflow else 2) and not any("first" in t or "bad" in t for t in texts)

    await eventually(only_these_files_are_left)


async def test_files_stay_while_a_pod_could_be_made_with_them_and_the_original_follows_what_is_ready(space):
    async def pages():
        await space.settle()
        return [each["data"]["index.html"] for each in await space.all(CONFIG_MAP)]  # the original comes first

    async def reports(current):
        await space.complete_rollout(STATEFUL_SET)
        revisions = {"currentRevision": current, "updateRevision": "new"}
        await space.edit(STATEFUL_SET, {"status": revisions}, subresource="status")

    await space.run(*stateful("first", {}))
    template = (await space.get(STATEFUL_SET))["spec"]["template"]
    await space.put(build.manifest(CONTROLLER_REVISION, "old", revision=1, data={"spec": {"template": template}}))
    await space.edit(STATEFUL_SET, {"spec": {"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}}})
    for word in ("abandoned", "second"):
        await space.run(*stateful(word, {}))
    assert len(await pages()) == 3  # Kubernetes has yet to say which it has acted on

    await space.edit(STATEFUL_SET, {"status": {"currentRevision": "old"}}, subresource="status")
    await reports("old")
    await space.reaches("Ready")
    assert await pages() == ["first", "second"]
    generation = (await space.get(STATEFUL_SET))["metadata"]["generation"]
    await reports("new")
    assert await pages() == ["second", "second"]
    assert (await space.get(STATEFUL_SET))["metadata"]["generation"] == generation


async def test_a_workflow_from_before_there_were_copies_gets_them_with_its_next_change_and_not_by_scaling(
    space, monkeypatch
):
    async def nothing(*_):
        return {}

    async def mounted():
        await space.settle(kind=WORKFLOW)
        return copies.read_by(await space.get(DEPLOYMENT))

    with monkeypatch.context() as patch:
        patch.setattr(files, "read_by", nothing)
        await space.put(*workflow("first", {}))
        assert await mounted() == (originals := {"app-props", "app-managed-props", "extra"})
    for replicas in (2, 3):
        await space.edit(WORKFLOW, {"spec": {"replicas": replicas}}, subresource="scale")
        assert await mounted() == originals

    await space.edit(WORKFLOW, {"spec": {"podTemplate": {"container": {"image": "other"}}}})
    made = await mounted()
    assert {copies.original_of(await space.get(CONFIG_MAP, name)) for name in made} == originals
    await space.delete(CONFIG_MAP, "extra")
    assert await mounted() == made
