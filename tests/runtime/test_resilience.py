"""The operator as a process, on a network that fails."""

import json
import signal

import structlog
from aiohttp import web

from tests.support import build, programs
from tests.support.programs import killed_after, logged, operating
from tests.support.space import Space, eventually
from trimtab.kube import objects, watch
from trimtab.kube.client import connect
from trimtab.kube.kinds import DEPLOYMENT, LEASE, SERVICE
from trimtab.runtime import marks
from trimtab.runtime.leader import lease


def run(space, *flags):
    return programs.start("run", "--kubeconfig", space.cluster.kubeconfig, "-n", space.name, *flags)


def image_is(image):
    return lambda obj: obj["spec"]["template"]["spec"]["containers"][0]["image"] == image


async def test_a_restart_over_settled_objects_writes_only_the_lease(idle):
    awkward = build.web(
        env=[{"name": "EMPTY", "value": ""}, {"name": "PORT", "value": 5432}],
        resources={
            "cpu": {"required": 0.5, "limits": "1000m"},
            "memory": {"required": "1024Mi"},
            "volumes": [{"name": "a", "mountPath": "/a"}, {"name": "b", "mountPath": "/b", "disk": {"required": 1000}}],
        },
        livenessProbe={"exec": {"command": ["true"]}, "initialDelaySeconds": 0},
    )
    async with operating(idle):
        await idle.run(build.workload(awkward, name="awkward", annotations=build.ROLLBACK, nodeSelector={"a": "b"}))
        await idle.run(build.workload(name="stateful", type="statefulset", serviceType="NodePort"))
        await idle.run(build.workload(build.container(config=[{"path": "/a/b"}]), name="invalid"))
        await idle.run(build.workload(name="gated", dependency=[{"kind": "HelmRelease", "name": "absent"}]))
        await idle.complete_rollout(name="awkward")
        await idle.reaches("Ready", "awkward")
        await idle.edit(DEPLOYMENT, {"metadata": {"labels": {"theirs": "stays"}}}, "awkward")
        await idle.settle("awkward")
    # With one worker, the pass over the last name comes after all the others.
    await idle.apply(build.workload(name="zz-last", annotations={marks.SUSPEND: "true"}))

    mark = idle.audit_mark()
    async with killed_after(await run(idle, "--workers", 1)) as process:
        await idle.until(build.WORKLOAD, lambda obj: objects.condition(obj, "Ready"), "zz-last")
        process.send_signal(signal.SIGTERM)
        assert await process.wait() == 0
    assert set(idle.writes_since(mark)) == {("leases", "trimtab"), ("containerizedworkloads/status", "zz-last")}
    assert any(
        e["objectRef"]["resource"] == "deployments" and "component.id" in e["requestURI"]
        for e in idle.requests_since(mark)
    )


async def test_nothing_is_lost_when_the_api_server_restarts(own_cluster):
    async with (
        connect(own_cluster.kubeconfig, user_agent="test") as first,
        killed_after(await run(idle := await Space.new(own_cluster, first))) as process,
    ):
        await idle.run(build.workload())
        service = await idle.get(SERVICE)
        # Paused, the operator cannot reconnect before the changes are made, so it has to catch up with them.
        process.send_signal(signal.SIGSTOP)
        idle.cluster.restart_api_server()
        async with connect(idle.cluster.kubeconfig, user_agent="test") as client:
            after = Space(idle.cluster, client, idle.name)
            await after.delete(SERVICE)
            await after.apply(build.workload(build.web(image="changed")))
            await after.apply(build.workload(name="new"))
            process.send_signal(signal.SIGCONT)
            await after.until(DEPLOYMENT, image_is("changed"))
            await after.until(DEPLOYMENT, name="new")
            assert objects.uid(await after.until(SERVICE)) != objects.uid(service)


