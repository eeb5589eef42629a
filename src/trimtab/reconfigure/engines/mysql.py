"""MySQL, through the mysql client."""

import re
from collections.abc import Mapping, Sequence

import msgspec

from trimtab.kube.objects import Object
from trimtab.kube.pods import Result
from trimtab.reconfigure import values as spelling
from trimtab.reconfigure.engines.base import SECRET_FUNCTION, WITH_TEMPORARY_FILE, Engine, Fact, RejectedError, Survey

_CLIENT = (
    SECRET_FUNCTION
    + """
sql=$(cat) GIVEN_PASSWORD=${MYSQL_PWD-} port=${1:-${MYSQL_PORT_NUMBER:-3306}}
export MYSQL_PWD="$(secret MYSQL_ROOT_PASSWORD GIVEN_PASSWORD)"
for route in --protocol=SOCKET "--host=127.0.0.1"; do
  said=$(printf '%s\\n' "$sql" | mysql -NBrf --connect-timeout=5 --default-character-set=utf8mb4 \\
    -u "${MYSQL_ROOT_USER:-root}" "$route" --port="$port" 2>&1)
  case $said in *connected*) printf '%s\\n' "$said"; exit 0 ;; esac
  printf '%s\\n' "$said" >&2
done
exit 2
"""
)
_CHECK = WITH_TEMPORARY_FILE + 'mysqld --defaults-file="$file" --validate-config --log-error=""'
_VARIABLES = """
SELECT JSON_OBJECT('name', LOWER(VARIABLE_NAME), 'value', COALESCE(VARIABLE_VALUE, ''), 'source', VARIABLE_SOURCE,
  'min', MIN_VALUE, 'max', MAX_VALUE, 'persisted', VARIABLE_NAME IN (
    SELECT VARIABLE_NAME FROM performance_schema.persisted_variables))
FROM performance_schema.global_variables JOIN performance_schema.variables_info USING (VARIABLE_NAME)
WHERE LOWER(VARIABLE_NAME) IN ({names});
"""
# A SET checks all its assignments before it makes any. This one always fails, and its error tells why.
_PROBE = "SET GLOBAL {name} = DEFAULT, GLOBAL max_connections = 'probe';"
_GREETING = "SET max_execution_time = 0, sql_select_limit = 1000000; SELECT 'connected';\n"
_BAD_VALUE = re.compile(r"setting value|Unknown (suffix|collation)|an argument|Incorrect .*value|character set")
_NAME = re.compile(r"[a-z0-9_]+(\.[a-z0-9_]+)?")


def rule(variable: Object) -> Object:
    """The server starts with a number out of range, and silently uses another. So ranges are ours to check."""
    if variable["max"] == "0":
        return {}
    if "." in variable["value"]:  # the bounds of a fraction are reported wrongly
        return {"type": "number"}
    return {"type": "integer", "minimum": int(variable["min"]), "maximum": int(variable["max"])}


