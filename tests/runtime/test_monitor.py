"""/metrics, /healthz and /readyz."""

import asyncio
import contextlib
import json

from aiohttp import web
from prometheus_client.parser import text_string_to_metric_families

from tests.support import build
from tests.support.monitoring import fetch
from tests.support.programs import killed_after, logged, start, trimtab, within
from tests.support.space import eventually
from trimtab.kube import watch
from trimtab.kube.client import Query, connect
from trimtab.kube.kinds import DEPLOYMENT, SERVICE
from trimtab.runtime.telemetry import monitor
from trimtab.runtime.telemetry.monitor import Monitor


async def test_the_metrics_count_what_happened(idle):
    command = ("run", "--controllers=workloads", "--metrics-addr=127.0.0.1:0", "--no-events", *within(idle))
    async with killed_after(await start(*command)) as operator:
        port = json.loads(await logged(operator, "serving metrics"))["port"]
        await logged(operator, "leading")
        assert [fetch(port, path)[0] for path in ("/healthz", "/readyz", "/")] == [200, 200, 404]

        await idle.run(build.workload(annotations=build.ROLLBACK))
        await idle.complete_rollout()
        await idle.reaches("Ready")
        await idle.delete(SERVICE)
        await idle.until(SERVICE)
        await idle.edit(DEPLOYMENT, {"metadata": {"labels": {"oam.runtime.app.id": "edited"}}})
        await idle.until(DEPLOYMENT, lambda obj: "edited" not in obj["metadata"]["labels"].values())
        await idle.apply(build.workload(annotations=build.ROLLBACK, serviceType="nope"))
        await idle.reaches("RolledBack")
        await idle.settle()

        families = text_string_to_metric_families(fetch(port, "/metrics")[1])
        found = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
        once = [
            ("trimtab_rollbacks_total", "ContainerizedWorkload"),
            ("trimtab_drift_repairs_total", "Service"),
            ("trimtab_drift_repairs_total", "Deployment"),
            ("trimtab_stalled_objects", "ContainerizedWorkload"),
            ("leader_election_master_status", f"{idle.name}/trimtab"),
        ]
        assert [found[key] for key in once] == [1] * len(once)
        assert found["trimtab_time_to_ready_seconds_count", "ContainerizedWorkload"] >= 1
        assert found["controller_runtime_reconcile_total", "containerizedworkload", "success"] > 3
        assert "cannot listen" in (await trimtab("run", f"--metrics-addr=127.0.0.1:{port}", *within(idle))).err


async def test_a_stuck_loop_is_unhealthy_and_still_answers(idle, monkeypatch):
    monkeypatch.setattr(monitor, "_BEAT", 0.01)
    async with Monitor(idle.client, lambda: False).serving("127.0.0.1", 0) as port:
        assert [fetch(port, path)[0] for path in ("/healthz", "/readyz")] == [200, 503]
        monkeypatch.setattr(monitor, "LOOP_PATIENCE", 0.1)
        while (answer := fetch(port, "/healthz"))[0] == 200:  # which never lets the loop run
            pass
        assert "the event loop has been stuck" in answer[1]


async def test_a_watch_that_gets_nowhere_is_unhealthy_until_it_does(idle, proxy, monkeypatch):
    monkeypatch.setattr(monitor, "WATCH_PATIENCE", 2)
    monkeypatch.setattr(watch, "WATCH_SECONDS", (1, 1))
    proxy.intercept = lambda request: web.Response(status=500) if "watch" in request.query else None

    async def follow(client):
        async for _ in watch.follow(client, Query(SERVICE, idle.name)):
            pass

    async with connect(proxy.kubeconfig) as client:
        following, checks = asyncio.create_task(follow(client)), Monitor(client, lambda: True)

        async def says(words):
            return words in checks.answer("/healthz")[1]

        async with checks.serving("127.0.0.1", 0):
            await eventually(lambda: says(b"the watch of services is stuck"))
            proxy.intercept = lambda request: None
            await eventually(lambda: says(b"ok"))
        following.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await following
        assert client.transport.watches == set()
