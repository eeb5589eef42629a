import asyncio
import os

import pytest

from tests.support.programs import operating
from tests.support.proxy import Proxy
from tests.support.space import Space
from trimtab import features
from trimtab.kube.client import connect
from trimtab.kube.kinds import NAMESPACE
from trimtab.runtime import crds


@pytest.fixture(autouse=True)
def _no_ambient_cluster(monkeypatch):
    monkeypatch.setenv("KUBECONFIG", os.devnull)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


def with_crds(cluster):
    async def install():
        async with connect(cluster.kubeconfig, user_agent="test") as client:
            for feature in features.ALL:
                async for _ in crds.install(client, feature, take_over=False):
                    pass

    asyncio.run(install())
    return cluster


@pytest.fixture(scope="session")
def installed_api_cluster(api_cluster):
    return with_crds(api_cluster)


@pytest.fixture(scope="session")
def installed_real_cluster(real_cluster):
    return with_crds(real_cluster)


@pytest.fixture
async def idle(installed_api_cluster):
    """A new namespace with no operator, on an API server with no controllers."""
    async with connect(installed_api_cluster.kubeconfig, user_agent="test") as client:
        yield await Space.new(installed_api_cluster, client)


@pytest.fixture
async def space(idle):
    """The same, with the operator."""
    async with operating(idle):
        yield idle


@pytest.fixture
async def idle_node(installed_real_cluster):
    """A new namespace whose pods really run, with no operator."""
    async with connect(installed_real_cluster.kubeconfig, user_agent="test") as client:
        space = await Space.new(installed_real_cluster, client)
        yield space
        await client.delete(NAMESPACE, await client.get(NAMESPACE, None, space.name))


@pytest.fixture
async def node(idle_node):
    """The same, with the operator."""
    async with operating(idle_node):
        yield idle_node


@pytest.fixture
async def proxy(idle, tmp_path):
    async with Proxy(idle.client, tmp_path / "proxy.kubeconfig") as running:
        yield running
