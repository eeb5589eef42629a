"""Redis in its official image."""

import base64
import subprocess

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
for module in /usr/local/lib/redis/modules/*.so; do
  [ "$1" != redis-server ] || [ ! -x "$module" ] || set -- "$@" --loadmodule "$module"
done
exec "$@"
"""
_START = f"""
[ "$HOSTNAME" = "$PRIMARY_POD" ] || set -- --replicaof "$PRIMARY_POD.app" 6379
exec docker-entrypoint.sh redis-server {_FOLDER}/redis.conf "$@"
"""
# It stands for the modules that the real image brings, and has one parameter: toy.level, from 0 to 9.
_MODULE = b"""
static long long level;
static long long get(const char *name, void *own) { return level; }
static int set(const char *name, long long value, void *own, void **error) { level = value; return 0; }

int RedisModule_OnLoad(void **context, void **argv, int argc) {
  int (*find)(const char *, void *) = context[0], (*load)(void *);
  void (*name)(void *, const char *, int, int);
  int (*add)(void *, const char *, long long, unsigned, long long, long long, void *, void *, void *, void *);
  find("RedisModule_SetModuleAttribs", &name);
  find("RedisModule_RegisterNumericConfig", &add);
  find("RedisModule_LoadConfigs", &load);
  name(context, "toy", 1, 1);
  return add(context, "level", 0, 0, 0, 9, get, set, 0, 0) || load(context);
}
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


def with_module(found, folder):
    """Put a module where the entrypoint finds the real image's. It is compiled in `folder`, which takes `cc`."""
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "toy.so"], input=_MODULE, check=True)
    pod = found[-1]["spec"]["template"]["spec"]
    pod["volumes"].append(manifests.files_volume("modules", defaultMode=0o755))
    pod["containers"][0]["volumeMounts"].append(manifests.mount("modules", "/usr/local/lib/redis/modules"))
    binary = {"toy.so": base64.b64encode((folder / "toy.so").read_bytes()).decode()}
    return [manifests.config_map("modules", {}) | {"binaryData": binary}, *found]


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
