import asyncio
import contextlib

import pytest

from tests.support import judging, servers
from tests.support.space import eventually
from trimtab.profiles.errors import BusyError

both = pytest.mark.parametrize("package", [servers.PINNED["redis"], servers.OLDER["redis"]])


async def objection(server, values, **situation):
    """Its kind of risk, or "refused", and its text."""
    found = await judging.objections(server, judging.edited(server, values), **situation)
    assert len(found) <= 1, found
    return f"{found[0].risk or 'refused'}: {found[0].text}" if found else ""


async def fill(server):
    await (await server.profile().client()).commands(
        ["EVAL", "for i = 1, 40000 do redis.call('SET', i, ARGV[1]) end", "0", "x" * 300]
    )


@both
async def test_what_would_lose_data(package):
    async with servers.running("redis", package) as server:
        assert await objection(server, {"databases": "32"}, restarts=True) == ""  # it holds nothing
        await fill(server)
        assert "MiB for 40,000 keys, and maxmemory would be 10.0 MiB, so every write would fail" in await objection(
            server, {"maxmemory": "10mb"}
        )
        assert "would evict" in await objection(server, {"maxmemory": "10mb", "maxmemory-policy": "allkeys-lru"})
        assert await objection(server, {"maxmemory": "100mb"}) == ""
        assert (await objection(server, {"databases": "32"}, restarts=True)).startswith("restart: Redis has no persis")
        assert "refused: restarted with appendonly=yes" in await objection(server, {"appendonly": "yes"}, restarts=True)

        await judging.reloaded(server, {"appendonly": "yes"})
        await eventually(lambda: is_live(server, {"appendonly": "yes"}))
        assert await objection(server, {"databases": "32"}, restarts=True) == ""
        assert (await objection(server, {"appendonly": "no"})).startswith("no persistence")
        switch = {"appendonly": "no", "save": "900 1"}
        assert "refused: restarted with appendonly=no" in await objection(server, switch, restarts=True)

        # Done as that refusal says, the data is on disk even if the server is then killed.
        assert await objection(server, switch) == ""
        await judging.reloaded(server, switch)
        await eventually(lambda: is_live(server, switch))
        assert await objection(server, {"io-threads": "2"}, restarts=True) == ""
        await server.must("sh", "-c", 'kill -9 "$0"', (await server.profile().process()).pid)
        await server.process.wait()
        await server.start()
        assert (await (await server.profile().client()).info())["db0"].startswith("keys=40000,")

        await server.ask("MOVE 1 9")
        assert "database 9 holds keys" in await objection(server, {"databases": "4"}, restarts=True)


async def is_live(server, values):
    try:
        return await server.profile().differing(values) == {}
    except BusyError:
        return False


@both
async def test_a_password_in_an_acl_rule_is_left_alone(package):
    async with servers.running("redis", package) as server:
        await server.stop()
        server.file.write_text(f"port {server.port}\nbind 127.0.0.1\nuser default on >pw ~* +@all\n")
        await server.start()
        assert "an ACL rule" in (await server.profile().survey(["requirepass"])).facts["requirepass"].shadowed_by
        assert "NOAUTH" in await server.must("redis-cli", "-p", server.port, "ping")


@both
async def test_a_replica_must_be_able_to_connect_again(package):
    async with servers.running("redis", package) as primary, servers.running("redis", package, primary) as replica:

        async def is_linked():
            return (await primary.profile().member()).lineage == (await replica.profile().member()).lineage

        await eventually(is_linked)
        alone, together = {"requirepass": "new"}, {"requirepass": "new", "masterauth": "new"}
        assert "refused: the replicas could not connect again; give masterauth" in await objection(
            replica, alone, peers=[primary]
        )
        assert await objection(replica, together, peers=[primary]) == ""
        assert "first set masterauth there" in await objection(primary, alone, outsiders=[replica])
        assert (await objection(replica, {"masterauth": "new"})).startswith("masterauth: Its primary is no pod")
        await judging.reloaded(replica, {"masterauth": "new"})
        assert await objection(primary, alone, outsiders=[replica]) == ""
        assert "Trimtab needs CONFIG" in await objection(primary, {"rename-command CONFIG": ""}, restarts=True)
        assert "limit on open files" in await objection(primary, {"maxclients": "2000000000"})
        assert "every write would fail" in await objection(primary, {"min-replicas-to-write": "2"})


async def test_values_that_redis_respells_are_read_back_and_texts_are_exact():
    async with servers.running("redis", servers.PINNED["redis"]) as server:
        values = {"oom-score-adj": "relative", "shutdown-on-sigterm": "now nosave", "maxmemory-clients": "1mb"}
        values |= {"latency-tracking-info-percentiles": "50.0 99", "cluster-announce-hostname": "Alpha"}
        await judging.reloaded(server, values)
        assert await server.profile().differing(values) == {}
        assert await server.profile().differing({"cluster-announce-hostname": "alpha"}) != {}
        for bad, words in [
            ({"locale-collate": "nope"}, "LOCALE"),
            ({"tls-port": "1"}, "TLS"),
            ({"user a": "+x"}, "ACL"),
        ]:
            (error,) = await judging.new_errors(server, judging.edited(server, bad))
            assert words in error


async def test_a_password_can_look_like_a_variable_and_an_argument_can_be_one():
    async with servers.running("redis", servers.PINNED["redis"]) as server:
        await judging.reloaded(server, {"requirepass": "$word"})
        assert not (await server.profile().member()).is_replica
        judging.write(judging.edited(server, {"requirepass": None}))
        server.environment["OWN"] = "$word"
        server.command += ["--requirepass", "$(OWN)"]
        assert not (await server.profile().member()).is_replica


@pytest.mark.parametrize("name", servers.SPEAK_RESP)
async def test_only_a_connection_that_streams_is_a_follower(name):
    package = servers.PINNED[name]
    async with servers.running(name, package) as primary, servers.running(name, package) as replica:
        await fill(primary)
        await primary.ask("CONFIG SET rdb-key-save-delay 1000000")  # so that no copy ends
        await replica.ask(f"REPLICAOF {servers.ADDRESS} {primary.port}")

        async def has_connections(count):
            (listed,) = await (await primary.profile().client()).answers(["CLIENT", "LIST", "TYPE", "replica"])
            return listed.count(" addr=") == count

        copying = 2 if name == "redis" else 1  # Redis 8 sends the snapshot over a connection of its own
        await eventually(lambda: has_connections(copying))
        answers, backup = await asyncio.open_connection(servers.ADDRESS, primary.port)
        with contextlib.closing(backup):
            backup.write(f'AUTH "{servers.PASSWORD}"\r\n'.encode())
            await answers.readline()
            backup.write(b"SYNC\r\n")
            await eventually(lambda: has_connections(copying + 1))
            assert len((await primary.profile().member()).followers) == 1
