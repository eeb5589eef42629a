"""The default StorageClass: a folder for each claim, deleted with it."""

import asyncio
import shutil
import sys
from pathlib import Path

from trimtab.kube import client, objects
from trimtab.kube.client import Client, Query
from trimtab.kube.kinds import CLAIM, STORAGE_CLASS, Kind
from trimtab.kube.objects import Object
from trimtab.local import stand_in

VOLUME = Kind("v1", "PersistentVolume", "persistentvolumes", namespaced=False)

_CLASS = "standard"  # as on kind and minikube
_PROVISIONER = "trimtab.dev/local"
_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"


def _folder(volume_name: str) -> Path:
    return Path("volumes", volume_name).absolute()  # processes start in the cluster's private folder


async def provision(api: Client, claim: Object) -> None:
    spec = claim["spec"]
    storage_class = spec.get("storageClassName") or ""
    if objects.dig(claim, "status", "phase") == "Bound" and storage_class == _CLASS:
        return await _expand(api, claim)
    if spec.get("volumeName") or spec.get("selector") or storage_class not in (_CLASS, ""):
        return None
    name = f"pvc-{objects.uid(claim)}"
    folder = _folder(name)
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o777)  # fsGroup does not apply to a hostPath, and a pod may run as anyone
    volume = {
        "metadata": {"name": name, "annotations": {_PROVISIONED_BY: _PROVISIONER}},
        "spec": {
            "claimRef": objects.reference(claim) | {"namespace": objects.namespace(claim)},
            "storageClassName": storage_class,
            "accessModes": spec["accessModes"],
            "capacity": {"storage": spec["resources"]["requests"]["storage"]},
            "persistentVolumeReclaimPolicy": "Delete",
            "hostPath": {"path": str(folder)},
        },
    }
    await api.create(VOLUME, client.with_kind(volume, VOLUME))
    return None


async def _expand(api: Client, claim: Object) -> None:
    """A folder has no size, so only the records change."""
    size = {"storage": claim["spec"]["resources"]["requests"]["storage"]}
    if claim["spec"]["volumeName"] == f"pvc-{objects.uid(claim)}" and claim["status"].get("capacity") != size:
        await api.patch(VOLUME, {"metadata": {"name": claim["spec"]["volumeName"]}}, {"spec": {"capacity": size}})
        await api.patch(CLAIM, claim, {"status": {"capacity": size}}, subresource="status")


async def reclaim(api: Client, volume: Object) -> None:
    if (
        objects.annotations(volume).get(_PROVISIONED_BY) == _PROVISIONER
        and objects.dig(volume, "status", "phase") == "Released"
        and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
    ):
        await asyncio.to_thread(shutil.rmtree, _folder(objects.name(volume)), ignore_errors=True)
        await api.delete(VOLUME, volume)


async def main(kubeconfig: Path) -> None:
    default_class = {
        "metadata": {"name": _CLASS, "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": _PROVISIONER,
        "allowVolumeExpansion": True,
    }
    async with client.connect(kubeconfig, user_agent=stand_in.USER_AGENT) as api, asyncio.TaskGroup() as tasks:
        await api.apply(STORAGE_CLASS, client.with_kind(default_class, STORAGE_CLASS))
        tasks.create_task(stand_in.tend(api, Query(CLAIM), provision))
        tasks.create_task(stand_in.tend(api, Query(VOLUME), reclaim))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
