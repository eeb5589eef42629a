"""MySQL with a replica, default settings and default probes, while a client writes."""

import pytest

from tests.support.databases import Writer, mysql
from tests.support.space import message
from trimtab.kubeblocks.api import REQUEST

pytestmark = [pytest.mark.real_node, pytest.mark.long, pytest.mark.timeout(900)]

ROUNDED = {"max_allowed_packet": "1000001"}  # the server takes it, and then has another value


async def everywhere(db, sql):
    return [await db.query(pod, sql) for pod in db.pods]


async def test_reloads_fail_no_write_and_a_failure_gives_each_pod_its_own_values_back(deploy):
    text = mysql.FILES["my.cnf"] + "character_set_server = utf8mb3\ncollation_server = utf8mb3_bin\n"
    db = await deploy(mysql.replicated({"my.cnf": text}, primary=1))
    app = await db.configure(trialSeconds=None)
    writer, lives = await Writer.start(db), await app.lives()

    done = await app.change({"max_connections": "60", "sql_mode": "traditional"})
    details = done["status"]["components"]["db"]["progressDetails"]
    assert details[0]["endTime"] < details[1]["startTime"]  # app-0 is the replica, though no label says so

    for values, words in [
        ({"character_set_server": "utf8mb4"}, "COLLATION 'utf8mb3_bin' is not valid for CHARACTER SET 'utf8mb4'"),
        ({"require_secure_transport": "yes"}, "write ON or OFF"),
        ({"server_id": "7"}, "server_id"),
        ({"max_conections": "7"}, "did you mean max_connections?"),
    ]:
        assert words in message(await app.change(values, "Failed"))

    state = "SELECT @@read_only, @@super_read_only, @@character_set_server, @@collation_server"
    for by_hand, values in [
        ("OFF", {"super_read_only": "ON"}),
        ("OFF", {"character_set_server": "latin1", "collation_server": "latin1_bin"}),
        ("ON", {"read_only": "OFF"}),
    ]:
        await db.query("app-0", f"SET GLOBAL read_only = {by_hand}")
        before = await everywhere(db, state)
        assert "The old configuration is back" in message(await app.change(values | ROUNDED, "Failed"))
        assert await everywhere(db, state) == before
    await writer.goes_on()
    assert (await app.changed_since(lives), await writer.failures(), await writer.lost()) == ([], [], [])


async def test_the_primary_restarts_last_and_only_once_its_replica_has_caught_up(deploy, node):
    db = await deploy(mysql.replicated(primary=1))
    app, writer = await db.configure(trialSeconds=None), await Writer.start(db)
    mark, name = node.audit_mark(), await app.ask({"innodb_read_io_threads": "2"})
    await node.reaches("Progressing", name, "watching pod app-0", REQUEST)
    await db.query("app-0", "STOP REPLICA SQL_THREAD")
    await node.reaches("Progressing", name, "pod app-0 can no longer stream", REQUEST)
    assert app.disruptions(mark) == ["evict app-0"]
    await db.query("app-0", "START REPLICA")

    await app.ended(name, "Succeed")
    assert app.disruptions(mark) == ["evict app-0", "evict app-1"]
    assert (await everywhere(db, "SELECT @@innodb_read_io_threads"), await db.streams("app-0")) == (["2"] * 2, True)
    await writer.goes_on()
    assert await writer.lost() == []
