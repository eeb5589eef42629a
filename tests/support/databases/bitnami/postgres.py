"""PostgreSQL as Bitnami's chart runs it: on copies of the mounted files, which the start script edits."""

import subprocess
import tempfile
from pathlib import Path

from tests.support.databases import manifests
from tests.support.databases.bitnami import common
from trimtab import programs
from trimtab.local import postgres

IMAGE = "bitnami/postgresql:18"
EXTENDED = {"override.conf": "shared_buffers = 16MB\nwork_mem = 4MB\n"}

_HOME = "/opt/bitnami/postgresql"
_START = b"""#!/bin/bash
set -e
home=/opt/bitnami/postgresql mounted=/bitnami/postgresql/conf
conf=$home/conf/postgresql.conf hba=$home/conf/pg_hba.conf
put() {
  local text
  if grep -q "^#* *$1 *=" $conf; then text=$(sed "s|^#* *$1 *=.*|$1 = '$2'|" $conf)
  else text=$(cat $conf; echo "$1 = '$2'"); fi
  echo "$text" > $conf
}

mkdir -p $home/conf/conf.d
[ -e $conf ] || { cat $home/share/postgresql.conf.sample; echo "include_dir = 'conf.d'"; } > $conf
[ ! -d $mounted ] || cp -fr $mounted/. $home/conf
put port "$POSTGRESQL_PORT_NUMBER"
if [ ! -f $mounted/postgresql.conf ]; then
  for pair in 'listen_addresses *' 'wal_level replica' 'max_wal_size 400MB' 'max_wal_senders 16' 'fsync on' \\
    'wal_keep_size 128MB' 'hot_standby on' "client_min_messages $POSTGRESQL_CLIENT_MIN_MESSAGES" \\
    "shared_preload_libraries $POSTGRESQL_SHARED_PRELOAD_LIBRARIES"; do
    put "${pair% *}" "${pair#* }"
  done
fi
if [ ! -f $mounted/pg_hba.conf ]; then
  printf '%s md5\\n' 'host all all 0.0.0.0/0' 'host all all ::/0' 'local all all' > $hba
  [ "$POSTGRES_REPLICATION_MODE" != master ] || echo 'host replication all 0.0.0.0/0 md5' >> $hba
fi

if [ "$POSTGRES_REPLICATION_MODE" = slave ]; then
  source="host=$POSTGRES_MASTER_HOST port=$POSTGRES_MASTER_PORT_NUMBER user=$POSTGRES_REPLICATION_USER"
  source+=" password=$(cat "$POSTGRES_REPLICATION_PASSWORD_FILE")"
  [ -e "$PGDATA/PG_VERSION" ] || until pg_basebackup -d "$source" -N -c fast -D "$PGDATA"; do sleep 1; done
  put primary_conninfo "$source application_name=$POSTGRES_CLUSTER_APP_NAME"
  touch "$PGDATA/standby.signal"
elif [ ! -e "$PGDATA/PG_VERSION" ]; then
  cp -r $home/share/empty-cluster "$PGDATA" && chmod -R go= "$PGDATA"
  pg_ctl start -s -o '-F -h "" -p 1'
  password() { sed "s/'/''/g" "$1"; }
  psql -Xq -v ON_ERROR_STOP=1 -p 1 -U postgres <<END
ALTER ROLE postgres PASSWORD '$(password "$POSTGRES_POSTGRES_PASSWORD_FILE")';
CREATE ROLE $POSTGRES_USER LOGIN CREATEDB PASSWORD '$(password "$POSTGRES_PASSWORD_FILE")';
CREATE DATABASE $POSTGRES_DATABASE OWNER $POSTGRES_USER;
END
  [ -z "$POSTGRES_REPLICATION_USER" ] || psql -Xq -p 1 -U postgres -c \\
    "CREATE ROLE $POSTGRES_REPLICATION_USER LOGIN REPLICATION PASSWORD '$(cat "$POSTGRES_REPLICATION_PASSWORD_FILE")'"
  pg_ctl stop -s
fi
rm -f "$PGDATA"/{postgresql.conf,pg_hba.conf,postmaster.pid}
exec $home/bin/postgres -D "$PGDATA" --config-file=$conf --external_pid_file=$home/tmp/postgresql.pid --hba_file=$hba
"""


