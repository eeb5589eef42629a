import pytest

from tests.support import judging, servers
from tests.support.space import eventually
from trimtab.profiles.postgresql import hba
from trimtab.profiles.reading import Line

both = pytest.mark.parametrize(
    "package", [servers.PINNED["postgresql"], pytest.param(servers.OLDER["postgresql"], marks=pytest.mark.long)]
)
RULES = "local all all trust\nhost all all all scram-sha-256\n"
REPLICATION = "host replication all all scram-sha-256\n"


def with_rules(server, text):
    return server.mounted() | {str(server.file.with_name("pg_hba.conf")): text}


@both
async def test_what_would_not_start_is_named(package):
    async with servers.running("postgresql", package) as server:
        preloaded = {"shared_preload_libraries": "pg_stat_statements"}
        for values, words in [
            ({"superuser_reserved_connections": "100"}, "must be less than"),
            ({"wal_level": "minimal"}, "WAL streaming"),
            ({"shared_preload_libraries": "nope"}, 'could not access file "nope"'),
            (preloaded | {"pg_stat_statements.trak": "all"}, '"pg_stat_statements.trak"'),
            (preloaded | {"pg_stat_statements.max": "lots"}, 'invalid value for parameter "pg_stat_statements.max"'),
            ({"session_preload_libraries": "auto_explian"}, 'could not access file "auto_explian"'),
            ({"ssl": "on"}, "could not load server certificate file"),
            ({"unix_socket_directories": "/nope"}, "cannot write to /nope"),
            ({"hba_file": "/nope"}, "there is no /nope"),
            ({"recovery_target_xid": "5", "recovery_target_name": "x"}, "multiple recovery targets"),
        ]:
            assert words in "".join(await judging.new_errors(server, judging.edited(server, values))), values
        assert await judging.new_errors(server, judging.edited(server, preloaded | {"my.flag": "1"})) == []

        (error,) = await judging.new_errors(server, with_rules(server, RULES + "host all all all scram-sha-25\n"))
        assert error == f'{server.file.parent}/pg_hba.conf, line 3: invalid authentication method "scram-sha-25"'
        assert await judging.new_errors(server, with_rules(server, "hostssl all all all md5\n" + RULES)) == []

        maps = server.file.with_name("pg_ident.conf")
        files = judging.edited(server, {"ident_file": str(maps)}) | {str(maps): "a b c\nd e\nf /( g\n"}
        assert [error.split(": ")[:2] for error in await judging.new_errors(server, files)] == [
            [f"{maps}, line 3", "invalid regular expression"],
            [f"{maps}, line 2", "the map d needs one system user and one database user on each line"],
        ]

        folder = server.file.with_name("conf.d")
        files = server.mounted() | {f"{folder}/{n}.conf": f"work_mem = {n}MB\n" for n in (9, 10)}
        files[str(server.file)] += "include_dir 'conf.d'\n"
        assert (await server.profile().read(server.mounted(), files))[1].value("work_mem") == "9MB"


@both
async def test_a_text_is_read_back_exactly_and_an_extensions_typo_is_no_parameter(package):
    async with servers.running("postgresql", package) as server:
        values = {"archive_command": "Push %p", "datestyle": "sql", "synchronous_commit": "false", "timezone": "utc"}
        await judging.reloaded(server, values | {"session_preload_libraries": "auto_explain"})
        assert await server.profile().differing(values) == {}
        judging.write(judging.edited(server, {"archive_command": "push %p"}))  # and no reload
        assert await server.profile().differing({"archive_command": "push %p"}) == {"archive_command": "Push %p"}
        survey = await server.profile().survey(["auto_explain.log_analyse", "my.flag"])
        assert (list(survey.facts), "auto_explain.log_analyze" in survey.similar) == (["my.flag"], True)


@both
async def test_what_would_stop_a_standby(package):
    async with (
        servers.running("postgresql", package) as primary,
        servers.running("postgresql", package, primary) as standby,
    ):
        await eventually(lambda: primary.ask("SELECT 1 FROM pg_stat_replication WHERE state = 'streaming'"))

        async def objection(server, values, **situation):
            files = values if str(server.file) in values else judging.edited(server, values)
            return [(o.text, bool(o.risk)) for o in await judging.objections(server, files, **situation)]

        more, less = {"max_connections": "200"}, {"max_connections": "50"}
        assert await objection(primary, more, restarts=True, peers=[standby]) == []
        assert await objection(primary, more, restarts=True, outsiders=[standby]) == [
            ("max_connections=200 would stop the standbys in the other, which have less. Raise it there first", False)
        ]
        ((text, can_be_agreed_to),) = await objection(primary, more, restarts=True, outsiders=[None])
        assert ("cannot be asked" in text, can_be_agreed_to) == (True, True)
        assert "Lower it on the primary first" in (await objection(standby, less, restarts=True))[0][0]
        assert await objection(standby, more, restarts=True) == []

        assert "leave it on" in (await objection(standby, {"hot_standby": "off"}, restarts=True))[0][0]
        assert "stops following" in (await objection(standby, {"recovery_target": "immediate"}, restarts=True))[0][0]
        assert "writes to the primary fail" in (await objection(primary, {"default_transaction_read_only": "on"}))[0][0]
        assert "would hang" in (await objection(primary, {"synchronous_standby_names": "nobody"}))[0][0]
        assert "needs 2" in (await objection(primary, {"synchronous_standby_names": "ANY 2 (*)"}))[0][0]
        assert await objection(primary, {"synchronous_standby_names": "walreceiver"}) == []
        await primary.ask("SELECT pg_create_physical_replication_slot('kept')")
        assert "1 slots exist" in (await objection(primary, {"max_replication_slots": "0"}, restarts=True))[0][0]

        ((text, _),) = await objection(primary, with_rules(primary, RULES))
        assert text.startswith("pg_hba.conf would shut out the replica postgres at 127.0.0.1")
        ((text, can_be_agreed_to),) = await objection(
            primary, with_rules(primary, "local all all trust\n" + REPLICATION)
        )
        assert ("no longer let postgres log in" in text, can_be_agreed_to) == (True, True)
        assert await objection(primary, with_rules(primary, "host all bob all reject\n" + RULES + REPLICATION)) == []


APP = hba.Client("app", "shop", "10.1.2.3", False, ("app", "staff"))


@pytest.mark.parametrize(
    ("rules", "client", "expected"),
    [
        ("host all all 10.0.0.0/8 md5", APP, {"md5"}),
        ("host all all 10.0.0.0 255.255.0.0 md5", APP, {"reject"}),
        ("host a, shop +staff all trust # all of them\nhost all all all reject", APP, {"trust"}),
        ('host "all" all all trust', APP, {"reject"}),
        ("host all \\\n all all trust", APP, {"trust"}),
        ("hostssl all all all md5", APP, {"reject"}),
        ("local all all trust", APP, {"reject"}),
        ("host all all db.example.org trust\nhost all all all md5", APP, {"trust", "md5"}),
        ("host all all all trust", hba.Client("app", None, "10.1.2.3"), {"reject"}),
        ("host replication app ::/0 trust", hba.Client("app", None, "fd00::1"), {"trust"}),
        ("host all all all scram-sha-256", hba.Client("app", "shop", "10.1.2.3", password="md5"), {"reject"}),
    ],
)
def test_how_a_client_must_log_in(rules, client, expected):
    assert hba.methods([Line(text) for text in rules.split("\n")], client) == expected
