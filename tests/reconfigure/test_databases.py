"""Real PostgreSQL, Redis and MySQL in pods."""

import asyncio

import pytest

from tests.support import build, databases
from tests.support.component import Component, item_status
from tests.support.databases import PASSWORD
from tests.support.space import message
from trimtab.kube import objects
from trimtab.kube.kinds import SECRET, SERVICE

pytestmark = pytest.mark.real_node

POSTGRESQL = "listen_addresses = '*'\nshared_buffers = 16MB  # small\nwork_mem = 4MB\nfsync = off\n"
REDIS = (
    "save ''\nclient-output-buffer-limit normal 0 0 0\nclient-output-buffer-limit replica 256mb 64mb 60\n"
    "client-output-buffer-limit pubsub 32mb 8mb 60\n"
)
MYSQL = "[mysqld]\nmax-connections = 50\nmysqlx = 0\nskip-log-bin\ninnodb_redo_log_capacity = 8M\n"


@pytest.fixture
def start(node, load_image):
    async def start(engine, workload, files):
        await asyncio.to_thread(load_image, engine)  # it can take a minute, and the operator shares our event loop
        await node.apply(build.manifest(SECRET, "db", stringData={"password": PASSWORD}), SECRET)
        return await Component.start(node, workload, files, engine)

    return start


def psql(db, sql, user="shop", **options):
    return db.run("env", f"PGPASSWORD={PASSWORD}", "psql", "-XAtq", "-U", user, "-d", "postgres", "-c", sql, **options)


async def test_postgresql_reloads_restarts_and_rolls_back_with_its_rows_intact(start, node):
    db = await start(
        "postgresql", databases.official_postgres(3), {"postgresql.conf": POSTGRESQL, "pg_hba.conf": "a b"}
    )
    await psql(db, "CREATE TABLE orders AS SELECT generate_series(1, 100)")
    lives, mark = await db.lives(), node.audit_mark()

    done = await db.change({"work_mem": "64MB"})
    assert (await psql(db, "SHOW work_mem"), await db.changed_since(lives)) == (["64MB"] * 3, [])
    assert await db.text() == POSTGRESQL.replace("4MB", "64MB")
    assert (done["status"]["progress"], item_status(done)["updatePolicy"]) == ("3/3", "operatorSyncUpdate")

    await db.change({"shared_buffers": "32MB"})
    assert await psql(db, "SHOW shared_buffers") == ["32MB"] * 3
    assert db.disruptions(mark) == ["evict app-2", "evict app-1", "evict app-0"]
    born = {objects.name(pod): pod["metadata"]["creationTimestamp"] for pod in await db.pods()}
    ready = {objects.name(pod): objects.condition(pod, "Ready")["lastTransitionTime"] for pod in await db.pods()}
    assert ready["app-2"] <= born["app-1"] <= ready["app-1"] <= born["app-0"]

    good, lives, mark = await db.text(), await db.lives(), node.audit_mark()
    failed = await db.change({"shared_preload_libraries": "nope"}, "Failed")
    assert 'FATAL:  could not access file "nope"' in objects.condition(failed, "Failed")["message"]
    assert (await db.text(), item_status(failed)["lastAppliedConfiguration"]) == (good, {"postgresql.conf": good})
    assert (db.disruptions(mark), await db.changed_since(lives)) == (["evict app-2", "delete app-2"], ["app-2"])
    assert [objects.condition(pod, "Ready")["status"] for pod in await db.pods()] == ["True"] * 3
    assert await psql(db, "SELECT count(*) FROM orders") == ["100"] * 3
    assert await db.overrides() == {"work_mem": "64MB", "shared_buffers": "32MB"}

    lives = await db.lives()
    await db.change({"work_mem": None})
    assert (await psql(db, "SHOW work_mem"), await db.changed_since(lives)) == (["4MB"] * 3, [])


