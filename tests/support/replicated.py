"""Definitions of our own for three databases that replicate by themselves, and Clusters made from them."""

import asyncio
from dataclasses import dataclass

from tests.support import build, clusters
from tests.support.databases import etcd, postgres, redis
from tests.support.space import eventually
from trimtab.kube import objects, pods
from trimtab.kube.kinds import CONFIG_MAP, POD, Kind
from trimtab.kubeblocks.api import CLUSTER_DEFINITION, CLUSTER_VERSION, CONSTRAINT

ENDPOINTS = Kind("discovery.k8s.io/v1", "EndpointSlice", "endpointslices")

# A test keeps a server down with this file, for as long as a real outage would.
_BEGIN = """#!/bin/sh
while [ -e /data/down ]; do sleep 0.2; done
until [ -s /pod/replicas ]; do sleep 0.2; done
domain=$KB_CLUSTER_NAME-db-headless.$KB_NAMESPACE.svc.cluster.local
"""
_REDIS = """
primary=$(timeout 2 redis-cli -h "$SENTINELS" -p 26379 SENTINEL get-master-addr-by-name db 2> /dev/null | head -n 1)
case $primary in *.local) ;; *) primary=$(cat /pod/primary).$domain ;; esac
[ "$primary" = "$KB_POD_NAME.$domain" ] || set -- --replicaof "$primary" 6379
exec redis-server /conf/redis.conf --replica-announce-ip "$KB_POD_NAME.$domain" "$@"
"""
_SENTINEL = """#!/bin/sh
first=$KB_CLUSTER_NAME-db-0.$KB_CLUSTER_NAME-db-headless.$KB_NAMESPACE.svc.cluster.local
[ -s /data/sentinel.conf ] || cat > /data/sentinel.conf << END
sentinel resolve-hostnames yes
sentinel announce-hostnames yes
sentinel monitor db $first 6379 1
sentinel down-after-milliseconds db 60000
sentinel failover-timeout db 10000
END
exec redis-server /data/sentinel.conf --sentinel
"""
_POSTGRESQL = """
export PGDATA=/data/pg
primary=$(cat /pod/primary)
if [ "$primary" != "$KB_POD_NAME" ] && [ ! -s "$PGDATA/PG_VERSION" ]; then
  mkdir -p "$PGDATA"
  export PGPASSWORD=$POSTGRES_PASSWORD
  until pg_basebackup -h "$KB_CLUSTER_COMP_NAME" -U postgres -R -N -c fast -D "$PGDATA"; do sleep 1; done
fi
exec docker-entrypoint.sh postgres -c config_file=/conf/postgresql.conf
"""
_ETCD = """
url() { echo "http://$1.$domain:$2"; }
# Members leave the way they join, by themselves: whoever sees that one beyond the count is gone removes it.
while sleep 1; do
  etcdctl member list 2> /dev/null | while IFS=', ' read -r id _ name _; do
    [ "${name##*-}" -ge "$(cat /pod/replicas)" ] 2> /dev/null || continue
    [ -n "$(nslookup -type=a "$name.$domain" | grep "^Name")" ] || etcdctl member remove "$id"
  done
done &
state=new peers=
for n in $(seq 0 $(($(cat /pod/replicas) - 1))); do
  peers=$peers${peers:+,}$KB_CLUSTER_COMP_NAME-$n=$(url "$KB_CLUSTER_COMP_NAME-$n" 2380)
done
if [ ! -d /data/etcd/member ] && [ "${KB_POD_NAME##*-}" -ge 3 ]; then
  state=existing
  until etcdctl --endpoints "$KB_CLUSTER_COMP_NAME:2379" member add "$KB_POD_NAME" \\
    --peer-urls "$(url "$KB_POD_NAME" 2380)"; do sleep 1; done
fi
set -a; . /conf/etcd.env; set +a
exec etcd --name "$KB_POD_NAME" --data-dir /data/etcd --initial-cluster "$peers" --initial-cluster-state $state \\
  --listen-peer-urls http://0.0.0.0:2380 --initial-advertise-peer-urls "$(url "$KB_POD_NAME" 2380)" \\
  --listen-client-urls http://0.0.0.0:2379 --advertise-client-urls "$(url "$KB_POD_NAME" 2379)"
"""
_ABOUT_THE_POD = {
    "primary": "rs.apps.kubeblocks.io/primary",
    "replicas": "apps.kubeblocks.io/component-replicas",
}


