"""One test for each kind of bug that the sweep or the edit sequences have found."""

import asyncio

import pytest

from tests.faults import faults, scenarios, subjects, sweep
from tests.faults.faults import Fault, Injection, Point, Trigger
from tests.faults.support import shortened, struck
from tests.faults.world import World
from tests.support import apps, backups, build, clusters, component
from tests.support.guarded import Guarded
from tests.support.programs import operating
from tests.support.space import PATIENCE, Space, ready
from trimtab.changes.api import CHANGE
from trimtab.changes.rollout.ending import Ending
from trimtab.environments import api
from trimtab.environments.execution import runs
from trimtab.environments.runner.reporter import Reporter
from trimtab.health.pods import is_ready
from trimtab.kube import objects
from trimtab.kube.client import connect
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import CONFIG_MAP, POD, SECRET, SERVICE
from trimtab.kubeblocks.api import CLUSTER, CONFIGURATION
from trimtab.kubeblocks.api import REQUEST as OPS_REQUEST
from trimtab.runtime import marks, status
from trimtab.runtime.apply import patching
from trimtab.runtime.failures import OutdatedError
from trimtab.workloads.apps import scopes
from trimtab.workloads.kinds import APPLICATION, HEALTH_SCOPE

RUN = runs.secret_name("app")
_INFRA = dict.fromkeys(("step", "type", "hash", "inputs"), "Infra")
REQUEST = runs.Request(number=1, runner="local", environment="app", timeout=1, infra=api.Infra(), **_INFRA)


async def test_a_409_is_not_taken_for_a_child_that_is_gone(place):
    tally = await struck(
        place, shortened("workload", "create", "change type"), Fault.CONFLICT, "DELETE configmaps/app-main-2316253666"
    )
    assert tally.divergences == []


async def test_a_late_apply_does_not_bring_back_an_old_spec(place):
    scenario = shortened("workload", "create", "edit a file")
    back = scenarios.Step("edit it back", scenario.steps[0].act, scenario.steps[0].has_ended)
    scenario = scenarios.Scenario("there and back", scenario.feature, scenario.kinds, (*scenario.steps, back))
    assert (await struck(place, scenario, Fault.PAUSED_LEADER, "PATCH deployments/app")).divergences == []


async def test_a_deployment_gets_its_fields_back_after_a_kill(place):
    tally = await struck(place, shortened("deployment", "opt in", "restart"), Fault.KILL_AFTER, "PATCH deployments/app")
    assert tally.divergences == []


async def test_a_request_keeps_its_result_when_labelling_it_fails(place):
    scenario = shortened("statefulset", "opt in", "reload")
    assert (await struck(place, scenario, Fault.SERVER_ERROR, "PATCH opsrequests/reload", 2)).divergences == []


async def test_a_restored_workload_gets_no_default_guard_that_would_keep_its_history_out(place):
    write = "PATCH secrets/app-deployment-history"
    assert (await struck(place, shortened("guard", "opt in", "restart"), Fault.RESTORED, write, 5)).divergences == []


async def test_a_restored_default_guard_waits_for_its_workload(place):
    scenario = shortened("isolated-deployment", "opt in", "isolate")
    assert (await struck(place, scenario, Fault.RESTORED, "POST configmaps")).divergences == []


async def test_a_default_guard_goes_though_it_never_hears_that_its_history_was_taken_over(place):
    scenario = shortened("isolated-statefulset", "opt in", "take over")
    sweeping = sweep.Sweep(*place)
    late = [Injection(Fault.STALE_WATCH, Point(faults.WATCH, resource, 1)) for resource in ("secrets", "changes")]
    await sweeping.play(scenario, await sweeping.clean(scenario), [[], late])
    assert (sweeping.tally.divergences, sweeping.tally.missed) == ([], 0)


