"""An image that behaves like the official PostgreSQL one, made from conda-forge's build."""

from collections.abc import Mapping
from pathlib import Path

from trimtab import programs
from trimtab.local import images

IMAGE = "postgres:18"  # a public image too, so manifests that use it run anywhere

_BIN = "/usr/lib/postgresql/18/bin"
_PROGRAMS = ("postgres", "initdb", "psql", "pg_ctl", "pg_isready", "pg_basebackup", "pg_controldata")
_MODULES = ("plpgsql", "dict_snowball", "libpqwalreceiver", "pg_stat_statements", "auto_explain")
_SHARED = ("extension", "timezonesets", "tsearch_data", "zoneinfo")
_GOSU = b"""#!/bin/sh
user=$1; shift
exec start-stop-daemon -S -p /none -c "$user" -x /usr/bin/env -- "$@"
"""
_ENTRYPOINT = b"""#!/bin/sh
set -e
case $1 in -*) set -- postgres "$@" ;; esac
[ "$1" = postgres ] || exec "$@"
if [ "$(id -u)" = 0 ]; then
  mkdir -p "$PGDATA" && chown -R postgres "$PGDATA" /var/run/postgresql && chmod 700 "$PGDATA"
  exec gosu postgres "$0" "$@"
fi
if [ ! -s "$PGDATA/PG_VERSION" ]; then
  for name in POSTGRES_USER POSTGRES_PASSWORD POSTGRES_DB; do
    eval "file=\\${${name}_FILE-}"
    [ -z "$file" ] || export "$name=$(cat "$file")"
  done
  user=${POSTGRES_USER:-postgres}
  database=${POSTGRES_DB:-$user}
  printf '%s\\n' "$POSTGRES_PASSWORD" |
    initdb --no-sync -E UTF8 -U "$user" --pwfile=/dev/stdin -A trust -c 'listen_addresses=*' > /dev/null
  echo "host all all all ${POSTGRES_HOST_AUTH_METHOD:-scram-sha-256}" >> "$PGDATA/pg_hba.conf"
  [ "$database" = postgres ] || echo "CREATE DATABASE \\"$database\\"" | postgres --single -F postgres > /dev/null
fi
exec "$@"
"""
_LAYOUT: dict[str, images.Content] = {
    "/etc/passwd": b"root:x:0:0::/root:/bin/sh\npostgres:x:999:999::/var/lib/postgresql:/bin/sh\n",
    "/etc/group": b"root:x:0:\npostgres:x:999:\n",
    "/var/lib/postgresql": images.Folder(0o1777),
    "/var/run/postgresql": images.Folder(0o1777),
    "/usr/local/bin/docker-entrypoint.sh": _ENTRYPOINT,
    "/usr/local/bin/gosu": _GOSU,
}


def installed(at: str) -> dict[str, images.Content]:
    """The files that an image needs to have PostgreSQL's programs in the folder `at`."""
    prefix = programs.find("postgres").parents[1]
    data = [path for path in sorted((prefix / "share").iterdir()) if path.is_file() or path.name in _SHARED]
    modules = [prefix / "lib" / f"{name}.so" for name in _MODULES]
    files = {str(path): path for path in (*data, *modules)}  # these paths are compiled in
    return {**images.installed([prefix / "bin" / name for name in _PROGRAMS], at), **files}


def build(archive: Path, more: Mapping[str, images.Content] | None = None) -> Path:
    return images.build(
        IMAGE,
        archive,
        files={**_LAYOUT, **installed(_BIN), **(more or {})},
        entrypoint=["docker-entrypoint.sh"],
        command=["postgres"],
        env={"PATH": f"/usr/local/bin:/usr/bin:/bin:{_BIN}", "PGDATA": "/var/lib/postgresql/18/docker"},
        stop_signal="SIGINT",
    )
