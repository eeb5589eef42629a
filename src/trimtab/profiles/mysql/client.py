"""Talking to MySQL through the mysql client."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from trimtab.kube.pods import Result
from trimtab.profiles import container
from trimtab.profiles.container import PORT_FUNCTION, SECRET_FUNCTION, Container
from trimtab.profiles.errors import RejectedError, UnavailableError

# Bitnami's secondaries know only their primary's root account, which they get by replication.
_ACCOUNT = (
    SECRET_FUNCTION
    + PORT_FUNCTION
    + """
GIVEN_PASSWORD=${MYSQL_PWD-} user=${MYSQL_ROOT_USER:-${MYSQL_MASTER_ROOT_USER:-root}}
password=$(secret MYSQL_ROOT_PASSWORD MYSQL_MASTER_ROOT_PASSWORD GIVEN_PASSWORD)
port=$(first_number "$1" "${MYSQL_PORT_NUMBER-}" "${MYSQL_PORT-}" "${MYSQL_TCP_PORT-}" 3306)
"""
)
_QUERY = (
    _ACCOUNT
    + """
sql=$(cat); shift
for route in --protocol=SOCKET "$@"; do
  said=$(printf '%s\\n' "$sql" | MYSQL_PWD=$password mysql -Brf --skip-reconnect --connect-timeout=5 \\
    --default-character-set=utf8mb4 -u "$user" "$route" --port="$port" 2>&1)
  case $said in *trimtab_begin*) printf '%s\\n' "$said"; exit 0 ;; esac
  printf '%s\\n' "$said" >&2
done
exit 2
"""
)
_TRY = """
try() {
  name=$1 secret=$2; shift 2
  said=$(MYSQL_PWD=$secret mysql --no-defaults -NB --connect-timeout=5 --protocol=TCP -u "$name" "$@" -e 'DO 1' 2>&1)
  printf '%s\\000%s\\000%s\\000' "$name" $? "$said"
}
"""
_LOG_IN = (
    _ACCOUNT
    + _TRY
    + """
try "$user" "$password" --host="$2" --port="$port" --get-server-public-key
own=$(secret MYSQL_USER)
[ -z "$own" ] || try "$own" "$(secret MYSQL_PASSWORD)" --host="$2" --port="$port" --get-server-public-key
"""
)
_LOG_IN_AS = _TRY + 'user=$1; shift; try "$user" "$(cat)" "$@"'
# The session takes the server's defaults, and these would get in our way.
_BEGIN = (
    "SET max_execution_time = 0, sql_select_limit = 1000000, sql_big_selects = 1, sql_mode = '', "
    "group_concat_max_len = 1000000; SELECT 'trimtab_begin';\n"
)
_END = "trimtab_end"
_ERROR = re.compile(r"ERROR (\d+)")
_LOST = re.compile(r"ERROR (2\d{3}|1053|1317|4031)\b")  # the client's own errors, a shutdown, a kill, a timeout


@dataclass(slots=True)
class Client:
    container: Container
    ports: Sequence[str]  # to try, before what the environment says
    sockets: Sequence[str] = ()

    async def rows(self, sql: str, expected: Collection[int] = ()) -> tuple[list[str], list[str]]:
        """The lines, with their headings, and the errors that have an expected number. Any other is no answer."""
        lines, errors = await self._run(sql)
        if other := [error for error in errors if int(error.split()[1].rstrip(":")) not in expected]:
            raise UnavailableError(f"cannot ask MySQL: {_plain(other[0])}")
        return lines, errors

    async def execute(self, sql: str) -> str:
        lines, errors = await self._run(sql)
        if errors:
            raise RejectedError(_plain(errors[0]))
        return "\n".join(lines[1:])

    async def log_in(self, port: int) -> dict[str, str]:
        """With the accounts that the container's environment names, at the pod's address. By user, why it failed."""
        return _logins(await self.container.script(_LOG_IN, str(port), self.container.address))

    async def log_in_as(self, user: str, password: str, *options: str) -> str:
        return _logins(await self.container.script(_LOG_IN_AS, user, *options, stdin=f"{password}\n"))[user]

    async def _run(self, sql: str) -> tuple[list[str], list[str]]:
        """One failed statement does not stop the next."""
        routes = [f"--socket={path}" for path in dict.fromkeys(self.sockets)]
        routes += [f"--host={host}" for host in ("127.0.0.1", self.container.address) if host]
        for port in dict.fromkeys([*self.ports, ""]):
            result = await self.container.script(_QUERY, port, *routes, stdin=f"{_BEGIN}{sql}\n;SELECT '{_END}';")
            if result.code != 2:
                break
        if result.code:
            raise container.failure("ask MySQL", result, "denied")
        self.ports, lines = [port], result.out.split("\n")
        errors = [line for line in lines if _ERROR.match(line)]
        if (lost := next(filter(_LOST.match, errors), None)) or _END not in lines:
            raise UnavailableError(f"cannot ask MySQL: {_plain(lost or 'its answer was cut short')}")
        ours = ("trimtab_begin", _END, "", *errors)
        return [line for line in lines if line not in ours and not line.startswith("mysql: [Warning]")], errors


def text(value: str) -> str:
    """SQL for a string. It goes in hexadecimal, which no SQL mode can misread."""
    return f"_utf8mb4 X'{value.encode().hex()}'"


def _plain(error: str) -> str:
    return re.sub(r" at line \d+", "", error)


def _logins(result: Result) -> dict[str, str]:
    fields = result.out.split("\0")[:-1]
    rows = [fields[at : at + 3] for at in range(0, len(fields), 3)]
    if result.code or not rows or any(code not in ("0", "1") for _, code, _ in rows):
        raise container.failure("try a login", result)
    return {user: "" if code == "0" else _plain(said.strip().rpartition("\n")[2]) for user, code, said in rows}
