"""MariaDB's answers, where they differ from MySQL's."""

import posixpath
import re
from collections.abc import Mapping, Sequence

from trimtab.kube.objects import Object
from trimtab.profiles import container
from trimtab.profiles.base import Fact, Objection, Proposal, Survey
from trimtab.profiles.mysql import startup, variables
from trimtab.profiles.mysql.dialect import Dialect
from trimtab.profiles.mysql.profile import MEMBER, Mysql, answers, first_row

_VARIABLES = """
SELECT JSON_OBJECT('name', LOWER(VARIABLE_NAME), 'value', COALESCE(GLOBAL_VALUE, ''), 'datadir', @@datadir,
  'min', COALESCE(NUMERIC_MIN_VALUE, '0'), 'max', COALESCE(NUMERIC_MAX_VALUE, '0'), 'type', VARIABLE_TYPE,
  'list', COALESCE(ENUM_VALUE_LIST, ''), 'scope', VARIABLE_SCOPE, 'read_only', READ_ONLY) AS answer
FROM information_schema.SYSTEM_VARIABLES WHERE VARIABLE_SCOPE != 'SESSION ONLY' AND LOWER(VARIABLE_NAME) IN ({names});
"""
# It changes only our own session.
_EXPANDED = """
SET SESSION {name} = {value}; SET @shown = @@SESSION.{name}, SESSION sql_mode = '';
SELECT JSON_OBJECT('shown', @shown) AS answer;
"""
_BAD_VALUE = (1231, 1232)
_UNSEEN = """
SELECT JSON_OBJECT('clients', GROUP_CONCAT(DISTINCT USER SEPARATOR ', ')) AS answer FROM information_schema.PROCESSLIST
WHERE HOST LIKE '%:%' AND ID != CONNECTION_ID() AND NOT @@performance_schema;
"""
_IS_A_NAME = re.compile(r"character_set_.*|.*collation.*|.*_engine|lc_(messages|time_names)")
_OLD_NAMES = {
    "log_slow_query": "slow_query_log",
    "log_slow_query_file": "slow_query_log_file",
    "log_slow_query_time": "long_query_time",
    "log_slow_min_examined_row_limit": "min_examined_row_limit",
    "tx_isolation": "transaction_isolation",
    "tx_read_only": "transaction_read_only",
}
_PASSWORD_LINE = 5  # of master.info, from 0


class Mariadb(Mysql):
    name = "mariadb"
    title = "MariaDB"
    programs = ("mariadbd", *Mysql.programs)
    banner = "MariaDB"
    dialect = Dialect(
        title,
        clients=("mariadb", *Mysql.dialect.clients),
        prefixes=("MARIADB", *Mysql.dialect.prefixes),
        no_limits="max_statement_time = 0, max_session_mem_used = 9223372036854775807",
        login_option="--skip-ssl-verify-server-cert",
        groups=(*Mysql.dialect.groups, "mariadb", "mariadb-{}", "mariadbd", "mariadbd-{}", "client-server", "galera"),
        logs_by_default=False,
    )

    _check = ("--help", "--verbose", "--log-warnings=2")
    _variables_query = _VARIABLES

    @staticmethod
    def identity(name: str) -> str:
        plain = variables.identity(name)
        return _OLD_NAMES.get(plain, plain)

    async def survey(self, names: Sequence[str]) -> Survey:
        found = (await self._variables(names)).items()
        return Survey({name: Fact(v["value"], _is_dynamic(v), variables.rule(v)) for name, v in found})

    async def objections(self, proposal: Proposal) -> list[Objection]:
        found, name = await super().objections(proposal), "require_secure_transport"
        if proposal.changes(name) and variables.switch(proposal.after.value(name, "off")) == "ON":
            (unseen,) = answers((await (await self.client()).rows(_UNSEEN))[0])
            if unseen["clients"]:
                text = (
                    f"{name} shuts out clients without TLS, and only performance_schema can tell whether these use it"
                )
                found.append(Objection(f"{text}: {unseen['clients']}", "plain clients"))
        return found

    async def differing(self, values: Mapping[str, str]) -> dict[str, str]:
        """A member of a set can stand for many, as ORACLE and ALL do. The server tells for which."""
        found = await super().differing(values)
        for name, variable in (await self._variables(list(found)) if found else {}).items():
            if variable["type"] == "SET" and variable["scope"] == "SESSION":
                sql = _EXPANDED.format(name=name, value=variables.literal(values[name], variable))
                lines, errors = await (await self.client()).rows(sql, _BAD_VALUE)
                if not errors and answers(lines) == [{"shown": variable["value"]}]:
                    del found[name]
        return found

    @staticmethod
    def _kind(variable: Object) -> Object:
        choices = variable["list"].upper().split(",") if variable["type"] == "ENUM" else []
        is_text = variable["type"] == "VARCHAR" and not _IS_A_NAME.fullmatch(variable["name"])
        return {"choices": choices, "is_text": is_text, "modes": {}}

    async def _standing(self) -> tuple[Object, dict[str, str], dict[str, str]]:
        """It has no UUID, so a primary's server_id stands for its lineage."""
        sql = MEMBER.format(uuid="CAST(@@server_id AS CHAR)", log="MASTER", link="ALL SLAVES")
        lines, _ = await (await self.client()).rows(sql)
        row = first_row(lines, "Connection_name")
        link = {column.replace("Master", "Source").replace("Slave", "Replica"): row[column] for column in row}
        link |= {"Source_UUID": link["Source_Server_Id"]} if link else {}
        return answers(lines)[0], first_row(lines, "File"), link

    async def _source(self) -> Object | None:
        """The password is in no table, only in a file of the server's."""
        (own, _, link), server = await self._standing(), await self.process()
        if not link:
            return None
        given = [startup.options(server.argv).get("master_info_file"), *self._hinted("master_info_file")]
        stem, ending = posixpath.splitext(posixpath.join(own["data"], next(filter(None, given), "master.info")))
        # A named connection has a file of its own, with its name encoded as a table's is.
        name = re.sub(r"\W", lambda sign: f"@{ord(sign[0]):04x}", link["Connection_name"].lower())
        result = await self.container.script_as(server, 'cat "$1"', stem + (name and f"-{name}") + ending)
        if result.code or len(lines := result.out.split("\n")) <= _PASSWORD_LINE:
            raise container.failure("read how the replica logs in to its primary", result)
        return {
            "host": link["Source_Host"],
            "port": link["Source_Port"],
            "user": link["Source_User"],
            "password": lines[_PASSWORD_LINE],
            "tls": "--ssl" if link["Source_SSL_Allowed"] == "Yes" else "--skip-ssl",
        }


def _is_dynamic(variable: Object) -> bool:
    """A server that started with no limit on a user's connections does not count them."""
    return variable["read_only"] == "NO" and (variable["name"], variable["value"]) != ("max_user_connections", "0")
