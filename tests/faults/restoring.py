"""Losing a namespace, and what of it must be the same once it is restored. docs/faults.md gives the reasons."""

import contextlib
import json
import random
import re

from tests.support import backups
from trimtab.environments.execution import runs
from trimtab.kube import objects
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import CONTROLLER_REVISION, POD, REPLICA_SET, SECRET
from trimtab.kube.objects import dig

_STAMP = re.compile(r"/restart\b")  # pods that began with the new files need no restart
# The values of a workload's UID label, which a selector cannot change, and of who wrote a spec last.
_OF_THE_RESTORE = re.compile(r'("containerizedworkload\.oam\.crossplane\.io": "|\\"(?:by|who)\\":\\")[\w/-]*')
_HARMS = ("Terraform", "password", "Claim")


async def backup(mirror):
    return await backups.backup(mirror.space, [k for k in mirror.kinds.values() if k not in (POD, REPLICA_SET)])


def shuffled(saved, seed):
    random.Random(seed).shuffle(saved)
    return saved


async def empty(mirror):
    space = mirror.space
    for kind in mirror.kinds.values():
        for obj in await space.all(kind):
            if obj["metadata"].get("finalizers"):
                await space.edit(kind, {"metadata": {"finalizers": None}}, objects.name(obj))
            with contextlib.suppress(ApiError):  # it was only waiting for that finalizer
                path = kind.path(space.name, objects.name(obj))
                await space.client.request(
                    "DELETE", path, body={"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
                )
    await mirror.until(lambda: not mirror.all())


def is_terraform_running(mirror):
    secret = SECRET.name in mirror.kinds and mirror.get(SECRET, runs.secret_name("app"))
    return bool(secret) and (run := runs.Run.of(secret)).report is not None and run.result is None


def is_harm(harm):
    """A restore starts every pod anew, and may do again what was under way."""
    return any(word in harm for word in _HARMS)


def what_counts(state):
    kept = {title: found if isinstance(found, list) else _of_object(found) for title, found in state.items()}
    kept = {title: found for title, found in kept.items() if not _is_spare_revision(found)}
    kept.pop("Secret/app-trimtab-plans", None)  # it goes with the history of runs, which starts anew
    return json.loads(_OF_THE_RESTORE.sub(r"\1", json.dumps(kept)))


def _is_spare_revision(found):
    return isinstance(found, dict) and found.get("type") == "trimtab.dev/revision" and not found["ownerReferences"]


def _of_object(obj):
    kept = {key: value for key, value in obj.items() if key not in ("metadata", "status")}
    kept |= {key: obj["metadata"].get(key) for key in ("labels", "ownerReferences", "finalizers")}
    kept |= {"ready": objects.condition(obj, "Ready").get("reason"), "phase": dig(obj, "status", "phase")}
    if obj["kind"] == CONTROLLER_REVISION.name:
        del kept["ownerReferences"]
    if template := dig(kept, "spec", "template", "metadata"):
        notes = {key: value for key, value in template.get("annotations", {}).items() if not _STAMP.search(key)}
        kept["spec"] = kept["spec"] | {
            "template": kept["spec"]["template"] | {"metadata": template | {"annotations": notes}}
        }
    if history := dig(obj, "data", "history"):
        changes = [(each["name"], each["origin"], each["phase"]) for each in history["changes"]]
        kept["data"] = {"live": history["live"], "changes": changes, "behind": history.get("pods_behind")}
    return kept
