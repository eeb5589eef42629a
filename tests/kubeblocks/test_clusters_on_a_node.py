"""Clusters whose pods really run: the examples with real databases, and upstream's own requests."""

import asyncio

import pytest

from tests.support import clusters, samples
from tests.support.clusters import Member, cluster, part
from tests.support.programs import operating, trimtab
from tests.support.space import eventually, message
from trimtab.kube import objects
from trimtab.kube.kinds import CLAIM, CONFIG_MAP, POD
from trimtab.kubeblocks.api import CLUSTER, CONFIGURATION, REQUEST

pytestmark = pytest.mark.real_node


async def upstreams(member, file, phase="Succeed"):
    """Send a sample as it is, but for its namespace. Without the samples, nothing."""
    if not samples.ROOT.is_dir():
        return None
    (request,) = samples.parsed(samples.ROOT / "reconfigure/ops" / file)
    request["metadata"]["namespace"] = member.space.name
    return await member.ended(objects.name(await member.space.create(request, REQUEST)), phase)


async def started(space, load_image, engine, *names, renamed=()):
    await asyncio.to_thread(load_image, engine)
    await clusters.example(space, engine, *renamed)
    member = Member(space, *names)
    await member.hurry()
    await clusters.phase(space, "Running", member.cluster)
    return member


@pytest.mark.parametrize("webhook", [False, pytest.param(True, marks=pytest.mark.long)], ids=["shared", "copies"])
async def test_the_postgresql_example(idle_node, chosen, load_image, webhook):
    async with operating(idle_node, chosen=chosen, webhook=webhook):
        await postgresql_example(idle_node, load_image, has_copies=webhook)


async def postgresql_example(node, load_image, *, has_copies):
    db = await started(
        node, load_image, "postgresql", "pg-cluster", "postgresql", "postgresql-configuration", "postgresql.conf"
    )
    if has_copies:
        await db.isolate((CONFIGURATION, db.name))

    async def sql(text):
        return (await db.run("psql", "-XAtq", "-U", "postgres", "-c", text))[0]

    await sql("CREATE TABLE orders AS SELECT generate_series(1, 100)")
    assert await sql("SHOW shared_buffers") == "64MB"
    lives = await db.lives()
    where = ("-n", node.name, "--kubeconfig", node.cluster.kubeconfig)
    assert (await trimtab("config", "set", "cluster/pg-cluster", "work_mem=8MB", *where)).code == 0
    assert (await sql("SHOW work_mem"), await db.changed_since(lives)) == ("8MB", [])

    await upstreams(db, "postgresql-reconfigure-v0.7.yaml") or await db.change({"max_connections": "60"})
    assert await sql("SHOW max_connections") == "60"
    assert 'could not access file "nope"' in message(await db.change({"shared_preload_libraries": "nope"}, "Failed"))
    restarted = await upstreams(db, "postgresql-restart-v0.9.yaml") or await db.restart()
    (detail,) = restarted["status"]["components"]["postgresql"]["progressDetails"]
    assert (detail["objectKey"], detail["status"]) == ("Pod/pg-cluster-postgresql-0", "Succeed")

    mark = node.audit_mark()
    more = [{"op": "replace", "path": "/spec/componentSpecs/0/resources/limits/memory", "value": "512Mi"}]
    await node.edit(CLUSTER, more, "pg-cluster")
    await node.until(CONFIGURATION, lambda obj: obj["status"]["revisions"][0].get("by") == "cluster-template", db.name)
    await node.reaches("Ready", db.name, kind=CONFIGURATION)
    await clusters.phase(node, "Running", "pg-cluster")
    settings = "current_setting('shared_buffers'), current_setting('work_mem'), current_setting('max_connections')"
    assert await sql(f"SELECT {settings}, count(*) FROM orders") == "128MB|8MB|60|100"
    assert db.disruptions(mark) == ["evict pg-cluster-postgresql-0"]  # one restart, for the files and the limit


