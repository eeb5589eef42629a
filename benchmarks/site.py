"""A new cluster for one measurement, with one ServiceAccount that every side uses."""

import asyncio
import base64
import contextlib
import io
import json
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Iterable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.findings import SkippedError
from benchmarks.options import WORKERS, Options
from tests.support import build
from tests.support.space import Space
from trimtab.kube.client import Client, connect
from trimtab.kube.kinds import NAMESPACE, Kind
from trimtab.kube.objects import Object
from trimtab.local import cluster

SPACE = "bench"
ACCOUNT = "system:serviceaccount:default:operator"

_SERVICE_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts")
_BINDING = Kind("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings", namespaced=False)


@dataclass(frozen=True)
class Site:
    options: Options
    cluster: cluster.Cluster
    client: Client  # the administrator's, whose requests are never counted
    folder: Path

    @property
    def account(self) -> Path:
        """The files that a pod would find mounted, and a kubeconfig that says the same."""
        return self.folder / "account"

    @property
    def space(self) -> Space:
        return Space(self.cluster, self.client, SPACE)

    async def create(self, kind: Kind, manifests: Iterable[Object], namespace: str = SPACE) -> list[Object]:
        placed = (m | {"metadata": m["metadata"] | {"namespace": namespace}} for m in manifests)
        return await concurrently(self.client.create(kind, manifest) for manifest in placed)


@contextlib.asynccontextmanager
async def new(options: Options, node: cluster.Node = cluster.Node.NONE) -> AsyncIterator[Site]:
    if node is cluster.Node.REAL and cluster.default_node() is not node:
        raise SkippedError("it needs the real node, which takes root on Linux")
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        with contextlib.redirect_stderr(io.StringIO()):
            local = cluster.up(Path(folder, "cluster"), node, audit=True)
        with local:
            _install(local)
            async with connect(local.kubeconfig, user_agent="benchmark") as client:
                site = Site(options, local, client, Path(folder))
                await client.create(NAMESPACE, {"metadata": {"name": SPACE}})
                await _make_account(site)
                yield site


async def concurrently(jobs: Iterable[Awaitable]) -> list:
    """As many at once as the operator has workers. The results are in no order."""
    waiting = iter(jobs)

    async def worker():
        return [await job for job in waiting]

    return [result for part in await asyncio.gather(*(worker() for _ in range(WORKERS))) for result in part]


def _install(local: cluster.Cluster) -> None:
    command = [sys.executable, "-m", "trimtab", "install", "--kubeconfig", local.kubeconfig]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        raise RuntimeError(done.stderr)


async def _make_account(site: Site) -> None:
    await site.create(_SERVICE_ACCOUNT, [build.manifest(_SERVICE_ACCOUNT, "operator")], "default")
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"}
    subject = {"kind": "ServiceAccount", "namespace": "default", "name": "operator"}
    await site.client.create(_BINDING, build.manifest(_BINDING, "operator", roleRef=role, subjects=[subject]))
    path = _SERVICE_ACCOUNT.path("default", "operator", "token")
    answer = await site.client.request("POST", path, body={"spec": {"expirationSeconds": 86400}})
    token = json.loads(answer)["status"]["token"]

    config = json.loads(site.cluster.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": token}
    authority = base64.b64decode(config["clusters"][0]["cluster"]["certificate-authority-data"]).decode()
    site.account.mkdir()
    files = {"token": token, "ca.crt": authority, "namespace": "default", "kubeconfig": json.dumps(config)}
    for name, text in files.items():
        (site.account / name).write_text(text)
