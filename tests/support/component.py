"""A workload with a Configuration, as a test of reconfiguration uses it."""

import asyncio
import json

from tests.support import build
from tests.support.space import check_conditions, eventually, message
from trimtab.changes import isolation
from trimtab.changes.api import CHANGE, GUARD
from trimtab.changes.history.record import Record
from trimtab.changes.history.store import Store
from trimtab.health import pods as health
from trimtab.health import rollout
from trimtab.kube import objects, pods
from trimtab.kube.kinds import CONFIG_MAP, EVENT, POD, STATEFUL_SET, Kind
from trimtab.kube.objects import dig
from trimtab.kubeblocks import requests
from trimtab.kubeblocks.api import CONFIGURATION, CONSTRAINT, REQUEST
from trimtab.runtime import marks

BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
OPTED_IN = {"annotations": {marks.RECONFIGURE: "true"}}
FILE = "app.conf"
TEXT = "# the toy's settings\nmode = fine\nlevel = 1\n"

# A stand-in for any program: it reads its file at start and on SIGHUP, and `mode` says how it starts.
_TOY = """#!/bin/sh
trap exit TERM
trap 'cp /conf/app.conf /tmp/live' HUP
cp /conf/app.conf /tmp/live
case $(sed -n 's/^mode *= *//p' /tmp/live) in
  crash) echo starting; echo 'FATAL: no such mode'; echo shutting down; exit 3 ;;
  slow) sleep 4; httpd -p 8080 ;;
  hang) ;;
  late) httpd -p 8080; sleep 15 & wait; echo 'FATAL: too late'; exit 3 ;;
  *) httpd -p 8080 ;;
esac
while :; do sleep 3600 & wait; done
"""
READ_BACK = ["sh", "-c", 'sed -n "s/^$0 *= *//p" /tmp/live']
SIGNAL = {"unixSignalTrigger": {"signal": "SIGHUP", "processName": "toy"}}


def shell(script, **more):
    return {"shellTrigger": {"command": ["sh", "-c", script, "own-argument"], "sync": True} | more}


def toy(kind=STATEFUL_SET, replicas=2, name="app", config_map="conf", mount=None, **spec):
    container = build.container(
        'printf %s "$TOY" > /tmp/toy; chmod +x /tmp/toy; exec /tmp/toy',
        env=[{"name": "TOY", "value": _TOY.replace("$(", "$$(")}],
        volumeMounts=[{"name": "conf", "mountPath": "/conf"} | (mount or {})],
        readinessProbe={"tcpSocket": {"port": 8080}, "periodSeconds": 1, "timeoutSeconds": 10},
    )
    pod = {"containers": [container], "volumes": [{"name": "conf", "configMap": {"name": config_map}}]}
    parallel = {"podManagementPolicy": "Parallel"} if kind == STATEFUL_SET else {}
    return build.rollout(kind, name, pod, replicas=replicas, **parallel | spec)


async def constraint(space, **spec):
    """By default the toy's: `level` and `color` are reloaded by a signal, and the rest needs a restart."""
    usual = {
        "formatterConfig": {"format": "properties"},
        "dynamicParameters": ["level", "color", "password"],
        "reloadOptions": SIGNAL,
        "readBackCommand": READ_BACK,
    }
    given = {key: value for key, value in (usual | spec).items() if value is not None}
    await space.client.apply(CONSTRAINT, build.manifest(CONSTRAINT, space.name, spec=given), manager="test")
    return space.name


def request(name, parameters=None, *, file=FILE, component="db", policy=None, **spec):
    keys = [
        {
            "key": file,
            "parameters": [{"key": k} | ({} if v is None else {"value": v}) for k, v in (parameters or {}).items()],
        }
    ]
    item = {"name": "main", "keys": keys} | ({"policy": policy} if policy else {})
    change = {"reconfigure": {"componentName": component, "configurations": [item]}} if parameters else {}
    return build.manifest(REQUEST, name, spec={"clusterRef": "shop", "type": "Reconfiguring"} | change | spec)


def item(constraint_name, name="main", volume="conf", **config_spec):
    own = {"constraintRef": constraint_name} if constraint_name else {}
    return {"name": name, "configSpec": {"name": name, "volumeName": volume} | own | config_spec}


def configuration(workload, items, component="db", **spec):
    reference = {"kind": workload["kind"], "name": objects.name(workload)}
    usual = {"clusterRef": "shop", "componentName": component, "workloadRef": reference, "trialSeconds": 0}
    given = {key: value for key, value in (usual | {"configItemDetails": items} | spec).items() if value is not None}
    return build.manifest(CONFIGURATION, f"shop-{component}", spec=given)


