"""Talking to PostgreSQL through psql."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from trimtab.kube.pods import Result
from trimtab.profiles import container
from trimtab.profiles.container import PORT_FUNCTION, SECRET_FUNCTION, Container

# In Bitnami's image, POSTGRES_USER is no superuser, and postgres has a password of its own.
_ACCOUNTS = (
    SECRET_FUNCTION
    + PORT_FUNCTION
    + """
GIVEN_PASSWORD=${PGPASSWORD-}
own_user=$(secret POSTGRES_USER POSTGRESQL_USERNAME POSTGRESQL_USER) own_user=${own_user:-postgres}
own_password=$(secret POSTGRES_PASSWORD POSTGRESQL_PASSWORD GIVEN_PASSWORD)
own_database=$(secret POSTGRES_DB POSTGRES_DATABASE POSTGRESQL_DATABASE)
user=postgres password=$(secret POSTGRESQL_POSTGRES_PASSWORD POSTGRES_POSTGRES_PASSWORD)
[ -n "$password" ] || user=$own_user password=$own_password
export PGAPPNAME=trimtab PGCONNECT_TIMEOUT=5
export PGPORT="$(first_number "$1" "${POSTGRESQL_PORT_NUMBER-}" "${PGPORT-}" 5432)"
"""
)
_QUERY = (
    _ACCOUNTS
    + """
sql=$(cat); shift
for host in "" "$@"; do
  printf '%s\\n' "$sql" | PGPASSWORD=$password PGCLIENTENCODING=UTF8 \\
    psql -XAtqw -v ON_ERROR_STOP=1 ${host:+-h "$host"} -U "$user" -d postgres
  code=$?
  [ $code = 2 ] || break
done
exit $code
"""
)
_LOG_IN = (
    _ACCOUNTS
    + """
try() {
  said=$(PGPASSWORD=$2 PGDATABASE=$3 psql -XAtqw -h "$host" -U "$1" -c '' 2>&1)
  printf '%s\\000%s\\000%s\\000%s\\000' "$1" "$3" $? "$said"
}
host=$2
try "$own_user" "$own_password" "${own_database:-postgres}"
[ "$user" = "$own_user" ] || try "$user" "$password" postgres
"""
)
_NO_CONNECTION = 2
# On a busy node, a short timeout can cancel the statement that lifts it. PGOPTIONS would hide the configured value.
_NO_TIMEOUT = "\\set ON_ERROR_STOP 0\n" + "SET statement_timeout = 0;\n" * 3 + "\\set ON_ERROR_STOP 1\n"


@dataclass(frozen=True, slots=True)
class Login:
    user: str
    database: str
    failure: str

    @property
    def label(self) -> str:
        return f"let {self.user} log in to {self.database} over the network"


@dataclass(slots=True)
class Client:
    container: Container
    ports: Sequence[str]  # to try, before what the environment says
    folders: Sequence[str]  # that may have its socket

    async def query(self, sql: str) -> str:
        result = await self._run(sql)
        if result.code:
            raise container.failure("ask PostgreSQL", result, "FATAL")
        return result.out.strip()

    async def json(self, sql: str) -> Any:
        return msgspec.json.decode(await self.query(sql))

    async def as_standby(self, conninfo: str, command: str) -> Result:
        """Run a replication command on the primary, connecting as the standby does."""
        joint = ("&" if "?" in conninfo else "?") if conninfo.startswith(("postgres://", "postgresql://")) else " "
        escaped = "".join(f"\\x{byte:02x}" for byte in f"{conninfo}{joint}replication=true".encode())
        # Our password would win over the standby's password file.
        return await self._run(f"\\setenv PGPASSWORD\n\\connect -reuse-previous=off '{escaped}'\n{command};", once=True)

    async def log_in(self, port: int) -> list[Login]:
        """With the accounts that the container's environment names, at the pod's address."""
        result = await self.container.script(_LOG_IN, str(port), self.container.address)
        fields = result.out.split("\0")[:-1]
        rows = [fields[at : at + 4] for at in range(0, len(fields), 4)]
        if result.code or not rows or any(code not in ("0", str(_NO_CONNECTION)) for _, _, code, _ in rows):
            raise container.failure("try a login", result)
        return [Login(user, database, reason(said) if code != "0" else "") for user, database, code, said in rows]

    async def _run(self, sql: str, *, once: bool = False) -> Result:
        hosts = dict.fromkeys(filter(None, [*self.folders, "127.0.0.1", self.container.address]))
        for port in dict.fromkeys([*self.ports, ""]):
            result = await self.container.script(_QUERY, port, *hosts, stdin=_NO_TIMEOUT + sql)
            if result.code != _NO_CONNECTION or once:
                self.ports = [port]
                break
        return result


def literal(text: str) -> str:
    """In hexadecimal, which no setting can misread."""
    return f"convert_from(decode('{text.encode(errors='replace').hex()}', 'hex'), 'UTF8')"


def array(texts: Iterable[str]) -> str:
    return f"ARRAY[{', '.join(map(literal, texts))}]::text[]"


def reason(said: str) -> str:
    lines = [line.strip() for line in said.splitlines() if line.strip()] or ["no answer"]
    return next((line for line in lines if "FATAL" in line), lines[0]).rpartition("failed: ")[2]
