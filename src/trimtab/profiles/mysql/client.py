"""Talking to MySQL through the mysql client."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from trimtab.kube.pods import Result
from trimtab.profiles import container
from trimtab.profiles.container import PORT_FUNCTION, PROGRAM_FUNCTION, SECRET_FUNCTION, Container
from trimtab.profiles.errors import RejectedError, UnavailableError
from trimtab.profiles.mysql.dialect import Dialect

# Bitnami's secondaries know only their primary's root account, which they get by replication.
_ACCOUNT = (
    SECRET_FUNCTION
    + PORT_FUNCTION
    + PROGRAM_FUNCTION
    + """
client=$(first_program $1) prefixes=$2; shift 2
named() { for ending; do for prefix in $prefixes; do echo "${prefix}_$ending"; done; done; }
GIVEN_PASSWORD=${MYSQL_PWD-} USUAL_USER=root
user=$(secret $(named ROOT_USER MASTER_ROOT_USER) USUAL_USER)
password=$(secret $(named ROOT_PASSWORD MASTER_ROOT_PASSWORD) GIVEN_PASSWORD)
port=$(first_number "$1" $(number_in $(named PORT_NUMBER PORT TCP_PORT)) 3306)
"""
)
# The route comes last, since MariaDB's client takes a later port for a request to use TCP.
_QUERY = (
    _ACCOUNT
    + """
sql=$(cat); shift
for route in --protocol=SOCKET "$@"; do
  said=$(printf '%s\\n' "$sql" | MYSQL_PWD=$password "$client" -Brfn --skip-reconnect --connect-timeout=5 \\
    --default-character-set=utf8mb4 -u "$user" --port="$port" "$route" 2>&1)
  case $said in *trimtab_begin*) printf '%s\\n' "$said"; exit 0 ;; esac
  printf '%s\\n' "$said" >&2
done
exit 2
"""
)
_TRY = """
try() {
  name=$1 secret=$2; shift 2
  said=$(MYSQL_PWD=$secret "$client" --no-defaults -NB --connect-timeout=5 --protocol=TCP -u "$name" "$@" \\
    -e 'DO 1' 2>&1)
  printf '%s\\000%s\\000%s\\000' "$name" $? "$said"
}
"""
_LOG_IN = (
    _ACCOUNT
    + _TRY
    + """
try "$user" "$password" --host="$2" --port="$port" "$3"
own=$(secret $(named USER))
[ -z "$own" ] || try "$own" "$(secret $(named PASSWORD))" --host="$2" --port="$port" "$3"
"""
)
_LOG_IN_AS = _ACCOUNT + _TRY + 'user=$1; shift; try "$user" "$(cat)" "$@"'
# The session takes the server's defaults, and these would get in our way.
_BEGIN = (
    "SET {}, sql_select_limit = 1000000, sql_big_selects = 1, sql_mode = '', "
    "group_concat_max_len = 1000000; SELECT 'trimtab_begin';\n"
)
_END = "trimtab_end"
_ERROR = re.compile(r"ERROR (\d+)")
_WARNING = re.compile(r"\S*mysql: \[Warning\]|WARNING: option --ssl")
_LOST = re.compile(r"ERROR (2\d{3}|1053|1317|4031)\b")  # the client's own errors, a shutdown, a kill, a timeout


@dataclass(slots=True)
class Client:
    container: Container
    dialect: Dialect
    ports: Sequence[str]  # to try, before what the environment says
    sockets: Sequence[str] = ()

    async def rows(self, sql: str, expected: Collection[int] = ()) -> tuple[list[str], list[str]]:
        """The lines, with their headings, and the errors that have an expected number. Any other is no answer."""
        lines, errors = await self._run(sql)
        if other := [error for error in errors if int(error.split()[1].rstrip(":")) not in expected]:
            raise UnavailableError(f"cannot ask {self.dialect.title}: {_plain(other[0])}")
        return lines, errors

    async def execute(self, sql: str) -> str:
        lines, errors = await self._run(sql)
        if errors:
            raise RejectedError(_plain(errors[0]))
        return "\n".join(lines[1:])

    async def log_in(self, port: int) -> dict[str, str]:
        """With the accounts that the container's environment names, at the pod's address. By user, why it failed."""
        return _logins(await self._script(_LOG_IN, str(port), self.container.address, self.dialect.login_option))

    async def log_in_as(self, user: str, password: str, *options: str) -> str:
        return _logins(
            await self._script(_LOG_IN_AS, user, self.dialect.login_option, *options, stdin=f"{password}\n")
        )[user]

    async def _script(self, script: str, *arguments: str, stdin: str = "") -> Result:
        names = " ".join(self.dialect.clients), " ".join(self.dialect.prefixes)
        return await self.container.script(script, *names, *arguments, stdin=stdin)

    async def _run(self, sql: str) -> tuple[list[str], list[str]]:
        """One failed statement does not stop the next."""
        routes = [f"--socket={path}" for path in dict.fromkeys(self.sockets)]
        routes += [f"--host={host}" for host in ("127.0.0.1", self.container.address) if host]
        begin = _BEGIN.format(self.dialect.no_limits)
        for port in dict.fromkeys([*self.ports, ""]):
            result = await self._script(_QUERY, port, *routes, stdin=f"{begin}{sql}\n;SELECT '{_END}';")
            if result.code != 2:
                break
        if result.code:
            raise container.failure(f"ask {self.dialect.title}", result, "denied")
        self.ports, lines = [port], result.out.split("\n")
        errors = [line for line in lines if _ERROR.match(line)]
        if (lost := next(filter(_LOST.match, errors), None)) or _END not in lines:
            raise UnavailableError(f"cannot ask {self.dialect.title}: {_plain(lost or 'its answer was cut short')}")
        ours = ("trimtab_begin", _END, "", *errors)
        return [line for line in lines if line not in ours and not _WARNING.match(line)], errors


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
