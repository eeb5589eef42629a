"""Changes show only when they are named, and a Guard leads to its workload."""

from tests.support import apps, build
from tests.support.programs import given, operating, trimtab, within
from trimtab.changes.api import CHANGE, GUARD
from trimtab.kube.kinds import DEPLOYMENT, POD
from trimtab.runtime.apply import converge
from trimtab.workloads.kinds import WORKLOAD

OF_THE_DEPLOYMENT = {"workloadRef": {"kind": "Deployment", "name": "app"}}


async def record_a_failure(space, owner):
    change = converge.as_child(build.manifest(CHANGE, "old", spec=OF_THE_DEPLOYMENT), owner)
    await space.apply(change, CHANGE)
    said = {"reason": "RolledBack", "message": "it crashed", "lastTransitionTime": "2000-01-01T00:00:00Z"}
    conditions = [said | {"type": "Ready", "status": "False"}, said | {"type": "Stalled", "status": "True"}]
    status = {"observedGeneration": 1, "conditions": [each | {"observedGeneration": 1} for each in conditions]}
    await space.edit(CHANGE, {"status": status}, "old", subresource="status")


async def test_a_failed_change_shows_only_when_it_is_named(idle):
    async with operating(idle):
        await idle.run(build.workload())
        await idle.complete_rollout()
        owner = await idle.reaches("Ready")
    await record_a_failure(idle, owner)

    for command in (["status"], ["status", "cw/app"], ["why", "cw/app"]):
        result = await trimtab(*command, *within(idle))
        assert (result.code, "ContainerizedWorkload/app" in result.out, "Change/" in result.out) == (0, True, False)
    same = await given(idle, [build.workload()], "diff")
    assert (same.code, same.out) == (0, "No difference.\n")

    for *command, code in (("status", "changes", 0), ("status", "change/old", 0), ("why", "change/old", 1)):
        result = await trimtab(*command, *within(idle))
        assert (result.code, "Change/old  Stalled" in result.out) == (code, True), result


async def test_diff_does_not_count_the_changes_that_go_with_their_owner(idle):
    async with operating(idle):
        await idle.put(apps.component(), apps.app(apps.entry("web")))
        await idle.until(DEPLOYMENT, name="web")
    await record_a_failure(idle, await idle.get(WORKLOAD, "web"))
    text = (await given(idle, [apps.app()], "diff")).out
    assert ("- Deployment/web" in text, "Change/" in text) == (True, False), text


async def test_logs_finds_the_pods_of_a_guards_workload(idle):
    labels, spec = {"app": "app"}, {"containers": [{"name": "server", "image": "server"}]}
    template = {"metadata": {"labels": labels}, "spec": spec}
    await idle.put(
        build.manifest(DEPLOYMENT, "app", spec={"selector": {"matchLabels": labels}, "template": template}),
        build.manifest(POD, "app", spec=spec) | {"metadata": {"name": "app", "labels": labels}},
        build.manifest(GUARD, "app", spec=OF_THE_DEPLOYMENT),
    )
    state = {"name": "server", "image": "server", "imageID": "", "ready": False, "restartCount": 0}
    await idle.edit(POD, {"status": {"containerStatuses": [state]}}, subresource="status")
    result = await trimtab("logs", "guard/app", "--container", "other", *within(idle))
    assert (result.code, "Choose from: server" in result.err) == (2, True), result