@pytest.mark.long
async def test_postgresql_refuses_what_would_be_shadowed_and_takes_any_text(start):
    db = await start(
        "postgresql", databases.official_postgres(2, "-c", "max_connections=30"), {"postgresql.conf": POSTGRESQL}
    )
    await psql(db, "ALTER SYSTEM SET temp_buffers = '9MB'", only="app-1")
    for parameters, words in [
        ({"max_connections": "40"}, "an argument of container db sets it too"),
        ({"temp_buffers": "16MB"}, "in pod app-1, postgresql.auto.conf sets it too, and wins. Run ALTER SYSTEM RESET"),
        ({"TimeZone": "Mars"}, 'invalid value for parameter "TimeZone"'),
        ({"vacuum_defer_cleanup_age": "1"}, "this PostgreSQL has no parameter"),  # 14 had it
        ({"work_mem": "1MB\nfsync = on"}, "work_mem: "),
    ]:
        assert words in message(await db.change(parameters, "Failed"))
    assert await db.text() == POSTGRESQL

    lives = await db.lives()
    locked = await db.change({"session_preload_libraries": "nope"}, "Failed")
    assert "stopped answering after the reload" in message(locked)
    assert (await psql(db, "SELECT 1"), await db.changed_since(lives)) == (["1"] * 2, [])
    assert "only reloads, but ssl" in message(await db.change({"ssl": "on"}, "Failed", policy="autoReload"))
    await db.change({"tcp_keepalives_idle": "60", "statement_timeout": "20ms"})
    await db.change({"statement_timeout": "0", "archive_command": "PGPASSWORD=hunter2 push %p"})
    assert "hunter2" not in await db.everything_shown()

    text = "%m it's \\ $(reboot); # é"
    await db.change({"log_line_prefix": text, "datestyle": "sql", "synchronous_commit": "false", "my.flag": "1"})
    assert await psql(db, "SHOW log_line_prefix") == [text] * 2


@pytest.mark.long
async def test_postgresql_in_bitnamis_layout_restarts_since_it_reads_a_copy(start):
    db = await start("postgresql", databases.bitnami_postgres(1), {"postgresql.conf": POSTGRESQL})
    assert "reads a copy" in message(await db.change({"work_mem": "8MB"}, "Failed", policy="operatorSyncUpdate"))
    assert item_status(await db.change({"work_mem": "8MB"}))["updatePolicy"] == "simple"
    assert await psql(db, "SHOW work_mem", "postgres") == ["8MB"]


@pytest.mark.long
async def test_postgresql_raises_a_limit_on_standbys_first_and_lowers_it_on_the_primary_first(start, node):
    spec = {"selector": {"statefulset.kubernetes.io/pod-name": "app-0"}, "ports": [{"port": 5432}]}
    await node.apply(build.manifest(SERVICE, "primary", spec=spec), SERVICE)
    db = await start("postgresql", databases.replicated_postgres(2), {"postgresql.conf": POSTGRESQL})
    mixed = await db.change({"max_connections": "120", "max_wal_senders": "5"}, "Failed")
    assert "two requests" in message(mixed)
    mark = node.audit_mark()
    await db.change({"max_connections": "120"})
    await db.change({"max_connections": "90"})
    assert db.disruptions(mark) == ["evict app-1", "evict app-0", "evict app-0", "evict app-1"]
    assert await psql(db, "SELECT pg_is_in_recovery(), current_setting('max_connections')", "postgres") == [
        "f|90",
        "t|90",
    ]


async def test_redis(start):
    text = REDIS + 'requirepass "first secret"\n'
    db = await start("redis", databases.official_redis(2), {"redis.conf": text})
    lives = await db.lives()

    def setting(name, password="first secret"):
        return db.run("sh", "-c", 'REDISCLI_AUTH=$(cat) redis-cli config get "$0" | tail -1', name, stdin=password)

    assert "Redis has no parameter shared_buffers" in message(await db.change({"shared_buffers": "512MB"}, "Failed"))
    assert "allkeys-lru" in message(await db.change({"maxmemory-policy": "20min"}, "Failed"))
    assert "would come up empty" in message(await db.change({"appendonly": "yes", "databases": "4"}, "Failed"))
    assert "dir is immutable" in message(await db.change({"dir": "/tmp"}, "Failed"))
    assert await db.text() == text

    await db.change({"client-output-buffer-limit pubsub": "64mb 16mb 90"})
    assert await db.text() == text.replace("32mb 8mb 60", "64mb 16mb 90")
    await db.change({"client-output-buffer-limit": "replica 1mb 1mb 1", "maxmemory": "40gb", "appendonly": "yes"})
    assert await setting("maxmemory") == [str(40 * 2**30)] * 2
    limits = "normal 0 0 0 slave 1048576 1048576 1 pubsub 67108864 16777216 90"
    assert await setting("client-output-buffer-limit") == [limits] * 2

    # The file's own check passes this, and the running server does not.
    good = await db.text()
    failed = await db.change({"hz": "20", "locale-collate": "nope"}, "Failed")
    assert "locale" in message(failed)
    assert (await db.text(), await setting("hz")) == (good, ["10"] * 2)

    await db.change({"requirepass": 'second "secret"\\'})
    assert await setting("hz", 'second "secret"\\') == ["10"] * 2
    assert await db.changed_since(lives) == []
    assert "first secret" not in (shown := await db.everything_shown())
    assert "second" not in shown.replace("seconds", "")


