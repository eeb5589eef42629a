"""What an Environment remembers outside its status: its key and outputs in a Secret, its log in a ConfigMap."""

import base64
import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass

from trimtab.environments.execution.runs import Output, Run
from trimtab.kube.kinds import CONFIG_MAP, SECRET
from trimtab.kube.objects import Object, dig
from trimtab.runtime import names, packing

_MAX_LOG_BYTES = 256 * 1024
_MAX_LOGS = 20


@dataclass(frozen=True, slots=True, repr=False)
class Store:
    key: bytes
    outputs: dict[str, Output] | None = None  # None until a run has read them
    secrets: tuple[str, ...] | None = None  # those that the state holds. A plan shows them as old values once rotated
    lineage: str = ""  # for an Environment that comes back without its status and its checkpoint

    @classmethod
    def of(cls, secret: Object | None) -> "Store":
        """A lost Secret gives a new key. That changes every hash, so the steps run again and the outputs return."""
        data = dig(secret, "data", default={})
        with contextlib.suppress(KeyError, packing.DamagedError):
            outputs = packing.unpack(data["outputs"], dict[str, Output]) if "outputs" in data else None
            hidden = packing.unpack(data["secrets"], tuple[str, ...]) if "secrets" in data else None
            lineage = packing.unpack(data["lineage"], str) if "lineage" in data else ""
            return cls(base64.b64decode(data["key"]), outputs, hidden, lineage)
        return cls(os.urandom(32))

    def secret(self, environment: str, labels: Mapping[str, str]) -> Object:
        data = {"key": base64.b64encode(self.key).decode()}
        known = {"outputs": self.outputs, "secrets": self.secrets, "lineage": self.lineage or None}
        data |= {key: packing.pack(value) for key, value in known.items() if value is not None}
        metadata = {"name": secret_name(environment), "labels": dict(labels)}
        return {"apiVersion": "v1", "kind": SECRET.name, "metadata": metadata, "data": data}


def secret_name(environment: str) -> str:
    return names.shortened(environment, 200) + "-trimtab"


def log_name(environment: str) -> str:
    return secret_name(environment) + "-log"


def log(stored: Object | None, run: Run) -> Object:
    """The ConfigMap with this run's lines, and as many earlier runs' as fit. Keys sort by age."""
    request = run.request
    lines = run.report.log if run.report else ()
    logs = dig(stored, "data", default={}) | {f"{request.number:08}-{request.step}"[:253]: "\n".join(lines)}
    room, kept = _MAX_LOG_BYTES, {}
    for key in sorted(logs, reverse=True)[:_MAX_LOGS]:
        if (room := room - len(logs[key].encode())) >= 0:
            kept[key] = logs[key]
    metadata = {"name": log_name(request.environment), "labels": request.labels}
    return {"apiVersion": "v1", "kind": CONFIG_MAP.name, "metadata": metadata, "data": kept}
