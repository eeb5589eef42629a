"""MySQL's answers."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import ClassVar

import msgspec

from trimtab.kube.objects import Object
from trimtab.profiles.base import RECONNECT, Fact, Member, Objection, Profile, Proposal, Survey
from trimtab.profiles.errors import UnavailableError
from trimtab.profiles.mysql import objections, startup, variables
from trimtab.profiles.mysql.client import Client, text
from trimtab.profiles.mysql.dialect import Dialect
from trimtab.profiles.reading import Problem, Reader, Reading

_VARIABLES = """
SELECT JSON_OBJECT('name', LOWER(VARIABLE_NAME), 'value', COALESCE(VARIABLE_VALUE, ''), 'datadir', @@datadir,
  'min', MIN_VALUE, 'max', MAX_VALUE, 'persisted', VARIABLE_NAME IN (
    SELECT VARIABLE_NAME FROM performance_schema.persisted_variables)) AS answer
FROM performance_schema.global_variables JOIN performance_schema.variables_info USING (VARIABLE_NAME)
WHERE LOWER(VARIABLE_NAME) IN ({names});
"""
# That table cuts a long value short, and shows NULL as an empty one.
_WHOLE = "SELECT JSON_OBJECT('whole', '{name}', 'value', CAST(@@GLOBAL.{name} AS CHAR)) AS answer;"
_CUT_AT = 1024
# A SET checks all its assignments before it makes any. This one cannot succeed, and its error tells why.
_PROBE = "SET GLOBAL {name} = DEFAULT, GLOBAL max_connections = 'probe';"
_NO_SUCH_GLOBAL = (1064, 1193, 1238, 1272)
_SERVERS_ERRORS = range(1000, 10**5)
_STATEMENT = re.compile(r"""(?:[^;'"`]|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|['"`])+""")
_CANNOT_TELL = ("ERROR 1046", "ERROR 1295")  # no database is chosen; it cannot be prepared
_ABOUT = """
SELECT JSON_OBJECT('data', @@datadir, 'version', SUBSTRING_INDEX(@@version, '.', 2), 'plugins', (
  SELECT JSON_ARRAYAGG(PLUGIN_NAME) FROM information_schema.PLUGINS WHERE PLUGIN_LIBRARY != '')) AS answer;
"""
MEMBER = """
SELECT JSON_OBJECT('port', @@port, 'data', @@datadir, 'uuid', {uuid}, 'followers', (
  SELECT JSON_ARRAYAGG(HOST) FROM information_schema.PROCESSLIST WHERE COMMAND LIKE 'Binlog Dump%')) AS answer;
SHOW {log} STATUS;
SHOW {link} STATUS;
"""
_USE = """
SELECT JSON_OBJECT('connected', (SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE HOST LIKE '%:%') + 1,
  'plain', (SELECT GROUP_CONCAT(DISTINCT PROCESSLIST_USER, ' at ', PROCESSLIST_HOST SEPARATOR ', ')
    FROM performance_schema.threads WHERE CONNECTION_TYPE = 'TCP/IP' AND PROCESSLIST_ID != CONNECTION_ID())) AS answer;
"""
_SOURCE = """
SELECT JSON_OBJECT('host', Host, 'port', Port, 'user', User_name, 'password', User_password,
  'tls', IF(Enabled_ssl, '--ssl-mode=REQUIRED', '--ssl-mode=DISABLED')) AS answer
FROM mysql.slave_master_info WHERE Host != '' AND User_name != '' LIMIT 1;
"""
# Only WeSQL has the first table. In Galera, and in a group with several primaries, every member takes writes.
_ROLE = """
SELECT concat('role:consensus:', role) AS a FROM information_schema.wesql_cluster_local;
SELECT concat('role:readonly:', IF(@@read_only IN ('0', 'OFF'), 0, 1)) AS a;
SELECT concat('role:appliers:', count(*)) AS a FROM information_schema.processlist WHERE user = 'system user';
SELECT concat('role:writers:', count(*)) AS a FROM performance_schema.replication_group_members
  WHERE member_role = 'PRIMARY';
SHOW GLOBAL VARIABLES LIKE 'wsrep_on';
"""
_NO_SUCH_TABLE = (1109, 1146)


class Mysql(Profile):
    name = "mysql"
    title = "MySQL"
    programs: ClassVar[tuple[str, ...]] = ("mysqld",)
    format = "ini"
    section = "mysqld"
    files = r".*\.(cnf|ini)"
    main_file = "my.cnf"
    has_unlisted_options = True
    memory_parameter = "innodb_buffer_pool_size"
    role_pattern = "role:[a-z]+:[A-Za-z0-9]+"
    dialect = Dialect(
        title,
        clients=("mysql",),
        prefixes=("MYSQL",),
        no_limits="max_execution_time = 0",
        login_option="--get-server-public-key",
        groups=("mysqld", "server", "mysqld-{}"),
        logs_by_default=True,
    )

    _check: ClassVar[tuple[str, ...]] = ("--validate-config", "--log-error-verbosity=2")
    _variables_query = _VARIABLES
    _kind = staticmethod(variables.kind)

    identity = staticmethod(variables.identity)
    _options = staticmethod(startup.options)

    _client: Client | None = None
    _known: Object | None = None

    async def client(self) -> Client:
        if self._client is None:
            given = startup.options((await self.process()).argv)
            ports, sockets = ([*filter(None, [given.get(name)]), *self._hinted(name)] for name in ("port", "socket"))
            self._client = Client(self.container, self.dialect, ports, sockets)
        return self._client

    async def survey(self, names: Sequence[str]) -> Survey:
        found = await self._variables(names)
        probes = "\n".join(_PROBE.format(name=name) for name in found)
        _, errors = await (await self.client()).rows(probes, _SERVERS_ERRORS) if found else ([], [])
        if len(errors) != len(found) or any(" denied" in error for error in errors):
            raise UnavailableError("cannot ask MySQL: the account in the container's environment may not set variables")
        facts = {}
        for (name, variable), error in zip(found.items(), errors, strict=True):
            shadow = f"mysqld-auto.cnf sets it too, and wins. Run RESET PERSIST {name}" if variable["persisted"] else ""
            is_dynamic = f"'{name}' is a read only" not in error.lower()
            facts[name] = Fact(variable["value"], is_dynamic, variables.rule(variable), shadow)
        return Survey(facts)

    async def errors(self, files: Reading) -> list[Problem]:
        about, server = await self._about(), await self.process()
        found = await startup.errors(self.container, server, about, files, self.title, self._check)
        return [*files.problems, *found]

    async def member(self) -> Member:
        own, log, link = await self._standing()
        followers = tuple(host.rpartition(":")[0].strip("[]") for host in own["followers"] or ())
        place = own["port"], own["data"].rstrip("/")
        if not link:
            written = _position(log["File"], log["Position"]) if log else 0
            return Member(*place, lineage=own["uuid"], position=written, followers=followers)
        received = _position(link["Source_Log_File"], link["Read_Source_Log_Pos"])
        applied = _position(link["Relay_Source_Log_File"], link["Exec_Source_Log_Pos"])
        is_running = link["Replica_IO_Running"] == link["Replica_SQL_Running"] == "Yes"
        # The applier's error quotes the statement, and so the user's data.
        applying = f"applying failed with error {link['Last_SQL_Errno']}" if link["Last_SQL_Error"] else ""
        broken = "" if is_running else link["Last_IO_Error"] or applying or "its replication threads do not both run"
        position = received if link.get("SQL_Delay", "0") != "0" else applied  # it is delayed on purpose
        return Member(*place, True, link["Source_UUID"], position, received, broken, followers)

    async def role(self) -> str:
        lines, _ = await (await self.client()).rows(_ROLE, _NO_SUCH_TABLE)
        told = dict(line.split(":")[1:3] for line in lines if line.startswith("role:"))
        if "consensus" in told or "wsrep_on\tON" in lines or told.get("writers", "0") not in ("0", "1"):
            return told.get("consensus", "").lower()
        return "follower" if told.get("readonly") != "0" or (await self.member()).is_replica else "leader"

    async def objections(self, proposal: Proposal) -> list[Objection]:
        names = [proposal.after.settings[key].name for key in proposal.changes(*proposal.after.settings)]
        (use,) = answers((await (await self.client()).rows(_USE))[0])
        found = list(objections.of(self.dialect, proposal, await self._variables(names), use, self.container.address))
        for name in proposal.changes("init_connect", "init_replica"):
            if error := await self._fault_in(proposal.after.value(name)):
                found.append(Objection(f"{name} would end each connection that runs it: {error}"))
        return found

    async def reload(self, values: Mapping[str, str], *, is_undo: bool = False) -> None:
        client, changed = await self.client(), set[str]()
        # In the order of their names, a character set comes before its collation. A bound that another variable of
        # the change has to move first takes the second round.
        for names in (sorted(values), sorted(filter(variables.has_companions, values))):
            found = await self._variables(names) if names else {}
            due = [name for name in names if name in found and not _is_set(values[name], found[name])]
            if due:
                assignments = (f"GLOBAL {name} = {variables.literal(values[name], found[name])}" for name in due)
                await client.execute(f"SET {', '.join(assignments)};")
            changed |= set(due)
        for prefix, channel in (("", "mysql_main"), ("admin_", "mysql_admin")):  # until then, they are only stored
            if any(re.match(f"{prefix}(ssl|tls)_", name) for name in (changed if is_undo else values)):
                await client.execute(f"ALTER INSTANCE RELOAD TLS FOR CHANNEL {channel};")

    async def differing(self, values: Mapping[str, str]) -> dict[str, str]:
        found = await self._variables(list(values))
        return {
            name: found[name]["value"] if name in found else "no value"
            for name, value in values.items()
            if name not in found or not variables.is_live(value, found[name])
        }

    async def undo_values(self, names: Sequence[str]) -> dict[str, str]:
        found = await self._variables(list(await super().undo_values(variables.with_companions(names))))
        return {name: variables.NULL if variable["is_null"] else variable["value"] for name, variable in found.items()}

    async def logins(self, member: Member) -> dict[str, str]:
        client = await self.client()
        found = {f"let {user} log in over the network": why for user, why in (await client.log_in(member.port)).items()}
        if member.is_replica and (source := await self._source()):
            options = f"--host={source['host']}", f"--port={source['port']}", source["tls"]
            found[RECONNECT] = await client.log_in_as(source["user"], source["password"], *options)
        return found

    async def _read(self, reader: Reader) -> None:
        argv, version = (await self.process()).argv, (await self._about())["version"]
        reader.reading.lines = await startup.lines(
            reader, argv, [group.format(version) for group in self.dialect.groups]
        )

    async def _standing(self) -> tuple[Object, dict[str, str], dict[str, str]]:
        """What it says of itself, of its binary log, and of its link to a primary."""
        log = "MASTER" if (await self._about())["version"] in ("8.0", "8.1") else "BINARY LOG"
        lines, _ = await (await self.client()).rows(MEMBER.format(uuid="@@server_uuid", log=log, link="REPLICA"))
        return answers(lines)[0], first_row(lines, "File"), first_row(lines, "Replica_IO_State")

    async def _source(self) -> Object | None:
        """How a replica logs in to its primary. `tls` is the client's option for that."""
        return next(iter(answers((await (await self.client()).rows(_SOURCE))[0])), None)

    async def _fault_in(self, sql: str) -> str | None:
        """The server never checks these statements, and spares administrators. Preparing one runs nothing."""
        statements = [statement for statement in _STATEMENT.findall(sql) if statement.strip()]
        prepared = "\n".join(f"SET @statement = {text(each)}; PREPARE p FROM @statement;" for each in statements)
        _, errors = await (await self.client()).rows(prepared, _SERVERS_ERRORS)
        return next((error.partition(": ")[2] for error in errors if not error.startswith(_CANNOT_TELL)), None)

    async def _about(self) -> Object:
        if self._known is None:
            (self._known,) = answers((await (await self.client()).rows(_ABOUT))[0])
        return self._known

    async def _variables(self, names: Sequence[str]) -> dict[str, Object]:
        known = [name for name in names if variables.NAME.fullmatch(name)]
        sql = [self._variables_query.format(names=", ".join(f"'{name}'" for name in known) or "''")]
        sql += [_WHOLE.format(name=name) for name in known]
        rows = answers((await (await self.client()).rows("\n".join(sql), _NO_SUCH_GLOBAL))[0])
        whole = {answer["whole"]: answer["value"] for answer in rows if "whole" in answer}
        found = {answer["name"]: answer for answer in rows if "name" in answer}
        for name, variable in found.items():
            variable["is_null"] = whole.get(name, "") is None
            variable["value"] = whole[name] if len(variable["value"]) >= _CUT_AT else variable["value"]
            variable |= self._kind(variable)
        return found


def _is_set(value: str, variable: Object) -> bool:
    """A list of flags may hold more than was asked for, so it is always set."""
    return "=" not in variable["value"] and variables.is_live(value, variable)


def answers(lines: Sequence[str]) -> list[Object]:
    return [msgspec.json.decode(line) for line in lines if line.startswith("{")]


def first_row(lines: Sequence[str], column: str) -> dict[str, str]:
    """Of the SHOW whose first column has this name. A set of GTIDs goes on over lines after a comma."""
    rows = [row.split("\t") for row in "\n".join(lines).replace(",\n", ",").split("\n")]
    pairs = itertools.pairwise(rows)
    return next((dict(zip(head, row, strict=False)) for head, row in pairs if head[0] == column), {})


def _position(file: str, offset: str) -> int:
    return int(file.rpartition(".")[2] or 0) << 40 | int(offset)
