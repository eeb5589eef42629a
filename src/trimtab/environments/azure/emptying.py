"""Emptying an AKS cluster before it goes, so that it gives back its load balancers and disks."""

import asyncio
import contextlib
import tempfile
from pathlib import Path

import msgspec

from trimtab.environments.errors import PassingError, RunError
from trimtab.environments.transcript import Transcript
from trimtab.kube import objects
from trimtab.kube.client import Client, Query, connect
from trimtab.kube.errors import KubeError
from trimtab.kube.kinds import NAMESPACE, Kind
from trimtab.kube.objects import Object

PATIENCE_SECONDS = 600
WEBHOOKS = tuple(
    Kind("admissionregistration.k8s.io/v1", name, f"{name.lower()}s", namespaced=False)
    for name in ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")
)

_POLL_SECONDS = 1
_KEPT = ("default", "kube-public", "kube-system")  # the API server refuses to delete them
_BY_HAND = "To go on without emptying it, delete the cluster with `az aks delete`, then reset the step"


# All that a kubeconfig from the state may hold. A plugin, or a path, would lend it our programs and files.


class _Server(msgspec.Struct, rename="kebab", omit_defaults=True, forbid_unknown_fields=True):
    server: str
    certificate_authority_data: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False


class _User(msgspec.Struct, rename="kebab", omit_defaults=True, forbid_unknown_fields=True):
    client_certificate_data: str = ""
    client_key_data: str = ""
    token: str = ""
    username: str = ""
    password: str = ""


class _NamedServer(msgspec.Struct):
    name: str
    cluster: _Server


class _NamedUser(msgspec.Struct):
    name: str
    user: _User


class Kubeconfig(msgspec.Struct, rename="kebab"):
    clusters: list[_NamedServer]
    users: list[_NamedUser]
    contexts: list[Object]
    current_context: str


def checked(text: str | None, address: str) -> Kubeconfig:
    """Raises RunError unless the text by itself says which cluster is meant, and how to log in."""
    from ruamel.yaml import YAML  # imported late: the operator loads this module, and never calls it
    from ruamel.yaml.error import YAMLError

    refused = f"cannot empty {address}: its kube_admin_config_raw"
    if not text or not text.strip():
        raise RunError(f"{refused} is blank. {_BY_HAND}")
    try:
        return msgspec.convert(YAML(typ="safe").load(text), Kubeconfig)
    except msgspec.ValidationError as error:
        raise RunError(f"{refused} must be whole, with no plugin and no file path ({error}). {_BY_HAND}") from None
    except (YAMLError, ValueError):  # whose text quotes the line
        raise RunError(f"{refused} is not valid YAML. {_BY_HAND}") from None


async def empty(kubeconfig: Kubeconfig, address: str, transcript: Transcript) -> None:
    for entry in kubeconfig.users:
        transcript.hide(entry.user.client_key_data, entry.user.token, entry.user.password)
    transcript.say(f"emptying {address}")
    with tempfile.NamedTemporaryFile(prefix="trimtab-aks-", buffering=0) as file:
        file.write(msgspec.json.encode(kubeconfig))
        try:
            async with connect(Path(file.name)) as client:
                left = await _wait(client, await _delete_all(client))
        except KubeError as error:
            raise PassingError(f"cannot empty {address}: {error}. {_BY_HAND}") from None
    if left:  # a stuck finalizer must not keep a cluster alive
        transcript.say(f"going on, although these namespaces of {address} are not yet gone: {', '.join(left)}")


async def _delete_all(client: Client) -> list[Object]:
    """Return the namespaces that are to go."""
    for kind in WEBHOOKS:  # first, since a webhook whose server is gone blocks every other deletion
        for webhook in await client.select(Query(kind, metadata_only=True)):
            await client.delete(kind, webhook)
    found = await client.select(Query(NAMESPACE, labels="control-plane!=true", metadata_only=True))
    going = [namespace for namespace in found if objects.name(namespace) not in _KEPT]
    for namespace in going:
        await client.delete(NAMESPACE, namespace)
    return going


async def _wait(client: Client, namespaces: list[Object]) -> list[str]:
    """Return the names of those that outlast our patience."""
    left = {objects.uid(namespace): objects.name(namespace) for namespace in namespaces}  # Kubernetes remakes some
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE_SECONDS):
            while left:
                await asyncio.sleep(_POLL_SECONDS)
                present = set(map(objects.uid, await client.select(Query(NAMESPACE, metadata_only=True))))
                left = {uid: name for uid, name in left.items() if uid in present}
    return sorted(left.values())