async def test_nothing_is_lost_when_the_watches_go_silent(idle, proxy, monkeypatch):
    monkeypatch.setattr(watch, "WATCH_SECONDS", (2, 2))
    monkeypatch.setattr(watch, "GRACE_SECONDS", 0.5)
    async with operating(idle, kubeconfig=proxy.kubeconfig):
        await idle.run(build.workload(build.web(), name="edited"))
        await idle.run(build.workload())
        proxy.silence_watches()
        await idle.delete(SERVICE)
        await idle.apply(build.workload(build.web(image="changed"), name="edited"))
        assert await idle.until(SERVICE)
        assert await idle.until(DEPLOYMENT, image_is("changed"), "edited")


async def test_a_deletion_that_only_a_new_list_reveals_is_repaired(idle, proxy, monkeypatch):
    monkeypatch.setattr(watch, "WATCH_SECONDS", (1, 1))
    async with operating(idle, kubeconfig=proxy.kubeconfig):
        await idle.run(build.workload())
        gone = {"kind": "Status", "code": 410}
        proxy.intercept = lambda request: web.json_response(gone, status=410) if "watch" in request.query else None

        async def no_watch_is_open():
            return proxy.open_watches == 0

        await eventually(no_watch_is_open)
        await idle.delete(SERVICE)
        assert await idle.until(SERVICE)


async def test_a_failed_write_is_reported_and_retried(idle, proxy):
    def fail_services(request):
        return web.Response(status=500, text="etcd is down") if request.path.endswith("/services/app") else None

    proxy.intercept = fail_services
    async with operating(idle, kubeconfig=proxy.kubeconfig):
        await idle.apply(build.workload())
        failed = await idle.reaches("ReconcileError")
        synced = objects.condition(failed, "Synced")
        assert (synced["status"], synced["reason"]) == ("False", "ReconcileError")
        assert synced["message"].startswith("cannot apply the service: ")
        assert (await idle.event("cannot apply the service"))["type"] == "Warning"
        proxy.intercept = lambda request: None
        assert objects.condition(await idle.reaches("Progressing"), "Synced")["status"] == "True"


async def test_on_sigterm_the_leader_hands_over_to_a_standby_that_wrote_nothing_before(idle):
    async with killed_after(await run(idle)) as leader:
        assert json.loads(await logged(leader, "leading"))["level"] == "info"
        first = (await idle.get(LEASE, "trimtab"))["spec"]["holderIdentity"]
        async with killed_after(await run(idle)) as standby:
            await logged(standby, "standing by")
            await idle.run(build.workload())
            leader.send_signal(signal.SIGTERM)
            await logged(leader, "stopped")
            assert await leader.wait() == 0
            assert (await idle.get(LEASE, "trimtab"))["spec"]["holderIdentity"] != first
            assert b"leading" in await standby.stderr.readline()
            await idle.run(build.workload(name="next"))


async def test_a_lease_expires_by_our_clock_whatever_time_it_holds(idle):
    theirs = {"holderIdentity": "dead", "leaseDurationSeconds": 1, "renewTime": "2001-01-01T00:00:00.000000Z"}
    await idle.apply(build.manifest(LEASE, "trimtab", spec=theirs), LEASE)
    ours = lease.Lease(idle.client, idle.name, "trimtab", whole_at="default")
    assert not await ours.try_acquire()
    await eventually(ours.try_acquire)


async def test_a_leader_that_cannot_renew_stops_writing_and_later_leads_again(idle, proxy, monkeypatch):
    monkeypatch.setattr(lease, "RETRY", 0.05)
    with structlog.testing.capture_logs() as log:

        async def has_stepped_down():
            return any(entry["event"].startswith("lost the lease") for entry in log)

        async with operating(idle, kubeconfig=proxy.kubeconfig, leader_election=True):
            await idle.run(build.workload(name="before"))
            log.clear()
            proxy.intercept = lambda request: web.Response(status=503) if "/leases" in request.path else None
            monkeypatch.setattr(lease, "RENEW_DEADLINE", 1.0)  # any sooner, a stall could cost the Lease unseen
            await eventually(has_stepped_down)
            await idle.apply(build.workload(build.container()))
            attempts = len(proxy.requests)

            async def has_kept_trying():
                return len(proxy.requests) > attempts + 5

            await eventually(has_kept_trying)
            assert await idle.get(DEPLOYMENT) is None
            proxy.intercept = lambda request: None
            await idle.until(DEPLOYMENT)
