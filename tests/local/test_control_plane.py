import contextlib
import json
import stat
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.local.support import Kubectl, eventually, processes_of
from trimtab.cli.cluster import NodeChoice, app
from trimtab.errors import UsageError
from trimtab.local.cluster import Cluster, Node
from trimtab.local.state import State


def test_credentials_and_data_are_private(api_cluster: Cluster) -> None:
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in api_cluster.directory.iterdir()}

    assert modes == {"kubeconfig": 0o600, ".trimtab-cluster": 0o700}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_only_open_port_is_the_api_servers_on_loopback(api_cluster: Cluster) -> None:
    held = set()
    for pid in processes_of(api_cluster.directory):
        for fd in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):  # other tests' connections come and go
                held.add(fd.readlink().name)
    rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()]
    listening = [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in held]

    assert listening == [f"0100007F:{State(api_cluster.directory).read_settings()['port']:04X}"]


def test_the_audit_log_has_one_line_for_a_request_and_no_body(api_cluster: Cluster) -> None:
    Kubectl(api_cluster)("create", "secret", "generic", "audited", "--from-literal=unlogged-key=x")

    text = api_cluster.audit_log.read_text()
    [entry] = [json.loads(line) for line in text.splitlines() if '"audited"' in line]
    assert (entry["verb"], entry["objectRef"]["resource"]) == ("create", "secrets")
    assert entry["userAgent"].startswith("kubectl/")
    assert "unlogged-key" not in text


def test_only_a_real_node_takes_images(api_cluster: Cluster, tmp_path: Path) -> None:
    with pytest.raises(UsageError, match="Only a real node"):
        api_cluster.load(tmp_path / "image.tar")


def test_a_second_cluster_with_a_simulated_node_marks_pods_ready_and_says_so(
    api_cluster: Cluster, tmp_path: Path
) -> None:
    result = CliRunner().invoke(app, ["up", "--dir", str(tmp_path), "--node", "simulated"])

    with Cluster.at(tmp_path) as second:
        assert result.stdout == f"export KUBECONFIG={second.kubeconfig}\n"
        assert "pods are only marked ready" in result.stderr
        kubectl = Kubectl(second)
        kubectl("create", "deployment", "pretend", "--image=anything", "--replicas=2")
        kubectl("rollout", "status", "deployment/pretend", "--timeout=45s")
        assert "NotFound" in Kubectl(api_cluster).attempt("get", "deployment/pretend").stderr

        second.restart_api_server()

        kubectl("delete", "deployment/pretend")
        eventually(lambda: not kubectl("get", "pods", "-o=name"))


def test_the_command_line_offers_every_kind_of_node() -> None:
    assert list(NodeChoice) == list(Node)
