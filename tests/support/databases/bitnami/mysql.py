"""MySQL as Bitnami's chart runs it: one file, mounted by subPath, under flags that no manifest shows."""

from tests.support.databases import manifests, mysql
from tests.support.databases.bitnami import common
from trimtab.local import images

IMAGE = "bitnami/mysql:9"

_HOME = "/opt/bitnami/mysql"
_SOCKET = f"port=3306\nsocket={_HOME}/tmp/mysql.sock"
FILES = {
    "my.cnf": f"""\
[mysqld]
authentication_policy='* ,,'
skip-name-resolve
explicit_defaults_for_timestamp
basedir={_HOME}
plugin_dir={_HOME}/lib/plugin
datadir=/bitnami/mysql/data
tmpdir={_HOME}/tmp
pid-file={_HOME}/tmp/mysqld.pid
log-error={_HOME}/logs/mysqld.log
bind-address=*
{_SOCKET}
character-set-server=utf8mb3
max_allowed_packet=16M
{mysql.SMALL}
[client]
{_SOCKET}
default-character-set=utf8mb3

[manager]
{_SOCKET}
"""
}

# A secondary has no account of its own: root reaches it in the primary's binary log.
_START = b"""#!/bin/bash
set -e
home=/opt/bitnami/mysql data=/bitnami/mysql/data
server=($home/bin/mysqld --defaults-file=$home/conf/my.cnf --basedir=$home --datadir=$data
  --socket=$home/tmp/mysql.sock --pid-file=$home/tmp/mysqld.pid)
[ -z "$MYSQL_REPLICATION_MODE" ] || server+=(--server-id=$((RANDOM + 1)) --log-bin=mysql-bin --sync-binlog=1)
case $MYSQL_REPLICATION_MODE in
  master) server+=(--innodb_flush_log_at_trx_commit=1) ;;
  slave) server+=(--relay-log=mysql-relay-bin --log-replica-updates=1 --read-only=1) ;;
esac
ln -sf /proc/1/fd/1 $home/logs/mysqld.log

accounts() {
  if [ "$MYSQL_REPLICATION_MODE" = slave ]; then
    echo "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '$MYSQL_MASTER_HOST', SOURCE_PORT = $MYSQL_MASTER_PORT_NUMBER,
      SOURCE_USER = '$MYSQL_REPLICATION_USER', SOURCE_PASSWORD = '$(cat "$MYSQL_REPLICATION_PASSWORD_FILE")',
      SOURCE_CONNECT_RETRY = 10, GET_SOURCE_PUBLIC_KEY = 1;"
    return
  fi
  echo "RESET BINARY LOGS AND GTIDS; CREATE DATABASE $MYSQL_DATABASE;
    CREATE USER root@'%' IDENTIFIED BY \\"$(cat "$MYSQL_ROOT_PASSWORD_FILE")\\";
    GRANT ALL ON *.* TO root@'%' WITH GRANT OPTION;"
  [ -z "$MYSQL_REPLICATION_USER" ] || echo "
    CREATE USER $MYSQL_REPLICATION_USER IDENTIFIED BY '$(cat "$MYSQL_REPLICATION_PASSWORD_FILE")';
    GRANT REPLICATION SLAVE ON *.* TO $MYSQL_REPLICATION_USER;"
}
if [ ! -d $data/mysql ]; then
  "${server[@]}" --initialize-insecure
  "${server[@]}" --skip-networking --socket=/tmp/first.sock &
  until [ -S /tmp/first.sock ] && mysqladmin -uroot -S /tmp/first.sock -s ping; do kill -0 $!; sleep 0.2; done
  { accounts; echo "SET sql_log_bin = 0; DELETE FROM mysql.user WHERE user = 'root' AND host = 'localhost';"; } |
    mysql -uroot -S /tmp/first.sock
  kill $!; wait
  [ -z "$MYSQL_MASTER_HOST" ] || until mysqladmin -h "$MYSQL_MASTER_HOST" --connect-timeout=2 -s ping; do sleep 1; done
fi
exec "${server[@]}"
"""


def image(archive):
    # The real programs have this file among their defaults.
    files = mysql.installed(_HOME, "bin") | {"/etc/my.cnf": images.Link(f"{_HOME}/conf/my.cnf")}
    return common.image(IMAGE, archive, "mysql", files, _START)


def _servers(name, replicas, role, config_map, env):
    (password,) = (variable for variable in env if variable.endswith("ROOT_PASSWORD_FILE"))
    admin = f'mysqladmin -uroot -p"$(cat "${password}")"'
    alive = ["/bin/bash", "-ec", f"{admin} ping | grep 'is alive'"]
    container = {
        "name": "mysql",
        "image": IMAGE,
        "env": {"MYSQL_PORT": "3306", "MYSQL_ENABLE_SSL": "no"} | env,
        "ports": [{"name": "mysql", "containerPort": 3306}],
        "startupProbe": common.probe(alive, 10, 1, 15),
        "readinessProbe": common.probe(alive, 10, 1, 3, delay=5),
        "livenessProbe": common.probe(["/bin/bash", "-ec", f"{admin} status"], 10, 1, 3, delay=5),
        "volumeMounts": [
            manifests.mount("data", "/bitnami/mysql"),
            manifests.mount("conf", f"{_HOME}/conf/my.cnf", "my.cnf"),
        ],
    }
    volumes = [manifests.files_volume("conf", config_map)]
    return common.stateful_set(name, replicas, role, container, volumes, ["conf", "tmp", "logs"])


def chart(files=FILES, replicas=0):
    replication = {
        "MYSQL_REPLICATION_MODE": "master",
        "MYSQL_REPLICATION_USER": "replicator",
        "MYSQL_REPLICATION_PASSWORD_FILE": f"{_HOME}/secrets/mysql-replication-password",
    }
    env = {"MYSQL_ROOT_PASSWORD_FILE": f"{_HOME}/secrets/mysql-root-password", "MYSQL_DATABASE": "my_database"}
    found = [
        manifests.secret(
            **{"mysql-root-password": manifests.PASSWORD, "mysql-replication-password": "for-secondaries"}
        ),
        manifests.config_map("conf", files),
        manifests.primary("app-0", 3306),
        _servers("app", 1, "primary", "conf", env | (replication if replicas else {})),
    ]
    if not replicas:
        return found
    env = replication | {
        "MYSQL_REPLICATION_MODE": "slave",
        "MYSQL_MASTER_HOST": "primary",
        "MYSQL_MASTER_PORT_NUMBER": "3306",
        "MYSQL_MASTER_ROOT_USER": "root",
        "MYSQL_MASTER_ROOT_PASSWORD_FILE": f"{_HOME}/secrets/mysql-root-password",
    }
    return [*found, manifests.config_map("read-conf", files), _servers("read", replicas, "secondary", "read-conf", env)]
