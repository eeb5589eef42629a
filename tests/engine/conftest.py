"""The real engine. Starting it is slow, so the tests of a module share one namespace, and so one pod."""

import asyncio
import secrets

import pytest

from tests.support import engine
from tests.support.engine import images
from tests.support.programs import operating
from tests.support.space import Space
from trimtab import features
from trimtab.kube.client import connect
from trimtab.kube.kinds import NAMESPACE


@pytest.fixture
def chosen():
    return features.pick("workflows")


@pytest.fixture(scope="session")
def dev_image(installed_real_cluster):
    installed_real_cluster.load(images.dev())


@pytest.fixture(scope="session")
def gitops_image(installed_real_cluster, load_image):
    installed_real_cluster.load(engine.order_image())
    load_image("postgresql")


@pytest.fixture(scope="module")
def shared_name(installed_real_cluster):
    async def within(act):
        async with connect(installed_real_cluster.kubeconfig, user_agent="test") as client:
            await act(client)

    name = f"test-{secrets.token_hex(4)}"
    asyncio.run(within(lambda client: client.create(NAMESPACE, {"metadata": {"name": name}})))
    yield name
    asyncio.run(within(lambda client: client.request("DELETE", NAMESPACE.path(None, name))))


@pytest.fixture
async def shared(installed_real_cluster, shared_name, chosen):
    """The module's namespace, with the operator and a backend."""
    async with connect(installed_real_cluster.kubeconfig, user_agent="test") as client:
        space = Space(installed_real_cluster, client, shared_name)
        async with operating(space, chosen=chosen):
            await engine.start_backend(space, "stock")
            yield space
