"""PostgreSQL, through psql."""

import asyncio
import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from trimtab.kube.objects import Object
from trimtab.reconfigure import values as spelling
from trimtab.reconfigure.engines.base import SECRET_FUNCTION, WITH_TEMPORARY_FILE, Engine, Fact, RejectedError, Survey

# A standby does not start with any of these below its primary's.
STANDBY_LIMITS = frozenset(
    {"max_connections", "max_locks_per_transaction", "max_prepared_transactions"}
    | {"max_wal_senders", "max_worker_processes"}
)

# In Bitnami's image, POSTGRES_USER is no superuser, and postgres has a password of its own.
_PSQL = (
    SECRET_FUNCTION
    + """
sql=$(cat) GIVEN_PASSWORD=${PGPASSWORD-}
user=postgres PGPASSWORD=$(secret POSTGRESQL_POSTGRES_PASSWORD POSTGRES_POSTGRES_PASSWORD)
if [ -z "$PGPASSWORD" ]; then
  user=$(secret POSTGRES_USER POSTGRESQL_USERNAME POSTGRESQL_USER)
  PGPASSWORD=$(secret POSTGRES_PASSWORD POSTGRESQL_PASSWORD GIVEN_PASSWORD)
fi
export PGPASSWORD PGCONNECT_TIMEOUT=5 PGCLIENTENCODING=UTF8 PGPORT="${1:-${POSTGRESQL_PORT_NUMBER:-${PGPORT:-5432}}}"
for host in "" 127.0.0.1; do
  printf '%s\\n' "$sql" | psql -XAtqw -v ON_ERROR_STOP=1 ${host:+-h "$host"} -U "${user:-postgres}" -d postgres
  code=$?
  [ $code = 2 ] || break
done
exit $code
"""
)
_CHECK = WITH_TEMPORARY_FILE + 'postgres -C port -D /dev/shm --config-file="$file"'
_STATE = """
SELECT json_build_object(
  'standby', pg_is_in_recovery(),
  'file', current_setting('config_file'),
  'settings', (SELECT json_object_agg(lower(name), s) FROM pg_settings s WHERE lower(name) = ANY ({names})),
  'entries', (SELECT json_agg(e ORDER BY seqno) FROM pg_file_settings e));
"""
_LOAD_TIME = "SELECT pg_sleep(0.03); SELECT pg_conf_load_time();"
_TYPES = {"bool": "boolean", "integer": "integer", "real": "number"}


def rule(setting: Object) -> Object:
    """From a row of pg_settings. It has no `enum`, since the server takes more choices than it lists."""
    found: Object = {"type": _TYPES.get(setting["vartype"], "string")}
    if setting["min_val"] is not None:
        read = int if setting["vartype"] == "integer" else float
        found |= {"minimum": read(setting["min_val"]), "maximum": read(setting["max_val"])}
    return found | ({spelling.UNIT: setting["unit"]} if setting["unit"] else {})


def is_dynamic(setting: Object) -> bool:
    """A reload reports TLS settings as applied even if they do not load, so only a restart can try those."""
    return setting["context"] not in ("postmaster", "internal") and not setting["name"].startswith("ssl")


def _value(setting: Object) -> str:
    """Our session has a timeout of its own, and no TCP connection."""
    is_ours = setting["source"] == "session" or setting["name"].startswith("tcp_")
    return str(setting["reset_val" if is_ours else "setting"])


