"""The operator that `trimtab demo --keep` leaves running."""

from pathlib import Path

import pytest

from tests.clusters import require_real_node
from tests.local.support import Kubectl
from tests.support.programs import trimtab
from trimtab.local import cluster

WEB = Path(__file__).parents[2] / "examples" / "web.yaml"


@pytest.mark.real_node
@pytest.mark.long
async def test_the_api_server_of_a_real_node_reaches_its_webhook(tmp_path):
    require_real_node()
    with cluster.up(tmp_path, cluster.Node.REAL) as local:
        kubectl, there = Kubectl(local), ("--kubeconfig", local.kubeconfig)
        assert (await trimtab("install", "--controllers", "guards", *there)).code == 0
        local.start_operator("--controllers", "guards", "--webhook-addr", "127.0.0.1:0")
        assert (await trimtab("apply", "-f", WEB, "--wait", *there)).code == 0
        assert (await trimtab("guard", "deployment/web", "--restart", *there)).code == 0
        kubectl.wait("guard/web.deployment", "condition=Isolated")
