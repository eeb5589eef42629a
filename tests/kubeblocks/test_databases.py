"""Real PostgreSQL, Redis and MySQL in pods, each server on its own."""

import asyncio

import pytest

from tests.support import build, databases
from tests.support.component import Component, item_status
from tests.support.databases import PASSWORD
from tests.support.space import message
from trimtab.kube import objects
from trimtab.kube.kinds import SECRET

pytestmark = pytest.mark.real_node

POSTGRESQL = "listen_addresses = '*'\nshared_buffers = 16MB  # small\nwork_mem = 4MB\nfsync = off\n"
REDIS = (
    "save ''\nclient-output-buffer-limit normal 0 0 0\nclient-output-buffer-limit replica 256mb 64mb 60\n"
    "client-output-buffer-limit pubsub 32mb 8mb 60\n"
)
MYSQL = "[mysqld]\nmax-connections = 50\nmysqlx = 0\nskip-log-bin\ninnodb_redo_log_capacity = 8M\n"


@pytest.fixture
def start(node, load_image):
    async def start(engine, workload, files, image=None):
        # It can take a minute, and the operator shares our event loop.
        await asyncio.to_thread(load_image, image or engine)
        await node.apply(build.manifest(SECRET, "db", stringData={"password": PASSWORD}), SECRET)
        return await Component.start(node, workload, files, engine)

    return start


def psql(db, sql, user="shop", **options):
    return db.run("env", f"PGPASSWORD={PASSWORD}", "psql", "-XAtq", "-U", user, "-d", "postgres", "-c", sql, **options)


@pytest.mark.timeout(900)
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
    refused = await db.change({"shared_preload_libraries": "nope"}, "Failed")
    assert 'could not access file "nope"' in objects.condition(refused, "Validated")["message"]
    failed = await db.change({"listen_addresses": "192.0.2.1"}, "Failed")  # only a real start binds an address
    assert "FATAL:  could not create any TCP/IP sockets" in objects.condition(failed, "Failed")["message"]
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
        ({"shared_buffers": "4TB"}, "does not fit in the node's memory"),
        ({"TimeZone": "Mars"}, 'invalid value for parameter "TimeZone"'),
        ({"vacuum_defer_cleanup_age": "1"}, "this PostgreSQL has no parameter"),  # 14 had it
        ({"work_mem": "1MB\nfsync = on"}, "work_mem: "),
    ]:
        assert words in message(await db.change(parameters, "Failed"))
    assert await db.text() == POSTGRESQL

    lives = await db.lives()
    locked = await db.change({"local_preload_libraries": "nope"}, "Failed")
    assert "stopped answering after the reload" in message(locked)
    assert (await psql(db, "SELECT 1"), await db.changed_since(lives)) == (["1"] * 2, [])
    assert "only reloads, but ssl" in message(await db.change({"ssl_ciphers": "HIGH"}, "Failed", policy="autoReload"))
    await db.change({"tcp_keepalives_idle": "60", "statement_timeout": "20ms"})
    await db.change({"statement_timeout": "0", "archive_command": "PGPASSWORD=hunter2 push %p"})
    assert "hunter2" not in await db.everything_shown()

    text = "%m it's \\ $(reboot); # é"
    await db.change({"log_line_prefix": text, "datestyle": "sql", "synchronous_commit": "false", "my.flag": "1"})
    assert await psql(db, "SHOW log_line_prefix") == [text] * 2