async def test_a_guard_loses_its_finalizer_though_the_operator_died_as_the_change_ended(place):
    write = "PATCH changes/asked/status (Succeeded) to report"
    assert (await struck(place, shortened("guard", "opt in", "restart"), Fault.KILL_AFTER, write)).divergences == []


async def test_a_restored_guard_waits_for_the_revision_of_the_edit_that_it_has_rejected(space):
    app = await Guarded.start(space, approval="Always")
    await app.reaches("Ready")
    await app.edit_text(component.TEXT + "# held\n")
    await app.reaches("AwaitingApproval", "taken out")
    await app.has_text(component.TEXT)
    saved, (content,) = await backups.backup(space), (await app.history()).changes[0].contents

    app.space = await Space.new(space.cluster, space.client)
    async with operating(app.space):
        await backups.restore(app.space, [obj for obj in saved if content not in objects.name(obj)])
        await app.reaches("Progressing", "waits up to five minutes for its revisions")
        await backups.restore(app.space, saved)
        await app.reaches("AwaitingApproval", "taken out")


async def test_a_restored_request_waits_for_its_configuration(space):
    app = await component.Component.start(space)
    await app.reaches("Ready")
    await space.edit(CONFIGURATION, {"metadata": {"annotations": {marks.SUSPEND: "true"}}}, "shop-db")
    name = await app.ask({"level": "1"})
    await space.reaches("Progressing", name, "is suspended", OPS_REQUEST)
    (saved,) = await backups.backup(space, [OPS_REQUEST])

    other = await Space.new(space.cluster, space.client)
    async with operating(other):
        await backups.restore(other, [saved])
        await other.reaches("Progressing", name, "no Configuration in this namespace", OPS_REQUEST)
        await (await component.Component.start(other)).ended(name, "Succeed")


async def test_a_scope_that_has_a_status_is_not_patched_in_every_pass(space):
    scoped = apps.entry(scopes=[{"scopeRef": apps.ref(HEALTH_SCOPE, "all")}])
    await space.put(build.manifest(HEALTH_SCOPE, "all", spec={}), apps.component(), apps.app(scoped))
    await space.until(HEALTH_SCOPE, lambda scope: scope["spec"].get("workloadRefs"), "all")
    await space.settle(kind=APPLICATION)
    await space.settle("all", HEALTH_SCOPE)
    mark = space.audit_mark()
    await space.settle(kind=APPLICATION)
    await space.settle(kind=APPLICATION)
    assert ("healthscopes", "all") not in space.writes_since(mark)


@pytest.mark.parametrize("is_deleted", [True, False])
async def test_a_late_pass_does_not_join_a_scope_that_its_application_has_left(place, monkeypatch, is_deleted):
    def listed():
        return objects.dig(world.mirror.get(HEALTH_SCOPE, "all"), "spec", "workloadRefs")

    def is_settled():
        scope = world.mirror.get(HEALTH_SCOPE, "all")
        return status.is_current(scope) and not patching.is_held(scope)

    async def noting(context, recorded, wanted):
        if recorded and recorded == wanted:
            passes.append((context, recorded, wanted))
        return await settle(context, recorded, wanted)

    passes, settle = [], scopes.settle
    monkeypatch.setattr(scopes, "settle", noting)
    async with World.made(*place, (*scenarios.NAMED["application"].kinds, SERVICE)) as world:
        scoped = apps.entry(scopes=[{"scopeRef": apps.ref(HEALTH_SCOPE, "all")}])
        await world.operate("workloads")
        await world.put(build.manifest(HEALTH_SCOPE, "all", spec={}), apps.component(), apps.app(scoped))
        await world.mirror.until(listed)
        late = passes[-1]
        await (world.space.delete(APPLICATION) if is_deleted else world.put(apps.app(apps.entry())))
        await world.mirror.until(lambda: not listed() and is_settled())

        with pytest.raises(OutdatedError):
            await settle(*late)
        assert (await world.space.get(HEALTH_SCOPE, "all"))["spec"]["workloadRefs"] == []


