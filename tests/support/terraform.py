"""Terraform code in real git repositories, and an operator that runs it with the real OpenTofu."""

import base64
import contextlib
import gzip
import json
import shutil
import subprocess

from tests.support import build
from tests.support.programs import operating, trimtab
from tests.support.proxy import write_kubeconfig
from tests.support.space import eventually, ready
from trimtab import features, programs
from trimtab.environments import api
from trimtab.environments.settings import EnvironmentSettings
from trimtab.kube.kinds import CONFIG_MAP, SECRET, SERVICE_ACCOUNT
from trimtab.runtime import status
from trimtab.runtime.permissions import READ

PROVIDERS = {"local": "2.9.0", "random": "3.9.0", "kubernetes": "3.1.0"}

# One resource for each name. It needs no provider.
THINGS = """
variable "names" { default = ["a"] }
resource "terraform_data" "thing" {
  for_each = toset(var.names)
  input    = each.key
}
output "count" { value = length(var.names) }
"""


def gated(folder, name="slow"):
    """A resource that is created once the file `open` exists. It notes each start in `starts`."""
    return f"""
resource "terraform_data" "{name}" {{
  provisioner "local-exec" {{ command = "echo x >> {folder}/starts; until [ -e {folder}/open ]; do sleep 0.1; done" }}
}}
"""


def noise(kibibytes):
    """A resource whose input is that large, and does not compress."""
    parts = f'[for n in setproduct(range({kibibytes}), range(16)) : base64sha512("${{n[0]}}/${{n[1]}}")]'
    return f'resource "terraform_data" "large" {{ input = join("", {parts}) }}\n'


async def started(folder):
    async def has_started():
        return (folder / "starts").exists()

    await eventually(has_started)


def mirror(folder):
    """A configuration file under which OpenTofu finds conda-forge's providers, and asks no registry."""
    for name, version in PROVIDERS.items():
        found = programs.conda_prefix(f"terraform-provider-{name}=={version}") / "plugins/registry.terraform.io"
        shutil.copytree(found, folder / "registry.opentofu.org", dirs_exist_ok=True)
    (folder / "tofurc").write_text(f'provider_installation {{\n  filesystem_mirror {{ path = "{folder}" }}\n}}\n')
    return folder / "tofurc"


class Repository:
    def __init__(self, folder):
        self.folder, self.url = folder, f"file://{folder}"
        folder.mkdir(parents=True)
        self.git("init", "--initial-branch=main")

    def git(self, *arguments):
        command = [
            programs.own_or_pinned("git"),
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
            *arguments,
        ]
        env = {"HOME": str(self.folder), "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.run(
            command, cwd=self.folder, env=env, check=True, capture_output=True, text=True
        ).stdout.strip()

    def commit(self, files, message="change"):
        for name, text in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if text is None else path.write_text(text)
        self.git("add", "--all")
        self.git("commit", f"--message={message}", "--allow-empty")
        return self.git("rev-parse", "HEAD")


def environment(url, name="app", spec=None, metadata=None, **infra):
    infra = infra | {"source": {"url": url} | infra.get("source", {})}
    return build.manifest(api.ENVIRONMENT, name, metadata, spec={"infra": infra} | (spec or {}))


def provisioning(space, folder, **settings):
    own = EnvironmentSettings(**{"workdir": folder / "work", "source_roots": (folder,)} | settings)
    return operating(space, own, chosen=features.pick("environments"))


class Site:
    """A namespace and a repository, for the Environment `app`."""

    def __init__(self, space, folder):
        self.space, self.folder = space, folder
        self.repository = Repository(folder / "code")

    def operating(self, **settings):
        return provisioning(self.space, self.folder, **settings)

    async def apply(self, name="app", **fields):
        return await self.space.apply(environment(self.repository.url, name, **fields), api.ENVIRONMENT)

    async def edit(self, name="app", **infra):
        return await self.space.edit(api.ENVIRONMENT, {"spec": {"infra": infra}}, name)

    async def annotate(self, annotation, value, name="app"):
        await self.space.edit(api.ENVIRONMENT, {"metadata": {"annotations": {annotation: value}}}, name)

    async def reaches(self, reason, saying="", name="app", after=None):
        """`after`: an earlier state of the object, since which a run must have ended."""
        if after:
            await self.space.until(api.ENVIRONMENT, lambda obj: last_run(obj) > last_run(after), name)
        return await self.space.reaches(reason, name, saying, api.ENVIRONMENT)

    async def settle(self, name="app"):
        """Have the sources fetched now, and wait for the pass that did it."""
        return await self.space.settle(name, api.ENVIRONMENT)

    async def at_rest(self, name="app"):
        await self.settle(name)

        def rests(obj):
            return status.is_current(obj) and ready(obj)["reason"] != "Running"

        return await self.space.until(api.ENVIRONMENT, rests, name)

    async def secret(self, name, **data):
        if data:
            await self.space.apply(build.manifest(SECRET, name, stringData=data), SECRET)
        found = await self.space.get(SECRET, name)
        return found and {key: base64.b64decode(value).decode() for key, value in found.get("data", {}).items()}

    async def secret_version(self, name):
        return (await self.space.get(SECRET, name))["metadata"]["resourceVersion"]

    async def resources(self):
        """What the stored state holds, each with its status."""
        stored = (await self.space.get(SECRET, "tfstate-default-app"))["data"]["tfstate"]
        state = json.loads(gzip.decompress(base64.b64decode(stored)))
        return {each["name"]: each["instances"][0].get("status") for each in state["resources"]}

    async def log(self):
        return "\n".join((await self.space.get(CONFIG_MAP, "app-trimtab-log"))["data"].values())

    async def env(self, *arguments):
        """What `trimtab env` prints, if it succeeds."""
        done = await trimtab(*self.command("env", *arguments))
        assert done.code == 0, done.err
        return done.out

    def command(self, *arguments):
        return (*arguments, "-n", self.space.name, "--kubeconfig", self.space.cluster.kubeconfig)


async def reader(space, path):
    """The kubeconfig of somebody who may read Environments, and nothing else."""
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "reader"}}
    rule = {"apiGroups": [api.ENVIRONMENT.group], "resources": [api.ENVIRONMENT.plural], "verbs": list(READ)}
    binding = {
        "roleRef": {"kind": "Role", "name": "reader"},
        "subjects": [{"kind": "ServiceAccount", "name": "reader"}],
    }
    account = build.manifest(SERVICE_ACCOUNT, "reader")
    await space.put(account, rbac | {"kind": "Role", "rules": [rule]}, rbac | {"kind": "RoleBinding"} | binding)
    answer = await space.client.request("POST", SERVICE_ACCOUNT.path(space.name, "reader", "token"), body={"spec": {}})
    user = {"token": json.loads(answer)["status"]["token"]}
    return write_kubeconfig(path, space.client.credentials.server, user, **{"insecure-skip-tls-verify": True})


def last_run(obj):
    return obj["status"].get("lastRun", 0)


def states(obj):
    return {name: step["state"] for name, step in obj["status"]["steps"].items()}


def said(obj, step="Infra"):
    return obj["status"]["steps"][step]["message"]


def admin_config(cluster):
    """What a Terraform output says about a local cluster."""
    config = json.loads(cluster.kubeconfig.read_text())
    server = config["clusters"][0]["cluster"]
    token = config["users"][0]["user"]["token"]
    return {"host": server["server"], "cluster_ca_certificate": server["certificate-authority-data"], "token": token}


@contextlib.contextmanager
def opened_at_the_end(folder):
    """No gated apply outlives its test."""
    try:
        yield
    finally:
        (folder / "open").touch()
