"""The same workloads with kopf: handlers for the owner, an index of its children, and event handlers that repair them.

kopf has no client, so it gets the quickest that we know, which is also Trimtab's: aiohttp with msgspec.
"""

import os
import ssl
from pathlib import Path

import aiohttp
import kopf
import msgspec

from benchmarks.baselines import children
from benchmarks.options import WORKERS

WORKLOADS = ("core.oam.dev", "v1alpha2", "containerizedworkloads")
ACCOUNT = Path(os.environ["ACCOUNT"])
SERVER = f"https://{os.environ['KUBERNETES_SERVICE_HOST']}:{os.environ['KUBERNETES_SERVICE_PORT']}"


@kopf.on.login()
async def login(**_):
    return kopf.ConnectionInfo(server=SERVER, ca_path=ACCOUNT / "ca.crt", token=(ACCOUNT / "token").read_text())


@kopf.on.startup()
async def start(settings, memo, **_):
    settings.posting.enabled = bool(os.environ["EVENTS"])
    connector = aiohttp.TCPConnector(limit=WORKERS, ssl=ssl.create_default_context(cafile=ACCOUNT / "ca.crt"))
    headers = {"Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}"}
    memo.session = aiohttp.ClientSession(SERVER, connector=connector, headers=headers, raise_for_status=True)


@kopf.on.cleanup()
async def stop(memo, **_):
    await memo.session.close()


@kopf.index(*WORKLOADS)
async def wanted(body, **_):
    return {children.path(child): child for child in children.render(body)}


@kopf.on.create(*WORKLOADS)
@kopf.on.update(*WORKLOADS, field="spec")
async def converge(body, patch, memo, **_):
    applied = memo.setdefault("applied", {})  # so that an edit writes only the child that it changes
    for child in children.render(body):
        kind, digest = child["kind"], child["metadata"]["annotations"]["trimtab.dev/applied"]
        if kind not in applied or applied[kind][0] != digest:
            applied[kind] = digest, children.reference(await apply(memo.session, child))
            kopf.info(body, reason=f"{kind} applied", message=f"applied {kind}/{child['metadata']['name']}")
    live = [{"metadata": reference} | reference for _, reference in applied.values()]
    patch.status.update(children.status(body, live))


@kopf.on.event("v1", "configmaps", labels=children.MANAGED)
@kopf.on.event("apps", "v1", "deployments", labels=children.MANAGED)
@kopf.on.event("v1", "services", labels=children.MANAGED)
async def repair(type, body, wanted, memo, **_):
    for child in wanted.get(children.path(body), ()):
        if type == "DELETED" or not holds(child, dict(body)):
            await apply(memo.session, child)


async def apply(session, child):
    params, headers = {"fieldManager": "kopf", "force": "true"}, {"Content-Type": "application/apply-patch+yaml"}
    data = msgspec.json.encode(child)
    async with session.patch(children.path(child), params=params, headers=headers, data=data) as response:
        return msgspec.json.decode(await response.read())


def holds(wanted, live):
    """Whether the live object has all that is wanted. The server adds defaults."""
    if isinstance(wanted, dict):
        return isinstance(live, dict) and all(holds(value, live.get(key)) for key, value in wanted.items())
    if isinstance(wanted, list):
        return isinstance(live, list) and len(live) == len(wanted) and all(map(holds, wanted, live))
    return wanted == live
