"""The rights that a feature needs. The chart's RBAC is generated from these."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from trimtab.kube.kinds import API_SERVICE, CRD, EVENT, LEASE, Kind
from trimtab.kube.objects import Object

if TYPE_CHECKING:
    from trimtab.runtime.feature import Feature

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


def of(feature: "Feature") -> Iterator[Permission]:
    """What it declares, and what the runtime needs to run its controllers."""
    yield from (*LEADING, Permission(CRD, READ), Permission(EVENT, ("create", "patch")), *feature.permissions)
    for controller in feature.controllers:
        yield Permission(controller.kind, EDIT)
        yield Permission(controller.kind, ("patch",), "status")
        if controller.owns:  # some clusters ask for it before an owner reference may block deletion
            yield Permission(controller.kind, ("update",), "finalizers")
        if controller.optional:
            yield Permission(API_SERVICE, ("list", "watch"))
        yield from on(controller.owns, OWN)
        yield from on((*controller.observes, *controller.attached, *controller.reads), READ)


def rules(permissions: Iterable[Permission]) -> list[Object]:
    verbs: dict[tuple[str, str], set[str]] = {}
    for each in permissions:
        resource = f"{each.kind.plural}/{each.subresource}".rstrip("/")
        verbs.setdefault((each.kind.group, resource), set()).update(each.verbs)
    resources: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for (group, resource), allowed in sorted(verbs.items()):
        resources.setdefault((group, tuple(sorted(allowed))), []).append(resource)
    return [{"apiGroups": [key[0]], "resources": named, "verbs": list(key[1])} for key, named in resources.items()]
