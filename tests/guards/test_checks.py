"""A change is judged by how the service behaves."""

import asyncio
import contextlib

import pytest

from tests.support import build, services
from tests.support.isolated import GOOD, Isolated, workload
from tests.support.programs import operating, trimtab, within
from tests.support.served import Served
from tests.support.space import eventually, message
from trimtab import features
from trimtab.changes.api import CHANGE
from trimtab.guards.settings import GuardSettings
from trimtab.health import pods as health
from trimtab.health import rollout
from trimtab.kube import objects, pods
from trimtab.kube.kinds import DAEMON_SET, DEPLOYMENT, EVENT, POD, SERVICE, STATEFUL_SET

pytestmark = [pytest.mark.real_node, pytest.mark.long]

PAGE = {"http": {"port": 8080, "path": "/"}}
RESPONSES = 'haproxy_frontend_http_responses_total{pod="$pod",namespace="$namespace",proxy="web"'
ERRORS = f'sum(rate({RESPONSES},code="5xx"}}[4s])) / sum(rate({RESPONSES}}}[4s]))'


async def test_a_page_that_answers_500_is_undone_though_the_probe_passes(hooked, load_image):
    broken = {"http": {"port": 8080, "path": "/", "headers": {"host": "x"}, "scheme": "HTTPS"}}
    old_fault = {"exec": {"command": ["false"]}}
    app = await Served.start(hooked, load_image, "nginx", replicas=3, checks=[PAGE, old_fault], steps=[2])
    lives = await app.lives()
    async with app.watching() as seen:
        await app.edit_text(bad := services.nginx.page(500, "2"))
        await app.reaches("RolledBack", "the http check of / at port 8080 fails in pod")
    await app.shows("1")
    assert (len(seen[bad]), await app.lives()) == (1, lives)

    await app.edit_text(services.nginx.page(200, "3"))
    await app.reaches("Progressing", "watching 2 pods")
    await hooked.reaches("Succeeded", "app-deployment-3", "`false` did not count, since it failed before", CHANGE)

    await app.set_rules(checks=[broken], progressDeadline="15s")
    await app.edit_text(services.nginx.page(200, "4"))
    await app.reaches("RolledBack", "no progress for 15 s: the http check of / at port 8080 cannot run in pod")


@pytest.mark.parametrize(
    ("checks", "code", "words"),
    [([], 403, "403 for a request from the API server"), ([PAGE], 403, "403 for a request"), ([PAGE], 503, "503")],
    ids=["probe", "check", "maintenance"],
)
async def test_a_page_is_judged_as_a_client_outside_the_pod_sees_it(hooked, load_image, checks, code, words):
    def denying(comparison, value):
        return services.nginx.page(200, value, f"if ($remote_addr {comparison} 127.0.0.1) {{ return {code}; }}\n")

    def with_the_default_period(_, manifest):
        """Or the kubelet might see the failure first."""
        del manifest["spec"]["template"]["spec"]["containers"][0]["readinessProbe"]["periodSeconds"]

    app = await Served.start(hooked, load_image, "nginx", with_the_default_period, checks=checks)
    async with app.watching() as seen:
        await app.edit_text(bad := denying("!=", "2"))
        await app.reaches("RolledBack", f"HTTP status {words}")
    assert len(seen[bad]) == 1
    if code == 403:  # a server's error counts from loopback too
        await app.edit_text(denying("=", "3"))
        await app.settled(3)


async def test_a_failure_that_the_kubelet_sees_first_has_the_probes_answer(hooked, load_image):
    app = await Served.start(hooked, load_image, "nginx", trial="60s")
    only_the_kubelet = 'if ($http_user_agent ~ "^kube-probe/[0-9]") { return 403; }\n'
    await app.edit_text(services.nginx.page(200, "2", only_the_kubelet))
    failed = await app.reaches("RolledBack", "fails its readiness probe (GET /healthz on port 8080)")
    assert "status 403" in message(failed)


