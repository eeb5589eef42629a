import sys
import zipfile
from pathlib import Path

import pytest

from tests.clusters import require_real_node
from tests.support import build
from tests.support.programs import trimtab
from tests.support.space import Space
from trimtab.environments.api import ENVIRONMENT
from trimtab.kube import objects
from trimtab.kube.client import Query, connect
from trimtab.kube.kinds import NAMESPACE

CHECKOUT = Path(__file__).parents[2]


def in_order(text, *parts):
    for part in parts:
        _, found, text = text.partition(part)
        assert found, part
    return True


@pytest.mark.real_node
async def test_the_demo_from_a_built_wheel_serves_breaks_explains_and_heals(tmp_path):
    require_real_node()
    built = await trimtab("build", "--wheel", "-o", tmp_path, CHECKOUT, program=[Path(sys.executable).with_name("uv")])
    assert built.code == 0, built.err
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")

    # `python -m` puts the working directory first on the path, so it is the wheel's copy that runs.
    result = await trimtab("demo", "--dir", tmp_path / "cluster", cwd=tmp_path / "site")
    assert result.code == 0, result.out + result.err
    commits = ("Hello from the first commit", "a good commit", "(RolledBack)", "last good files", "a good commit")
    assert in_order(result.out, *commits, "and 0 of those failed", "Deploy a workload")
    first, cause, second = "Hello from a ContainerizedWorkload", "can't change directory", "Hello from the second"
    assert in_order(result.out, first, "(CrashLoop)", cause, "(RolledBack)", first, second)
    assert in_order(result.out, "(ExternalResourcesNotFound)", "SonataFlow/greeting  Ready", '{"id":"greeting"')
    assert in_order(result.out, "AwaitingApproval", '- delete  terraform_data.queue["mail"]', "Approved", "deleted=1")
    assert in_order(result.out, "+work_mem = 64MB", "64MB on 3 pods", "could not access file", "Succeed")
    assert not (tmp_path / "cluster").exists()
    assert "`trimtab ui`" in result.out.splitlines()[-1]
    assert all((tmp_path / "site/trimtab/web" / file).exists() for file in ("templates/frame.html", "static/page.js"))


@pytest.mark.long
async def test_on_a_simulated_node_it_says_so_and_keep_leaves_an_operator_running(tmp_path):
    try:
        result = await trimtab("demo", "--node", "simulated", "--keep", "--dir", tmp_path)
        assert result.code == 0, result.out + result.err
        assert in_order(result.out, "only marked ready", "Insufficient memory", "Heal it", "Ready", "export KUBECONFIG")
        async with connect(tmp_path / "kubeconfig") as client:
            space = Space(None, client, "default")
            await space.apply(build.workload())
            await space.reaches("Ready")
            await space.edit(ENVIRONMENT, {"spec": {"infra": {"vars": {"queues": []}}}}, "staging")
            await space.reaches("AwaitingApproval", "staging", kind=ENVIRONMENT)
    finally:
        assert (await trimtab("cluster", "down", "--dir", tmp_path)).code == 0


@pytest.mark.real_node
@pytest.mark.long
async def test_with_a_context_it_uses_a_namespace_of_its_own_and_deletes_it(idle_node, load_image):
    load_image("postgresql")
    result = await trimtab("demo", "--context", "trimtab", "--kubeconfig", idle_node.cluster.kubeconfig)
    assert result.code == 0, result.out + result.err
    assert "Hello from the second" in result.out
    left = [ns for ns in await idle_node.client.select(Query(NAMESPACE)) if objects.name(ns).startswith("trimtab-demo")]
    assert all(map(objects.is_terminating, left))
