"""MariaDB and Valkey, as in their official images and in Bitnami's charts. Neither has its origin's names."""

from tests.support.databases import manifests, system
from tests.support.databases.bitnami import common
from trimtab import programs
from trimtab.local import images

MARIADB, VALKEY = "mariadb:10.11", "valkey/valkey:9"
BITNAMI_MARIADB, BITNAMI_VALKEY = "bitnami/mariadb:10.11", "bitnami/valkey:9"

_MY_CNF = b"""\
[client-server]
socket = /run/mysqld/mysqld.sock
[mariadbd]
datadir = /var/lib/mysql
skip-name-resolve
innodb_log_file_size = 8M
!includedir /etc/mysql/conf.d/
"""
_ENTRYPOINT = b"""#!/bin/bash
set -e
if [ "$(id -u)" = 0 ]; then
  chown mysql /var/lib/mysql
  exec gosu mysql "$0" "$@"
fi
if [ ! -d /var/lib/mysql/mysql ]; then
  password=$(cat "$MARIADB_ROOT_PASSWORD_FILE")
  cat > /tmp/first.sql <<END
FLUSH PRIVILEGES;
GRANT ALL ON *.* TO root@localhost IDENTIFIED BY "$password", root@'%' IDENTIFIED BY "$password";
END
  mariadb-install-db --basedir=/usr --skip-test-db --auth-root-socket-user=root --extra-file=/tmp/first.sql
fi
exec "$@"
"""
_HOME = "/opt/bitnami/valkey"
_START = f"""
cp {_HOME}/mounted-etc/valkey.conf {_HOME}/etc
exec valkey-server --port "$VALKEY_PORT" --requirepass "$(cat "$VALKEY_PASSWORD_FILE")" \\
  --include {_HOME}/etc/valkey.conf
"""
_MARIADB_HOME = "/opt/bitnami/mariadb"
BITNAMI_MY_CNF = f"""\
[client]
socket={_MARIADB_HOME}/tmp/mysql.sock
[mysqld]
skip-name-resolve
basedir={_MARIADB_HOME}
datadir=/bitnami/mariadb/data
socket={_MARIADB_HOME}/tmp/mysql.sock
tmpdir={_MARIADB_HOME}/tmp
innodb_log_file_size=8M
"""
_RUN = b"""#!/bin/bash
set -e
home=/opt/bitnami/mariadb
if [ ! -d /bitnami/mariadb/data/mysql ]; then
  password=$(cat "$MARIADB_ROOT_PASSWORD_FILE")
  cat > /tmp/first.sql <<END
FLUSH PRIVILEGES;
GRANT ALL ON *.* TO root@localhost IDENTIFIED BY "$password", root@'%' IDENTIFIED BY "$password";
END
  mariadb-install-db --defaults-file=$home/conf/my.cnf --basedir=$home --skip-test-db \\
    --auth-root-authentication-method=normal --extra-file=/tmp/first.sql
fi
exec $home/sbin/mysqld --defaults-file=$home/conf/my.cnf --basedir=$home --pid-file=$home/tmp/mysqld.pid
"""


def _mariadb_files(at):
    server = programs.find("mariadbd")
    usr = server.parents[1]
    tools = [usr / "bin" / name for name in ("mariadb", "mariadb-install-db", "my_print_defaults", "resolveip")]
    shared = {f"{at}/share/{folder.name}": folder for folder in (usr / "share").glob("m*") if any(folder.glob("*.sql"))}
    return images.installed(tools, f"{at}/bin") | images.installed([server], f"{at}/sbin") | shared


def _valkey_files(at):
    server = programs.find("valkey-server")
    return images.installed([server, server.with_name("valkey-cli")], at)


def mariadb_image(archive):
    files = {
        **system.debian(),
        **system.GOSU,
        **system.account("mysql", "/var/lib/mysql"),
        **_mariadb_files("/usr"),
        **dict.fromkeys(("/var/lib/mysql", "/run/mysqld"), images.Folder(0o1777)),
        "/etc/mysql/my.cnf": _MY_CNF,
        "/usr/local/bin/docker-entrypoint.sh": _ENTRYPOINT,
    }
    env = {"PATH": system.PATH}
    return images.build(
        MARIADB, archive, files=files, entrypoint=["docker-entrypoint.sh"], command=["mariadbd"], env=env
    )


def mariadb(replicas):
    probe = 'MYSQL_PWD=$(cat /secret/password) mariadb -uroot -e "DO 1"'
    env = {"MARIADB_ROOT_PASSWORD_FILE": "/secret/password"}
    return manifests.unreplicated(replicas, "/etc/mysql/conf.d", "/var/lib/mysql", probe, image=MARIADB, env=env)


def bitnami_mariadb_image(archive):
    links = {f"{_MARIADB_HOME}/sbin/mysqld": "mariadbd", "/etc/my.cnf": f"{_MARIADB_HOME}/conf/my.cnf"}
    files = _mariadb_files(_MARIADB_HOME) | {path: images.Link(to) for path, to in links.items()}
    return common.image(BITNAMI_MARIADB, archive, "mariadb", files, _RUN)


def bitnami_mariadb(replicas):
    probe = 'MYSQL_PWD=$(cat "$MARIADB_ROOT_PASSWORD_FILE") mariadb -uroot -e "DO 1"'
    container = {
        "name": "mariadb",
        "image": BITNAMI_MARIADB,
        "env": {"MARIADB_ROOT_PASSWORD_FILE": f"{_MARIADB_HOME}/secrets/password"},
        "readinessProbe": common.probe(["sh", "-c", probe], 1, 10, 3),
        "volumeMounts": [
            manifests.mount("data", "/bitnami/mariadb"),
            manifests.mount("conf", f"{_MARIADB_HOME}/conf/my.cnf", "my.cnf"),
        ],
    }
    return common.stateful_set("app", replicas, "primary", container, [manifests.files_volume("conf")], ["conf", "tmp"])


def valkey_image(archive):
    files = system.debian() | _valkey_files("/usr/local/bin")
    return images.build(VALKEY, archive, files=files, command=["valkey-server"], env={"PATH": system.PATH})


def valkey(replicas):
    command = ["valkey-server", "/usr/local/etc/valkey/valkey.conf"]
    return manifests.unreplicated(
        replicas, "/usr/local/etc/valkey", "/data", "valkey-cli -p 6380 ping", image=VALKEY, args=command
    )


def bitnami_valkey_image(archive):
    return common.image(BITNAMI_VALKEY, archive, "valkey", _valkey_files(f"{_HOME}/bin"))


def bitnami_valkey(replicas):
    container = {
        "name": "valkey",
        "image": BITNAMI_VALKEY,
        "command": ["/bin/bash", "-ec", _START],
        "env": {"VALKEY_PORT": "6380", "VALKEY_PASSWORD_FILE": f"{_HOME}/secrets/password"},
        "readinessProbe": common.probe(["valkey-cli", "-p", "6380", "ping"], 1, 10, 3),
        "volumeMounts": [manifests.mount("data", "/data"), manifests.mount("conf", f"{_HOME}/mounted-etc")],
    }
    return common.stateful_set("app", replicas, "primary", container, [manifests.files_volume("conf")], ["etc"])