def image(archive):
    initdb = programs.find("postgres").with_name("initdb")
    with tempfile.TemporaryDirectory() as folder:
        # initdb wants a user with a name, which the real image feigns with a library. So it runs here, and not as root.
        plain = ["unshare", "--user", "--map-user=65534", "--map-group=65534"]
        options = ["--no-sync", "--no-locale", "-E", "UTF8", "-U", "postgres", "-A", "trust"]
        subprocess.run([*plain, initdb, *options, folder], check=True, stdout=subprocess.DEVNULL)
        files = postgres.installed(f"{_HOME}/bin") | {
            f"{_HOME}/share/empty-cluster": Path(folder),
            f"{_HOME}/share/postgresql.conf.sample": initdb.parents[1] / "share/postgresql.conf.sample",
        }
        return common.image(IMAGE, archive, "postgresql", files, _START)


def _servers(name, replicas, role, port, env, config_maps):
    """`config_maps` has the name of the ConfigMap for each volume."""
    folders = {"conf": "/bitnami/postgresql/conf", "extended": "/bitnami/postgresql/conf/conf.d/"}
    ready = ["/bin/sh", "-c", f"exec pg_isready -U app -d dbname=shop -h 127.0.0.1 -p {port}"]
    container = {
        "name": "postgresql",
        "image": IMAGE,
        "env": {
            "POSTGRESQL_PORT_NUMBER": str(port),
            "POSTGRESQL_VOLUME_DIR": "/bitnami/postgresql",
            "PGDATA": "/bitnami/postgresql/data",
            "POSTGRES_USER": "app",
            "POSTGRES_PASSWORD_FILE": f"{_HOME}/secrets/password",
            "POSTGRES_POSTGRES_PASSWORD_FILE": f"{_HOME}/secrets/postgres-password",
            "POSTGRESQL_ENABLE_TLS": "no",
            **{f"POSTGRESQL_LOG_{what}": "false" for what in ("HOSTNAME", "CONNECTIONS", "DISCONNECTIONS")},
            "POSTGRESQL_PGAUDIT_LOG_CATALOG": "off",
            "POSTGRESQL_CLIENT_MIN_MESSAGES": "error",
            "POSTGRESQL_SHARED_PRELOAD_LIBRARIES": "pg_stat_statements",  # for pgaudit, which this build lacks
            **env,
        },
        "ports": [{"name": "tcp-postgresql", "containerPort": port}],
        "readinessProbe": common.probe(ready, 10, 5, 6, delay=5),
        "livenessProbe": common.probe(ready, 10, 5, 6, delay=30),
        "volumeMounts": [
            manifests.mount("data", "/bitnami/postgresql"),
            manifests.mount("dshm", "/dev/shm"),
            *(manifests.mount(volume, folders[volume]) for volume in config_maps),
        ],
    }
    volumes = [manifests.files_volume(*pair) for pair in config_maps.items()]
    volumes.append({"name": "dshm", "emptyDir": {"medium": "Memory"}})
    return common.stateful_set(name, replicas, role, container, volumes, ["conf", "tmp"])


def chart(extended=EXTENDED, replicas=0, *, files=None, port=5432):
    """`extended` goes to conf.d, for both roles. `files`, postgresql.conf or pg_hba.conf, reach only the primary."""
    replication = {
        "POSTGRES_REPLICATION_MODE": "master",
        "POSTGRES_REPLICATION_USER": "repl_user",
        "POSTGRES_REPLICATION_PASSWORD_FILE": f"{_HOME}/secrets/replication-password",
        "POSTGRES_CLUSTER_APP_NAME": "my_application",
    }
    given = {name: data for name, data in {"conf": files, "extended": extended}.items() if data}
    env = {"POSTGRES_DATABASE": "shop", "POSTGRESQL_ENABLE_LDAP": "no"} | (replication if replicas else {})
    passwords = {"postgres-password": manifests.PASSWORD, "replication-password": "for-standbys"}
    found = [
        manifests.secret(password="the-apps-own", **passwords),
        *(manifests.config_map(name, data) for name, data in given.items()),
        manifests.primary("app-0", 5432, port),
        _servers("app", 1, "primary", port, env, {name: name for name in given}),
    ]
    if not replicas:
        return found
    env = replication | {
        "POSTGRES_REPLICATION_MODE": "slave",
        "POSTGRES_MASTER_HOST": "primary",
        "POSTGRES_MASTER_PORT_NUMBER": "5432",
    }
    return [
        *found,
        manifests.config_map("read-extended", extended or {}),
        _servers("read", replicas, "read", port, env, {"extended": "read-extended"}),
    ]
