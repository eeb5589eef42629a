"""One test for each kind of bug that the sweep or the edit sequences have found."""

import asyncio

import pytest

from tests.faults import faults, scenarios, subjects
from tests.faults.faults import Fault, Injection, Point, Trigger
from tests.faults.support import shortened, struck
from tests.faults.world import World
from tests.support import apps, build, component
from tests.support.space import ready
from trimtab.environments import api, runs
from trimtab.environments.runner.reporter import Reporter
from trimtab.kube import objects
from trimtab.kube.client import connect
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import POD, SECRET
from trimtab.reconfigure.api import CONFIGURATION
from trimtab.runtime import status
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
    tally = await struck(
        place, shortened("deployment", "opt in", "restart"), Fault.KILL_AFTER, "PATCH deployments/app", 3
    )
    assert tally.divergences == []


async def test_a_request_keeps_its_result_when_labelling_it_fails(place):
    scenario = shortened("statefulset", "opt in", "reload")
    assert (await struck(place, scenario, Fault.SERVER_ERROR, "PATCH opsrequests/reload", 2)).divergences == []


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
