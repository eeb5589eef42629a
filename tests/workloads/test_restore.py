"""A backup restores: with new UIDs, no status and no owner references, in any order."""

import contextlib

import pytest

from tests.support import apps, backups, build
from tests.support.programs import operating
from tests.support.space import Space, eventually, ready
from trimtab.changes.api import CHANGE
from trimtab.changes.specs import copies
from trimtab.kube import objects
from trimtab.kube.client import connect
from trimtab.kube.kinds import (
    AUTOSCALER,
    CLAIM,
    CONFIG_MAP,
    CONTROLLER_REVISION,
    DEPLOYMENT,
    SECRET,
    STATEFUL_SET,
    Kind,
)
from trimtab.kube.objects import dig
from trimtab.workloads import kinds
from trimtab.workloads.settings import WorkloadSettings
from trimtab.workloads.traits import canary

REFUSED = {"nodeSelector": {"not a label": "x"}}


def guarded(*containers, **spec):
    return build.workload(*containers, annotations=build.ROLLBACK, **spec)


async def run_until_ready(space, manifest):
    await space.run(manifest)
    await space.complete_rollout()
    return await space.reaches("Ready")


@contextlib.asynccontextmanager
async def restored(space, saved, chosen, order="given"):
    """In a new namespace, whose operator starts afterwards."""
    new = await Space.new(space.cluster, space.client)
    await backups.restore(new, saved, order)
    new.restored = {objects.identity(obj): obj for kind in backups.every_kind() for obj in await new.all(kind)}
    async with operating(new, chosen=chosen):
        yield new


async def timeline(space):
    return sorted((c["status"].get("revision"), c["status"].get("phase")) for c in await space.all(CHANGE))


async def pages(space):
    """What a new pod would serve."""
    mounted = copies.read_by(await space.get(DEPLOYMENT))
    return [(await space.get(CONFIG_MAP, name))["data"]["index.html"] for name in mounted]


@pytest.mark.parametrize("order", ["operator last", "given", "reversed", 1])
async def test_a_rolled_back_spec_is_not_tried_again_and_the_next_can_be_rolled_back(space, chosen, order):
    await run_until_ready(space, guarded(build.web("older")))
    await run_until_ready(space, guarded())
    await space.apply(guarded(build.web("two"), **REFUSED))
    before = await space.reaches("RolledBack", saying="and is ready")
    saved = await backups.backup(space)

    new = await Space.new(space.cluster, space.client)
    mark = new.audit_mark()
    await backups.restore(new, saved if order == "operator last" else [])
    async with operating(new, chosen=chosen):
        for obj in backups.in_order(saved, "given" if order == "operator last" else order):
            await backups.restore(new, [obj])
            if await new.get(kinds.WORKLOAD):
                await new.settle()  # it acts on every part of the backup
        await new.until(DEPLOYMENT, objects.controller)
        await new.complete_rollout()
        after = await new.reaches("RolledBack", saying="and is ready")
        for name in await new.names(SECRET):
            await new.until(SECRET, objects.controller, name)
        assert after["status"]["revisions"] == before["status"]["revisions"]
        assert await timeline(new) == [(1, "Succeeded"), (2, "Succeeded"), (3, "RolledBack")]
        assert all(entry["responseStatus"]["code"] != 422 for entry in new.requests_since(mark))
        assert await pages(new) == ["one"]

        await new.apply(guarded(build.web("three"), nodeSelector={"nor this": "x"}))
        await new.reaches("RolledBack", saying="nor this")
        assert await pages(new) == ["one"]


async def test_a_change_that_was_under_way_can_still_be_undone_in_full(space, chosen):
    await run_until_ready(space, guarded())
    good = (await space.get(DEPLOYMENT))["spec"]["template"]
    await space.run(guarded(build.web("two", env=[{"name": "NEW", "value": "bad"}])))

    async with restored(space, await backups.backup(space), chosen) as new:
        assert ready(await new.settle())["reason"] == "Progressing"
        assert await timeline(new) == [(1, "Succeeded"), (2, "Trying")]
        generation = (await new.get(DEPLOYMENT))["metadata"]["generation"]
        timed_out = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
        stuck = {"observedGeneration": generation, "conditions": [timed_out]}
        await new.edit(DEPLOYMENT, {"status": stuck}, subresource="status")
        await new.reaches("RolledBack")
        assert (await new.get(DEPLOYMENT))["spec"]["template"] == good
        assert await pages(new) == ["one"]


