"""Redis in its official image."""

from tests.support.databases import manifests, system
from trimtab import programs
from trimtab.local import images

IMAGE = "redis:8"
FILES = {
    "redis.conf": f"""\
dir /data
save ""
appendonly no
maxmemory 200mb
maxmemory-policy allkeys-lru
repl-diskless-sync-delay 0
requirepass "{manifests.PASSWORD}"
masterauth "{manifests.PASSWORD}"
"""
}

_FOLDER = "/usr/local/etc/redis"
_ENTRYPOINT = b"""#!/bin/sh
set -e
case $1 in -* | *.conf) set -- redis-server "$@" ;; esac
if [ "$1" = redis-server ] && [ "$(id -u)" = 0 ]; then
  chown -R redis .
  exec setpriv --reuid redis --regid redis --clear-groups "$0" "$@"
fi
umask 077
exec "$@"
"""
_START = f"""
[ "$HOSTNAME" = "$PRIMARY_POD" ] || set -- --replicaof "$PRIMARY_POD.app" 6379
exec docker-entrypoint.sh redis-server {_FOLDER}/redis.conf "$@"
"""


def installed(at):
    server = programs.find("redis-server")
    return images.installed([server, server.with_name("redis-cli")], at)


def image(archive):
    files = {
        **system.debian(),
        **system.account("redis", "/home/redis"),
        **installed("/usr/local/bin"),
        "/data": images.Folder(),
        "/usr/local/bin/docker-entrypoint.sh": _ENTRYPOINT,
    }
    return images.build(
        IMAGE,
        archive,
        files=files,
        entrypoint=["docker-entrypoint.sh"],
        command=["redis-server"],
        env={"PATH": system.PATH},
        workdir="/data",
    )


def official_redis(replicas):
    return manifests.unreplicated(
        replicas, _FOLDER, "/data", "redis-cli ping", image=IMAGE, args=[f"{_FOLDER}/redis.conf"]
    )


def replicated(files=FILES, replicas=2, *, primary=0, ping=False):
    """One StatefulSet of `replicas` pods, all but one of them replicas.

    The probe only connects. With `ping` it logs in with the Secret's password, and wants an answer.
    """
    pod = f"app-{primary}"
    pinging = manifests.default_probe("sh", "-c", "redis-cli ping | grep PONG")
    container = {
        "name": "db",
        "image": IMAGE,
        "command": ["sh", "-ec", _START],
        "env": {"PRIMARY_POD": pod} | ({"REDISCLI_AUTH": manifests.FROM_SECRET} if ping else {}),
        "readinessProbe": pinging if ping else {"tcpSocket": {"port": 6379}},
        "volumeMounts": [manifests.mount("conf", _FOLDER), manifests.mount("data", "/data")],
    }
    return [
        manifests.secret(),
        manifests.config_map("conf", files),
        manifests.primary(pod, 6379),
        manifests.headless("app", 6379, publishNotReadyAddresses=True),
        manifests.stateful_set("app", replicas, container, [manifests.files_volume("conf")]),
    ]
