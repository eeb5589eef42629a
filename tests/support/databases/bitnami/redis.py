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
# A health script's argument is the seconds to wait.
_PING = """#!/bin/bash
set -e
seconds=$1
ping() { REDISCLI_AUTH=$(cat "$2") timeout "$seconds" redis-cli -h "$3" -p "$4" ping | grep -E "^($1)"; }
ping_local() { ping "$1" "$REDIS_PASSWORD_FILE" localhost "$REDIS_PORT"; }
ping_master() { ping "$1" "$REDIS_MASTER_PASSWORD_FILE" "$REDIS_MASTER_HOST" "$REDIS_MASTER_PORT_NUMBER"; }
"""
_HEALTH = {
    f"ping_{probe}_{'_and_'.join(servers)}.sh": _PING + "".join(f"ping_{server} '{good}'\n" for server in servers)
    for probe, good in {"readiness": "PONG", "liveness": "PONG|LOADING|MASTERDOWN"}.items()
    for servers in (["local"], ["master"], ["local", "master"])
}
_PASSWORD_FILE = f"{_HOME}/secrets/redis-password"


def image(archive):
    return common.image(IMAGE, archive, "redis", redis.installed(f"{_HOME}/bin"))


def _servers(name, replicas, role, port, env, **probes):
    asked = "local" if role == "master" else "local_and_master"  # a replica fails with its master
    alive = ["/bin/bash", "-ec", f"/health/ping_liveness_{asked}.sh 5"]
    container = {
        "name": "redis",
        "image": IMAGE,
        "command": ["/bin/bash"],
        "args": ["-ec", f"{_SCRIPTS}/start-{role}.sh"],
        "env": {
            "REDIS_REPLICATION_MODE": role,
            "ALLOW_EMPTY_PASSWORD": "no",
            "REDIS_PASSWORD_FILE": _PASSWORD_FILE,
            "REDIS_TLS_ENABLED": "no",
            "REDIS_PORT": str(port),
            **env,
        },
        "ports": [{"name": "redis", "containerPort": port}],
        "readinessProbe": common.probe(["/bin/bash", "-ec", f"/health/ping_readiness_{asked}.sh 1"], 5, 2, 5),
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
    roles = ["master", "replica"] if replicas else ["master"]
    found = [
        manifests.secret(**{"redis-password": manifests.PASSWORD}),
        manifests.config_map("conf", files),
        manifests.config_map("scripts", {f"start-{role}.sh": _START for role in roles}),
        manifests.config_map("health", _HEALTH),
        manifests.primary("app-0", 6379, port),
        manifests.headless("app", port),
        _servers("app", 1, "master", port, {}),
    ]
    if not replicas:
        return found
    env = {
        "REDIS_MASTER_HOST": "app-0.app",
        "REDIS_MASTER_PORT_NUMBER": str(port),
        "REDIS_MASTER_PASSWORD_FILE": _PASSWORD_FILE,
    }
    started = {"tcpSocket": {"port": "redis"}, "periodSeconds": 10, "timeoutSeconds": 5, "failureThreshold": 22}
    return [
        *found,
        manifests.headless("read", port),
        _servers("read", replicas, "replica", port, env, startupProbe=started),
    ]
