"""PostgreSQL's answers."""

import asyncio
import posixpath
from collections.abc import Mapping, Sequence

from trimtab.kube.objects import Object
from trimtab.profiles import container
from trimtab.profiles.base import RECONNECT, Fact, Member, Move, Objection, Profile, Proposal, Survey
from trimtab.profiles.errors import RejectedError, UnavailableError
from trimtab.profiles.postgresql import client as psql
from trimtab.profiles.postgresql import hba, objections, settings, startup
from trimtab.profiles.reading import Include, Problem, Reader, Reading, settings_of

_SETTINGS = """
SELECT json_build_object(
  'settings', (SELECT coalesce(json_object_agg(lower(name), s), '{{}}') FROM pg_settings s
    WHERE lower(name) = ANY ({names})),
  'extensions', ARRAY(SELECT lower(name) FROM pg_settings WHERE name LIKE '%.%'),
  'entries', (SELECT coalesce(json_agg(e ORDER BY seqno), '[]') FROM pg_file_settings e
    WHERE lower(name) = ANY ({names}) OR error IS NOT NULL));
"""
_PLACES = """
SELECT json_object_agg(name, setting) FROM pg_settings
WHERE name IN ('config_file', 'data_directory', 'hba_file', 'ident_file');
"""
# A standby that is delayed on purpose has done its part once it has received the log.
_MEMBER = """
SELECT json_build_object(
  'port', current_setting('port')::int,
  'data', current_setting('data_directory'),
  'is_replica', pg_is_in_recovery(),
  'lineage', (SELECT system_identifier::text FROM pg_control_system()),
  'position', coalesce(CASE
    WHEN NOT pg_is_in_recovery() THEN pg_current_wal_flush_lsn()
    WHEN current_setting('recovery_min_apply_delay') != '0' THEN pg_last_wal_receive_lsn()
    ELSE pg_last_wal_replay_lsn() END - '0/0', 0),
  'offered', coalesce((SELECT latest_end_lsn - '0/0' FROM pg_stat_wal_receiver), 0),
  'broken', CASE
    WHEN NOT pg_is_in_recovery() THEN ''
    WHEN pg_is_wal_replay_paused() THEN 'its replay is paused'
    WHEN EXISTS (SELECT FROM pg_stat_wal_receiver WHERE status = 'streaming') THEN ''
    ELSE 'it has no connection to its primary' END,
  'followers', ARRAY(SELECT host(client_addr) FROM pg_stat_replication
    WHERE client_addr IS NOT NULL AND state IN ('streaming', 'catchup') AND application_name != 'pg_basebackup'));
"""
_LOAD_TIME = "SELECT pg_sleep(0.03); SELECT pg_conf_load_time();"
_RULES = {"hba_file": "pg_hba.conf", "ident_file": "pg_ident.conf"}