@pytest.mark.long
async def test_the_mysql_example(node, load_image):
    item = "mysql-replication-config"
    db = await started(
        node, load_image, "mysql", "mysql-cluster", "mysql", item, "my.cnf", renamed=[("mysql-config", item)]
    )

    async def sql(text):
        return (await db.run("sh", "-c", 'MYSQL_PWD=$MYSQL_ROOT_PASSWORD mysql -uroot -N -e "$0"', text))[0]

    await sql("CREATE DATABASE shop; CREATE TABLE shop.orders AS SELECT 1 UNION SELECT 2")
    assert await sql("SELECT @@innodb_buffer_pool_size") == str(256 * 2**20)
    lives = await db.lives()
    await upstreams(db, "mysql-reconfigure-v0.9.yaml") or await db.change({"binlog_expire_logs_seconds": "691200"})
    assert await db.changed_since(lives) == []
    await db.change({"performance_schema": "OFF"})
    await db.change({"innodb_data_file_path": "nope"}, "Failed")
    await db.restart()
    assert (
        await sql("SELECT @@binlog_expire_logs_seconds, @@performance_schema, count(*) FROM shop.orders")
        == "691200\t0\t2"
    )


@samples.needed
async def test_upstreams_redis_request_is_refused_for_its_bad_value(node, load_image):
    await asyncio.to_thread(load_image, "redis")
    server = {"name": "redis", "image": "redis:8", "command": ["redis-server", "/conf/redis.conf"]}
    server |= {
        "volumeMounts": [{"name": "conf", "mountPath": "/conf"}],
        "readinessProbe": {"tcpSocket": {"port": 6379}, "periodSeconds": 1},
    }
    config = {"name": "redis-replication-config", "constraintRef": "redis"}
    await node.put(clusters.template() | {"data": {"redis.conf": "save ''\n"}})
    await node.put(clusters.toy_definition(node, config, podSpec={"containers": [server]}))
    await node.put(cluster(node, part("redis")) | {"metadata": {"name": "redis-cluster"}})
    await clusters.phase(node, "Running", "redis-cluster")
    db = Member(node, "redis-cluster", "redis", config["name"], "redis.conf")
    assert "maxmemory-policy" in message(await upstreams(db, "redis-reconfigure-v0.7.yaml", "Failed"))
    assert await db.text() == "save ''\n"


async def test_it_shows_updating_queues_a_restart_and_is_not_blocked_by_a_deleted_request(node):
    await clusters.define(node)
    await node.put(cluster(node, part(replicas=2)))
    db = Member(node)
    await db.hurry()
    await clusters.phase(node, "Running")

    stuck = await db.ask({"mode": "hang"})
    updating = await node.reaches("Reconfiguring", "shop", f"OpsRequest/{stuck}", CLUSTER)
    assert updating["status"]["phase"] == "Updating"
    assert objects.condition(updating, "LatestOpsRequestProcessed")["reason"] == "Reconfiguring"
    restart = await db.ask(None, type="Restart", restart=[{"componentName": "db"}])
    await node.reaches("Progressing", restart, "queued behind", REQUEST)
    await node.client.request("DELETE", REQUEST.path(node.name, stuck), body={"gracePeriodSeconds": 0})
    assert (await db.ended(restart, "Succeed"))["status"]["progress"] == "2/2"
    assert await db.live("mode") == ["fine"] * 2
    assert "kubeblocks.io/ops-request" not in objects.annotations(await clusters.phase(node, "Running"))

    await node.delete(CLUSTER, "shop")

    async def is_empty():
        return not await node.all(POD) and not await node.all(CLAIM)

    await eventually(is_empty)


@pytest.mark.long
async def test_a_rendering_that_crashes_a_pod_is_rolled_back(node):
    await clusters.define(node)
    await node.put(cluster(node, part(replicas=2)))
    await clusters.phase(node, "Running")
    db = Member(node)
    text, lives = await db.text(), await db.lives()
    await node.put(clusters.template(clusters.TEMPLATE.replace("fine", "crash")))
    await node.reaches("RolledBack", "shop", "FATAL: no such mode", CLUSTER)
    assert (await db.text(), await db.live("mode"), await db.changed_since(lives)) == (
        text,
        ["fine"] * 2,
        ["shop-db-1"],
    )


async def test_parameters_as_variables_follow_a_change_and_its_rollback(node):
    await clusters.define(node, {"asEnvFrom": ["main"]}, workloadType="Stateless")
    await node.put(cluster(node, part(volumeClaimTemplates=[])))
    db = Member(node)
    await db.hurry()
    await clusters.phase(node, "Running")
    await db.change({"level": "2"})
    await db.change({"mode": "crash"}, "Failed")
    assert await db.run("sh", "-c", "echo $mode $level $KB_CLUSTER_COMP_NAME $KB_REPLICA_COUNT") == ["fine 2 shop-db 1"]
    assert (await node.get(CONFIG_MAP, "shop-db-main-envfrom"))["data"] == {"mode": "fine", "level": "2"}
