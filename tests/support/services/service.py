"""What every service offers to a test."""

import asyncio
import contextlib
import copy
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp

from tests.support import build
from tests.support.databases import manifests
from trimtab.health import rollout
from trimtab.kube import pods
from trimtab.kube.kinds import DEPLOYMENT

FIRST = "1"  # the value that a service starts with
UNLOADED = "9"  # the value in `typo` and in `unloadable`
BUSY_PORT = 9999  # the sidecar listens there

_ANSWER_SECONDS = 10
_SIDECAR = build.container(f"trap exit TERM; httpd -f -p {BUSY_PORT} & wait $!", name="sidecar")


@dataclass(frozen=True, kw_only=True)
class Service:
    name: str  # in `ALL`, and for `load_image`
    tag: str
    image: Callable[[Path], Path]
    folder: str  # where the ConfigMap is mounted
    file: str
    config: Callable[[str], str]
    typo: str  # the program's check refuses it, or the program does not start with it
    unloadable: str  # it passes the check, and the running program cannot take it
    port: int
    ask: Callable[[int], Awaitable[str]]  # for the value, at this port of the loopback address
    probe: dict
    neighbours: dict[str, str] = field(default_factory=dict)  # the ConfigMap's other files
    metrics_port: int | None = None
    container_fields: dict = field(default_factory=dict)
    pod_fields: dict = field(default_factory=dict)

    @property
    def container(self):
        return self.name.partition("-")[0]

    def manifests(self, replicas=1, *, sidecar=True):
        """The ConfigMap `conf` and the Deployment `app`. Most `unloadable` texts need the sidecar in order to fail."""
        ports = {"main": self.port, "metrics": self.metrics_port}
        container = {
            "name": self.container,
            "image": self.tag,
            "ports": [{"name": name, "containerPort": port} for name, port in ports.items() if port],
            "readinessProbe": self.probe | {"periodSeconds": 1},
            **self.container_fields,
            "volumeMounts": [*self.container_fields.get("volumeMounts", ()), manifests.mount("conf", self.folder)],
        }
        pod = self.pod_fields | {
            "containers": [container, _SIDECAR] if sidecar else [container],
            "volumes": [manifests.files_volume("conf"), *self.pod_fields.get("volumes", ())],
            "terminationGracePeriodSeconds": 1,
        }
        found = [
            manifests.config_map("conf", {self.file: self.config(FIRST)} | self.neighbours),
            build.rollout(DEPLOYMENT, "app", pod, {"app": "app"}, replicas=replicas),
        ]
        return copy.deepcopy(found)  # tests change them

    async def start(self, space, load_image, replicas=1, **options):
        """Return once every pod is ready. It needs no operator."""
        await asyncio.to_thread(load_image, self.name)
        await space.put(*self.manifests(replicas, **options))
        await space.until(DEPLOYMENT, rollout.is_complete)

    async def value(self, client, pod):
        """Ask the running program, and not its files."""
        async with asyncio.timeout(_ANSWER_SECONDS), pods.forward(client, pod, self.port) as tunnel:
            return await self.ask(tunnel.port)


def http_probe(port, path):
    return {"httpGet": {"port": port, "path": path}}


async def get(port, path="/", **params):
    """The body of the answer, whatever its status."""
    async with aiohttp.ClientSession() as session, session.get(f"http://127.0.0.1:{port}{path}", params=params) as got:
        return await got.text()


@contextlib.asynccontextmanager
async def connection(port):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    with contextlib.closing(writer):
        yield reader, writer
