"""Making sure that the state outlives the run."""

import re
from collections.abc import Mapping
from pathlib import Path

import msgspec

from trimtab.environments.errors import RunError
from trimtab.environments.runner import code
from trimtab.environments.runner.tofu import Tofu
from trimtab.environments.runner.workdir import Workdir
from trimtab.kube.objects import Object, dig
from trimtab.runtime import names

RECORD = ".terraform/terraform.tfstate"  # where `init` notes the backend

_FILE = "trimtab_backend.tf.json"
_DECLARATION = re.compile(rb'\bbackend\s+"?\w+"?\s*\{|\bcloud\s*\{|"(backend|cloud)"\s*:')
# Each would otherwise be read from a KUBE_ variable that was meant for the kubernetes provider.
_NOT_FROM_VARIABLES = (
    "host",
    "username",
    "password",
    "token",
    "client_certificate",
    "client_key",
    "cluster_ca_certificate",
    "config_context",
    "config_context_auth_info",
    "config_context_cluster",
)


async def initialize(tofu: Tofu, workdir: Workdir, labels: Mapping[str, str]) -> str:
    """Run `tofu init` with the code's own backend, or else with ours. Returns the name of our Secret, if any."""
    # The text is only a hint that saves a second init. OpenTofu has the last word.
    if any(_DECLARATION.search(path.read_bytes()) for path in code.configuration(tofu.folder)):
        await tofu.stream("init")
        if chosen := _chosen(tofu.folder):
            _refuse_a_passing_one(chosen, workdir)
            return ""
    suffix = names.dns_label(tofu.environment)
    if (tofu.folder / "terraform.tfstate").exists():
        problem = f"push it to Secret/tfstate-default-{suffix} with `tofu state push`, and remove it from the source"
        raise RunError(f"the source holds a terraform.tfstate, which no run could write back; {problem}")
    kubeconfig = workdir.folder / "state-kubeconfig"
    kubeconfig.write_bytes(msgspec.json.encode(workdir.credentials.kubeconfig))
    settings: Object = dict.fromkeys(_NOT_FROM_VARIABLES, "")
    settings |= {"insecure": False, "in_cluster_config": False, "labels": dict(labels)}
    settings |= {"namespace": workdir.namespace, "secret_suffix": suffix}
    (tofu.folder / _FILE).unlink(missing_ok=True)  # it could be a link
    (tofu.folder / _FILE).write_bytes(msgspec.json.encode({"terraform": {"backend": {"kubernetes": settings}}}))
    try:
        await tofu.stream("init", f"-backend-config=config_path={kubeconfig}")
    except RunError as error:
        if "Duplicate backend" not in str(error):
            raise
        (tofu.folder / _FILE).unlink()
        await tofu.stream("init")
        _refuse_a_passing_one(_chosen(tofu.folder), workdir)
        return ""
    return f"tfstate-default-{suffix}"


def _chosen(folder: Path) -> Object:
    record = folder / RECORD
    return dig(msgspec.json.decode(record.read_bytes()), "backend", default={}) if record.exists() else {}


def _refuse_a_passing_one(backend: Object, workdir: Workdir) -> None:
    if backend.get("type", "local") != "local":
        return
    path = Path(dig(backend, "config", "path", default=""))
    if workdir.credentials.in_cluster or not path.is_absolute() or path.is_relative_to(workdir.folder):
        raise RunError(
            'the code has a "local" backend, whose state would be lost when the run ends. '
            "Remove the block to keep the state in a Secret, or name a remote backend"
        )
