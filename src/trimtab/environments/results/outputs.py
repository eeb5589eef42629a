"""What is made from Terraform's outputs: kubeconfigs, Secrets, and the part that status may show."""

import base64
import contextlib
from collections.abc import Mapping
from typing import Any

import msgspec

from trimtab.environments import api
from trimtab.environments.errors import RunError
from trimtab.environments.execution.runs import Output
from trimtab.environments.spec.environment import Environment
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks
from trimtab.runtime.crd import models
from trimtab.runtime.failures import InvalidError

Outputs = Mapping[str, Output]

_MAX_STATUS_BYTES = 32 * 1024
_MAX_SECRET_BYTES = 2**20
_CLUSTER_KEY = "cluster"
_IN_A_KUBECONFIG = {
    "host": "server",
    "cluster_ca_certificate": "certificate-authority-data",
    "client_certificate": "client-certificate-data",
    "client_key": "client-key-data",
    "token": "token",
    "username": "username",
    "password": "password",
}


def kubeconfig(outputs: Outputs, cluster: str) -> Object:
    """Raises RunError. It is built field by field, so an output cannot name a file or a program to run."""
    if "clusters" not in outputs:
        raise RunError("the code has no output named clusters, which spec.clusters needs; add it")
    place = f"the output clusters.{cluster}.kube_admin_config"
    found = dig(outputs["clusters"].value, cluster, "kube_admin_config")
    if isinstance(found, list) and len(found) == 1:  # as azurerm gives it
        found = found[0]
    if not isinstance(found, dict):
        raise RunError(f"{place} is missing; add it, or remove {cluster} from spec.clusters")
    given = {key: value for key, value in found.items() if value and isinstance(value, str)}
    if "host" not in given:
        raise RunError(f"{place} has no host; add it")
    for key in given.keys() & {"cluster_ca_certificate", "client_certificate", "client_key"}:
        if not _decoded(given[key]).lstrip().startswith(b"-----BEGIN"):
            raise RunError(f"{place}.{key} is not PEM in base64; wrap it in base64encode()")

    host, authority = given["host"], given.get("cluster_ca_certificate")
    server = {"server": host if "://" in host else f"{'https' if authority else 'http'}://{host}"}
    if authority:
        server["certificate-authority-data"] = authority
    elif host.startswith("https://"):
        raise RunError(f"{place} has no cluster_ca_certificate, which https needs; add it")

    if {"client_certificate", "client_key"} <= given.keys():
        user = {"client-certificate-data": given["client_certificate"], "client-key-data": given["client_key"]}
    elif "token" in given:
        user = {"token": given["token"]}
    else:
        user = {key: given[key] for key in ("username", "password") if key in given}
        if len(user) < 2 and not host.rpartition("://")[2].startswith("127.0"):
            raise RunError(f"{place} needs client_certificate and client_key, a token, or username and password")
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": cluster, "cluster": server}],
        "users": [{"name": "admin", "user": user}],
        "contexts": [{"name": "default", "context": {"cluster": cluster, "user": "admin"}}],
        "current-context": "default",
    }


def identity(config: Object) -> object:
    """What tells a cluster from its replacement. New credentials do not."""
    return config["clusters"][0]["cluster"]


def secrets(environment: Environment, outputs: Outputs, labels: Mapping[str, str]) -> list[Object]:
    """They outlive the Environment, as the infrastructure does."""

    def secret(name: str, data: dict[str, bytes]) -> Object:
        metadata = {"name": name, "labels": dict(labels), "annotations": {marks.KEEP: "true"}}
        encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
        return {"apiVersion": "v1", "kind": SECRET.name, "metadata": metadata} | ({"data": encoded} if data else {})

    made = []
    for cluster in environment.clusters:
        with contextlib.suppress(RunError):  # the cluster is yet to be made, or its Infra step says what is wrong
            about = _about(environment, cluster) | {"Domain": environment.infra.env_domain, "Provider": "aks"}
            record = about | {"Config": msgspec.json.encode(kubeconfig(outputs, cluster.name))}
            made.append(secret(environment.secret_of(cluster), {_CLUSTER_KEY: msgspec.json.encode(record)}))
    if name := environment.infra.outputs_secret:
        _check_they_fit(outputs)
        made.append(secret(name, {key: models.as_text(output.value).encode() for key, output in outputs.items()}))
    return made


def from_secret(secret: Object, environment: Environment, cluster: api.Cluster) -> Outputs | None:
    """The output behind a Secret that this or the upstream operator wrote for the cluster. None for any other."""
    from ruamel.yaml import YAML  # slow to import, and only a takeover needs it
    from ruamel.yaml.error import YAMLError

    try:
        record = msgspec.json.decode(_decoded(dig(secret, "data", _CLUSTER_KEY, default="")), type=Object)
        if not _about(environment, cluster).items() <= record.items():
            return None
        config = msgspec.convert(YAML(typ="safe", pure=True).load(_decoded(record["Config"])), Object)
        flat = config["clusters"][0]["cluster"] | config["users"][0]["user"]
    except (ValueError, LookupError, TypeError, YAMLError):
        return None
    found = {name: flat.get(field) for name, field in _IN_A_KUBECONFIG.items()}
    return {"clusters": Output({cluster.name: {"kube_admin_config": found}})}


def shown(outputs: Outputs) -> dict[str, Any]:
    """Those that are not sensitive and fit, the smallest first. The API server would drop a null."""
    public = {name: o.value for name, o in outputs.items() if not o.sensitive and o.value is not None}
    room, fitting = _MAX_STATUS_BYTES, {}
    for size, name in sorted((len(msgspec.json.encode({name: value})), name) for name, value in public.items()):
        if (room := room - size) >= 0:
            fitting[name] = public[name]
    return fitting


def _check_they_fit(outputs: Outputs) -> None:
    field, sizes = (
        "spec.infra.outputsSecret",
        {name: len(models.as_text(o.value).encode()) for name, o in outputs.items()},
    )
    if odd := [name for name in outputs if not name.isascii()]:
        raise InvalidError(field, f"the output {odd[0]} cannot be a key of a Secret; give it a name in ASCII")
    if sum(sizes.values()) > _MAX_SECRET_BYTES:
        raise InvalidError(field, f"a Secret holds 1 MiB; make the output {max(sizes, key=sizes.__getitem__)} smaller")


def _about(environment: Environment, cluster: api.Cluster) -> Object:
    return {"Environment": environment.infra.env_name, "Name": cluster.name}


def _decoded(text: str) -> bytes:
    try:
        return base64.b64decode(text)
    except ValueError:
        return b""