async def test_a_late_request_for_a_run_that_has_ended_is_not_carried_out(place, tofu):
    async with World.made(*place, scenarios.NAMED["environment"].kinds) as world:
        versions = []
        world.mirror.listeners.append(lambda _, obj: obj and objects.name(obj) == RUN and versions.append(obj))
        await world.operate("environments")
        await world.put(scenarios.environment(world, "a"))
        await world.mirror.until(
            lambda: scenarios.says(api.ENVIRONMENT)(world.mirror) and scenarios.no_run(world.mirror)
        )

        metadata = {key: versions[0]["metadata"][key] for key in ("labels", "annotations", "ownerReferences")}
        late = build.manifest(SECRET, RUN, metadata, data={"request": versions[0]["data"]["request"]})
        late = await world.space.create(late, SECRET)
        await world.mirror.until(lambda: objects.uid(late) in world.mirror.gone)
    assert not [each for each in versions if objects.uid(each) == objects.uid(late) and "report" in each["data"]]


@pytest.mark.parametrize(
    ("fault", "write"), [(Fault.LOST_REPLY, "claim"), (Fault.SERVER_ERROR, "claim"), (Fault.CONFLICT, "result")]
)
async def test_a_runner_is_not_put_off_by_one_failed_write(place, fault, write):
    async with World.made(*place, [SECRET]) as world:
        world.trigger = Trigger([Injection(fault, Point(faults.RUNNER, f"PATCH secrets/{RUN} ({write})", 1))])
        claimed = world.space.name, RUN, objects.uid(await world.space.apply(runs.secret(REQUEST), SECRET))
        async with connect((await world.wire()).kubeconfig, user_agent="trimtab-runner") as client:
            reporter = await Reporter.claim(client, *claimed)
            assert await Reporter.claim(client, *claimed) is None
            await reporter.conclude(runs.Result(ending="done", message="applied"))
        assert world.trigger.fired
        assert runs.Run.of(await world.space.get(SECRET, RUN)).result.ending == "done"


async def test_progress_that_arrives_late_does_not_replace_the_result(idle, monkeypatch):
    uid = objects.uid(await idle.apply(runs.secret(REQUEST), SECRET))
    reporter = await Reporter.claim(idle.client, idle.name, RUN, uid)
    on_its_way = asyncio.Queue()

    async def hold(*arguments):
        on_its_way.put_nowait(arguments)
        await asyncio.Future()

    with monkeypatch.context() as patch:
        patch.setattr(idle.client, "patch", hold)
        reporter.transcript.say("applying")
        reporting = asyncio.create_task(reporter.keep_reporting(on_withdrawal=pytest.fail))
        late = await on_its_way.get()
        reporting.cancel()
    await reporter.conclude(runs.Result(ending="done", message="applied"))
    with pytest.raises(ApiError, match="has been modified"):
        await idle.client.patch(*late)
    assert runs.Run.of(await idle.get(SECRET, RUN)).result.ending == "done"


@pytest.mark.parametrize("turns", range(1, 7))
async def test_a_runner_stops_reporting_at_whichever_moment_its_work_ends(idle, monkeypatch, turns):
    monkeypatch.setattr("trimtab.environments.runner.reporter._BETWEEN_REPORTS", 0)
    uid = objects.uid(await idle.apply(runs.secret(REQUEST), SECRET))
    reporter = await Reporter.claim(idle.client, idle.name, RUN, uid)
    reporter.transcript.say("applying")
    reporting = asyncio.create_task(reporter.keep_reporting(on_withdrawal=pytest.fail))
    for _ in range(turns):  # of the event loop
        await asyncio.sleep(0)
    reporting.cancel()
    await asyncio.wait([reporting], timeout=10)
    assert reporting.cancelled()


