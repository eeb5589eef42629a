"""Getting an edited ConfigMap into running pods."""

from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import POD
from trimtab.kube.objects import Object
from trimtab.runtime import marks


async def refresh(client: Client, pod: Object, token: str) -> None:
    """The kubelet updates a pod's volumes about once a minute, or at once when the pod changes. So change it.

    Repeating a token does nothing. Files mounted by `subPath` never change.
    """
    await mark(client, pod, marks.REFRESH, token)


async def mark(client: Client, pod: Object, key: str, value: str | None, among: str = "annotations") -> None:
    """Unless it has that value, or is gone."""
    if objects.dig(pod, "metadata", among, key) == value:
        return
    try:
        await client.patch(POD, pod, {"metadata": {among: {key: value}}})
    except ApiError as error:
        if error.code != 404:
            raise