async def test_redis(start):
    text = REDIS + 'requirepass "first secret"\n'
    db = await start("redis", databases.official_redis(2), {"redis.conf": text})
    lives = await db.lives()

    def setting(name, password="first secret"):
        return db.run("sh", "-c", 'REDISCLI_AUTH=$(cat) redis-cli config get "$0" | tail -1', name, stdin=password)

    assert "Redis has no parameter shared_buffers" in message(await db.change({"shared_buffers": "512MB"}, "Failed"))
    assert "allkeys-lru" in message(await db.change({"maxmemory-policy": "20min"}, "Failed"))
    await db.run("sh", "-c", "REDISCLI_AUTH=$(cat) redis-cli set a 1", stdin="first secret")
    assert "would come up empty" in message(await db.change({"appendonly": "yes", "databases": "4"}, "Failed"))
    assert "dir is immutable" in message(await db.change({"dir": "/tmp"}, "Failed"))
    assert await db.text() == text

    await db.change({"client-output-buffer-limit pubsub": "64mb 16mb 90"})
    assert await db.text() == text.replace("32mb 8mb 60", "64mb 16mb 90")
    await db.change({"client-output-buffer-limit": "replica 1mb 1mb 1", "maxmemory": "40gb", "appendonly": "yes"})
    assert await setting("maxmemory") == [str(40 * 2**30)] * 2
    limits = "normal 0 0 0 slave 1048576 1048576 1 pubsub 67108864 16777216 90"
    assert await setting("client-output-buffer-limit") == [limits] * 2

    good = await db.text()
    assert "LOCALE" in message(await db.change({"hz": "20", "locale-collate": "nope"}, "Failed"))
    # The file's own check passes this, and the running server does not.
    assert "CONFIG SET failed" in message(await db.change({"hz": "20", "bind": "* 192.0.2.1"}, "Failed"))
    assert (await db.text(), await setting("hz")) == (good, ["10"] * 2)

    await db.change({"requirepass": 'second "secret"\\'})
    assert await setting("hz", 'second "secret"\\') == ["10"] * 2
    assert await db.changed_since(lives) == []
    assert "first secret" not in (shown := await db.everything_shown())
    assert "second" not in shown.replace("seconds", "")


@pytest.mark.long
async def test_a_redis_that_stops_listening_at_its_pods_address_is_rolled_back_without_a_restart(start):
    db = await start("redis", databases.official_redis(1), {"redis.conf": REDIS})
    await db.run("redis-cli", "set", "kept", "1")
    assert "can no longer listen at the pod's address" in message(await db.change({"bind": "127.0.0.1"}, "Failed"))
    await db.whole()
    assert (await db.run("redis-cli", "get", "kept"), await db.text()) == (["1"], REDIS)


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

    assert "does not fit in the node's memory" in message(
        await db.change({"innodb_buffer_pool_size": "4096G"}, "Failed")
    )
    assert "use default-time-zone" in message(await db.change({"time_zone": "+02:00"}, "Failed"))
    # No list has this name, and it is no variable. The server takes it, so only the policy refuses it.
    assert "only reloads" in message(await db.change({"skip_slow_query_log": ""}, "Failed", policy="autoReload"))
    assert "cannot read /nope.pem" in message(await db.change({"ssl_cert": "/nope.pem"}, "Failed"))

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
@pytest.mark.timeout(900)
async def test_mysql_8_4_decides_on_an_option_that_is_no_variable(start):
    account = {"MYSQL_USER": "shop", "MYSQL_PASSWORD_FILE": "/secret/password"}
    workload = databases.official_mysql(1, databases.mysql.LTS_IMAGE, **account)
    db = await start("mysql", workload, {"my.cnf": MYSQL}, "mysql-lts")
    plugin = "SELECT plugin_status FROM information_schema.plugins WHERE plugin_name = 'mysql_native_password'"
    assert await mysql(db, plugin) == ["DISABLED"]
    lives = await db.lives()

    assert "no parameter mysql_naive_password" in message(await db.change({"mysql_naive_password": "ON"}, "Failed"))
    assert (await db.text(), await db.changed_since(lives)) == (MYSQL, [])

    await db.change({"mysql_native_password": "ON"})
    assert (await mysql(db, plugin), await db.changed_since(lives)) == (["ACTIVE"], ["app-0"])
    assert await db.run("env", f"MYSQL_PWD={PASSWORD}", "mysql", "-ushop", "-NBe", "SELECT 1") == ["1"]
