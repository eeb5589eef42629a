"""Jobs that fetch from a git server in the cluster, under an operator that the chart installed."""

import shutil
import sysconfig
from pathlib import Path

import asyncssh
import pytest
import trustme

from tests.support import build, git_server, terraform
from tests.support.helm import helm
from tests.support.space import Space
from trimtab.cli.examples import EXAMPLES
from trimtab.environments import api
from trimtab.health.pods import is_ready
from trimtab.kube import manifests
from trimtab.kube.kinds import CONFIG_MAP, POD
from trimtab.local import operator_image

pytestmark = [pytest.mark.real_node, pytest.mark.long]

CODE = """
module "shared" { source = "./shared" }
resource "terraform_data" "who" {
  provisioner "local-exec" { command = "echo runs as $(id -u), directly to $NO_PROXY" }
}
output "word" { value = module.shared.word }
"""


async def serving(site, folder):
    """Returns the server's address, and its line for known_hosts."""
    host, user = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    (folder / "host_key").write_bytes(host.export_private_key())
    (folder / "user_key.pub").write_bytes(user.export_public_key())
    shutil.copy(Path(site.repository.git("--exec-path"), "git-http-backend"), folder)
    shutil.copy(git_server.__file__, folder)
    mounts = {str(folder): str(folder), "/packages": sysconfig.get_path("purelib")}
    container = {
        "name": "git",
        "image": operator_image.IMAGE,
        "command": [
            "sh",
            "-c",
            'until [ -e "$0/server.pem" ]; do sleep 0.1; done; exec python "$0/git_server.py" "$0"',
        ],
        "args": [str(folder)],
        "env": [{"name": "PYTHONPATH", "value": "/packages"}],
        "securityContext": {"runAsUser": 0},
        "volumeMounts": [{"name": f"v{n}", "mountPath": path, "readOnly": True} for n, path in enumerate(mounts)],
        "readinessProbe": {"tcpSocket": {"port": git_server.SSH}, "periodSeconds": 1},
    }
    volumes = [{"name": f"v{n}", "hostPath": {"path": path}} for n, path in enumerate(mounts.values())]
    spec = {"containers": [container], "volumes": volumes, "terminationGracePeriodSeconds": 0}
    await site.space.apply(build.manifest(POD, "git", spec=spec), POD)
    address = (await site.space.until(POD, lambda pod: pod["status"].get("podIP"), "git"))["status"]["podIP"]

    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert(address).private_key_and_cert_chain_pem.write_to_path(folder / "new.pem")
    (folder / "new.pem").rename(folder / "server.pem")
    await site.space.until(POD, is_ready, "git")
    await site.secret("git", token=git_server.LOGIN.partition(":")[2], key=user.export_private_key().decode())
    return address, f"[{address}]:{git_server.SSH} {host.export_public_key().decode()}"


@pytest.mark.timeout(600)
async def test_a_job_fetches_over_http_https_and_ssh_with_submodules_and_its_own_template(pod_folder, idle_node):
    site, home = terraform.Site(idle_node, pod_folder), await Space.new(idle_node.cluster, idle_node.client)
    terraform.Repository(pod_folder / "shared").commit({"main.tf": 'output "word" { value = "from the submodule" }'})
    site.repository.git("-c", "protocol.file.allow=always", "submodule", "add", "../shared")
    commit = site.repository.commit({"main.tf": CODE})
    address, known = await serving(site, pod_folder)
    authorities = build.manifest(CONFIG_MAP, "authorities", data={"all": (pod_folder / "ca.pem").read_text()})
    await idle_node.put(authorities, *manifests.parse((EXAMPLES / "runner.yaml").read_bytes(), "runner.yaml"))

    values = {
        "image": {"tag": "local"},
        "replicas": 1,
        "shards": {"git": [idle_node.name]},
        "extraEnv": [{"name": "SSL_CERT_FILE", "value": "/ca.pem"}],
        "extraVolumes": [{"name": "ca", "hostPath": {"path": str(pod_folder / "ca.pem")}}],
        "extraVolumeMounts": [{"name": "ca", "mountPath": "/ca.pem"}],
    }
    where = ("trimtab", "--kubeconfig", idle_node.cluster.kubeconfig, "-n", home.name)
    installed = await helm("install", *where, "--wait", "--wait-for-jobs", values=values)
    assert installed.code == 0, installed.err

    proxy = [{"name": "HTTPS_PROXY", "value": "http://127.0.0.1:9"}, {"name": "NO_PROXY", "value": address}]
    cases = {
        "http": ({"url": f"http://{git_server.LOGIN}@{address}:{git_server.HTTP}/code"}, {}),
        "app": (
            {"url": f"https://{address}:{git_server.HTTPS}/code", "token": "vault git token"},
            {"caBundle": {"name": "authorities", "key": "all"}, "env": proxy, "securityContext": {"runAsUser": 1234}},
        ),
        "ssh": (
            {"url": f"ssh://git@{address}:{git_server.SSH}/code", "token": "vault git key", "knownHosts": known},
            {"securityContext": {"runAsUser": 4321, "fsGroup": 4321}},
        ),
    }
    try:
        for name, (source, job) in cases.items():
            await idle_node.apply(terraform.environment("", name, source=source, job=job), api.ENVIRONMENT)
            status = (await site.reaches("Ready", name=name))["status"]
            assert (status["outputs"], status["lastAppliedCommit"]) == ({"word": "from the submodule"}, commit)
    finally:
        await helm("uninstall", *where, "--wait")
    assert f"runs as 1234, directly to {address}," in await site.log()
