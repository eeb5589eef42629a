"""Where MariaDB and Valkey differ from MySQL and Redis."""

import asyncio

import pytest

from tests.support import judging, servers
from tests.support.space import eventually
from trimtab import profiles
from trimtab.profiles.base import RECONNECT


def running(name, primary=None):
    return servers.running(name, servers.PINNED[name], primary)


@pytest.mark.parametrize(
    ("name", "names"),
    [
        ("mariadb", {"mysqld": "sbin/mariadbd", "mysql": "bin/mariadb"}),
        ("mariadb", {"mariadbd": "sbin/mariadbd", "mariadb": "bin/mariadb"}),
        ("valkey", {"redis-server": "bin/valkey-server", "redis-cli": "bin/valkey-cli"}),
        ("valkey", {"valkey-server": "bin/valkey-server", "valkey-cli": "bin/valkey-cli"}),
    ],
    ids=["mysqld", "mariadbd", "redis-server", "valkey-server"],
)
async def test_a_fork_needs_only_one_familys_names(name, names):
    async with running(name) as server:
        await server.stop()
        (folder := server.folder / "bin").mkdir()
        for link, target in names.items():
            (folder / link).symlink_to(server.prefix / target)
        server.environment["PATH"] = f"{folder}:/usr/bin:/bin"
        server.command[0] = next(iter(names))
        await server.start()
        assert (await server.profile().process()).name == server.command[0]
        assert await profiles.running_in(server.shell) == [profiles.PROFILES[name]]
        (error,) = await judging.new_errors(server, judging.edited(server, {"nope": "1"}))
        assert "nope" in error


async def test_mariadb():
    async with running("mariadb") as server:
        for promise in (
            what_would_not_start_is_named,
            its_own_groups_count,
            a_read_back_is_exact,
            clients_that_may_lack_tls_are_named,
            what_shuts_clients_out_can_be_undone,
        ):
            await promise(server)


async def what_would_not_start_is_named(server):
    for values, words in [
        ({"character_set_server": "utf8mb4", "collation_server": "latin1_bin"}, "is not valid for CHARACTER SET"),
        ({"slow_query_log": "yes"}, "write ON or OFF"),
        ({"max_connections": "1"}, "MariaDB would start with another value"),
        ({"max_connections": "lots"}, "Error while setting value 'lots'"),
        ({"max_connection": "70"}, "write it in full, such as max_connections"),
        ({"gtid_mode": "ON"}, "MariaDB has no option gtid_mode"),
        ({"tmpdir": "/nope"}, "cannot write to /nope"),
    ]:
        assert words in "".join(await judging.new_errors(server, judging.edited(server, values))), values
    profile = server.profile()
    _, files = await profile.read({}, judging.edited(server, {"innodb_flush_method": "x"}))
    assert [error.is_fatal for error in await profile.errors(files)] == [True]  # though the check exits with 0


async def its_own_groups_count(server):
    groups = (
        "[mariadb]\nmax_connections=70\nlong_query_time=1\n[mariadbd]\nlog_slow_query_time=2\n[mariadb-9.9]\nnope=1\n"
    )
    files = {str(server.file): server.file.read_text() + groups}
    assert await judging.new_errors(server, files) == []
    _, after = await server.profile().read({}, files)
    assert (after.value("max_connections"), after.value("long_query_time")) == ("70", "2")


async def a_read_back_is_exact(server):
    before, profile = await server.ask("SHOW GLOBAL VARIABLES"), server.profile()
    values = {"sql_mode": "oracle", "binlog_format": "2", "character_set_server": "utf8", "long_query_time": "0.5"}
    earlier = await profile.undo_values(list(values))
    await profile.reload(values)
    assert await profile.differing(values) == {}
    for others in ({"sql_mode": "oracle,only_full_group_by", "binlog_format": "1"}, {"sql_mode": "nope"}):
        assert (await profile.differing(others)).keys() == others.keys()
    await profile.reload(earlier, is_undo=True)
    assert await server.ask("SHOW GLOBAL VARIABLES") == before
    assert not (await profile.survey(["max_user_connections"])).facts["max_user_connections"].dynamic


async def what_shuts_clients_out_can_be_undone(server):
    values = {"max_session_mem_used": "8192", "require_secure_transport": "ON"}
    profile = server.profile()
    earlier = await profile.undo_values(list(values))
    await profile.reload(values)
    assert await profile.differing(values) == {}
    await profile.reload(earlier, is_undo=True)
    assert await profile.differing(earlier) == {}


async def clients_that_may_lack_tls_are_named(server):
    files = judging.edited(server, {"require_secure_transport": "ON"})
    assert await judging.objections(server, files) == []
    connect = 'MYSQL_PWD=$(cat) mariadb --no-defaults -uroot -h "$0" -P "$1" -e "DO SLEEP(600)"'
    client = asyncio.create_task(server.shell(["sh", "-c", connect, servers.ADDRESS, server.port], servers.PASSWORD))
    (objection,) = await eventually(lambda: judging.objections(server, files))
    assert (objection.text.endswith(": root"), objection.risk) == (True, "plain clients")
    connection = await server.ask("SELECT ID FROM information_schema.PROCESSLIST WHERE HOST LIKE '%:%'")
    await server.ask(f"KILL {connection}")
    await client


async def test_a_mariadb_replica_with_a_named_connection():
    async with running("mariadb") as primary, running("mariadb") as replica:
        await replica.ask(
            f"CHANGE MASTER 'East-1' TO MASTER_HOST='{servers.ADDRESS}', MASTER_PORT={primary.port}, "
            f"MASTER_USER='root', MASTER_PASSWORD=\"{servers.PASSWORD}\"; START ALL SLAVES"
        )

        async def streams():
            return (await primary.profile().member()).followers

        await eventually(streams)
        assert (await replica.profile().logins(await replica.profile().member()))[RECONNECT] == ""
        (objection,) = await judging.objections(primary, judging.edited(primary, {"log_bin": None}), restarts=True)
        assert "its replicas would stop" in objection.text


async def test_valkey_has_two_names_for_a_replicas_password():
    async with running("valkey") as primary, running("valkey", primary) as replica:

        async def streams():
            member = await replica.profile().member()
            return not member.broken and not member.is_busy

        await eventually(streams)
        files = judging.edited(replica, {"primaryauth": "other"})
        (objection,) = await judging.objections(replica, files, peers=[primary])
        assert "could not connect again" in objection.text
        files = judging.edited(replica, {"primaryauth": "other", "requirepass": "other"})
        assert await judging.objections(replica, files, peers=[primary]) == []
