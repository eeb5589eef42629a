"""The rights that a feature needs. The chart's RBAC is generated from these."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from trimtab.kube.kinds import LEASE, Kind
from trimtab.kube.objects import Object

READ = ("get", "list", "watch")
EDIT = (*READ, "patch")
OWN = (*EDIT, "create", "delete")

Scope = Literal["own", "elsewhere", "exec"]


@dataclass(frozen=True, slots=True)
class Permission:
    kind: Kind
    verbs: tuple[str, ...]
    subresource: str = ""
    scope: Scope = "own"
    """`elsewhere` is for namespaces that objects only refer to. `exec` can be limited to some namespaces."""


def on(kinds: Iterable[Kind], verbs: tuple[str, ...], scope: Scope = "own") -> tuple[Permission, ...]:
    return tuple(Permission(kind, verbs, scope=scope) for kind in kinds)


LEADING = (Permission(LEASE, ("get", "create", "patch")),)


def rules(permissions: Iterable[Permission]) -> list[Object]:
    verbs: dict[tuple[str, str], set[str]] = {}
    for each in permissions:
        resource = f"{each.kind.plural}/{each.subresource}".rstrip("/")
        verbs.setdefault((each.kind.group, resource), set()).update(each.verbs)
    resources: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for (group, resource), allowed in sorted(verbs.items()):
        resources.setdefault((group, tuple(sorted(allowed))), []).append(resource)
    return [{"apiGroups": [key[0]], "resources": named, "verbs": list(key[1])} for key, named in resources.items()]
