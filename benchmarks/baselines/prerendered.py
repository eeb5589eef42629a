"""The limit that the API server sets: the operator's writes, rendered beforehand and sent as fast as it takes them."""

import time
import uuid
from dataclasses import replace
from datetime import UTC, datetime

from benchmarks import convergence
from benchmarks.audit import Audit
from benchmarks.baselines import children
from benchmarks.site import SPACE, Site, concurrently
from tests.support.space import eventually
from trimtab.kube import objects
from trimtab.kube.client import connect
from trimtab.kube.kinds import EVENT
from trimtab.kube.objects import Object
from trimtab.workloads.kinds import WORKLOAD


async def send(site: Site, owners: list[Object]) -> convergence.Run:
    scripts, audit = [list(_requests(owner, site.options.events)) for owner in owners], Audit(site)
    async with connect(site.account / "kubeconfig") as client:

        async def play(script):
            for method, path, params, body, form in script:
                params = params | {"fieldManager": "trimtab"}
                await client.request(method, path, params=params, body=body, content_type=f"application/{form}")

        began, before, with_server = time.time(), time.process_time(), convergence.server_meter(site)
        await concurrently(map(play, scripts))
        cpu_seconds = time.process_time() - before

    async def is_logged():
        return convergence.written(audit, began, dict.fromkeys(convergence.EACH_WORKLOAD, len(owners)))

    return with_server(replace(await eventually(is_logged), cpu_seconds=cpu_seconds))


def _requests(owner: Object, events: bool):
    rendered = children.render(owner)
    for child in rendered:
        yield "PATCH", children.path(child), {"force": "true"}, child, "apply-patch+yaml"
        if events:
            yield "POST", EVENT.path(SPACE), {}, _event(owner, child), "json"
    patch = [{"op": "add", "path": "/status", "value": children.status(owner, rendered)}]
    yield "PATCH", WORKLOAD.path(SPACE, objects.name(owner), "status"), {}, patch, "json-patch+json"


def _event(owner: Object, child: Object) -> Object:
    now = objects.format_time(datetime.now(UTC))
    return {
        "metadata": {"name": f"{objects.name(owner)}.{uuid.uuid4().hex[:16]}"},
        "involvedObject": objects.reference(owner) | {"namespace": SPACE},
        "type": "Normal",
        "reason": f"{child['kind']} created",
        "message": f"created {objects.title(child)}",
        "source": {"component": WORKLOAD.name},
        "count": 1,
        "firstTimestamp": now,
        "lastTimestamp": now,
    }