async def test_a_rendering_that_breaks_a_pod_is_rolled_back_and_the_next_one_is_applied(place):
    async def has_ended(reason, text):
        def holds():
            runs = [world.kubelet.live(pod) for pod in mirror.all(POD) if is_ready(pod)]
            stored = objects.dig(mirror.get(CONFIG_MAP, "shop-db-main"), "data", component.FILE)
            return scenarios.says(CLUSTER, reason, "shop")(mirror) and (stored, runs) == (text, [text] * 2)

        async with asyncio.timeout(PATIENCE):
            await mirror.until(holds)

    async with World.made(*place, scenarios.NAMED["cluster"].kinds) as world:
        mirror = world.mirror
        await clusters.define(world.space)
        await world.put(clusters.template("mode = fine\n"), clusters.cluster(world.space, clusters.part(replicas=2)))
        await world.operate("reconfigure")
        await has_ended("Ready", "mode = fine\n")
        spared = objects.uid(mirror.get(POD, "shop-db-0"))

        await world.put(clusters.template("mode = crash\n"))
        await has_ended("RolledBack", "mode = fine\n")
        await world.space.settle("shop", CLUSTER)  # which must not write that rendering again
        await has_ended("RolledBack", "mode = fine\n")
        assert objects.uid(mirror.get(POD, "shop-db-0")) == spared
        assert await world.space.names(CHANGE) == ["shop-db-statefulset-1", "shop-db-statefulset-2"]

        await world.put(clusters.template("mode = other\n"))
        await has_ended("Ready", "mode = other\n")


async def test_overrides_that_are_corrected_during_their_rollback_are_applied(place):
    def version(mode):
        return subjects.ALL["statefulset"].render(None, None, text=component.TEXT, mode=mode)

    async with World.made(*place, scenarios.NAMED["statefulset"].kinds) as world:

        def configuration():
            return world.mirror.get(CONFIGURATION, "shop-db")

        async def correct():
            """In place of re-creating it, as the operator is about to delete the pod that the overrides broke."""
            await world.put(version("other")[-1])
            corrected.set()

        corrected, world.replace_root = asyncio.Event(), correct
        world.trigger = Trigger([Injection(Fault.REPLACED, Point(faults.OPERATOR, "DELETE pods/app-1", 1))])
        await world.operate("reconfigure")
        await world.put(*version("crash"))
        await corrected.wait()
        await world.mirror.until(
            lambda: status.is_current(configuration()) and ready(configuration())["reason"] != "Progressing"
        )
        await world.quiet(5)
        assert "rejected" not in configuration()["status"]
        await world.mirror.until(lambda: scenarios.says(CONFIGURATION, name="shop-db")(world.mirror))
        assert all("mode = other" in world.kubelet.live(pod) for pod in world.mirror.all(POD))


@pytest.mark.parametrize("subject", ["guard", "isolated-deployment", "isolated-statefulset"])
async def test_an_edit_that_is_reverted_during_its_rollback_is_not_held_against_the_workload(
    place, subject, monkeypatch
):
    def has_gone_back(change):
        return objects.dig(change, "status", "phase") in ("RolledBack", "Failed", "Superseded")

    subject, restore = subjects.ALL[subject], Ending.restore
    good, bad = (subject.render(None, mistake, mode="fine", replicas=2) for mistake in (None, "crash"))
    async with World.made(*place, scenarios.NAMED[subject.scenario].kinds, has_webhook=True) as world:

        async def restore_and_revert(self, pods):
            await restore(self, pods)
            if not reverted.is_set():
                await world.put(*good)
                reverted.set()

        reverted, (kind, name) = asyncio.Event(), subject.root
        monkeypatch.setattr(Ending, "restore", restore_and_revert)
        await world.operate("guards")
        await subject.begin(world, good)
        await world.put_together(*bad)
        await reverted.wait()
        await world.mirror.until(lambda: any(map(has_gone_back, world.mirror.all(CHANGE))))
        async with asyncio.timeout(PATIENCE):
            await world.mirror.until(lambda: scenarios.says(kind, name=name)(world.mirror))
