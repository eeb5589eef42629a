"""A backup restores: new UIDs, no status, no owner references, in any order, with the operator running."""

import pytest

from tests.support import backups, build
from tests.support.component import FILE, TEXT, Component, constraint, toy
from tests.support.guarded import OPTED_IN, Guarded, change
from tests.support.isolated import workload
from tests.support.programs import operating
from tests.support.space import Space, message
from trimtab import features
from trimtab.changes.api import CHANGE, GUARD
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT, NAMESPACE, STATEFUL_SET
from trimtab.kubeblocks.api import CONFIGURATION, CONSTRAINT, FLAT_REQUEST, REQUEST

CHOSEN = features.pick("reconfigure")


@pytest.fixture
def chosen():
    return CHOSEN


@pytest.mark.parametrize("order", ["given", "reversed", 1])
async def test_finished_requests_do_not_run_again_and_the_history_and_the_base_are_found(space, order):
    app = await Component.start(space, files={FILE: TEXT + "color = blue\n"})
    names = [objects.name(await app.change(asked)) for asked in ({"level": "1"}, {"mode": "fine"})]
    names += [objects.name(await app.change({"level": "2\n"}, "Failed")), await app.ask({"level": "3"})]
    await app.has_text(TEXT.replace("1", "3") + "color = blue\n")
    await space.edit(REQUEST, {"spec": {"cancel": True}}, names[-1])
    await app.ended(names[-1], "Cancelled")
    await app.edit_text("# theirs\n" + TEXT.replace("1", "7") + "color = blue\n")
    await app.settled(5)
    for name in names:
        await space.until(REQUEST, lambda obj: "trimtab.dev/result" in objects.annotations(obj), name)
    saved, changes, text = await backups.backup(space), await app.changes(), await app.text()

    other = await Space.new(space.cluster, space.client)
    async with operating(other, chosen=CHOSEN):
        await backups.restore(other, saved, order)
        app.space = other
        await app.settled(5)
        for name, phase in zip(names, ["Succeed", "Succeed", "Failed", "Cancelled"], strict=True):
            assert "before it was restored" in message(await app.ended(name, phase))
        await other.settle("shop-db", CONFIGURATION)
        assert (await app.changes(), await app.text()) == (changes, text)
        assert "configmaps" not in dict(other.writes_since(0))

        await other.edit(
            CONFIGURATION, [{"op": "remove", "path": "/spec/configItemDetails/0/configFileParams"}], "shop-db"
        )
        await app.has_text(text.replace("level = 1", "level = 7"))


def flat_request(name, level):
    changes = [{"componentName": "db", "parameters": [{"key": "level", "value": level}]}]
    spec = {"clusterName": "shop", "type": "Reconfiguring", "reconfigures": changes}
    return build.manifest(FLAT_REQUEST, name, spec=spec)


@pytest.mark.parametrize("order", ["given", "reversed"])
async def test_requests_of_kubeblocks_1_0_keep_their_results_and_a_constraint_may_come_last(idle, order):
    rules = await constraint(idle, configurationSchema={"cue": "#Toy: {\n  level?: int & <=9\n  ...\n}"})
    results = {"good": ("1", "Succeed"), "bad": ("10", "Failed")}
    async with operating(idle, chosen=CHOSEN):
        app = await Component.start(idle, constraint_name=rules)
        await app.settled(1)
        for name, (level, phase) in results.items():
            await idle.create(flat_request(name, level), FLAT_REQUEST)
            await app.ended(name, phase, FLAT_REQUEST)
            await idle.until(FLAT_REQUEST, lambda obj: "trimtab.dev/result" in objects.annotations(obj), name)
        await app.settled(2)
    saved, late = await backups.backup(idle), await backups.take_away(idle, CONSTRAINT, rules)

    app.space = other = await Space.new(idle.cluster, idle.client)
    async with operating(other, chosen=CHOSEN):
        await backups.restore(other, saved, order)
        for name, (_, phase) in results.items():
            assert "before it was restored" in message(await app.ended(name, phase, FLAT_REQUEST))
        await app.until(lambda status: f"no ConfigConstraint {rules}" in str(status.get("conditions")))
        await backups.restore(other, [late])
        await app.settled(2)
        await other.create(flat_request("later", "11"), FLAT_REQUEST)
        assert "out of range" in message(await app.ended("later", "Failed", FLAT_REQUEST))
        assert await app.changes() == ["Succeeded", "Succeeded"]


async def test_a_copy_of_a_finished_request_runs(space):
    app = await Component.start(space)
    name = objects.name(await app.change({"level": "1"}))
    await space.until(REQUEST, lambda obj: "trimtab.dev/result" in objects.annotations(obj), name)
    (copy,) = await backups.backup(space, [REQUEST])
    await space.create(copy | {"metadata": copy["metadata"] | {"name": "copy"}}, REQUEST)
    assert message(await app.ended("copy", "Succeed")) == "the pods need no change"


