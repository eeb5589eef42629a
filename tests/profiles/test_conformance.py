"""What every profile promises, against an older and a current release of its real server."""

from dataclasses import dataclass, replace

import pytest

from tests.support import judging, servers
from tests.support.space import eventually
from trimtab import profiles
from trimtab.kube import pods
from trimtab.kube.pods import Result
from trimtab.profiles import roles
from trimtab.profiles.base import RECONNECT
from trimtab.profiles.errors import UnavailableError


@dataclass
class Dialect:
    dynamic: dict  # values that are not the defaults
    static: str
    include: str  # the line that includes {0}
    sibling: str
    bad: str  # a line for that file, and a word of the complaint
    complaint: str
    unusable: dict  # a path that only a start would find fault with
    everything: str  # shows all values
    write: str
    detach: str  # makes the primary refuse its replica's next connection


DIALECTS = {
    "postgresql": Dialect(
        {"work_mem": "1GB", "log_line_prefix": "%m it's \\ $(x); é", "enable_sort": "no", "wal_keep_size": "32MB"},
        "shared_buffers",
        "include '{0}'",
        "extra.conf",
        "work_mem = lots",
        'invalid value for parameter "work_mem"',
        {"logging_collector": "on", "log_directory": "/proc/nope/log"},
        "SELECT json_object_agg(name, setting) FROM pg_settings",
        "CREATE TABLE t AS SELECT generate_series(1, 1000)",
        "ALTER ROLE postgres PASSWORD 'other'",
    ),
    "mysql": Dialect(
        {
            "max_connections": "1K",
            "init_connect": "SET @a = 'x\\\\'; DO 'é'",
            "sql_mode": "traditional",
            "autocommit": "0",
        },
        "innodb_read_io_threads",
        "!include {0}",
        "extra.cnf",
        "[mysqld]\nbinlog_format = x",
        "Error while setting value 'x' to 'binlog_format'",
        {"init_file": "/nope/init.sql"},
        "SHOW GLOBAL VARIABLES",
        "CREATE DATABASE d; CREATE TABLE d.t AS SELECT 1 AS id",
        "SET sql_log_bin = 0; ALTER USER root@'%' IDENTIFIED BY 'other', root@localhost IDENTIFIED BY 'other'",
    ),
    "redis": Dialect(
        {"maxmemory": "1gb", "notify-keyspace-events": "KEA", "hz": "20", "loglevel": "WARNING"},
        "databases",
        "include {0}",
        "extra.conf",
        "maxmemory-policy allkeys",
        "must be one of",
        {"logfile": "/nope/redis.log"},
        "CONFIG GET *",
        "SET key value",
        "ACL SETUSER default resetpass >other",
    ),
}
DIALECTS["mariadb"] = replace(DIALECTS["mysql"], static="innodb_page_size")
DIALECTS["valkey"] = DIALECTS["redis"]

each_server = pytest.mark.parametrize(
    ("name", "package"),
    [
        *(pytest.param(name, package, id=package) for name, package in servers.PINNED.items()),
        *(pytest.param(name, package, id=package, marks=pytest.mark.long) for name, package in servers.OLDER.items()),
    ],
)


@each_server
async def test_one_server(name, package):
    async with servers.running(name, package) as server:
        for promise in (
            it_is_recognised_by_its_process,
            it_knows_its_parameters,
            it_judges_the_whole_configuration_and_writes_nothing,
            a_check_that_cannot_run_has_not_passed,
            an_undo_gives_every_value_back,
            a_value_means_the_same_reloaded_and_after_a_restart,
        ):
            await promise(server, DIALECTS[name])


async def it_is_recognised_by_its_process(server, dialect):
    assert await profiles.running_in(server.shell) == [profiles.PROFILES[server.name]]


async def it_knows_its_parameters(server, dialect):
    facts = (await server.profile().survey([*dialect.dynamic, dialect.static, "nope", "it's;", "*"])).facts
    expected = dict.fromkeys(dialect.dynamic, True) | {dialect.static: False}
    assert {name: fact.dynamic for name, fact in facts.items()} == expected


async def it_judges_the_whole_configuration_and_writes_nothing(server, dialect):
    def on_disk():
        return sorted(str(path) for path in server.folder.rglob("*"))

    before = await server.ask(dialect.everything), on_disk()
    sibling = server.file.with_name(dialect.sibling)
    including = server.mounted() | {str(server.file): f"{server.file.read_text()}{dialect.include.format(sibling)}\n"}
    assert await judging.new_errors(server, including | {str(sibling): "# nothing\n"}) == []
    (error,) = await judging.new_errors(server, including | {str(sibling): f"# first\n{dialect.bad}\n"})
    assert error.startswith(f"{sibling}, line {2 + dialect.bad.count(chr(10))}: ")
    assert dialect.complaint in error

    (error,) = await judging.new_errors(server, judging.edited(server, dialect.unusable))
    assert "the server's user cannot" in error
    files = judging.edited(server, dialect.dynamic)
    assert await judging.new_errors(server, files) == []
    assert await judging.objections(server, files) == []

    # The last file to set a parameter wins, wherever that file comes from.
    parameter, value = next(iter(dialect.dynamic.items()))
    (outside := server.folder / dialect.sibling).write_text(judging.edited(server, {parameter: value}, "-")["-"])
    files[str(server.file)] += f"{dialect.include.format(outside)}\n"
    _, after = await server.profile().read(server.mounted(), files)
    assert after.settings[parameter].line.path == str(outside)
    outside.unlink()

    await server.profile().logins(await server.profile().member())
    assert (await server.ask(dialect.everything), on_disk()) == before
    if server.name in servers.SPEAK_RESP:
        stats = (await (await server.profile().client()).answers(["INFO", "commandstats"]))[0]
        assert "config|set" not in stats


