"""A workflow's revision has its properties and its other ConfigMaps, and a backup keeps all of it."""

import base64

import pytest

from tests.support import backups, build, flows
from tests.support.flows import reaches, workflow
from tests.support.programs import given, operating
from tests.support.space import Space, ready
from trimtab.changes.api import CHANGE
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT, SECRET
from trimtab.workflows.kinds import PLATFORM, WORKFLOW
from trimtab.workflows.render import pod

GUARDED = {"annotations": build.ROLLBACK}


def properties(text):
    return build.manifest(CONFIG_MAP, "app-props", data={"application.properties": text})


async def rolls_out(space, reason="Ready"):
    await space.settle(kind=WORKFLOW)
    await space.complete_rollout()
    return await reaches(space, reason, "and is ready" if reason == "RolledBack" else "")


async def fails(space):
    """The rollout of what was just written, and then that of the last Ready revision succeeds."""
    await space.settle(kind=WORKFLOW)
    timed_out = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
    generation = (await space.get(DEPLOYMENT))["metadata"]["generation"]
    stuck = {"observedGeneration": generation, "updatedReplicas": 0, "conditions": [timed_out]}
    await space.edit(DEPLOYMENT, {"status": stuck}, subresource="status")
    await reaches(space, "RolledBack")
    await space.edit(DEPLOYMENT, {"status": {"conditions": None}}, subresource="status")
    return await rolls_out(space, "RolledBack")


async def files_of_a_new_pod(space):
    template = (await space.get(DEPLOYMENT))["spec"]["template"]["spec"]
    read = {each.name for each in pod.references(template, with_volumes=True) if each.kind == CONFIG_MAP}
    found = [await space.get(CONFIG_MAP, name) for name in read if not name.startswith("app-managed-props")]
    return {key: text for each in found for part in ("data", "binaryData") for key, text in each.get(part, {}).items()}


async def changes(space):
    found = sorted((each["status"] for each in await space.all(CHANGE)), key=lambda status: status["revision"])
    return [(each["phase"], each["origin"], each["summary"]) for each in found]


async def test_a_bad_property_is_rolled_back_with_no_write_to_it_until_the_next_commit(space):
    await space.put(properties("level=good"), workflow("gitops", metadata=GUARDED))
    await rolls_out(space)
    (bad,) = await space.put(properties("level=hunter2"))
    await fails(space)
    assert await files_of_a_new_pod(space) == {"application.properties": "level=good"}
    assert await space.get(CONFIG_MAP, "app-props") == bad
    assert (await changes(space))[1] == ("RolledBack", "Edit", "app-props/application.properties")
    assert "hunter2" not in str(await space.all(CHANGE))

    await space.edit(CONFIG_MAP, {"metadata": {"labels": {"synced": "again"}}}, "app-props")  # as a tool would
    preview = await given(space, [properties("level=hunter2")], "diff")
    assert preview.code == 0, preview.out
    assert ready(await space.settle(kind=WORKFLOW))["reason"] == "RolledBack"
    assert len(await changes(space)) == 2

    await space.put(properties("level=better"))
    await space.settle(kind=WORKFLOW)
    assert await files_of_a_new_pod(space) == {"application.properties": "level=better"}
    assert "level=good" in str(await space.all(CONFIG_MAP))  # the pods that serve still read their copy
    await rolls_out(space)
    assert len(await space.names(CONFIG_MAP)) == 4  # both kinds of properties, and a copy of each
    assert [phase for phase, _, _ in await changes(space)] == ["Succeeded", "RolledBack", "Succeeded"]


