"""A namespace of a real API server, as a test uses it."""

import asyncio
import json
import secrets

import pytest

from tests.support import build
from trimtab.kube import objects, watch
from trimtab.kube.client import Query
from trimtab.kube.discovery import Discovery
from trimtab.kube.kinds import CRD, DEPLOYMENT, EVENT, NAMESPACE, SERVICE
from trimtab.runtime import marks, status
from trimtab.workloads.kinds import WORKLOAD

PATIENCE = 90
OPERATOR = "trimtab"


class Space:
    def __init__(self, cluster, client, name):
        self.cluster, self.client, self.name = cluster, client, name

    @classmethod
    async def new(cls, cluster, client):
        name = f"test-{secrets.token_hex(4)}"
        await client.create(NAMESPACE, {"metadata": {"name": name}})
        return cls(cluster, client, name)

    async def apply(self, manifest, kind=WORKLOAD, manager="test"):
        placed = manifest | {"metadata": manifest["metadata"] | {"namespace": self.name}}
        return await self.client.apply(kind, placed, manager=manager)

    async def put(self, *manifests):
        """Apply objects of any kind."""
        discovery = Discovery(self.client)
        return [await self.apply(m, await discovery.kind(m["apiVersion"], m["kind"])) for m in manifests]

    async def install(self, kind, crd=None):
        """Have the cluster serve a kind, by default with no schema."""
        root = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": kind.version, "served": True, "storage": True, "schema": {"openAPIV3Schema": root}}
        names = {"kind": kind.name, "plural": kind.plural}
        spec = {"group": kind.group, "scope": "Namespaced", "names": names, "versions": [version]}
        await self.client.apply(CRD, crd or build.manifest(CRD, kind.resource, spec=spec), manager="test")

        async def is_served():
            return await self.all(kind) is not None and await Discovery(self.client).kind(kind.api_version, kind.name)

        await eventually(is_served, ignoring=Exception)

    async def create(self, manifest, kind, manager="test"):
        params = {"fieldManager": manager}
        return json.loads(await self.client.request("POST", kind.path(self.name), params=params, body=manifest))

    async def edit(self, kind, change, name="app", subresource=None):
        """Patch as a person with kubectl would."""
        form = "json" if isinstance(change, list) else "merge"
        answer = await self.client.request(
            "PATCH",
            kind.path(self.name, name, subresource),
            params={"fieldManager": "kubectl-edit"},
            body=change,
            content_type=f"application/{form}-patch+json",
        )
        return json.loads(answer)

    async def get(self, kind, name="app"):
        return await self.client.get(kind, self.name, name)

    async def all(self, kind):
        return await self.client.select(Query(kind, self.name))

    async def names(self, kind):
        return [objects.name(obj) for obj in await self.all(kind)]

    async def delete(self, kind, name="app"):
        assert await self.client.delete(kind, await self.get(kind, name))

    async def until(self, kind, holds=lambda obj: True, name="app", patience=PATIENCE):
        try:
            async with asyncio.timeout(patience):
                return await watch.until(self.client, kind, self.name, name, holds)
        except TimeoutError:
            last = await self.get(kind, name)
        pytest.fail(f"{kind.name}/{name} never got there. Its status: {json.dumps(last and last.get('status'))}")

    async def gone(self, kind, name="app", patience=PATIENCE):
        async def is_gone():
            return await self.get(kind, name) is None

        await eventually(is_gone, patience=patience)

    async def reaches(self, reason, name="app", saying="", kind=WORKLOAD):
        """Wait for that Ready reason on the current spec, and return the object."""

        def holds(obj):
            return status.is_current(obj) and ready(obj).get("reason") == reason and saying in ready(obj)["message"]

        obj = await self.until(kind, holds, name)
        check_conditions(obj)
        return obj

    async def settle(self, name="app", kind=WORKLOAD):
        """Wait for a whole pass that starts after now. It shows that something did not happen, with no sleep."""
        token, mark = secrets.token_hex(4), self.audit_mark() if self.cluster.audit_log.exists() else None
        await self.edit(kind, {"metadata": {"annotations": {marks.RECONCILE_AT: token}}}, name)
        obj = await self.until(kind, lambda obj: obj["status"].get("lastHandledReconcileAt") == token, name)

        async def is_logged():
            """A watch can tell of a write before the audit log has it."""
            return mark is None or not kind.namespaced or (f"{kind.plural}/status", name) in self.writes_since(mark)

        await eventually(is_logged)
        return obj

    async def run(self, manifest):
        """Apply a workload, and return it once the operator has made one pass over that spec."""
        applied = await self.apply(manifest)
        return await self.until(WORKLOAD, status.is_current, objects.name(applied))

    async def complete_rollout(self, kind=DEPLOYMENT, name="app"):
        """On a cluster with no controllers, write the status that Kubernetes would."""
        obj = await self.until(kind, name=name)
        counts = dict.fromkeys(
            ("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), obj["spec"]["replicas"]
        )
        await self.edit(
            kind, {"status": counts | {"observedGeneration": obj["metadata"]["generation"]}}, name, "status"
        )

    async def event(self, reason):
        async def find():
            return next((event for event in await self.all(EVENT) if event["reason"] == reason), None)

        return await eventually(find)

    async def page(self, expected, name="app"):
        async def served():
            return (
                await self.client.request("GET", SERVICE.path(self.name, f"{name}:http", "proxy/")) == expected.encode()
            )

        await eventually(served, ignoring=Exception)

    def audit_mark(self):
        return self.cluster.audit_log.stat().st_size

    def requests_since(self, mark):
        """The operator's requests in this namespace, from the API server's audit log."""
        with self.cluster.audit_log.open("rb") as log:
            log.seek(max(mark - 1, 0))
            lines = log.read().split(b"\n")  # at once, since both ends may lie within a line that was being written
        entries = map(json.loads, lines[bool(mark) : -1])
        ours = [e for e in entries if e.get("userAgent") == OPERATOR and "objectRef" in e]
        return [e for e in ours if e["objectRef"].get("namespace") == self.name]

    def writes_since(self, mark):
        """As (resource, name) pairs."""
        writes = [e["objectRef"] for e in self.requests_since(mark) if e["verb"] not in ("get", "list", "watch")]
        return [("/".join(filter(None, (w["resource"], w.get("subresource")))), w.get("name")) for w in writes]


async def eventually(probe, ignoring=(), patience=PATIENCE):
    """Poll for a condition that no watch reports, and return its value."""
    pause = 0.05
    async with asyncio.timeout(patience):
        while True:
            try:
                if value := await probe():
                    return value
            except ignoring:
                pass
            await asyncio.sleep(pause)
            pause = min(pause * 1.3, 0.5)  # a probe can cost more than what it waits for


def ready(obj):
    return objects.condition(obj, "Ready")


def message(obj):
    return ready(obj)["message"]


def is_stalled(obj):
    return objects.condition(obj, "Stalled").get("status") == "True"


def check_conditions(obj):
    """kstatus: exactly one of the three is true, and the other two negative ones are absent."""
    found = {c["type"]: c for c in obj["status"]["conditions"]}
    true = [type_ for type_ in ("Ready", "Reconciling", "Stalled") if found.get(type_, {}).get("status") == "True"]
    assert len(true) == 1
    assert {"Reconciling", "Stalled"} & found.keys() <= set(true)
    assert found["Ready"]["reason"].isidentifier()
    assert found["Ready"]["observedGeneration"] == obj["metadata"]["generation"]