class Mysql(Engine):
    title = "MySQL"
    format = "ini"
    section = "mysqld"
    files = r".*\.(cnf|ini)"

    async def survey(self, names: Sequence[str], path: str) -> Survey:
        known = [name for name in names if _NAME.fullmatch(name)]
        variables, errors = await self._variables(known, *(_PROBE.format(name=name) for name in known))
        facts = {}
        for name, variable in variables.items():
            shadow = ""
            if variable["persisted"]:
                shadow = f"mysqld-auto.cnf sets it too, and wins. Run RESET PERSIST {name}"
            elif variable["source"] == "COMMAND_LINE":
                shadow = "the server's command line sets it too, and wins. Remove that argument"
            read_only = any(f"'{name}' is a read only" in error.lower() for error in errors)
            facts[name] = Fact(variable["value"], not read_only, rule(variable), shadow)
        return Survey(facts)

    async def check(self, text: str) -> None:
        # The check loads no plugin and no component, so it does not know their variables.
        plugins, _ = await self.query("SELECT PLUGIN_NAME FROM information_schema.PLUGINS WHERE PLUGIN_LIBRARY != '';")
        prefixes = tuple("_".join(plugin.lower().split("_")[:2]) for plugin in plugins)
        own = [line for line in text.splitlines() if not (line.startswith(prefixes) or re.match(r"\w+\.", line))]
        result = await self._script(_CHECK, stdin="\n".join([*own, ""]))
        for line in re.findall(r"\[ERROR\] \S+ \S+ (?:\S*mysqld: )?(.*)", result.err):
            if unknown := re.match(r"unknown (?:variable '|option '--)(\w+)", line):
                other = "; use default-time-zone" if unknown[1] == "time_zone" else ""
                raise RejectedError(
                    f"{unknown[1]} is no option of my.cnf, so the server would not start with it{other}"
                )
            if _BAD_VALUE.search(line):
                raise RejectedError(line.rstrip("."))

    async def reload(self, values: Mapping[str, str]) -> None:
        variables, _ = await self._variables(list(values))
        assignments = [f"GLOBAL {name} = {_literal(values[name], found)}" for name, found in variables.items()]
        if assignments:
            await self.execute(f"SET {', '.join(assignments)};")
        if any(name.startswith(("ssl_", "tls_")) for name in variables):  # until this, they are only stored
            await self.execute("ALTER INSTANCE RELOAD TLS;")

    async def differing(self, values: Mapping[str, str]) -> dict[str, str]:
        variables, _ = await self._variables(list(values))
        return {name: found["value"] for name, found in variables.items() if not _is_live(values[name], found)}

    async def execute(self, sql: str) -> str:
        rows, errors = await self.query(sql)
        if errors:
            raise RejectedError(re.sub(r" at line \d+", "", errors[0]))
        return "\n".join(rows)

    async def query(self, sql: str) -> tuple[list[str], list[str]]:
        """The rows, and the errors. One failed statement does not stop the next."""
        result = Result(2)
        for port in self._hinted("port"):
            result = await self._script(_CLIENT, port, stdin=_GREETING + sql)
            if result.code == 0:
                lines = [line for line in result.out.splitlines() if line != "connected" and "[Warning]" not in line]
                errors = [line for line in lines if line.startswith("ERROR ")]
                return [line for line in lines if line not in errors], errors
        raise self._unavailable(result, "denied")

    async def _variables(self, names: Sequence[str], *more: str) -> tuple[dict[str, Object], list[str]]:
        listed = ", ".join(f"'{name}'" for name in names if _NAME.fullmatch(name)) or "''"
        rows, errors = await self.query("\n".join([_VARIABLES.format(names=listed), *more]))
        if failure := next((error for error in errors if " denied " in error), None):
            raise self._unavailable(Result(1, err=failure), "")
        variables = [msgspec.json.decode(row) for row in rows if row.startswith("{")]
        return {variable["name"]: variable for variable in variables}, errors


def _literal(value: str, variable: Object) -> str:
    """SQL for a value from an option file. A string goes in hexadecimal, which no SQL mode can misread."""
    if variable["value"] in ("ON", "OFF") and (meaning := spelling.truth(value or "on")) is not None:
        return "ON" if meaning else "OFF"
    number = spelling.number(value, "ini")
    if number is not None and (rule(variable) or (value.isdecimal() and len(value) == 1)):  # a choice has an index
        return f"{number:f}"
    return f"_utf8mb4 X'{value.encode().hex()}'"


def _is_live(wanted: str, variable: Object) -> bool:
    live = variable["value"]
    if spelling.same(wanted, live, rule(variable), "ini"):
        return True
    if rule(variable):
        return wanted == "-1"  # the server works it out
    if live in ("ON", "OFF"):  # a bare option turns it on, and so does the name of a file, as for log_bin
        return spelling.truth(wanted) is None and live == "ON"
    if "/" in live:  # a path is made absolute
        return bool(live.rstrip("/").endswith(wanted.removeprefix("./").rstrip("/")))
    if wanted.isdecimal() or spelling.truth(wanted) is not None:  # a choice, given by its index
        return not live.isdecimal()
    # A set is reordered, and some members bring others.
    members = {part.strip() for part in wanted.lower().split(",")}
    return members <= set(live.lower().split(",")) or (wanted.lower(), live) == ("utf8", "utf8mb3")