@pytest.mark.long
async def test_a_redis_that_the_reload_has_shut_us_out_of_is_restarted_with_the_old_file(start):
    db = await start("redis", databases.official_redis(1), {"redis.conf": REDIS})
    await db.change({"bind": "127.0.0.2"}, "Failed")
    await db.whole()
    assert (await db.run("redis-cli", "ping"), await db.text()) == (["PONG"], REDIS)


@pytest.mark.long
async def test_redis_in_bitnamis_layout_is_set_through_the_engine(start):
    db = await start("redis", databases.bitnami_redis(1), {"redis.conf": REDIS})
    lives = await db.lives()

    async def setting(name):
        return await db.run("env", f"REDISCLI_AUTH={PASSWORD}", "redis-cli", "-p", "6380", "config", "get", name)

    await db.change({"maxmemory": "1mb"})
    assert (await setting("maxmemory"), await db.changed_since(lives)) == (["maxmemory\n1048576"], [])
    assert "an argument of container db" in message(await db.change({"requirepass": "x"}, "Failed"))
    await db.change({"databases": "4"})
    assert (await setting("databases"), await setting("maxmemory")) == (["databases\n4"], ["maxmemory\n1048576"])


def mysql(db, sql):
    return db.run("env", f"MYSQL_PWD={PASSWORD}", "mysql", "-uroot", "-NBr", "-e", sql)


async def test_mysql(start):
    db = await start("mysql", databases.official_mysql(1), {"my.cnf": MYSQL})
    await mysql(db, "CREATE DATABASE shop; CREATE TABLE shop.orders AS SELECT 7 AS id")
    lives = await db.lives()
    await db.change({"max_connections": "60"})
    await db.change({"MAX-CONNECTIONS": "70", "general_log": "off", "sql_mode": "ANSI_QUOTES,STRICT_ALL_TABLES"})
    assert (await db.text()).startswith("[mysqld]\nmax-connections = 70\n")
    assert [name for name in await db.overrides() if "max" in name.lower()] == ["MAX-CONNECTIONS"]
    assert await mysql(db, "SELECT @@max_connections, @@sql_mode") == ["70\tANSI_QUOTES,STRICT_ALL_TABLES"]
    assert "out of range" in message(await db.change({"max-connections": "0"}, "Failed"))

    assert "use default-time-zone" in message(await db.change({"time_zone": "+02:00"}, "Failed"))
    assert "SSL" in message(await db.change({"ssl_cert": "/nope.pem"}, "Failed"))

    good = await db.text()
    failed = await db.change(
        {"max_connections": "80", "default_storage_engine": "x'; DROP DATABASE shop; --"}, "Failed"
    )
    assert "Unknown storage engine" in message(failed)
    assert (await db.text(), await db.changed_since(lives)) == (good, [])

    failed = await db.change({"innodb_data_file_path": "nope"}, "Failed")
    assert "[ERROR]" in message(failed)
    assert await db.text() == good
    assert await mysql(db, "SELECT id, @@max_connections FROM shop.orders") == ["7\t70"]


@pytest.mark.long
async def test_mysql_in_bitnamis_layout_restarts_since_its_file_is_mounted_by_sub_path(start):
    db = await start("mysql", databases.bitnami_mysql(1), {"my.cnf": MYSQL})
    lives = await db.lives()
    await db.change({"max_connections": "60"})
    assert (await mysql(db, "SELECT @@max_connections"), await db.changed_since(lives)) == (["60"], ["app-0"])
