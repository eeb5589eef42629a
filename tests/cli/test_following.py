"""`apply`, `status --watch`, `logs`, and the commands that steer an object."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from aiohttp import web

from tests.support import apps, build
from tests.support.programs import given, killed_after, start, trimtab, within
from tests.support.space import PATIENCE
from trimtab.changes.api import GUARD
from trimtab.kube.kinds import DEPLOYMENT, SERVICE
from trimtab.views import wait
from trimtab.views.edits import Edit
from trimtab.views.findings import Finding
from trimtab.workloads.kinds import WORKLOAD


async def printed(process, words):
    async with asyncio.timeout(PATIENCE):
        async for line in process.stdout:
            if words in line.decode():
                return line.decode()
    raise AssertionError(await process.stderr.read())


@pytest.mark.real_node
async def test_apply_follows_a_component_to_ready_or_to_the_cause_and_logs_follow_new_pods(node):
    def web(script):
        return apps.component(workload=build.workload(build.web(script=script), name=""))

    app = apps.app(apps.entry("web", apps.scaler(2)))
    result = await given(node, [web(f"echo first; {build.SERVE}"), app], "apply", "--wait")
    assert (result.code, result.out.splitlines()[-1]) == (0, "ApplicationConfiguration/app  Ready"), result
    assert (await node.get(DEPLOYMENT, "web"))["status"]["readyReplicas"] == 2
    lines = (await trimtab("logs", "appconfig/app", *within(node))).out.splitlines()
    assert (len(set(lines)), {line.partition("/")[2] for line in lines}) == (2, {"main] first"})

    async with killed_after(await start("logs", "-f", "cw/web", *within(node))) as following:
        await printed(following, "first")
        result = await given(node, [web("echo no such table; exit 3")], "apply", "--wait")
        assert (result.code, "ApplicationConfiguration/app  Stalled" in result.out) == (1, True), result
        assert "no such table" in result.out
        await printed(following, "no such table")
    result = await given(node, [web(build.SERVE)], "apply", "--wait")
    assert result.code == 0, result


async def test_a_moment_of_ready_does_not_end_the_wait_for_several_objects(monkeypatch):
    looks = [(0, "Ready"), (0.1, "Reconciling"), (2, "Ready"), (2.5, "Ready"), (3, "Ready")]

    async def at_once(*_, **__):
        while True:
            yield

    async def look(_, each, *__):
        return Finding.about(each.obj, state=looks.pop(0)[1])

    monkeypatch.setattr(wait, "time", SimpleNamespace(monotonic=lambda: looks[0][0]))
    monkeypatch.setattr(wait.watches, "on_change", at_once)
    monkeypatch.setattr(wait, "_look", look)
    result = await wait.until_ready(None, [wait.Awaited(WORKLOAD, build.workload())], 60, print, must_last=True)
    assert (result.end, looks) == ("ready", [])


@pytest.mark.parametrize("is_guard_done", [False, True])
def test_a_failing_pod_does_not_end_the_wait_before_the_guard_has_its_verdict(is_guard_done):
    deployment = build.manifest(DEPLOYMENT, "app", {"namespace": "shop"})
    failing = wait.Awaited(DEPLOYMENT, deployment, stalled_at=0)
    edit = Edit({}, [SimpleNamespace(obj=deployment)], frozenset(), is_new=True, is_due=True)
    guards = [] if is_guard_done else [wait.Awaited(GUARD, {}, edit=edit)]
    assert wait._stalled([failing, *guards], 9) == [failing] * is_guard_done


@pytest.mark.parametrize(
    ("annotations", "reason", "of_member", "expected"),
    [
        (build.ROLLBACK, "CrashLoop", "Ready", True),
        ({}, "CrashLoop", "Ready", False),
        (build.ROLLBACK, "RolledBack", "Ready", False),
        (build.ROLLBACK, "CrashLoop", "RolledBack", False),
        (build.ROLLBACK, "Suspended", "Ready", False),
    ],
)
def test_a_rollback_is_announced_only_if_it_can_still_come(annotations, reason, of_member, expected):
    obj = build.workload(annotations=annotations)
    finding = Finding.about(obj, reason=reason, children=[Finding.about(obj, reason=of_member)])
    assert wait.may_roll_back(obj, finding) is expected


@pytest.mark.real_node
async def test_apply_says_that_a_rollback_is_coming(node):
    good, bad = (build.workload(build.web(script=each), annotations=build.ROLLBACK) for each in (build.SERVE, "exit 3"))
    assert (await given(node, [good], "apply", "--wait")).code == 0
    result = await given(node, [bad], "apply", "--wait")
    is_announced = "note: ContainerizedWorkload/app has rollback on" in result.err
    # A slow machine can see the rollback itself before the wait ends.
    assert (result.code, is_announced) == (1, "(RolledBack)" not in result.out), result


async def test_apply_writes_nothing_if_one_object_is_refused(idle):
    result = await given(idle, [build.workload(), build.manifest(SERVICE, "bad", spec={"type": "nope"})], "apply")
    assert (result.code, "Service/bad" in result.err, await idle.all(WORKLOAD)) == (2, True, [])


async def test_apply_needs_no_right_to_read_the_children(idle, proxy):
    proxy.intercept = lambda request: web.Response(status=403) if request.path.endswith("/secrets") else None
    command = "apply", "-f", "-", "--wait", "--timeout", "1s", "--kubeconfig", proxy.kubeconfig, "-n", idle.name
    result = await trimtab(*command, stdin=json.dumps(build.workload()).encode())
    assert (result.out.splitlines()[:1], "warning: " in result.err) == (["ContainerizedWorkload/app created"], True)


async def test_apply_takes_what_kubectl_get_printed_and_gives_up_in_time(idle):
    saved = await idle.apply(build.workload())
    await idle.edit(WORKLOAD, {"metadata": {"labels": {"later": "yes"}}})
    result = await given(idle, [saved], "apply", "--wait", "--timeout", "1s")
    assert (result.code, result.out.splitlines()[0]) == (1, "ContainerizedWorkload/app unchanged")
    assert "check that `trimtab run` is running" in result.out


async def test_suspend_resume_and_reconcile_show_in_a_watched_tree(space):
    await space.run(build.workload())
    async with killed_after(await start("status", "--watch", *within(space))) as watching:
        await printed(watching, "ContainerizedWorkload/app  Reconciling")
        await space.complete_rollout()
        await printed(watching, "ContainerizedWorkload/app  Ready")
        assert (await trimtab("suspend", "cw/app", *within(space))).code == 0
        await printed(watching, "(Suspended)")
    assert "trimtab resume cw/app" in (await trimtab("reconcile", "cw/app", *within(space))).err
    await space.delete(SERVICE)
    assert (await trimtab("resume", "cw/app", "--wait", *within(space))).code == 0
    assert await space.get(SERVICE)
    assert (await trimtab("reconcile", "cw/app", "--wait", *within(space))).code == 0
    assert (await space.get(WORKLOAD))["status"]["lastHandledReconcileAt"]
