"""Who wrote an object last, as far as the API tells. Whoever may write the object can also say any of this.

Annotations outlive the edit that they came with, so each counts only if its own writer made the latest edit too.
"""

import contextlib
from datetime import UTC, datetime, timedelta

from trimtab import redaction
from trimtab.kube import objects
from trimtab.kube.client import FIELD_MANAGER, Client, Query
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, names
from trimtab.runtime.apply import patching
from trimtab.runtime.apply.applying import KUBECTL

HELM = "Helm release "
ARGO_CD, FLUX = "Argo CD application ", "Flux "

_CAUSE = "kubernetes.io/change-cause"
_TOGETHER = timedelta(seconds=5)  # two writes of one command, or of one script
_MAX_BYTES = 200


def signature(user: str) -> dict[str, str]:
    """The time makes it differ from the last one, so that the API server dates it anew."""
    return {marks.USER: f"{datetime.now(UTC).isoformat()} {user}"} if user else {}


def edit_of(obj: Object) -> Object:
    """The entry of `managedFields` for whoever last wrote its content. In a workload that is the pod template."""
    entries = [
        e for e in dig(obj, "metadata", "managedFields", default=()) if e.get("fieldsV1", {}).keys() - {"f:metadata"}
    ]
    templates = [entry for entry in entries if dig(entry, "fieldsV1", "f:spec", "f:template")]
    return patching.last_writer({"metadata": {"managedFields": templates or entries}})


async def of(client: Client, obj: Object | None) -> str:
    """Empty if nothing tells. Its metadata is enough, but a cached object lacks the managers."""
    if obj is None:
        return ""
    edit = edit_of(obj)
    manager = str(edit.get("manager", ""))
    found = _user(obj, edit) or await _tool(client, obj, manager) or _cause(obj, edit) or manager
    found = found or objects.annotations(obj).get(marks.OWNER, "")
    return names.clipped("".join(c if c.isprintable() else " " for c in redaction.text(found)), _MAX_BYTES)


def _user(obj: Object, edit: Object) -> str:
    """`kubectl rollout undo` brings old annotations back, under its own name."""
    is_ours = _writer_of(obj, marks.USER).get("manager") in (FIELD_MANAGER, patching.MARKER)
    if is_ours and edit.get("manager") in (None, KUBECTL):
        return _beside(obj, marks.USER, edit).partition(" ")[2]
    return ""


def _cause(obj: Object, edit: Object) -> str:
    cause = _beside(obj, _CAUSE, edit)
    return f"{cause} ({edit['manager']})" if cause and edit else cause


async def _tool(client: Client, obj: Object, manager: str) -> str:
    notes, labels = objects.annotations(obj), objects.labels(obj)
    if manager.startswith("argocd"):
        tracked = notes.get("argocd.argoproj.io/tracking-id", "").partition(":")[0]
        application = tracked or labels.get("argocd.argoproj.io/instance") or labels.get(marks.INSTANCE)
        return ARGO_CD + application if application else ""
    for group, kind in (("kustomize", "Kustomization"), ("helm", "HelmRelease")):
        namespace, name = (labels.get(f"{group}.toolkit.fluxcd.io/{key}") for key in ("namespace", "name"))
        if manager == f"{group}-controller" and name:
            return f"{FLUX}{kind} {namespace or objects.namespace(obj)}/{name}"
    if manager.startswith("helm") and (release := notes.get("meta.helm.sh/release-name")):
        home = notes.get("meta.helm.sh/release-namespace", objects.namespace(obj))
        # An annotation must not make us read in another namespace.
        revision = await _helm_revision(client, home, release) if home == objects.namespace(obj) else 0
        return HELM + release + f", revision {revision}" * bool(revision)
    return ""


async def _helm_revision(client: Client, namespace: str, release: str) -> int:
    """Helm stores a revision before it writes the objects."""
    with contextlib.suppress(ApiError):
        stored = await client.select(Query(SECRET, namespace, f"owner=helm,name={release}", metadata_only=True))
        versions = (objects.labels(each).get("version", "") for each in stored)
        return max((int(version) for version in versions if version.isdecimal()), default=0)
    return 0


def _beside(obj: Object, annotation: str, edit: Object) -> str:
    """Its value, unless it is left over from an earlier edit."""
    written, edited = _writer_of(obj, annotation).get("time"), edit.get("time")
    is_old = written and edited and objects.parse_time(written) < objects.parse_time(edited) - _TOGETHER
    return "" if is_old else objects.annotations(obj).get(annotation, "")


def _writer_of(obj: Object, annotation: str) -> Object:
    entries: list[Object] = dig(obj, "metadata", "managedFields", default=[])
    path = ("fieldsV1", "f:metadata", "f:annotations", f"f:{annotation}")
    return next((entry for entry in entries if dig(entry, *path) is not None), {})
