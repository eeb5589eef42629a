"""Saying who runs a command, which the API server does not keep with an object."""

import contextlib
from collections.abc import Sequence

from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object, dig
from trimtab.runtime.apply import authors, patching

_SELF = Kind("authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews", namespaced=False)


async def user(client: Client) -> str:
    """Empty before Kubernetes 1.28, which cannot tell."""
    review = {"apiVersion": _SELF.api_version, "kind": _SELF.name, "metadata": {}}
    with contextlib.suppress(ApiError):
        return str(dig(await client.create(_SELF, review), "status", "userInfo", "username", default=""))
    return ""


async def sign(client: Client, about_to_change: Sequence[tuple[Kind, Object]]) -> None:
    """In a write of its own, so that the annotation is no part of the user's manifest and no diff shows it."""
    notes = authors.signature(await user(client)) if about_to_change else {}
    for kind, obj in about_to_change if notes else ():
        with contextlib.suppress(ApiError):  # the edit matters more than its author
            await client.patch(kind, obj, {"metadata": {"annotations": notes}}, manager=patching.MARKER)
