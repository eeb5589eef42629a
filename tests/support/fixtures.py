import asyncio
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.clusters import locked
from tests.support import databases, flows, services
from tests.support.programs import operating
from tests.support.proxy import Proxy
from tests.support.space import Space
from trimtab import features
from trimtab.kube.client import connect
from trimtab.kube.kinds import NAMESPACE
from trimtab.local import cluster as local
from trimtab.local import operator_image
from trimtab.runtime import installation


@pytest.fixture(autouse=True)
def _no_ambient_cluster(monkeypatch):
    monkeypatch.setenv("KUBECONFIG", os.devnull)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


def with_crds(cluster):
    async def install():
        async with connect(cluster.kubeconfig, user_agent="test") as client:
            async for _ in installation.install(client, features.ALL, take_over=False):
                pass

    with locked(cluster.directory.with_suffix(".install")):
        asyncio.run(install())
    return cluster


@pytest.fixture(scope="session")
def installed_api_cluster(api_cluster):
    return with_crds(api_cluster)


@pytest.fixture(scope="session")
def installed_real_cluster(real_cluster):
    return with_crds(real_cluster)


@pytest.fixture
def own_cluster(tmp_path):
    """An API server for one test, which may restart it or change its CRDs."""
    with local.up(tmp_path / "cluster", local.Node.NONE, audit=True) as started:
        yield with_crds(started)


@pytest.fixture
async def idle(installed_api_cluster):
    """A new namespace with no operator, on an API server with no controllers."""
    async with connect(installed_api_cluster.kubeconfig, user_agent="test") as client:
        yield await Space.new(installed_api_cluster, client)


@pytest.fixture
def chosen(request):
    """The feature that a test's folder is about, or else all. Most of a short test's cost is the start of watches."""
    folder = request.path.parent.name
    name = {"health": "workloads", "kubeblocks": "reconfigure"}.get(folder, folder)
    return features.pick(name) if any(feature.name == name for feature in features.ALL) else features.ALL


@pytest.fixture
async def space(idle, chosen):
    """The same, with the operator."""
    async with operating(idle, chosen=chosen):
        yield idle


@pytest.fixture
async def idle_node(installed_real_cluster):
    """A new namespace whose pods really run, with no operator."""
    async with connect(installed_real_cluster.kubeconfig, user_agent="test") as client:
        space = await Space.new(installed_real_cluster, client)
        yield space
        await client.delete(NAMESPACE, await client.get(NAMESPACE, None, space.name))


@pytest.fixture
async def node(idle_node, chosen):
    """The same, with the operator."""
    async with operating(idle_node, chosen=chosen):
        yield idle_node


@pytest.fixture
async def hooked(idle_node, chosen):
    """A namespace whose pods really run, with the operator and its webhook."""
    async with operating(idle_node, chosen=chosen, webhook=True):
        yield idle_node


@pytest.fixture
async def proxy(idle, tmp_path):
    async with Proxy(idle.client, tmp_path / "proxy.kubeconfig") as running:
        yield running


def image_loader(cluster):
    """It puts the image of a database, a service, a workflow engine's stand-in or Trimtab on the node, once."""

    def load(engine):
        done = cluster.directory.with_name(f"{engine}.loaded")
        with locked(done.with_suffix(".lock")), tempfile.TemporaryDirectory() as folder:
            if not done.exists():
                archive = Path(folder, "image.tar")
                if engine == "trimtab" and (built := os.environ.get("TRIMTAB_TEST_IMAGE")):
                    archive = Path(built)
                elif engine == "trimtab":
                    operator_image.build(archive)
                elif engine in services.IMAGES:
                    services.IMAGES[engine](archive)
                else:
                    (flows if ":" in engine else databases).image(engine, archive)
                cluster.load(archive)
                done.touch()

    return load


@pytest.fixture(scope="session")
def load_image(installed_real_cluster):
    return image_loader(installed_real_cluster)


@pytest.fixture
def deploy(node, load_image):
    """Start a database from its manifests, on a node with the operator."""
    return lambda manifests: databases.Database.start(node, load_image, manifests)


@pytest.fixture
def pod_folder(load_image):
    """A folder that the pods' user can read, with Trimtab's image on the node."""
    load_image("trimtab")
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)