async def a_check_that_cannot_run_has_not_passed(server, dialect):
    """Each command that a question takes fails in its turn."""
    files = judging.edited(server, dialect.dynamic)

    async def judge(profile):
        await profile.errors((await profile.read(server.mounted(), files))[1])

    async def read_back(profile):
        await profile.differing(dialect.dynamic)

    for question in (judge, read_back):
        for result in (Result(pods.TIMED_OUT, err="no answer within 30 s"), Result(pods.NOT_FOUND, err="not found")):
            for broken in range(99):
                calls = []

                async def shell(command, stdin="", broken=broken, calls=calls, result=result):
                    calls.append(command)
                    return result if len(calls) > broken else await server.shell(command, stdin)

                try:
                    await question(server.profile(shell=shell))
                except UnavailableError:
                    continue
                assert 0 < len(calls) <= broken
                break

    program = profiles.PROFILES[server.name].programs[0]
    for script in ("exit 127", "exit 0" if server.name != "mysql" else "kill -9 $$", "exit 1"):
        (server.folder / "bin").mkdir(exist_ok=True)
        (server.folder / "bin" / program).write_text(f"#!/bin/sh\n{script}\n")
        (server.folder / "bin" / program).chmod(0o755)
        path = f"PATH={server.folder}/bin:{server.environment['PATH']}"
        with pytest.raises(UnavailableError, match="cannot check the files"):
            await judge(
                server.profile(shell=lambda command, stdin="", path=path: server.shell(["env", path, *command], stdin))
            )


async def an_undo_gives_every_value_back(server, dialect):
    before, files, profile = await server.ask(dialect.everything), server.mounted(), server.profile()
    earlier = await profile.undo_values(list(dialect.dynamic))
    assert (await profile.differing(dialect.dynamic)).keys() == dialect.dynamic.keys()
    await judging.reloaded(server, dialect.dynamic)
    assert await server.ask(dialect.everything) != before
    judging.write(files)
    await profile.reload(earlier, is_undo=True)
    assert await server.ask(dialect.everything) == before


async def a_value_means_the_same_reloaded_and_after_a_restart(server, dialect):
    await judging.reloaded(server, dialect.dynamic)
    assert await server.profile().differing(dialect.dynamic) == {}
    live = await server.profile().survey(list(dialect.dynamic))
    await server.stop()
    await server.start()
    assert await server.profile().survey(list(dialect.dynamic)) == live


@each_server
async def test_a_primary_and_its_replica(name, package, monkeypatch):
    async with servers.running(name, package) as primary, servers.running(name, package, primary) as replica:

        async def streams():
            member = await replica.profile().member()
            return not member.broken and not member.is_busy and (await primary.profile().member()).followers

        await eventually(streams)
        before = await primary.profile().member()
        told = [
            await roles.ask(each.profile().container, name, (), [each.file.read_text()]) for each in (primary, replica)
        ]
        assert [answer.role for answer in told] == ["leader", "follower"]
        await primary.ask(DIALECTS[name].write)
        monkeypatch.setattr(roles, "REPEATS", 1)
        for answer, code in ((told[0], 0), (replace(told[0], telling=told[1].telling), 1)):
            assert (await primary.shell(*answer.until_it_differs(0))).code == code
        leader, follower = await primary.profile().member(), await replica.profile().member()
        assert (leader.is_replica, follower.is_replica, len(leader.followers)) == (False, True, 1)
        assert (follower.lineage, leader.data, leader.port) == (leader.lineage, str(primary.data), int(primary.port))
        assert leader.position > before.position

        async def has_caught_up():
            return (await replica.profile().member()).position >= leader.position

        await eventually(has_caught_up)
        logins = await replica.profile().logins(follower)
        assert (len(logins), RECONNECT in logins, set(logins.values())) == (2, True, {""})

        port = judging.edited(primary, {"port": "1"})
        (objection,) = await judging.objections(primary, port, restarts=name not in servers.SPEAK_RESP, peers=[replica])
        assert ("its replicas" in objection.text, objection.risk) == (True, "")

        # It still streams, over the connection that it has.
        await primary.ask(DIALECTS[name].detach)
        assert (await replica.profile().logins(follower))[RECONNECT]
        assert not (await replica.profile().member()).broken

        await primary.stop()

        async def is_broken():
            return (await replica.profile().member()).broken

        await eventually(is_broken)
