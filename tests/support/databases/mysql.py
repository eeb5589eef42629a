"""MySQL in its official image."""

from tests.support.databases import manifests, system
from trimtab import programs
from trimtab.local import images

IMAGE = "mysql:9"
LTS_IMAGE = "mysql:8.4"
SMALL = """\
mysqlx = 0
innodb_buffer_pool_size = 32M
innodb_log_buffer_size = 4M
innodb_redo_log_capacity = 8M
performance_schema_digests_size = 100
performance_schema_events_statements_history_long_size = 100
"""
FILES = {"my.cnf": f"[mysqld]\nmax_connections = 50\ngtid_mode = ON\nenforce_gtid_consistency = ON\n{SMALL}"}

_LTS = "mysql-server==8.4.2"
_PLUGINS = ("component_reference_cache", "semisync_source", "semisync_replica")
_MY_CNF = b"""\
[mysqld]
host-cache-size=0
skip-name-resolve
datadir=/var/lib/mysql
socket=/var/run/mysqld/mysqld.sock
secure-file-priv=/var/lib/mysql-files
user=mysql
pid-file=/var/run/mysqld/mysqld.pid
[client]
socket=/var/run/mysqld/mysqld.sock

!includedir /etc/mysql/conf.d/
"""
_ENTRYPOINT = b"""#!/bin/bash
set -e
case $1 in -*) set -- mysqld "$@" ;; esac
[ "$1" = mysqld ] || exec "$@"
settings=$("$@" --verbose --help --log-bin-index=/tmp/unused)
setting() { sed -n "s|^$1  *\\(/.*\\)|\\1|p" <<< "$settings"; }
data=$(setting datadir)
if [ "$(id -u)" = 0 ]; then
  for folder in "$data" $(setting secure-file-priv) \\
    $(for name in socket pid-file general-log-file slow-query-log-file; do setting $name; done | xargs dirname); do
    mkdir -p "$folder" && chown -R mysql "$folder"
  done
  exec gosu mysql "$0" "$@"
fi
for name in MYSQL_{ROOT_PASSWORD,USER,PASSWORD,DATABASE}; do
  if file=$(printenv ${name}_FILE); then export "$name=$(cat "$file")"; fi
done
if [ ! -d "$data/mysql" ]; then
  cat > /tmp/first.sql <<END
SET sql_log_bin = 0;
ALTER USER root@localhost IDENTIFIED BY "$MYSQL_ROOT_PASSWORD";
CREATE USER root@'%' IDENTIFIED BY "$MYSQL_ROOT_PASSWORD";
GRANT ALL ON *.* TO root@'%' WITH GRANT OPTION;
${MYSQL_DATABASE:+CREATE DATABASE $MYSQL_DATABASE;}
END
  [ -z "$MYSQL_USER" ] || [ -z "$MYSQL_PASSWORD" ] || cat >> /tmp/first.sql <<END
CREATE USER $MYSQL_USER IDENTIFIED BY "$MYSQL_PASSWORD";
${MYSQL_DATABASE:+GRANT ALL ON $MYSQL_DATABASE.* TO $MYSQL_USER;}
END
  "$@" --initialize-insecure --default-time-zone=SYSTEM --init-file=/tmp/first.sql
  rm /tmp/first.sql
  if compgen -G '/docker-entrypoint-initdb.d/*.sh' > /dev/null; then
    "$@" --daemonize --skip-networking --default-time-zone=SYSTEM
    for script in /docker-entrypoint-initdb.d/*.sh; do . "$script"; done
    MYSQL_PWD=$MYSQL_ROOT_PASSWORD mysqladmin -uroot shutdown
  fi
fi
exec "$@"
"""
_START = 'exec docker-entrypoint.sh mysqld --server-id="$((${HOSTNAME##*-} + 1))"'
_FOLLOW = """\
[ "$HOSTNAME" = "$PRIMARY_POD" ] || MYSQL_PWD=$MYSQL_ROOT_PASSWORD mysql -uroot <<END
CHANGE REPLICATION SOURCE TO SOURCE_HOST = 'primary', SOURCE_USER = 'root', SOURCE_PASSWORD = "$MYSQL_ROOT_PASSWORD",
  SOURCE_AUTO_POSITION = 1, GET_SOURCE_PUBLIC_KEY = 1, SOURCE_CONNECT_RETRY = 2, SOURCE_RETRY_COUNT = 1000;
END
"""
# Over TCP, since the entrypoint's temporary server answers on the socket.
_PING = ("mysqladmin", "ping", "-h", "127.0.0.1")


def installed(base, server_folder, image_name=IMAGE):
    """The files that an image needs to have MySQL under the folder `base`."""
    server = programs.find("mysqld") if image_name == IMAGE else programs.conda_prefix(_LTS) / "bin/mysqld"
    prefix, client = server.parents[1], programs.find("mysql")
    return {
        **images.installed([client, client.with_name("mysqladmin")], f"{base}/bin"),
        **images.installed([server], f"{base}/{server_folder}"),
        **{f"{base}/lib/plugin/{name}.so": prefix / f"lib/plugin/{name}.so" for name in _PLUGINS},
        **{f"{base}/share/mysql/{name}": prefix / "share/mysql" / name for name in ("english", "charsets")},
    }


def image(archive, name=IMAGE):
    files = {
        **system.oracle_linux(),
        **system.GOSU,
        **system.account("mysql", "/var/lib/mysql"),
        **installed("/usr", "sbin", name),
        **dict.fromkeys(("/var/lib/mysql", "/var/run/mysqld"), images.Folder(0o1777)),
        **dict.fromkeys(("/var/lib/mysql-files", "/etc/mysql/conf.d"), images.Folder()),
        "/etc/my.cnf": _MY_CNF,
        "/usr/local/bin/docker-entrypoint.sh": _ENTRYPOINT,
    }
    return images.build(
        name, archive, files=files, entrypoint=["docker-entrypoint.sh"], command=["mysqld"], env={"PATH": system.PATH}
    )


def official_mysql(replicas, image_name=IMAGE, **env):
    env = {"MYSQL_ROOT_PASSWORD": manifests.PASSWORD} | env
    return manifests.unreplicated(
        replicas, "/etc/mysql/conf.d", "/var/lib/mysql", " ".join(_PING), image=image_name, env=env
    )


def replicated(files=FILES, replicas=2, *, primary=0):
    """One StatefulSet of `replicas` pods, all but one of them replicas. The files must turn GTIDs on."""
    pod = f"app-{primary}"
    container = {
        "name": "db",
        "image": IMAGE,
        "command": ["sh", "-ec", _START],
        "env": {"MYSQL_ROOT_PASSWORD": manifests.FROM_SECRET, "PRIMARY_POD": pod},
        "readinessProbe": manifests.default_probe(*_PING),
        "volumeMounts": [
            manifests.mount("conf", "/etc/mysql/conf.d"),
            manifests.mount("data", "/var/lib/mysql"),
            manifests.mount("first-start", "/docker-entrypoint-initdb.d"),
        ],
    }
    volumes = [manifests.files_volume("conf"), manifests.files_volume("first-start")]
    return [
        manifests.secret(),
        manifests.config_map("conf", files),
        manifests.config_map("first-start", {"follow.sh": _FOLLOW}),
        manifests.primary(pod, 3306),
        manifests.headless("app", 3306, publishNotReadyAddresses=True),
        manifests.stateful_set("app", replicas, container, volumes),
    ]