async def test_what_a_change_of_type_had_yet_to_delete_goes_but_a_claim_stays(space, chosen):
    disk = {"volumes": [{"name": "d", "mountPath": "/d", "disk": {"required": "1Mi"}}]}
    await run_until_ready(space, build.workload(build.web(resources=disk)))
    await space.run(build.workload(build.container(), type="statefulset"))

    async with restored(space, await backups.backup(space), chosen) as new:
        await new.settle()
        assert await new.names(DEPLOYMENT) == ["app"]
        await new.complete_rollout(STATEFUL_SET)
        await new.reaches("Ready")
        await new.gone(CONFIG_MAP, "app-main-2316253666")
        assert [await new.names(kind) for kind in (DEPLOYMENT, CONFIG_MAP, CLAIM)] == [[], [], ["app-d"]]


async def component_at(space, page):
    await space.put(apps.component("web", build.workload(build.web(page), name="")))
    return (await space.reaches("Ready", "web", kind=kinds.COMPONENT))["status"]["latestRevision"]["name"]


@pytest.mark.parametrize("first", [kinds.COMPONENT, CONTROLLER_REVISION], ids=lambda kind: kind.name)
async def test_an_unchanged_component_has_the_same_revision(space, chosen, first):
    assert [await component_at(space, page) for page in ("one", "two", "one")] == ["web-v1", "web-v2", "web-v3"]
    saved = await backups.backup(space)

    async with restored(space, [obj for obj in saved if objects.is_of(obj, first)], chosen) as new:
        if first == kinds.COMPONENT:
            await new.reaches("Ready", "web", kind=kinds.COMPONENT)
        await backups.restore(new, saved)
        assert await component_at(new, "one") == "web-v3"
        assert await component_at(new, "four") == "web-v4"
        revisions = await new.all(CONTROLLER_REVISION)
        files = [each["data"]["spec"]["workload"]["spec"]["containers"][0]["config"][0] for each in revisions]
        assert [file["value"] for file in files] == ["one", "two", "one", "four"]
        assert all(map(objects.controller, revisions))


async def test_revisions_that_cannot_be_patched_still_count(space, chosen):
    await component_at(space, "one")
    (revision,) = await backups.backup(space, [CONTROLLER_REVISION])
    async with restored(space, [], chosen) as new:
        await new.create(revision, CONTROLLER_REVISION)
        assert await component_at(new, "one") == "web-v1"


async def whole_application(space):
    """With every kind of the feature."""
    for kind in canary.OWNS:
        await space.install(kind)
    autoscaler = apps.trait(kinds.AUTOSCALER_TRAIT, maxReplicas=3)
    split = apps.trait(kinds.CANARY_TRAIT, type="traffic", proportion=90)
    scopes = [{"scopeRef": apps.ref(kinds.HEALTH_SCOPE, "all")}]
    entry = apps.entry("web", apps.scaler(2), apps.volume(size="1Mi"), autoscaler, split, scopes=scopes)
    claims = [{"name": "spare", "size": "1Mi"}]
    await component_at(space, "one")
    await space.put(build.manifest(kinds.HEALTH_SCOPE, "all", spec={"workloadRefs": []}))
    await space.put(apps.app(entry, volumeClaims=claims))
    await until_ready(space)


async def until_ready(space):
    async def is_ready():
        await space.complete_rollout(STATEFUL_SET, "web")  # again and again, since a late member can change it
        return ready(await space.get(kinds.APPLICATION)).get("reason") == "Ready"

    await eventually(is_ready)
    await space.reaches("Ready", "all", kind=kinds.HEALTH_SCOPE)


@pytest.fixture
async def alone(own_cluster, chosen):
    """On an API server of its own, since other tests need one without Istio."""
    async with connect(own_cluster.kubeconfig, user_agent="test") as client:
        yield await Space.new(own_cluster, client)


async def test_an_application_takes_up_all_its_members_and_they_their_children(alone, chosen):
    every = [*backups.every_kind(), *canary.OWNS]

    async def everything(space):
        return {objects.identity(obj): obj for kind in every for obj in await space.all(kind)}

    def owners(found):
        return {key: dig(objects.controller(obj), "name") for key, obj in found.items()}

    async with operating(alone, chosen=chosen):
        await whole_application(alone)
    before, saved = await everything(alone), await backups.backup(alone, every)
    assert {kind.name for kind in (*kinds.MEMBERS, AUTOSCALER)} <= {obj["kind"] for obj in saved}

    async with restored(alone, saved, chosen) as new:
        await until_ready(new)
        after = await everything(new)
        assert owners(after) == owners(before)
        for key, obj in new.restored.items():
            assert (objects.uid(after[key]), after[key].get("spec")) == (objects.uid(obj), obj.get("spec")), key

    for order in ("reversed", 2):
        async with restored(alone, [], chosen) as new:
            await backups.restore(new, saved, order)
            await until_ready(new)
            assert (await everything(new)).keys() == before.keys()


