"""An image that behaves like the official PostgreSQL one, made from conda-forge's build."""

from pathlib import Path

from trimtab import programs
from trimtab.local import images

IMAGE = "postgres:18"  # a public image too, so manifests that use it run anywhere

USERS = {
    "/etc/passwd": b"root:x:0:0::/root:/bin/sh\npostgres:x:999:999::/tmp:/bin/sh\nother:x:1001:0::/tmp:/bin/sh\n",
    "/etc/group": b"root:x:0:\npostgres:x:999:\n",
}

_PROGRAMS = ("postgres", "initdb", "psql", "pg_isready", "pg_basebackup")
_MODULES = ("plpgsql", "dict_snowball", "libpqwalreceiver")
_SHARED = ("extension", "timezonesets", "tsearch_data", "zoneinfo")
_ENTRYPOINT = b"""#!/bin/sh
set -e
case $1 in -*) set -- postgres "$@" ;; esac
[ "$1" = postgres ] || exec "$@"
if [ "$(id -u)" = 0 ]; then
  mkdir -p "$PGDATA" && chown postgres "$PGDATA" && chmod 700 "$PGDATA"
  exec start-stop-daemon -S -p /none -c postgres -x "$0" -- "$@"
fi
if [ ! -s "$PGDATA/PG_VERSION" ]; then
  if [ -n "${POSTGRES_PASSWORD_FILE-}" ]; then POSTGRES_PASSWORD=$(cat "$POSTGRES_PASSWORD_FILE"); fi
  printf '%s\\n' "$POSTGRES_PASSWORD" | initdb --no-sync -E UTF8 -U "${POSTGRES_USER:-postgres}" --pwfile=/dev/stdin \\
    --auth-local=trust --auth-host=scram-sha-256 > /dev/null
  echo 'host all all all scram-sha-256' >> "$PGDATA/pg_hba.conf"
fi
exec "$@"
"""


def parts(prefix: Path) -> tuple[list[Path], dict[str, bytes | Path]]:
    """The programs and the files of an installation, as an image needs them."""
    data = [path for path in (prefix / "share").iterdir() if path.is_file() or path.name in _SHARED]
    modules = [prefix / "lib" / f"{name}.so" for name in _MODULES]
    files: dict[str, bytes | Path] = {str(path): path for path in (*data, *modules)}  # these paths are compiled in
    return [prefix / "bin" / name for name in _PROGRAMS], files | USERS


def build(archive: Path) -> Path:
    executables, files = parts(programs.find("postgres").parents[1])
    return images.build(
        IMAGE,
        archive,
        programs=executables,
        files=files | {"/bin/docker-entrypoint.sh": _ENTRYPOINT},
        entrypoint=["docker-entrypoint.sh"],
        command=["postgres"],
        env={"PGDATA": "/var/lib/postgresql/18/docker"},
        stop_signal="SIGINT",
    )