class Postgresql(Profile):
    name = "postgresql"
    title = "PostgreSQL"
    programs = ("postgres", "postmaster")
    format = "postgresql"
    other_formats = ("properties",)
    files = r"(?!pg_hba|pg_ident).*\.conf"
    main_file = "postgresql.conf"
    rereads_file = True
    memory_parameter = "shared_buffers"
    role_pattern = '"is_replica" : [a-z]+'

    _options = staticmethod(startup.options)

    _client: psql.Client | None = None
    _places: dict[str, str] | None = None

    @classmethod
    def primary_first(cls, moves: Mapping[str, Move]) -> dict[str, bool]:
        limits = {name: moves[name] for name in objections.STANDBY_LIMITS if name in moves}
        steps = {n: objections.number(n, move.new) - objections.number(n, move.old) for n, move in limits.items()}
        return {name: step < 0 for name, step in steps.items() if step}

    async def client(self) -> psql.Client:
        if self._client is None:
            given = startup.options((await self.process()).argv)
            ports, lists = (
                [*filter(None, [given.get(n)]), *self._hinted(n)] for n in ("port", "unix_socket_directories")
            )
            folders = [folder for listed in lists if (folder := listed.partition(",")[0].strip()).startswith("/")]
            self._client = psql.Client(self.container, ports, folders)
        return self._client

    async def survey(self, names: Sequence[str]) -> Survey:
        state, facts = await self._settings(names), {}
        loaded = {name.partition(".")[0] for name in state["extensions"]}
        for name in names:
            entries, shadow = _entries(state, name), ""
            if any(entry["sourcefile"].endswith(f"/{startup.AUTO_FILE}") for entry in entries):
                shadow = f"{startup.AUTO_FILE} sets it too, and wins. Run ALTER SYSTEM RESET {name}"
            if setting := state["settings"].get(name):
                facts[name] = Fact(
                    settings.value(setting), settings.is_dynamic(setting), settings.rule(setting), shadow
                )
            elif "." in name and name.partition(".")[0] not in loaded:  # the server keeps it for later
                facts[name] = Fact(entries[-1]["setting"] if entries else None, True, {}, shadow)
        return Survey(facts, state["extensions"])

    async def errors(self, files: Reading) -> list[Problem]:
        data, maps = (await self._where())["data_directory"], files.rules["ident_file"]
        found = [*files.problems, *await startup.errors(self.container, await self.process(), data, files)]
        for line, pattern in hba.ident_patterns(maps):
            try:
                await (await self.client()).query(f"SELECT '' ~ {psql.literal(pattern)};")
            except UnavailableError as error:
                if "invalid regular expression" not in str(error):
                    raise
                found.append(Problem(str(error).rpartition("ERROR:")[2].strip(), line.place, is_fatal=False))
        return [*found, *hba.ident_errors(maps)]

    async def member(self) -> Member:
        row = await (await self.client()).json(_MEMBER)
        return Member(**row | {"followers": tuple(row["followers"])})

    async def objections(self, proposal: Proposal) -> list[Objection]:
        return await objections.of(await self.client(), proposal)

    async def reload(self, values: Mapping[str, str], *, is_undo: bool = False) -> None:
        try:
            await self._reload(await self.client())
        except UnavailableError:
            if not is_undo:
                raise
            # The change may be what keeps us from logging in.
            server = await self.process()
            result = await self.container.script_as(server, 'kill -s HUP "$1"', str(server.pid))
            if result.code:
                raise container.failure("signal PostgreSQL", result) from None

    async def differing(self, values: Mapping[str, str]) -> dict[str, str]:
        state = await self._settings(list(values))
        live = {
            name: settings.other_value(state["settings"].get(name), (_entries(state, name) or [{}])[-1], wanted)
            for name, wanted in values.items()
        }
        return {name: value for name, value in live.items() if value is not None}

    async def logins(self, member: Member) -> dict[str, str]:
        client = await self.client()
        found = {login.label: login.failure for login in await client.log_in(member.port)}
        if member.is_replica and (conninfo := await client.query("SHOW primary_conninfo;")):
            result = await client.as_standby(conninfo, "IDENTIFY_SYSTEM")
            # With all of the primary's senders in use, the standby's own will be free when it needs it.
            found[RECONNECT] = psql.reason(result.err) if result.code and "max_wal_senders" not in result.err else ""
        return found

    async def _reload(self, client: psql.Client) -> None:
        # The server is only signalled, so wait until it has read the files.
        times = (await client.query(f"SELECT pg_conf_load_time(); SELECT pg_reload_conf(); {_LOAD_TIME}")).splitlines()
        latest = times[-1]
        for _ in range(50):
            if latest != times[0]:
                return
            await asyncio.sleep(0.1)
            latest = (await client.query(_LOAD_TIME)).splitlines()[-1]
        errors = [f"{entry['sourcefile']}: {entry['error']}" for entry in (await self._settings([]))["entries"]]
        raise RejectedError(errors[0] if errors else "the server did not reload its configuration")

    async def _read(self, reader: Reader) -> None:
        places, files = await self._where(), reader.reading
        auto = posixpath.join(places["data_directory"], startup.AUTO_FILE)
        await reader.disk.fetch(auto, *(places[name] for name in ("config_file", *_RULES)))
        files.lines = await reader.lines(Include(places["config_file"]), startup.includes)
        files.lines += await reader.lines(Include(auto, is_optional=True), startup.includes)
        files.lines += startup.command_line((await self.process()).argv)
        given = settings_of(files.lines, self.file_format(), self.identity)
        for name, usual in _RULES.items():
            # Without its line, it is the usual file. A relative path goes by the folder that the server started in.
            path = given[name].value if name in given else usual if self._hinted(name) else places[name]
            is_same = name in given and not path.startswith("/") and places[name].endswith(f"/{path}")
            whole = places[name] if is_same else posixpath.join(places["data_directory"], path)
            files.rules[name] = await reader.lines(Include(whole, is_optional=name == "ident_file"), hba.includes)

    async def _where(self) -> dict[str, str]:
        self._places = self._places or await (await self.client()).json(_PLACES)
        if len(self._places or ()) < 4:
            raise UnavailableError("cannot ask PostgreSQL: the user in the container's environment is no superuser")
        return self._places or {}

    async def _settings(self, names: Sequence[str]) -> Object:
        found: Object = await (await self.client()).json(_SETTINGS.format(names=psql.array(names)))
        return found


def _entries(state: Object, name: str) -> list[Object]:
    return [entry for entry in state["entries"] if (entry["name"] or "").lower() == name]
