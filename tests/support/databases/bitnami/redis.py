"""Redis as Bitnami's chart runs it: with no main file, and copies of the mounted ones included after its arguments."""

from tests.support.databases import manifests, redis
from tests.support.databases.bitnami import common

IMAGE = "bitnami/redis:8"

_ROLE = 'dir /data\nrename-command FLUSHDB ""\nrename-command FLUSHALL ""\n'
FILES = {"redis.conf": 'appendonly yes\nsave ""\n', "master.conf": _ROLE, "replica.conf": _ROLE, "users.acl": ""}

_HOME = "/opt/bitnami/redis"
_SCRIPTS = "/opt/bitnami/scripts/start-scripts"
_START = """#!/bin/bash
etc=/opt/bitnami/redis/etc own=$REDIS_REPLICATION_MODE.conf
for file in redis.conf $own users.acl; do
  [ ! -f /opt/bitnami/redis/mounted-etc/$file ] || cp /opt/bitnami/redis/mounted-etc/$file $etc
done
export REDIS_PASSWORD=$(cat "$REDIS_PASSWORD_FILE")
if [ "$REDIS_REPLICATION_MODE" = replica ]; then
  printf '\\nreplica-announce-port %s\\nreplica-announce-ip %s\\n' "$REDIS_PORT" "$(hostname -f)" >> $etc/$own
  set -- --replicaof "$REDIS_MASTER_HOST" "$REDIS_MASTER_PORT_NUMBER"
fi
exec redis-server --port "$REDIS_PORT" "$@" --requirepass "$REDIS_PASSWORD" --masterauth "$REDIS_PASSWORD" \\
  --include $etc/redis.conf --include $etc/$own
"""
# Its arguments are the seconds to wait, and the answers that pass. A replica fails with its master.
_PING = """#!/bin/bash
set -e
seconds=$1 good=$2
ping() { REDISCLI_AUTH=$(cat "$1") timeout "$seconds" redis-cli -h "$2" -p "$3" ping | grep -E "^($good)"; }
ping "$REDIS_PASSWORD_FILE" localhost "$REDIS_PORT"
[ -z "$REDIS_MASTER_HOST" ] || ping "$REDIS_MASTER_PASSWORD_FILE" "$REDIS_MASTER_HOST" "$REDIS_MASTER_PORT_NUMBER"
"""


def image(archive):
    return common.image(IMAGE, archive, "redis", redis.installed(f"{_HOME}/bin"))


def _servers(name, replicas, role, port, env, **probes):
    alive = ["/bin/bash", "-ec", "/health/ping.sh 5 'PONG|LOADING|MASTERDOWN'"]
    container = {
        "name": "redis",
        "image": IMAGE,
        "command": ["/bin/bash"],
        "args": ["-ec", f"{_SCRIPTS}/start-{role}.sh"],
        "env": {
            "REDIS_REPLICATION_MODE": role,
            "REDIS_PASSWORD_FILE": f"{_HOME}/secrets/password",
            "REDIS_TLS_ENABLED": "no",
            "REDIS_PORT": str(port),
            **env,
        },
        "ports": [{"name": "redis", "containerPort": port}],
        "readinessProbe": common.probe(["/bin/bash", "-ec", "/health/ping.sh 1 PONG"], 5, 2, 5),
        "livenessProbe": common.probe(alive, 5, 6, 5, delay=20),
        "volumeMounts": [
            manifests.mount("data", "/data"),
            manifests.mount("conf", f"{_HOME}/mounted-etc"),
            manifests.mount("scripts", _SCRIPTS),
            manifests.mount("health", "/health"),
        ],
        **probes,
    }
    scripts = [manifests.files_volume(volume, defaultMode=0o755) for volume in ("scripts", "health")]
    return common.stateful_set(name, replicas, role, container, [manifests.files_volume("conf"), *scripts], ["etc"])


def chart(files=FILES, replicas=0, *, port=6379):
    """The master and the replicas share one ConfigMap."""
    found = [
        manifests.secret(),
        manifests.config_map("conf", files),
        manifests.config_map("scripts", {"start-master.sh": _START, "start-replica.sh": _START}),
        manifests.config_map("health", {"ping.sh": _PING}),
        manifests.primary("app-0", 6379, port),
        manifests.headless("app", port),
        _servers("app", 1, "master", port, {}),
    ]
    if not replicas:
        return found
    env = {
        "REDIS_MASTER_HOST": "app-0.app",
        "REDIS_MASTER_PORT_NUMBER": str(port),
        "REDIS_MASTER_PASSWORD_FILE": f"{_HOME}/secrets/password",
    }
    started = {"tcpSocket": {"port": "redis"}, "periodSeconds": 10, "timeoutSeconds": 5, "failureThreshold": 22}
    return [
        *found,
        manifests.headless("read", port),
        _servers("read", replicas, "replica", port, env, startupProbe=started),
    ]
