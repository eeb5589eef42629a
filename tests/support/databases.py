"""Images and StatefulSets of real databases, laid out as in their official images and as in Bitnami's."""

from tests.support import build
from trimtab import programs
from trimtab.kube.kinds import STATEFUL_SET
from trimtab.local import images, postgres

PASSWORD = "s3cret pass'word"

# Bitnami's images copy the mounted file at start, run as 1001, and want a password even on the socket.
_BITNAMI_POSTGRES = """
mkdir -p /opt/bitnami/postgresql/conf; cp /bitnami/postgresql/conf/* /opt/bitnami/postgresql/conf
[ -e /data/pg ] || initdb --no-sync -U postgres -A scram-sha-256 --pwfile="$POSTGRES_POSTGRES_PASSWORD_FILE" /data/pg
exec postgres -D /data/pg --config-file=/opt/bitnami/postgresql/conf/postgresql.conf --hba-file=/data/pg/pg_hba.conf
"""
_BITNAMI_REDIS = """
cp /opt/bitnami/redis/mounted-etc/redis.conf /opt/bitnami/redis/etc/redis.conf
exec redis-server /opt/bitnami/redis/etc/redis.conf --port "$REDIS_PORT_NUMBER" \\
  --requirepass "$(cat $REDIS_PASSWORD_FILE)"
"""
_MYSQL = b"""#!/bin/sh
password=${MYSQL_ROOT_PASSWORD:-$(cat "$MYSQL_ROOT_PASSWORD_FILE")}
data=/data/mysql; [ -d /var/lib/mysql ] && data=/var/lib/mysql/data
base="--basedir=/ --datadir=$data --user=root --plugin-dir=/tmp --secure-file-priv=NULL"
if [ ! -e $data ]; then
  printf 'ALTER USER root@localhost IDENTIFIED BY "%s";\\n' "$password" > /tmp/init.sql
  mysqld --no-defaults --initialize-insecure $base --init-file=/tmp/init.sql --innodb-redo-log-capacity=8M
fi
exec mysqld "$@" $base
"""
# Pod 0 is the primary, and the others stream from it.
_REPLICATED = """
if [ ! -e /data/pg ] && [ "$(hostname)" = app-0 ]; then
  initdb --no-sync -U postgres -A trust /data/pg; echo 'host replication all all trust' >> /data/pg/pg_hba.conf
elif [ ! -e /data/pg ]; then
  until pg_basebackup --no-sync -c fast -R -h "$PRIMARY_SERVICE_HOST" -U postgres -D /data/pg; do sleep 1; done
fi
exec postgres -D /data/pg --config-file=/conf/postgresql.conf --hba-file=/data/pg/pg_hba.conf
"""


def image(engine, archive):
    if engine == "postgresql":
        return postgres.build(archive)
    if engine == "redis":
        server = programs.find("redis-server")
        return images.build("redis:8", archive, programs=[server, server.with_name("redis-cli")])
    server = programs.find("mysqld")
    files = {"/bin/start": _MYSQL, "/etc/my.cnf": b"[mysqld]\n!includedir /etc/mysql/conf.d/\n"}
    client = programs.find("mysql")
    return images.build("mysql:9", archive, programs=[server, client], files=files | postgres.USERS, command=["start"])


def _stateful_set(replicas, mount, probe, *, scratch=(), user=None, **container):
    mounts = {"conf": mount, "data": "/data", "secret": "/secret"} | {f"s{n}": path for n, path in enumerate(scratch)}
    container |= {
        "name": "db",
        "volumeMounts": [{"name": name, "mountPath": path} for name, path in mounts.items()],
        "readinessProbe": {"exec": {"command": ["sh", "-c", probe]}, "periodSeconds": 1, "timeoutSeconds": 10},
        "env": [{"name": name, "value": value} for name, value in container.get("env", {}).items()],
    }
    volumes = [{"name": "conf", "configMap": {"name": "conf"}}, {"name": "secret", "secret": {"secretName": "db"}}]
    pod = {
        "containers": [container],
        "volumes": volumes + [{"name": f"s{n}", "emptyDir": {}} for n in range(len(scratch))],
    }
    if user:
        pod["securityContext"] = {"runAsUser": user}
    claim = {
        "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    }
    return build.rollout(
        STATEFUL_SET, "app", pod, replicas=replicas, podManagementPolicy="Parallel", volumeClaimTemplates=[claim]
    )


def official_postgres(replicas, *arguments):
    env = {"POSTGRES_USER": "shop", "POSTGRES_PASSWORD_FILE": "/secret/password", "PGDATA": "/data/pg"}
    args = ["-c", "config_file=/etc/postgresql/postgresql.conf", *arguments]
    return _stateful_set(replicas, "/etc/postgresql", "pg_isready", image=postgres.IMAGE, args=args, env=env)


def bitnami_postgres(replicas):
    env = {"POSTGRES_USER": "app", "POSTGRES_PASSWORD": "other", "POSTGRES_POSTGRES_PASSWORD_FILE": "/secret/password"}
    return _stateful_set(
        replicas,
        "/bitnami/postgresql/conf",
        "pg_isready",
        scratch=["/opt/bitnami"],
        user=1001,
        image=postgres.IMAGE,
        command=["sh", "-ec", _BITNAMI_POSTGRES],
        env=env,
    )


def replicated_postgres(replicas):
    return _stateful_set(
        replicas, "/conf", "pg_isready", user=999, image=postgres.IMAGE, command=["sh", "-ec", _REPLICATED]
    )


def official_redis(replicas):
    command = ["redis-server", "/usr/local/etc/redis/redis.conf"]
    return _stateful_set(replicas, "/usr/local/etc/redis", "redis-cli ping", image="redis:8", command=command)


def bitnami_redis(replicas):
    env = {"REDIS_PASSWORD_FILE": "/secret/password", "REDIS_PORT_NUMBER": "6380"}
    return _stateful_set(
        replicas,
        "/opt/bitnami/redis/mounted-etc",
        "redis-cli -p 6380 ping",
        scratch=["/opt/bitnami/redis/etc"],
        user=1001,
        image="redis:8",
        command=["sh", "-ec", _BITNAMI_REDIS],
        env=env,
    )


_MYSQL_ANSWERS = "mysql -e 'select 1' 2>&1 | grep -q denied"


def official_mysql(replicas):
    env = {"MYSQL_ROOT_PASSWORD": PASSWORD}
    return _stateful_set(replicas, "/etc/mysql/conf.d", _MYSQL_ANSWERS, image="mysql:9", command=["start"], env=env)


def bitnami_mysql(replicas):
    """Bitnami's chart mounts my.cnf by subPath."""
    path = "/opt/bitnami/mysql/conf/my.cnf"
    found = _stateful_set(
        replicas,
        path,
        _MYSQL_ANSWERS,
        scratch=["/etc/mysql/conf.d"],
        user=1001,
        image="mysql:9",
        command=["start", f"--defaults-file={path}"],
        env={"MYSQL_ROOT_PASSWORD_FILE": "/secret/password"},
    )
    found["spec"]["template"]["spec"]["containers"][0]["volumeMounts"][0]["subPath"] = "my.cnf"
    return found
