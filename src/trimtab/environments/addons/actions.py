"""What the template of an `action` step renders to."""

from typing import Any, Literal

from msgspec import field

from trimtab.runtime.crd.models import Model


class GetSecret(Model, forbid_unknown_fields=True):
    type: str
    name: str
    namespace: str = "default"
    post_condition: str = ""


class Write(Model, forbid_unknown_fields=True):
    path: str
    data: dict[str, Any] = field(default_factory=dict)


class Policy(Model, forbid_unknown_fields=True):
    name: str
    rule: str


class VaultConfig(Model, forbid_unknown_fields=True):
    logicals: tuple[Write, ...] = ()
    kv: tuple[Write, ...] = ()
    policies: tuple[Policy, ...] = ()


class SetVault(Model, forbid_unknown_fields=True):
    type: str
    url: str
    token: str
    ca: str = ""
    tls_skip_verify: bool | Literal["true", "false", ""] = False
    config: VaultConfig = field(default_factory=VaultConfig)


Action = GetSecret | SetVault
BY_TYPE: dict[str, type[Action]] = {"getSecret": GetSecret, "setVault": SetVault}