async def test_a_spent_approval_and_a_held_edit_survive_and_a_copy_can_go_on_without_its_secrets(space):
    app = await Guarded.start(space, approval="Always")
    await app.reaches("Ready")
    await app.edit_text(TEXT + "# one\n")
    await app.approve(await app.reaches("AwaitingApproval"), GUARD)
    await app.settled(2)
    await app.edit_text(TEXT + "# two\n")
    await app.reaches("AwaitingApproval", "taken out")
    await app.has_text(TEXT + "# one\n")
    saved = await backups.backup(space)

    app.space = await Space.new(space.cluster, space.client)
    async with operating(app.space, chosen=CHOSEN):
        await backups.restore(app.space, saved, "reversed")
        await app.approve(await app.reaches("AwaitingApproval", "kept in Change/app-statefulset-3"), GUARD)
        await app.settled(3)
        assert await app.text() == TEXT + "# two\n"

    app.space = await Space.new(space.cluster, space.client)
    async with operating(app.space, chosen=CHOSEN):
        await backups.restore(app.space, [obj for obj in saved if obj["kind"] not in ("Secret", "Change")])
        await app.reaches("Progressing", "waits up to five minutes for its Secret app-statefulset-history")
        await app.space.settle(app.guard, GUARD)
        await app.settled(1)


@pytest.mark.real_node
@pytest.mark.long
@pytest.mark.parametrize("guard", [GUARD, CONFIGURATION], ids=lambda kind: kind.name)
async def test_a_backup_from_the_middle_of_a_deployments_trial_goes_on_with_its_own_strategy(node, guard):
    pace = {"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 2, "maxUnavailable": 0}}}
    if guard == GUARD:
        app, quick = await Guarded.start(node, toy(DEPLOYMENT, **pace), trial="1h"), {"trial": "0s"}
        kind, name = CHANGE, objects.name(await node.create(change("asked", "Deployment", level="2"), CHANGE))
    else:
        app, quick = await Component.start(node, toy(DEPLOYMENT, **pace), trialSeconds=3600), {"trialSeconds": 0}
        kind, name = REQUEST, await app.ask({"level": "2"}, policy="simple")
    await node.until(
        kind, lambda obj: "watching pod app-trial-2" in message(obj) if "conditions" in obj["status"] else False, name
    )
    saved = await backups.backup(node)
    for obj in (obj for obj in saved if objects.is_of(obj, guard)):
        obj["spec"] |= quick

    app.space = other = await Space.new(node.cluster, node.client)
    async with operating(other, chosen=CHOSEN):
        await backups.restore(other, [obj for obj in saved if objects.name(obj) != "kube-root-ca.crt"], "reversed")
        await other.until(kind, lambda obj: obj["status"].get("phase") in ("Succeed", "Succeeded"), name)
        await app.reaches("Ready", "revision 2 is live")
        spec = (await other.get(DEPLOYMENT))["spec"]
        assert (spec["strategy"], spec.get("minReadySeconds")) == (pace["strategy"], None)
        assert (await app.live("level"), await app.overrides()) == (["2"] * 2, {"level": "2"})
    await other.client.delete(NAMESPACE, await other.client.get(NAMESPACE, None, other.name))


async def test_a_workload_that_comes_back_long_before_its_guard_gets_no_new_history(idle):
    async with operating(idle, chosen=features.pick("guards")):
        app = await Guarded.start(idle, is_guarded=False)
        await idle.edit(STATEFUL_SET, {"metadata": OPTED_IN})
        await idle.until(GUARD, lambda obj: obj.get("status", {}).get("liveRevision"), "app.statefulset")
        await idle.edit(GUARD, {"spec": {"trial": "7s"}}, "app.statefulset")
        saved, history = await backups.backup(idle), await app.history()

    other = await Space.new(idle.cluster, idle.client)
    async with operating(other, chosen=features.pick("guards")):
        await backups.restore(other, [obj for obj in saved if obj["kind"] in (CONFIG_MAP.name, STATEFUL_SET.name)])
        await other.apply(workload(name="later"), STATEFUL_SET)
        await other.until(GUARD, lambda obj: "status" in obj, "later.statefulset")  # so the first has had its pass
        await backups.restore(other, saved)
        app.space = other
        guard = await other.until(GUARD, lambda obj: obj.get("status", {}).get("liveRevision"), "app.statefulset")
        assert (guard["spec"]["trial"], (await app.history()).changes) == ("7s", history.changes)
