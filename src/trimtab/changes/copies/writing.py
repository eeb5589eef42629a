"""Writing one pod's copies, releasing it, and setting its readiness gate."""

import secrets
from collections.abc import Mapping

from trimtab.changes import contents, isolation
from trimtab.changes.contents import Files
from trimtab.changes.history import timeline
from trimtab.changes.sources import configmap
from trimtab.errors import TrimtabError
from trimtab.kube import objects
from trimtab.kube.client import FIELD_MANAGER, Client
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import CONFIG_MAP, POD
from trimtab.kube.objects import Object
from trimtab.runtime import marks
from trimtab.runtime.apply import volumes

COPY_FOR = marks.PREFIX + "copy-for"  # label: the workload, as KIND.NAME in lower case
_POD = marks.PREFIX + "pod"  # annotation: its name, which a backup keeps
_FILES = marks.PREFIX + "files"  # annotation: a digest of them, so that metadata tells what a copy holds


class CopyRefusedError(TrimtabError):
    """By a quota or a policy."""


def selector(workload: str) -> Object:
    """For the copies of the workload `Kind/name`."""
    (value,) = timeline.label(*workload.split("/")).values()
    return {"matchLabels": {COPY_FOR: value}}


def is_copy(config_map: Object, pod: Object) -> bool:
    """Whoever creates a pod can write its annotations, and must not have us overwrite just any ConfigMap."""
    return COPY_FOR in objects.labels(config_map) and objects.annotations(config_map).get(_POD) == objects.name(pod)


async def fill(
    client: Client, pod: Object, workload: str, wanted: Mapping[str, Files], present: Mapping[str, Object]
) -> None:
    """`wanted` is by source, and `present` has the metadata of the copies that exist. Raises CopyRefusedError."""
    has_changed = False
    for source, name in isolation.copies(pod).items():
        if source not in wanted:
            continue
        manifest, live = _manifest(pod, workload, source, name, wanted[source]), present.get(name)
        if live is None:
            await create(client, manifest)
        elif is_copy(live, pod) and not _is_in_place(live, manifest):
            version = {"resourceVersion": live["metadata"]["resourceVersion"]}
            await client.request("PUT", CONFIG_MAP.path(*objects.Key.of(live)), body=_with(manifest, version))
        else:
            continue
        has_changed = True
    if has_changed and not isolation.is_waiting(pod):
        await volumes.refresh(client, pod, secrets.token_hex(4))


async def create(client: Client, manifest: Object, *, dry_run: bool = False) -> None:
    try:
        await client.create(CONFIG_MAP, manifest, dry_run=dry_run)
    except ApiError as error:
        if error.code not in (400, 403, 422) or error.is_namespace_terminating:
            raise
        raise CopyRefusedError(str(error).rpartition(" is forbidden: ")[2]) from None


async def release(client: Client, pod: Object, revision: int) -> None:
    """It fails with 409 if anybody else has, with what may have been other files."""
    change: Object = {"metadata": {"annotations": {isolation.STARTED_WITH: str(revision)}}}
    if gates := pod["spec"].get("schedulingGates"):
        change["spec"] = {"schedulingGates": [gate for gate in gates if gate["name"] != isolation.FILES_GATE]}
    await client.patch_if_unchanged(POD, pod, change)


async def set_gate(client: Client, pod: Object, *, is_open: bool) -> None:
    status = {"conditions": [{"type": isolation.PROVEN_GATE, "status": str(is_open)}]}
    await client.request(
        "PATCH",
        POD.path(*objects.Key.of(pod), "status"),
        params={"fieldManager": FIELD_MANAGER},
        body={"metadata": {"uid": objects.uid(pod)}, "status": status},
        content_type="application/strategic-merge-patch+json",  # which leaves the kubelet's conditions alone
    )


def _manifest(pod: Object, workload: str, source: str, name: str, files: Files) -> Object:
    metadata = {
        "labels": selector(workload)["matchLabels"],
        "annotations": {_POD: objects.name(pod), _FILES: contents.digest(files)},
        "ownerReferences": [objects.reference(pod)],
    }
    namespace = objects.namespace(pod)
    return _with(configmap.empty(namespace, name), metadata) | configmap.patch_to(configmap.empty("", source), files)


def _is_in_place(live: Object, manifest: Object) -> bool:
    """One that was restored has lost its owner."""
    has_owner = live["metadata"].get("ownerReferences") == manifest["metadata"]["ownerReferences"]
    return has_owner and objects.annotations(live).get(_FILES) == objects.annotations(manifest)[_FILES]


def _with(manifest: Object, metadata: Object) -> Object:
    return manifest | {"metadata": manifest["metadata"] | metadata}