class Component:
    def __init__(self, space, workload, file=FILE, component="db"):
        self.space, self.file, self.component = space, file, component
        self.name = objects.name(workload)
        self.kind = Kind(workload["apiVersion"], workload["kind"], f"{workload['kind'].lower()}s")
        self.config_map = workload["spec"]["template"]["spec"]["volumes"][0]["configMap"]["name"]
        self._requests = 0

    @classmethod
    async def start(cls, space, workload=None, files=None, constraint_name=None, *, items=None, component="db", **spec):
        """On a node it returns once the pods are ready. It needs no operator."""
        workload, files = workload or toy(), files or {FILE: TEXT}
        self = cls(space, workload, next(iter(files)), component)
        await space.apply(build.manifest(CONFIG_MAP, self.config_map, data=files), CONFIG_MAP)
        await space.apply(workload | {"metadata": workload["metadata"] | OPTED_IN}, self.kind)
        items = items or [item(constraint_name or await constraint(space))]
        await space.apply(configuration(workload, items, component, **spec), CONFIGURATION)
        if space.cluster.node != "none":
            await self.whole()
        else:
            await space.complete_rollout(self.kind, self.name)
        return self

    async def whole(self):
        await self.space.until(self.kind, rollout.is_complete, self.name)

        async def are_ready():
            return all(map(health.is_ready, await self.pods()))

        await eventually(are_ready)

    async def isolate(self, guard=None):
        """Replace, one at a time, the pods that were made before the webhook knew of their guard."""
        kind, name = guard or (CONFIGURATION, f"shop-{self.component}")
        await self.space.until(kind, lambda obj: "isolation" in obj["status"], name)

        async def are_isolated():
            wanted = rollout.desired(await self.space.get(self.kind, self.name))
            found = await self.pods()
            sharing = [pod for pod in found if not isolation.is_marked(pod)]
            is_whole = len(found) == wanted > 0 and all(map(health.is_ready, found))
            if is_whole and sharing:
                await self.space.client.delete(POD, sharing[-1])
            return is_whole and not sharing

        await eventually(are_isolated)
        await self.whole()

    async def pods(self):
        own = [pod for pod in await self.space.all(POD) if objects.labels(pod).get("run") == self.name]
        return [pod for pod in own if health.is_active(pod)]

    async def lives(self):
        """What changes when a pod is replaced, or a container restarts."""
        return {
            objects.name(pod): (
                objects.uid(pod),
                dig(pod, "status", "containerStatuses", default=[{}])[0].get("restartCount"),
            )
            for pod in await self.pods()
        }

    async def changed_since(self, lives):
        now = await self.lives()
        return sorted(name for name in lives if now.get(name) != lives[name])

    async def run(self, *command, stdin="", only=None):
        """In each pod; the outputs."""
        found = [pod for pod in await self.pods() if only in (None, objects.name(pod))]
        results = await asyncio.gather(
            *(pods.execute(self.space.client, p, p["spec"]["containers"][0]["name"], command, stdin) for p in found)
        )
        assert [result.err for result in results if result.code] == []
        return [result.out.strip() for result in results]

    async def live(self, name):
        return await self.run(*READ_BACK, name)

    async def text(self, file=None):
        return (await self.space.get(CONFIG_MAP, self.config_map))["data"].get(file or self.file)

    async def edit_text(self, text, file=None):
        await self.space.edit(CONFIG_MAP, {"data": {file or self.file: text}}, self.config_map)

    async def ask(self, parameters=None, **options):
        self._requests += 1
        name = f"{self.component}-{self._requests}"
        await self.space.create(request(name, parameters, file=self.file, component=self.component, **options), REQUEST)
        return name

    async def ended(self, name, phase, kind=REQUEST):
        obj = await self.space.until(kind, lambda obj: "phase" in obj["status"], name)
        while obj["status"]["phase"] not in requests.ENDS:  # each step has the whole of our patience
            obj = await self.space.until(kind, lambda now, last=obj["status"]: now["status"] != last, name)
        assert obj["status"]["phase"] == phase, message(obj)
        check_conditions(obj)
        return obj

    async def change(self, parameters=None, phase="Succeed", **options):
        return await self.ended(await self.ask(parameters, **options), phase)

    async def approve(self, held, kind=REQUEST):
        """As the command at the end of its message does."""
        subject, annotation = message(held).rpartition("To agree: kubectl -n ")[2].split()[3:]
        assert subject == f"{kind.name.lower()}.{kind.group}/{objects.name(held)}"
        notes = dict([annotation.split("=")])
        await self.space.edit(kind, {"metadata": {"annotations": notes}}, objects.name(held))

    async def reaches(self, reason, saying=""):
        return await self.space.reaches(reason, f"shop-{self.component}", saying, CONFIGURATION)

    async def until(self, holds):
        """Wait until the Configuration's status satisfies `holds`."""
        return await self.space.until(CONFIGURATION, lambda obj: holds(obj["status"]), f"shop-{self.component}")

    async def settled(self, revision):
        return await self.until(lambda status: "run" not in status and status.get("liveRevision") == revision)

    async def history(self):
        return (await Record.load(Store(self.space.client, self.space.name, self.kind.name, self.name))).history

    async def changes(self):
        """Each one's phase, in the order of their revisions."""
        found = sorted((obj["status"] for obj in await self.space.all(CHANGE)), key=lambda s: s.get("revision", 0))
        return [each.get("phase") for each in found]

    async def has_text(self, text, file=None):
        await self.space.until(CONFIG_MAP, lambda obj: obj["data"][file or self.file] == text, self.config_map)

    async def overrides(self):
        stored = await self.space.get(CONFIGURATION, f"shop-{self.component}")
        return dig(stored["spec"]["configItemDetails"][0], "configFileParams", self.file, "parameters", default={})

    def disruptions(self, mark):
        """The operator's evictions and deletions of pods, in order."""
        found = [(e["objectRef"], e["verb"], e["responseStatus"]["code"]) for e in self.space.requests_since(mark)]
        return [
            f"{'evict' if ref.get('subresource') else 'delete'} {ref['name']}"
            for ref, verb, code in found
            if ref["resource"] == "pods" and code < 300 and (verb == "delete" or ref.get("subresource") == "eviction")
        ]

    async def everything_shown(self):
        """All that others can read without seeing a spec."""
        found = [obj for kind in (REQUEST, CONFIGURATION, CHANGE, GUARD) for obj in await self.space.all(kind)]
        own = [[obj["status"], objects.labels(obj), objects.annotations(obj)] for obj in found]
        return json.dumps([own, await self.space.all(EVENT), self.space.requests_since(0)])


def item_status(request_obj):
    return request_obj["status"]["reconfiguringStatus"]["configurationStatus"][0]
