"""The gitops profile on the real engine and a real PostgreSQL, with Trimtab's own probes and security settings."""

import pytest

from tests.support import build, engine, flows
from tests.support.engine.images import GITOPS
from tests.support.space import eventually, message
from trimtab.health import pods
from trimtab.kube import objects
from trimtab.kube.kinds import POD, SECRET, SERVICE
from trimtab.local import postgres
from trimtab.workflows.kinds import SINK_BINDING

pytestmark = engine.MARKS

PROPERTIES = engine.order()["app-props"]["data"]["application.properties"] + "kie.flyway.enabled=true\n"
MISREPORTED = {"kogito.events.grouping.binary"}  # it says that it ignores this, and yet sends binary batches
LOGIN = {"POSTGRESQL_USER": "shop", "POSTGRESQL_PASSWORD": "only-for-this-test"}


@pytest.fixture
async def shop(gitops_image, node):
    given = {"POSTGRES_USER": "shop", "POSTGRES_PASSWORD": LOGIN["POSTGRESQL_PASSWORD"], "POSTGRES_DB": "sonataflow"}
    server = {
        "name": "postgres",
        "image": postgres.IMAGE,
        "env": [{"name": name, "value": value} for name, value in given.items()],
        "readinessProbe": {"tcpSocket": {"port": 5432}, "periodSeconds": 1},
    }
    await node.put(
        build.manifest(POD, "pg", {"labels": {"is": "pg"}}, spec={"containers": [server]}),
        build.manifest(SERVICE, "pg", spec={"selector": {"is": "pg"}, "ports": [{"port": 5432}]}),
        build.manifest(SECRET, "db", stringData=LOGIN),
        engine.properties(PROPERTIES),
    )
    await engine.start_backend(node, "stock", "platform-data-index-service", "platform-jobs-service", "sink")
    await node.until(POD, pods.is_ready, "pg")
    return node


def order(**options):
    flow = engine.order()["app"]["spec"]["flow"]
    return flows.workflow("gitops", image=GITOPS, flow=flow, persistence=flows.DATABASE, **options)


async def start(space, manifest):
    """Returns its address, once that leads to the pod."""
    await space.put(manifest)
    url = (await engine.reaches(space, "Ready"))["status"]["address"]["url"]

    async def answers():
        return await engine.call(space, url) is not None

    await eventually(answers, ignoring=ConnectionError)
    return url


async def test_an_instance_that_waits_survives_a_restart_and_a_bad_revision(shop):
    guarded = order(metadata={"annotations": build.ROLLBACK})
    url = await start(shop, guarded)
    instance = (await engine.call(shop, url, {"invoice": "7"}))["id"]
    assert await engine.unread(shop) == MISREPORTED

    first = await engine.pod(shop)
    await shop.delete(POD, objects.name(first))
    await shop.gone(POD, objects.name(first))
    await start(shop, guarded)
    life = await engine.life(shop)
    assert life[0] != objects.uid(first)

    await shop.put(engine.properties(PROPERTIES + "quarkus.datasource.jdbc.max-size=many\n"))
    assert "quarkus.datasource.jdbc.max-size" in message(await flows.reaches(shop, "RolledBack", "and is ready"))
    assert await engine.life(shop) == life

    assert (await engine.call(shop, f"{url}/{instance}"))["workflowdata"] == {"invoice": "7"}
    await engine.send(shop, url.removesuffix("app"), "paid", instance, {"payer": "ada"})
    assert await engine.got(shop, f"GET stock.{shop.name}.svc:80/items/7-ada")
    assert len(await engine.requests(shop)) == 1  # no events, since the platform has no Data Index


async def test_it_reports_to_the_platforms_data_index_and_jobs_service(shop):
    await shop.put(flows.platform(services={"dataIndex": {"enabled": True}, "jobService": {"enabled": True}}))
    await engine.call(shop, await start(shop, order()), {"later": True})
    index, jobs = (f"platform-{name}-service.{shop.name}" for name in ("data-index", "jobs"))
    own = f"app.{shop.name}"
    assert await engine.got(shop, f"POST {index}", "/definitions ", "ProcessDefinitionEvent", f"http://{own}/app")
    assert await engine.got(shop, f"POST {index}", "/processes ", "Multiple", "application/octet-stream")
    assert await engine.got(shop, f"POST {jobs}", "/v2/jobs/events ", "job.create", f"http://{own}:80/management/jobs")
    # It says that it ignores these four too, and yet only they make it check the health of the two services.
    assert await engine.got(shop, f"GET {index}", "/q/health")
    assert await engine.got(shop, f"GET {jobs}", "/q/health")
    checks = {f"kogito.{name}.{key}" for name in ("data-index", "jobs-service") for key in ("url", "health-enabled")}
    assert await engine.unread(shop) == MISREPORTED | checks


async def test_with_a_sink_every_event_goes_there(shop):
    await shop.install(SINK_BINDING)
    await shop.put(flows.platform(services={"dataIndex": {"enabled": True}, "jobService": {"enabled": True}}))
    injected = {"env": [{"name": "K_SINK", "value": "http://sink/in"}]}  # as Knative would
    manifest = order(container=injected, sink={"uri": "http://sink/in"})
    await shop.put(manifest)
    await shop.until(SINK_BINDING, name="app-sb")
    url = await start(shop, manifest)
    for data in ({"greeting": "hello"}, {"later": True}):
        await engine.call(shop, url, data)
    for type_ in ("greeted", "job.create", "ProcessDefinitionEvent", "MultipleProcessInstanceDataEvent"):
        assert await engine.got(shop, "POST sink/in", type_)
    instance = (await engine.call(shop, url, {"invoice": "8"}))["id"]
    await engine.send(shop, url.removesuffix("app"), "paid", instance, {"payer": "bob"})
    assert await engine.got(shop, "/items/8-bob")
    assert await engine.unread(shop) == MISREPORTED


async def test_the_default_probes_let_it_start_on_a_tenth_of_a_core(shop):
    await start(shop, order(container={"resources": {"limits": {"cpu": "100m"}}}))
    assert (await engine.life(shop))[1] == 0
    print(*(line for line in (await engine.log(shop)).splitlines() if "started in" in line))
