"""The engines against older releases than the pods run. Where a server can be asked, it is the authority."""

import pytest

from tests.support import servers
from trimtab import programs
from trimtab.reconfigure.engines.base import RejectedError

pytestmark = pytest.mark.skipif(not programs.fetchable(), reason="the servers are fetched only on x86-64 Linux")


async def test_postgresql_14():
    async with servers.running("postgresql", servers.OLDER["postgresql"]) as server:
        survey = await server.engine.survey(
            ["work_mem", "io_method", "vacuum_defer_cleanup_age", "it's"], str(server.file)
        )
        assert ({name: fact.dynamic for name, fact in survey.facts.items()}, survey.reads_file) == (
            {"work_mem": True, "vacuum_defer_cleanup_age": True},
            True,
        )
        with pytest.raises(RejectedError, match=r'^parameter "wal_compression" requires a Boolean value$'):
            await server.engine.check("wal_compression = zstd\n")  # a choice since 15

        wanted = {"work_mem": "1GB", "shared_buffers": "1GB"}
        server.file.write_text(server.file.read_text() + "work_mem = 1GB\nshared_buffers = 1GB\n")
        assert await server.engine.differing(wanted) == {"work_mem": "4MB", "shared_buffers": "8MB"}
        await server.engine.reload(wanted)
        assert await server.engine.differing(wanted) == {"shared_buffers": "8MB"}


async def test_redis_6():
    async with servers.running("redis", servers.OLDER["redis"]) as server:
        facts = (await server.engine.survey(["hz", "databases", "maxmemory-clients", "*"], "")).facts
        assert {name: fact.dynamic for name, fact in facts.items()} == {"hz": True, "databases": False}
        with pytest.raises(RejectedError, match="must be one of"):
            await server.engine.check("maxmemory-policy allkeys-lrm\n")
        wanted = {"maxmemory": "1k", "notify-keyspace-events": "KEA", "masterauth": 'a "b"\r\nFLUSHALL é', "save": ""}
        assert (await server.engine.differing(wanted)).keys() == wanted.keys()
        await server.engine.reload(wanted)
        assert await server.engine.differing(wanted) == {}


async def test_mysql_8_0():
    async with servers.running("mysql", servers.OLDER["mysql"]) as server:
        wanted = {
            "max_connections": "1K",
            "long_query_time": "0.5",
            "slow_query_log": "",
            "sql_mode": "traditional",
            "init_connect": "SET @a = 'x\\'; -- é",
            "binlog_format": "mixed",
        }
        await server.engine.reload(wanted)
        facts = (await server.engine.survey([*wanted, "port", "expire_logs_days", "nope", "a;b"], "")).facts
        assert [name for name, fact in facts.items() if not fact.dynamic] == ["port"]
        assert facts.keys() == {*wanted, "port", "expire_logs_days"}
        assert await server.engine.differing(wanted) == {}  # so finding out what is dynamic has changed nothing
        assert await server.engine.differing({"max_connections": "9", "sql_mode": ""}) != {}
        with pytest.raises(RejectedError, match="Error while setting value 'x' to 'binlog_format'"):
            await server.engine.check("[mysqld]\nbinlog_format = x\n")
