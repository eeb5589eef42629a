import asyncio
import shutil
from pathlib import Path

import pytest

from tests.support.space import eventually
from trimtab.environments.addons import preflight
from trimtab.environments.errors import PassingError
from trimtab.environments.transcript import Transcript
from trimtab.kube.kinds import POD
from trimtab.local import images


@pytest.fixture
def own_pod(monkeypatch):
    """Other tests may run a preflight on the same cluster."""
    return lambda space: monkeypatch.setattr(preflight, "_KEY", preflight._KEY._replace(namespace=space.name))


async def test_it_needs_a_default_storage_class(idle, own_pod, monkeypatch):
    own_pod(idle)
    monkeypatch.setattr(preflight, "STORAGE_SECONDS", 0)
    monkeypatch.setattr(preflight, "_IS_DEFAULT", (f"{idle.name}/is-default",))  # and may make a default class
    check = asyncio.create_task(preflight.check(idle.client, "curl:1", Transcript()))
    await idle.until(POD, name="preflight")
    await idle.edit(POD, {"status": {"phase": "Succeeded"}}, "preflight", "status")
    with pytest.raises(PassingError, match="no StorageClass is the default; annotate one"):
        await check


@pytest.mark.real_node
@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl, to make an image of")
async def test_it_passes_on_a_healthy_cluster_and_names_the_cause_otherwise(idle_node, own_pod, tmp_path, monkeypatch):
    own_pod(idle_node)
    image = "preflight-curl:1"
    archive = await asyncio.to_thread(images.build, image, tmp_path / "tar", programs=[Path(shutil.which("curl"))])
    await asyncio.to_thread(idle_node.cluster.load, archive)
    assert await preflight.check(idle_node.client, image, Transcript()) == "preflight completed"

    monkeypatch.setattr(preflight, "POD_SECONDS", 0)
    with pytest.raises(PassingError, match="not completed after 0 s: "):
        await preflight.check(idle_node.client, images.BUSYBOX, Transcript())

    async def explains():
        return "curl: not found" in await preflight._cause(idle_node.client)

    await eventually(explains)