@pytest.mark.parametrize("sick", [0, 1])
async def test_one_sick_pod_neither_waives_a_check_nor_is_blamed_on_a_change(hooked, load_image, sick):
    check = {"exec": {"command": ["sh", "-c", "! test -e /tmp/sick && ! grep -qs 500 /etc/nginx/conf.d/*"]}}
    app = await Served.start(hooked, load_image, "nginx", checks=[check])
    touched = await pods.execute(hooked.client, (await app.pods())[sick], "nginx", ["touch", "/tmp/sick"])
    assert touched.code == 0
    await app.edit_text(services.nginx.page(200, "2"))
    await app.settled(2)
    await app.edit_text(services.nginx.page(500, "3"))
    await app.reaches("RolledBack", "the exec check")


async def test_a_good_edit_stays_though_a_pod_was_unready_before_and_still_is(hooked, load_image):
    def with_a_probe(_, manifest):
        probe = {"exec": {"command": ["test", "!", "-e", "/tmp/sick"]}, "periodSeconds": 1}
        manifest["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] = probe

    app = await Served.start(hooked, load_image, "nginx", with_a_probe, checks=[PAGE])
    await pods.execute(hooked.client, (await app.pods())[0], "nginx", ["touch", "/tmp/sick"])
    await app.reaches("ReadinessProbeFailed")
    await app.edit_text(services.nginx.page(200, "2"))
    await hooked.reaches("Succeeded", "app-deployment-2", "1 of 2 pods; the rest were unready before", CHANGE)
    await app.shows("2")


async def test_a_pod_that_is_lost_in_a_freeze_gets_traffic_only_while_the_held_template_passes(hooked):
    app = await Isolated.start(hooked, workload(), checks=[{"exec": {"command": ["test", "-e", "/tmp/well"]}}])
    await trimtab("freeze", *within(hooked))
    await app.until(lambda status: "template" in status["isolation"])
    await app.commit(checksum="2")
    await app.reaches("Frozen")
    await hooked.delete(POD, "app-0")

    async def warnings():
        return [event for event in await hooked.all(EVENT) if "gets no traffic" in event["message"]]

    await eventually(warnings)
    lost = await hooked.get(POD, "app-0")
    assert not health.is_ready(lost)
    await pods.execute(hooked.client, lost, "main", ["touch", "/tmp/well"])
    await hooked.until(POD, health.is_ready, "app-0")


async def test_an_exec_check_judges_a_restart_and_a_pod_template(hooked):
    check = {"exec": {"command": ["sh", "-c", 'test -z "$BROKEN" && ! grep -q 3 /conf/app.conf']}}
    app = await Isolated.start(hooked, workload(DEPLOYMENT), checks=[check])
    lives = await app.lives()
    await app.commit(GOOD.replace("2", "3"))
    await app.reaches("RolledBack", "fails in pod app-trial-2: it ended with exit code 1")
    await app.commit(GOOD.replace("2", "1"))
    await app.reaches("Ready")
    app.manifest["spec"]["template"]["spec"]["containers"][0]["env"].append({"name": "BROKEN", "value": "yes"})
    await hooked.apply(app.manifest, DEPLOYMENT)
    await app.reaches("Failed", "Its rollout is held")
    assert (await app.lives()).items() >= lives.items()


@contextlib.asynccontextmanager
async def observed(space, load_image):
    """The operator, with a Prometheus that scrapes the namespace, and a client of the Service `app`."""
    await asyncio.to_thread(load_image, services.prometheus.WATCHER)
    service = build.manifest(SERVICE, "app", spec={"selector": {"app": "app"}, "ports": [{"port": 8080}]})
    address = (await space.apply(service, SERVICE))["spec"]["clusterIP"]
    asking = f"trap exit TERM; while :; do timeout 1 wget -qO /dev/null http://{address}:8080/; sleep 0.05; done"
    await space.apply(build.manifest(POD, "client", spec={"containers": [build.container(asking)]}), POD)
    await space.put(*services.prometheus.watching())
    await space.until(DEPLOYMENT, rollout.is_complete, "prometheus")
    (pod,) = [pod for pod in await space.all(POD) if objects.name(pod).startswith("prometheus")]
    async with pods.forward(space.client, pod, services.prometheus.PORT) as tunnel:
        settings = GuardSettings(prometheus_url=f"http://127.0.0.1:{tunnel.port}")
        async with operating(space, settings, chosen=features.pick("guards"), webhook=True):
            yield lambda query: services.prometheus.query(space.client, pod, query)
    await space.delete(POD, "client")


async def has_traffic(app, query):
    async def has():
        counted = (
            'rate(haproxy_frontend_http_responses_total{proxy="web",code="2xx"}[4s]) > 1.5'  # more than the probe makes
        )
        return len(await query(counted)) >= len(await app.pods())

    await eventually(has, ignoring=Exception)


async def test_errors_that_only_show_under_traffic_are_undone_by_a_real_prometheus(idle_node, load_image):
    def with_errors(percent, value):
        failing = (
            f"    http-request return status 503 if {{ rand(100) lt {percent} }}\n    http-request return status 200"
        )
        return services.haproxy.page(200, value).replace("    http-request return status 200", failing)

    async with observed(idle_node, load_image) as query:
        checks = [{"prometheus": {"query": ERRORS, "max": 0.05}}]
        app = await Served.start(idle_node, load_image, "haproxy", checks=checks, trial="5s")
        await has_traffic(app, query)
        await app.edit_text(with_errors(70, "2"))
        assert ", above 0.05" in message(await app.reaches("RolledBack", "gives pod app-"))
        await app.shows("1")

        async def is_calm():
            return not await query('rate(haproxy_frontend_http_responses_total{code="5xx"}[4s]) > 0')

        await eventually(is_calm)
        await app.edit_text(with_errors(0, "3"))
        await app.settled(3)
        await app.shows("3")

        checks = [{"prometheus": {"query": 'absent_metric{pod="$pod"}', "maxRatio": 2}}]
        await app.set_rules(checks=checks, trial="0s", progressDeadline="15s")
        await app.edit_text(with_errors(0, "4"))
        await app.reaches("Progressing", "cannot be judged: it gives no data for pod")
        await app.reaches("RolledBack", "no progress for 15 s")


@pytest.mark.parametrize("kind", [STATEFUL_SET, DAEMON_SET], ids=lambda kind: kind.name)
async def test_a_bad_image_is_stopped_at_its_first_pod_and_put_back(idle_node, load_image, kind):
    def as_kind(config_map, manifest):
        config_map["data"]["haproxy.cfg"] = services.haproxy.page(200).replace("status 200", 'status "${STATUS-200}"')
        manifest["kind"] = kind.name
        manifest["metadata"]["annotations"] = manifest["metadata"]["annotations"] | build.ROLLBACK
        manifest["spec"] = {key: manifest["spec"][key] for key in ("selector", "template")}
        manifest["spec"] |= {"replicas": 2} if kind == STATEFUL_SET else {}

    await asyncio.to_thread(load_image, services.haproxy.BAD_BUILD)
    async with observed(idle_node, load_image) as query:
        checks = [{"prometheus": {"query": ERRORS, "max": 0.05}}]
        app = await Served.start(idle_node, load_image, "haproxy", as_kind, checks=checks, trial="8s")
        await has_traffic(app, query)
        lives, image = await app.lives(), "/spec/template/spec/containers/0/image"
        await idle_node.edit(kind, [{"op": "replace", "path": image, "value": services.haproxy.BAD_BUILD}])
        await app.reaches("RolledBack", ", above 0.05. The last good pod template is back")
        assert len(await app.changed_since(lives)) == 1
        assert {pod["spec"]["containers"][0]["image"] for pod in await app.pods()} == {app.service.tag}