class Postgresql(Engine):
    title = "PostgreSQL"
    format = "postgresql"
    rereads_file = True
    files = r"(?!pg_hba|pg_ident).*\.conf"

    async def survey(self, names: Sequence[str], path: str) -> Survey:
        state = await self._state(names)
        facts = {}
        for name in names:
            entries = _entries(state, name)
            shadow = ""
            if any(entry["sourcefile"].endswith("/postgresql.auto.conf") for entry in entries):
                shadow = f"postgresql.auto.conf sets it too, and wins. Run ALTER SYSTEM RESET {name}"
            if setting := state["settings"].get(name):
                if setting["source"] == "command line":
                    shadow = "the server's command line sets it too, and wins. Remove that argument"
                facts[name] = Fact(_value(setting), is_dynamic(setting), rule(setting), shadow)
            elif "." in name:  # of an extension that is not loaded; the server keeps it for later
                facts[name] = Fact(entries[-1]["setting"] if entries else None, True, {}, shadow)
        return Survey(facts, await self._reads(path, state), state["standby"])

    async def check(self, text: str) -> None:
        result = await self._script(_CHECK, stdin=text)
        if "contains errors" in result.err:
            said = re.findall(r"(?:LOG|DETAIL|HINT): ++(?!skipping)(.*?)(?: in file \".*)?$", result.err, re.MULTILINE)
            raise RejectedError(". ".join(line.rstrip(".") for line in said))

    async def reload(self, values: Mapping[str, str]) -> None:
        # The server is only signalled, so wait until it has read the file.
        times = (await self.query(f"SELECT pg_conf_load_time(); SELECT pg_reload_conf(); {_LOAD_TIME}")).splitlines()
        latest = times[-1]
        for _ in range(50):
            if latest != times[0]:
                return
            await asyncio.sleep(0.1)
            latest = (await self.query(_LOAD_TIME)).splitlines()[-1]
        errors = [f"{e['sourcefile']}: {e['error']}" for e in (await self._state([]))["entries"] if e["error"]]
        raise RejectedError(errors[0] if errors else "the server did not reload its configuration")

    async def differing(self, values: Mapping[str, str]) -> dict[str, str]:
        state = await self._state(list(values))
        live = {name: self._other_value(state, name, wanted) for name, wanted in values.items()}
        return {name: value for name, value in live.items() if value is not None}

    async def wal_position(self) -> str:
        return await self.query("SELECT CASE WHEN pg_is_in_recovery() THEN '0/0' ELSE pg_current_wal_flush_lsn() END;")

    async def has_replayed(self, position: str) -> bool:
        """True for a server that is no standby."""
        if not re.fullmatch(r"[0-9A-F]+/[0-9A-F]+", position):
            return False
        return await self.query(f"SELECT NOT pg_is_in_recovery() OR pg_last_wal_replay_lsn() >= '{position}';") == "t"

    async def query(self, sql: str) -> str:
        for port in self._hinted("port"):
            result = await self._script(_PSQL, port, stdin=f"SET statement_timeout = 0;\n{sql}")
            if result.code == 0:
                return result.out.strip()
            if result.code != 2:  # anything but a failure to connect
                break
        raise self._unavailable(result, "FATAL")

    def _other_value(self, state: Object, name: str, wanted: str) -> str | None:
        setting, entry = state["settings"].get(name), (_entries(state, name) or [{}])[-1]
        shown = _value(setting) if setting else str(entry.get("setting", ""))
        if setting and spelling.same(wanted, shown, rule(setting), self.format):
            return None
        # The server respells strings and choices, works out what -1 and 0 stand for, and lets a role's own
        # settings win in our session. Then its word that it has applied this very line must do.
        is_plain = setting and setting["vartype"] in _TYPES and setting["source"] in ("configuration file", "default")
        if entry.get("applied") and entry["setting"] == wanted and (not is_plain or wanted in ("-1", "0")):
            return None
        return spelling.with_unit(shown, rule(setting)) if setting else shown

    async def _state(self, names: Sequence[str]) -> Object:
        listed = ", ".join(f"convert_from(decode('{name.encode().hex()}', 'hex'), 'UTF8')" for name in names)
        state: Any = msgspec.json.decode(await self.query(_STATE.format(names=f"ARRAY[{listed}]::text[]")))
        return {**state, "settings": state["settings"] or {}, "entries": state["entries"] or []}

    async def _reads(self, path: str, state: Object) -> bool:
        if path == state["file"] or any(entry["sourcefile"] == path for entry in state["entries"]):
            return True
        # It may be linked to, or be included and still have no settings.
        script = '[ "$1" -ef "$2" ] || grep -E "^[[:space:]]*include" "$2" | grep -qF -e "\'$1\'" -e "\'$3\'"'
        return (await self._script(script, path, state["file"], posixpath.dirname(path), stdin="")).code == 0


def _entries(state: Object, name: str) -> list[Object]:
    return [entry for entry in state["entries"] if (entry["name"] or "").lower() == name]
