"""What the operator's tests count on from a real node."""

import json
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from tests.local.support import Kubectl, eventually
from trimtab import programs
from trimtab.local import images
from trimtab.local.cluster import Cluster

pytestmark = pytest.mark.real_node

SERVE = "echo hello > /tmp/index.html; echo serving; exec httpd -f -p 8080 -h /tmp"
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "500Gi"}}}


@pytest.fixture(scope="module")
def kubectl(real_cluster: Cluster) -> Iterator[Kubectl]:
    kubectl = Kubectl(real_cluster, f"local-{secrets.token_hex(3)}")
    kubectl("create", "namespace", kubectl.namespace)
    kubectl.wait("serviceaccount/default", "create")
    yield kubectl
    kubectl("delete", "namespace", kubectl.namespace, "--wait=false")


@pytest.fixture(scope="module")
def web(kubectl: Kubectl) -> str:
    """A pod and its Service, both named `web`. Returns the path to it through the API server."""
    kubectl("run", "web", f"--image={images.BUSYBOX}", "--port=8080", "--expose", "--", "sh", "-c", SERVE)
    path = f"/api/v1/namespaces/{kubectl.namespace}/services/web:8080/proxy/"
    eventually(lambda: kubectl.attempt("get", f"--raw={path}").returncode == 0)
    return path


def once(script: str, **container: Any) -> dict[str, Any]:
    container = {"name": "main", "image": images.BUSYBOX, "command": ["sh", "-c", script], **container}
    return {"restartPolicy": "Never", "containers": [container]}


def test_the_host_reaches_a_service_and_a_pods_log(kubectl: Kubectl, web: str) -> None:
    assert kubectl("get", f"--raw={web}") == "hello"
    assert kubectl("logs", "web") == "serving"


@pytest.mark.usefixtures("web")
def test_a_pod_reaches_its_own_service_and_the_api_server_by_name(kubectl: Kubectl) -> None:
    assert eventually(lambda: kubectl.attempt("exec", "web", "--", "wget", "-qO-", "web:8080").stdout) == "hello\n"
    answer = kubectl.attempt("exec", "web", "--", "wget", "-qO-", "http://kubernetes.default:443")
    assert "400 Bad Request" in answer.stderr  # its answer to plain HTTP


def test_the_node_has_no_route_out(kubectl: Kubectl) -> None:
    kubectl.create("Pod", "routes", once("ip route") | {"hostNetwork": True})
    kubectl.wait("pod/routes", "jsonpath={.status.phase}=Succeeded")

    assert [line.split()[0] for line in kubectl("logs", "routes").splitlines()] == ["10.96.0.0/16", "10.244.0.0/16"]


def test_the_kubelet_admits_only_the_api_server(kubectl: Kubectl) -> None:
    config = json.loads(kubectl("get", "--raw=/api/v1/nodes/trimtab/proxy/configz"))["kubeletconfig"]

    assert config["authentication"]["anonymous"] == {"enabled": False}
    assert not config.get("readOnlyPort")


def test_a_memory_limit_kills(kubectl: Kubectl) -> None:
    # The pause gives containerd time to start listening for the kernel's notice.
    kubectl.create("Pod", "greedy", once("sleep 1; tail /dev/zero", resources={"limits": {"memory": "32Mi"}}))

    kubectl.wait("pod/greedy", "jsonpath={.status.containerStatuses[0].state.terminated.reason}=OOMKilled")


def test_an_unknown_image_fails_without_waiting_for_a_timeout(kubectl: Kubectl) -> None:
    kubectl("run", "unknown", "--image=registry.invalid/unknown:1")

    selector = "--field-selector=involvedObject.name=unknown,reason=Failed"
    assert "no such host" in eventually(lambda: kubectl("get", "events", selector))


def test_a_claim_binds_to_a_folder_that_anyone_can_write_and_that_goes_with_it(kubectl: Kubectl) -> None:
    kubectl.create("PersistentVolumeClaim", "exotic", CLAIM | {"storageClassName": "exotic"})
    kubectl.create("PersistentVolumeClaim", "classless", CLAIM | {"storageClassName": ""})
    kubectl.create("PersistentVolumeClaim", "data", CLAIM)
    writer = once(
        "echo kept > /data/file",
        securityContext={"runAsUser": 1234},
        volumeMounts=[{"name": "data", "mountPath": "/data"}],
    )
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    kubectl.create("Pod", "writer", writer | {"volumes": volumes})
    kubectl.wait("pod/writer", "jsonpath={.status.phase}=Succeeded")

    phases = kubectl("get", "pvc", "classless", "data", "exotic", "-o=jsonpath={.items[*].status.phase}")
    assert phases == "Bound Bound Pending"
    volume = kubectl("get", "pvc/data", "-o=jsonpath={.spec.volumeName}")
    folder = Path(kubectl("get", "pv", volume, "-o=jsonpath={.spec.hostPath.path}"))
    assert (folder / "file").read_text() == "kept\n"

    kubectl("delete", "pod/writer", "pvc/data")
    kubectl.wait(f"pv/{volume}", "delete")
    assert not folder.exists()


def test_a_quota_is_enforced(kubectl: Kubectl) -> None:
    kubectl("create", "quota", "no-secrets", "--hard=secrets=0")
    kubectl.wait("quota/no-secrets", "jsonpath={.status.used.secrets}=0")

    assert "exceeded quota" in kubectl.attempt("create", "secret", "generic", "one").stderr


def test_a_local_program_runs_from_a_loaded_image_and_can_use_its_service_account(
    kubectl: Kubectl, real_cluster: Cluster, tmp_path: Path
) -> None:
    archive = images.build("whoami:1", tmp_path / "whoami.tar", programs=[programs.find("kubectl")])

    assert real_cluster.load(archive) == ["whoami:1"]

    kubectl.create("Pod", "whoami", once("kubectl auth whoami", image="whoami:1"))
    kubectl.wait("pod/whoami", "jsonpath={.status.phase}=Succeeded")
    assert f"system:serviceaccount:{kubectl.namespace}:default" in kubectl("logs", "whoami")
