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
    await annotate(client, pod, marks.REFRESH, token)


async def annotate(client: Client, pod: Object, key: str, value: str | None) -> None:
    """Unless it has that value, or is gone."""
    if objects.annotations(pod).get(key) == value:
        return
    try:
        await client.patch(POD, pod, {"metadata": {"annotations": {key: value}}})
    except ApiError as error:
        if error.code != 404:
            raise
