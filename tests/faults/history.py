"""What an edited object may have that a fresh one has not. docs/faults.md lists the same, with the reasons."""

from trimtab.kube.kinds import CLAIM, CONTROLLER_REVISION, SECRET
from trimtab.kube.objects import dig

_STAMPS = {
    "app.oam.dev/generation",
    "app.oam.dev/revision",
    "app.oam.dev/childResource",
    "trimtab.dev/checkpoint",
    "trimtab.dev/latest-revision",
    "trimtab.dev/member-kinds",
    "config.kubeblocks.io/restart-main",
    "trimtab.dev/restart",
}
_REVISION_SECRETS = ("-containerizedworkload-", "-statefulset-", "-deployment-")


def forgotten(fresh, edited):
    """Both states, without those differences."""
    edited = {title: obj for title, obj in edited.items() if title in fresh or not _is_kept_data(title, obj)}
    for each in (fresh, edited):
        each.get("ConfigMap/app-props", {"metadata": {}})["metadata"].pop("labels", None)
    return [{title: _plain(obj) for title, obj in each.items() if not _is_revision(title)} for each in (fresh, edited)]


def _is_kept_data(title, obj):
    return title.startswith(f"{CLAIM.name}/") and not dig(obj, "metadata", "ownerReferences")


def _is_revision(title):
    kind, _, name = title.partition("/")
    return kind in (CONTROLLER_REVISION.name, "Change") or (
        kind == SECRET.name and any(part in name for part in _REVISION_SECRETS)
    )


def _plain(value):
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("live"), str):  # the file that a pod last read
        value = value | {"live": [line for line in value["live"].splitlines() if not line.startswith("#")]}
    kept = {key: _plain(item) for key, item in value.items() if key not in {"status", *_STAMPS}}
    return {key: item for key, item in kept.items() if item != [] and (key, item) != ("annotations", {})}