async def test_members_keep_names_that_only_the_status_knew_and_a_dropped_one_goes(space, chosen):
    await component_at(space, "one")
    await space.put(apps.component("extra"))
    await space.put(apps.app(apps.entry("web", apps.scaler(2, "named-by-upstream")), apps.entry("extra")))
    await apps.synced(space)
    await space.put(apps.app(apps.entry("web", apps.scaler(2)), apps.entry("extra")))
    await apps.synced(space)
    assert await space.names(kinds.SCALER_TRAIT) == ["named-by-upstream"]
    saved = await backups.backup(space)
    (app,) = (obj for obj in saved if objects.is_of(obj, kinds.APPLICATION))
    del app["spec"]["components"][1]  # an edit that the operator had yet to act on

    async with restored(space, saved, chosen) as new:
        await apps.synced(new)
        assert await new.names(kinds.SCALER_TRAIT) == ["named-by-upstream"]
        assert await new.names(kinds.WORKLOAD) == ["web"]


@pytest.mark.parametrize(
    "last", [kinds.WORKLOAD_DEFINITION, kinds.TRAIT_DEFINITION, kinds.SCOPE_DEFINITION], ids=lambda kind: kind.name
)
async def test_an_application_waits_for_a_definition_and_keeps_the_workloads_of_its_revisions(idle, chosen, last):
    group = f"{idle.name}.example.com"
    gadget, zone = (Kind(f"{group}/v1", name, f"{name.lower()}s") for name in ("Gadget", "Zone"))
    settings = WorkloadSettings(other_kinds=frozenset({f"gadget.{group}", f"zone.{group}"}))
    definitions = {
        kinds.WORKLOAD_DEFINITION: (idle.name, kinds.WORKLOAD, {}),
        kinds.TRAIT_DEFINITION: (gadget.resource, gadget, {"workloadRefPath": "spec.on", "revisionEnabled": True}),
        kinds.SCOPE_DEFINITION: (zone.resource, zone, {"workloadRefsPath": "spec.members"}),
    }
    for kind in (gadget, zone):
        await idle.install(kind)
    for kind, (name, defined, spec) in definitions.items():
        await idle.put(build.manifest(kind, name, spec={"definitionRef": {"name": defined.resource}} | spec))
    entry = apps.entry("web", apps.trait(gadget, "gadget", size=1), scopes=[{"scopeRef": apps.ref(zone, "all")}])
    await idle.put(build.manifest(zone, "all", spec={}), apps.app(entry))

    async with operating(idle, settings, chosen=chosen):
        for revision in ("web-v1", "web-v2"):
            await idle.put(
                apps.component("web", {"type": idle.name, "spec": build.workload(build.web(revision))["spec"]})
            )
            listed = [apps.ref(kinds.WORKLOAD, revision)]
            await idle.until(zone, lambda obj, listed=listed: obj["spec"].get("members") == listed, "all")
    saved = await backups.backup(idle, [*backups.every_kind(), gadget, zone])
    shared = {kind: await backups.take_away(idle, kind, name) for kind, (name, _, _) in definitions.items()}

    new = await Space.new(idle.cluster, idle.client)
    await backups.restore(new, [*saved, *(obj for kind, obj in shared.items() if kind != last)])
    uids = list(map(objects.uid, await new.all(kinds.WORKLOAD)))
    async with operating(new, settings, chosen=chosen):
        await new.until(kinds.APPLICATION, lambda obj: f"{last.name}/" in str(obj["status"]))
        await backups.restore(new, [shared[last]])
        await new.until(kinds.APPLICATION, lambda obj: f"{last.name}/" not in str(obj["status"]))
        await new.until(kinds.APPLICATION, lambda obj: obj["status"].get("historyWorkloads"))
        await new.settle(kind=kinds.APPLICATION)
    assert await new.names(kinds.WORKLOAD) == ["web-v1", "web-v2"]
    assert list(map(objects.uid, await new.all(kinds.WORKLOAD))) == uids
    assert (await new.get(gadget, "gadget"))["spec"] == {"size": 1, "on": listed[0]}
    assert (await new.get(zone, "all"))["spec"] == {"members": listed}