@dataclass(frozen=True)
class Engine:
    name: str
    image: str
    port: int
    script: str
    files: dict[str, str]
    write: str  # scripts, with the Service's name as $0
    read: str
    static: tuple[str, str, str]  # a parameter that takes a restart, a value, and a script that prints the live one
    takes_over: str = ""  # in the log of a server that has just been made the leader
    workload_type: str = "Replication"


_PSQL = 'PGPASSWORD=$POSTGRES_PASSWORD psql -XAtq -h "$0" -U postgres -c'
ENGINES = {
    "redis": Engine(
        "redis",
        redis.IMAGE,
        6379,
        _REDIS,
        {"redis.conf": "dir /data\nappendonly yes\nprotected-mode no\nrepl-diskless-sync-delay 0\n"},
        'redis-cli -e -h "$0" SET order kept',
        'redis-cli -e -h "$0" GET order',
        ("databases", "20", "redis-cli CONFIG GET databases | tail -n 1"),
        "MASTER MODE enabled",
    ),
    "postgresql": Engine(
        "postgresql",
        postgres.IMAGE,
        5432,
        _POSTGRESQL,
        {name: text.replace("/etc/postgresql", "/conf") for name, text in postgres.FILES.items()},
        f"{_PSQL} \"DROP TABLE IF EXISTS orders; CREATE TABLE orders AS SELECT 'kept'\"",
        f"{_PSQL} 'TABLE orders'",
        ("max_connections", "120", "psql -XAt -U postgres -c 'SHOW max_connections'"),
    ),
    "etcd": Engine(
        "etcd",
        etcd.IMAGE,
        2379,
        _ETCD,
        {"etcd.env": "ETCD_SNAPSHOT_COUNT=10000\n"},
        'etcdctl --endpoints "$0:2379" put order kept',
        'etcdctl --endpoints "$0:2379" get order --print-value-only',
        ("ETCD_SNAPSHOT_COUNT", "20000", "tr '\\0' '\\n' < /proc/1/environ | sed -n 's/^ETCD_SNAPSHOT_COUNT=//p'"),
        "became leader at term",
        "Consensus",
    ),
}


def _component(space, name, script, port, **fields):
    items = [
        {"path": p, "fieldRef": {"fieldPath": f"metadata.annotations['{key}']"}} for p, key in _ABOUT_THE_POD.items()
    ]
    password = {"secretKeyRef": {"name": "$(CONN_CREDENTIAL_SECRET_NAME)", "key": "password"}}
    volumes = ("scripts", "data", "pod", *(["conf"] if "configSpecs" in fields else []))
    container = {
        "name": "main",
        "command": [f"/scripts/{script}"],
        "env": [{"name": "POSTGRES_PASSWORD", "valueFrom": password}],
        "readinessProbe": {"tcpSocket": {"port": port}, "periodSeconds": 1},
        "volumeMounts": [{"name": volume, "mountPath": f"/{volume}"} for volume in volumes],
    }
    pod = {"containers": [container], "volumes": [{"name": "pod", "downwardAPI": {"items": items}}]}
    return {
        "name": name,
        "workloadType": "Stateful",
        "podSpec": pod | {"terminationGracePeriodSeconds": 10},
        "service": {"ports": [{"name": name, "port": port}]},
        "scriptSpecs": [
            {"name": "scripts", "volumeName": "scripts", "templateRef": "scripts", "namespace": space.name}
        ],
    } | fields