async def test_other_config_maps_are_in_the_revision_by_the_keys_that_are_read_and_secrets_are_not(space):
    variables = [
        {"name": "A", "valueFrom": {"configMapKeyRef": {"name": "shared", "key": "a"}}},
        {"name": "B", "valueFrom": {"secretKeyRef": {"name": "login", "key": "password"}}},
    ]
    mounted = {"volumes": [{"name": "extra", "configMap": {"name": "extra"}}]}
    await space.put(
        build.manifest(CONFIG_MAP, "shared", data={"a": "1", "unread": "1"}),
        build.manifest(CONFIG_MAP, "extra", binaryData={"logo": "AAE="}),
        build.manifest(SECRET, "login", stringData={"password": "hunter2"}),
        workflow("gitops", container={"env": variables}, pod=mounted, metadata=GUARDED),
    )
    await rolls_out(space)
    await space.edit(CONFIG_MAP, {"data": {"unread": "2"}}, "shared")
    await space.edit(SECRET, {"data": {"password": base64.b64encode(b"renewed").decode()}}, "login")
    await rolls_out(space)
    await space.delete(CONFIG_MAP, "extra")
    await space.settle(kind=WORKFLOW)
    assert len(await changes(space)) == 1

    await space.put(build.manifest(CONFIG_MAP, "extra", binaryData={"logo": "/w=="}))
    await space.edit(CONFIG_MAP, {"data": {"a": "2"}}, "shared")
    await fails(space)
    assert await files_of_a_new_pod(space) == {"a": "1", "logo": "AAE=", "application.properties": ""}
    assert variables[1] in flows.main_container(await space.get(DEPLOYMENT))["env"]


async def test_a_bad_spec_or_property_goes_back_to_the_very_pods_that_ran(space):
    await space.put(properties("a=1"), workflow("gitops", metadata=GUARDED))
    await rolls_out(space)
    good = (await space.get(DEPLOYMENT))["spec"]["template"]
    await space.put(workflow("gitops", image="other", metadata=GUARDED))
    await fails(space)
    assert (await space.get(DEPLOYMENT))["spec"]["template"] == good
    assert (await changes(space))[1] == ("RolledBack", "Spec", "spec.podTemplate.container.image")
    await space.put(properties("a=2"))
    await space.put(workflow("gitops", metadata=GUARDED))
    await fails(space)
    assert (await space.get(DEPLOYMENT))["spec"]["template"] == good


@pytest.mark.parametrize("order", ["given", "reversed", 3])
async def test_a_restore_keeps_the_properties_and_their_rollback(space, chosen, order):
    await space.put(flows.platform(), properties("level=good"), workflow("gitops", metadata=GUARDED))
    await rolls_out(space)
    await space.put(properties("level=bad"))
    before = await fails(space)

    new = await Space.new(space.cluster, space.client)
    async with operating(new, chosen=chosen):
        for obj in backups.in_order(await backups.backup(space), order):
            await backups.restore(new, [obj])
            if await new.get(WORKFLOW):
                assert ready(await new.settle(kind=WORKFLOW))["reason"] in ("RolledBack", "AwaitingRestore")
        await new.until(DEPLOYMENT, objects.controller)
        after = await rolls_out(new, "RolledBack")
        await new.reaches("Ready", "platform", kind=PLATFORM)
        assert after["status"]["revisions"] == before["status"]["revisions"]
        assert await changes(new) == await changes(space)
        assert await files_of_a_new_pod(new) == {"application.properties": "level=good"}
        assert (await new.get(CONFIG_MAP, "app-props"))["data"] == {"application.properties": "level=bad"}


async def test_a_restored_dev_workflow_takes_up_its_children_as_they_are(space, chosen):
    await flows.run(space, workflow())
    saved, new = await backups.backup(space), await Space.new(space.cluster, space.client)
    await backups.restore(new, saved)

    async def children():
        return [obj for kind in backups.CORE for obj in await new.all(kind)]

    before = list(map(objects.uid, await children()))
    async with operating(new, chosen=chosen):
        obj = await rolls_out(new)
    assert list(map(objects.uid, await children())) == before
    assert all(objects.is_controlled_by(child, obj) for child in await children())
