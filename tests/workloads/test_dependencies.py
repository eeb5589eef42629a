"""Fault 27: the start-up gate."""

from tests.support import build
from tests.support.space import message, ready
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT, SERVICE, STATEFUL_SET
from trimtab.workloads.workload import APP, COMPONENT

DATABASE = {"kind": "ContainerizedWorkload", "name": "db"}
WAITING = "DependencyNotReady"


async def test_nothing_is_written_until_the_dependency_really_runs(space):
    obj = await space.run(build.workload(dependency=[{"kind": "Third", "name": "payments"}, DATABASE]))
    assert (ready(obj)["reason"], message(obj)) == (WAITING, "waiting for ContainerizedWorkload/db (it does not exist)")

    await space.run(build.workload(build.container(), name="db", type="statefulset"))
    await space.edit(STATEFUL_SET, {"spec": {"replicas": 0}}, "db")
    await space.complete_rollout(STATEFUL_SET, "db")
    await space.reaches(WAITING, saying="StatefulSet/db is scaled to zero")
    assert [await space.all(kind) for kind in (DEPLOYMENT, SERVICE, CONFIG_MAP)] == [[], [], []]

    await space.edit(STATEFUL_SET, {"spec": {"replicas": 2}}, "db")
    await space.complete_rollout(STATEFUL_SET, "db")
    await space.until(DEPLOYMENT)


async def test_a_cycle_is_named(space):
    for name, other in (("db", "cache"), ("cache", "app"), ("app", "db")):
        await space.apply(build.workload(name=name, dependency=[DATABASE | {"name": other}]))
    await space.reaches(WAITING, saying="it depends on this workload in turn")


async def test_a_helm_release_needs_all_of_its_workloads_in_this_app(space):
    async def release(kind, name, app):
        labels = {"labels": {APP: app, COMPONENT: "cache"}}
        await space.apply(build.rollout(kind, name, {"containers": [build.container()]}, metadata=labels), kind)

    await release(DEPLOYMENT, "other-apps", "other")
    await space.complete_rollout(name="other-apps")
    obj = await space.run(build.workload(labels={APP: "shop"}, dependency=[{"kind": "HelmRelease", "name": "cache"}]))
    assert "HelmRelease/cache (it has no Deployment or StatefulSet)" in message(obj)

    await release(STATEFUL_SET, "store", "shop")
    await release(DEPLOYMENT, "front", "shop")
    await space.complete_rollout(name="front")
    await space.reaches(WAITING, saying="StatefulSet/store")
    await space.complete_rollout(STATEFUL_SET, "store")
    await space.until(DEPLOYMENT)


async def test_a_dependency_that_fails_later_holds_back_a_new_spec_but_no_repair(space):
    await space.run(build.workload(build.container(), name="db"))
    await space.complete_rollout(name="db")
    await space.apply(build.workload(dependency=[DATABASE]))
    await space.reaches("Progressing")
    await space.run(build.workload(build.container(image="unready"), name="db"))

    for kind in (SERVICE, DEPLOYMENT):
        await space.delete(kind)
        await space.until(kind)
    before = await space.get(DEPLOYMENT)
    assert ready(await space.run(build.workload(build.web("two"), dependency=[DATABASE])))["reason"] == WAITING
    await space.settle()
    assert await space.get(DEPLOYMENT) == before
