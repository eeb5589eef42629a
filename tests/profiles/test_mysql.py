import pytest

from tests.support import judging, servers
from trimtab.kube.pods import Result
from trimtab.profiles.errors import UnavailableError

EVERYTHING = "SHOW GLOBAL VARIABLES"


@pytest.mark.parametrize(
    "package", [servers.PINNED["mysql"], pytest.param(servers.OLDER["mysql"], marks=pytest.mark.long)]
)
async def test_mysql(package):
    async with servers.running("mysql", package) as server:
        for promise in (
            what_would_not_start_is_named,
            a_read_back_is_exact,
            companions_go_back_too,
            a_cut_answer_is_none,
        ):
            await promise(server)


async def what_would_not_start_is_named(server):
    for values, words in [
        (
            {"character_set_server": "utf8mb4", "collation_server": "utf8mb3_general_ci"},
            "is not valid for CHARACTER SET",
        ),
        ({"require_secure_transport": "yes"}, "write ON or OFF"),
        ({"innodb_adaptive_flushing": "no"}, "write ON or OFF"),
        ({"slow_query_log": ""}, "write ON or OFF"),
        ({"innodb_optimize_fulltext_only": "a b"}, "would start with another value"),
        ({"innodb_flush_method": "x"}, "Error while setting value 'x'"),
        ({"time_zone": "+02:00"}, "use default-time-zone"),
        ({"tmpdir": "/nope"}, "cannot write to /nope"),
        ({"slow_query_log_file": "/nope/slow.log"}, "cannot create /nope/slow.log"),
    ]:
        assert words in "".join(await judging.new_errors(server, judging.edited(server, values))), values
    other_groups = {str(server.file): f"{server.file.read_text()}[client]\nnope=1\n[server]\nmax_connections=7\n"}
    assert await judging.new_errors(server, other_groups) == []
    assert (await server.profile().read({}, other_groups))[1].value("max_connections") == "7"
    for sql, is_bad in [
        ("SET NAMEZ utf8", True),
        ("SET @a = ';'; DO (SELECT 1 FROM no.t)", True),
        ("SET NAMES utf8mb4; SET @a = ';';", False),
    ]:
        assert bool(await judging.objections(server, judging.edited(server, {"init_connect": sql}))) is is_bad
    objection, _ = await judging.objections(server, judging.edited(server, {"read_only": "0", "super_read_only": "1"}))
    assert "change both" in objection.text


async def a_read_back_is_exact(server):
    await server.ask(
        "SET GLOBAL sql_mode = 'ANSI_QUOTES,STRICT_ALL_TABLES', GLOBAL innodb_tmpdir = '/var/tmp', "
        f"GLOBAL init_connect = 'SET @NewPass = 1{' ' * 2000}', GLOBAL optimizer_switch = 'mrr=off'"
    )
    long = f"SET @NewPass = 1{' ' * 2000}"
    others = {"sql_mode": "ANSI_QUOTES", "innodb_tmpdir": "/tmp", "init_connect": long.lower(), "binlog_format": "1"}
    assert (await server.profile().differing(others | {"nope": "1"})).keys() == {*others, "nope"}
    same = {"sql_mode": "strict_all_tables,ansi_quotes", "innodb_tmpdir": "/var/tmp/", "init_connect": long}
    assert await server.profile().differing(same | {"binlog_format": "2", "default_storage_engine": "innodb"}) == {}
    await server.profile().reload({"optimizer_switch": "index_merge=off"})
    assert {"mrr=on", "index_merge=off"} <= set((await server.ask("SELECT @@GLOBAL.optimizer_switch")).split(","))


async def companions_go_back_too(server):
    await server.ask("SET GLOBAL collation_server = utf8mb4_bin, GLOBAL innodb_max_dirty_pages_pct_lwm = 50")
    before = await server.ask(EVERYTHING)
    for values in [
        {"super_read_only": "ON"},
        {"character_set_server": "latin1"},
        {"innodb_max_dirty_pages_pct": "20"},
        {"max_join_size": "1000"},
        {"tls_ciphersuites": "TLS_AES_128_GCM_SHA256"},
    ]:
        earlier = await server.profile().undo_values(list(values))
        await server.profile().reload(values)
        assert await server.ask(EVERYTHING) != before
        await server.profile().reload(earlier, is_undo=True)
        assert await server.ask(EVERYTHING) == before
    assert await server.ask("SELECT @@tls_ciphersuites IS NULL") == "1"
    await server.profile().reload({"character_set_server": "utf8mb4"})  # as it is, so its collation must stay
    assert await server.ask(EVERYTHING) == before


async def a_cut_answer_is_none(server):
    async def shell(command, stdin=""):
        return await server.shell(command, stdin.replace("SELECT JSON", "KILL CONNECTION_ID(); SELECT JSON", 1))

    async def lost(command, stdin=""):
        result = await server.shell(command, stdin)
        error = "ERROR 2013 (HY000) at line 3: Lost connection to MySQL server during query\n"
        return Result(result.code, result.out + error * bool(stdin))

    for broken in (shell, lost):
        with pytest.raises(UnavailableError):
            await server.profile(shell=broken).differing({"max_connections": "151"})


@pytest.mark.long
async def test_the_server_decides_on_an_option_that_is_no_variable():
    async with servers.running("mysql", "mysql-server==8.4.2") as server:
        assert (await server.profile().survey(["mysql_native_password"])).facts == {}
        assert await judging.new_errors(server, judging.edited(server, {"mysql_native_password": "ON"})) == []
        (error,) = await judging.new_errors(server, judging.edited(server, {"mysql_naive_password": "ON"}))
        assert "no option mysql_naive_password" in error