def manifests(space, engine, replicas=3):
    """The Cluster `shop` has the component `db`, and for Redis `sentinel`. It has the versions 1 and 2."""
    constraint, file = space.name if engine.name == "etcd" else engine.name, next(iter(engine.files))
    config = {"name": "main", "volumeName": "conf", "templateRef": "files", "namespace": space.name, "keys": [file]}
    sentinels = {"name": "SENTINELS", "valueFrom": {"type": "ServiceRef"}}
    own = {
        "workloadType": engine.workload_type,
        "characterType": engine.name,
        "configSpecs": [config | {"constraintRef": constraint}],
        "componentDefRef": [{"componentDefName": "sentinel", "componentRefEnv": [sentinels]}],
    }
    defined = [_component(space, "db", "start", engine.port, **own)]
    parts = [clusters.part(componentDefRef="db", replicas=replicas, memory="400Mi")]
    if engine.name == "redis":
        defined.append(_component(space, "sentinel", "sentinel", 26379, characterType="redis"))
        parts.append(clusters.part("sentinel", componentDefRef="sentinel"))

    def version(number):
        container = {"name": "main", "image": engine.image, "env": [{"name": "VERSION", "value": number}]}
        each = [{"componentDefRef": c["name"], "versionsContext": {"containers": [container]}} for c in defined]
        spec = {"clusterDefinitionRef": space.name, "componentVersions": each}
        return build.manifest(CLUSTER_VERSION, f"{space.name}-{number}", spec=spec)

    definition = {"connectionCredential": {"password": "$(RANDOM_PASSWD)"}, "componentDefs": defined}
    return [
        build.manifest(CONSTRAINT, space.name, spec={"formatterConfig": {"format": "dotenv"}}),
        build.manifest(CONFIG_MAP, "files", data=engine.files),
        build.manifest(CONFIG_MAP, "scripts", data={"start": _BEGIN + engine.script, "sentinel": _SENTINEL}),
        build.manifest(CLUSTER_DEFINITION, space.name, spec=definition),
        version("1"),
        version("2"),
        clusters.cluster(space, *parts, clusterVersionRef=f"{space.name}-1"),
    ]


class Replicated(clusters.Member):
    @classmethod
    async def start(cls, space, name, replicas=3):
        engine = ENGINES[name]
        self = cls(space, file=next(iter(engine.files)))
        self.engine = engine
        await space.put(*manifests(space, engine, replicas))
        await clusters.phase(space, "Running")
        return self

    async def served_by(self):
        """The pods behind its Service."""
        own = [
            s for s in await self.space.all(ENDPOINTS) if objects.labels(s)["kubernetes.io/service-name"] == self.name
        ]
        ready = (each for found in own for each in found.get("endpoints") or () if each["conditions"]["ready"])
        return sorted(each["targetRef"]["name"] for each in ready)

    async def leader(self, but=None):
        async def other():
            served = await self.served_by()
            assert len(served) <= 1, served
            return served[0] if served and served[0] != but else None

        return await eventually(other)

    async def through_the_service(self, script):
        async def answer():
            pod = await self.space.get(POD, await self.leader())
            result = await pods.execute(self.space.client, pod, "main", ["sh", "-c", script, self.name])
            return not result.code and [result.out.strip()]

        return (await eventually(answer, ignoring=pods.ExecError))[0]

    async def take_down(self, name):
        """Kill the server, and keep it from coming back."""
        stop = "redis-cli SHUTDOWN NOSAVE" if self.engine.name == "redis" else "kill 1"
        await self._tell_the_sentinel(2000)
        pod = await self.space.get(POD, name)
        await asyncio.gather(
            pods.execute(self.space.client, pod, "main", ["sh", "-c", f"touch /data/down; {stop}"]),
            return_exceptions=True,
        )

    async def bring_up(self, name):
        async def has_let_it_start():
            pod = await self.space.get(POD, name)
            return not (await pods.execute(self.space.client, pod, "main", ["rm", "-f", "/data/down"])).code

        await eventually(has_let_it_start, ignoring=pods.ExecError)
        await self._tell_the_sentinel(60000, replicas=0)

    async def _tell_the_sentinel(self, milliseconds, replicas=2):
        """How long a master may be away. It is patient otherwise, so that a restart on a busy machine is no outage."""

        async def ask(*words):
            pod = await self.space.get(POD, "shop-sentinel-0")
            return (
                await pods.execute(self.space.client, pod, "main", ["redis-cli", "-p", "26379", "SENTINEL", *words])
            ).out

        async def knows_the_replicas():
            return (await ask("replicas", "db")).count("master-link-status\nok") >= replicas

        if self.engine.name == "redis":
            await eventually(knows_the_replicas)
            await ask("SET", "db", "down-after-milliseconds", str(milliseconds))

    async def rejoined(self, name):
        await self.space.until(POD, lambda pod: objects.labels(pod).get("trimtab.dev/role") == "follower", name)
        await clusters.phase(self.space, "Running")
