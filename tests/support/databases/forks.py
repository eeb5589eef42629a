"""MariaDB as in its official image, and Valkey as in Bitnami's chart. Neither has its origin's names."""

from tests.support.databases import manifests, system
from tests.support.databases.bitnami import common
from trimtab import programs
from trimtab.local import images

MARIADB, VALKEY = "mariadb:10.11", "bitnami/valkey:9"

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


def mariadb_image(archive):
    server = programs.find("mariadbd")
    usr = server.parents[1]
    tools = [usr / "bin" / name for name in ("mariadb", "mariadb-install-db", "my_print_defaults", "resolveip")]
    files = {
        **system.debian(),
        **system.GOSU,
        **system.account("mysql", "/var/lib/mysql"),
        **images.installed(tools, "/usr/bin"),
        **images.installed([server], "/usr/sbin"),
        **{f"/usr/share/{folder.name}": folder for folder in (usr / "share").glob("m*") if any(folder.glob("*.sql"))},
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


def valkey_image(archive):
    server = programs.find("valkey-server")
    files = images.installed([server, server.with_name("valkey-cli")], f"{_HOME}/bin")
    return common.image(VALKEY, archive, "valkey", files)


def valkey(replicas):
    container = {
        "name": "valkey",
        "image": VALKEY,
        "command": ["/bin/bash", "-ec", _START],
        "env": {"VALKEY_PORT": "6380", "VALKEY_PASSWORD_FILE": f"{_HOME}/secrets/password"},
        "readinessProbe": common.probe(["valkey-cli", "-p", "6380", "ping"], 1, 10, 3),
        "volumeMounts": [manifests.mount("data", "/data"), manifests.mount("conf", f"{_HOME}/mounted-etc")],
    }
    return common.stateful_set("app", replicas, "primary", container, [manifests.files_volume("conf")], ["etc"])
