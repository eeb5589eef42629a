"""Copies of ConfigMaps, which keep the files of one revision from the pods of another.

The kubelet hands an edit to every pod that reads the ConfigMap. A copy is named by its content, and so is never edited.
"""

from collections.abc import Iterable, Mapping

from trimtab.health import pods, rollout
from trimtab.kube import objects, references
from trimtab.kube.client import Query
from trimtab.kube.kinds import CONFIG_MAP, CONTROLLER_REVISION, DEPLOYMENT, REPLICA_SET, STATEFUL_SET
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, names
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import step

COPY_OF = marks.PREFIX + "copy-of"  # an annotation, with the name of the original

_HASH_LENGTH = 10


def name_for(owner: Object, original: str, content: Object) -> str:
    """`content` has `data` and `binaryData`. Owners that copy the same ConfigMap get different names."""
    own = objects.name(owner)
    stem = original if original.startswith(f"{own}-") else f"{own}-{original}"
    digest = names.digest([objects.title(owner), original, content], _HASH_LENGTH)
    return f"{names.shortened(stem, names.MAX_NAME - _HASH_LENGTH - 1)}-{digest}"


def manifest(owner: Object, original: str, content: Object, labels: Mapping[str, str]) -> Object:
    metadata = {"name": name_for(owner, original, content), "labels": labels, "annotations": {COPY_OF: original}}
    return {"apiVersion": CONFIG_MAP.api_version, "kind": CONFIG_MAP.name, "metadata": metadata} | content


def original_of(child: Object) -> str | None:
    """None unless it is a copy."""
    return objects.annotations(child).get(COPY_OF) if objects.is_of(child, CONFIG_MAP) else None


def redirect(pod: Object, made: Iterable[Object]) -> None:
    """Edit a pod's spec, so that it reads these copies in place of their originals."""
    by_original = {original_of(copy): objects.name(copy) for copy in made}
    for given in references.to(CONFIG_MAP, pod) if by_original else ():
        if name := by_original.get(str(given.get("name"))):
            given["name"] = name


def read_by(obj: Object | None) -> set[str]:
    """The ConfigMaps of a pod, or of an object's pod template."""
    pod = dig(obj, "spec", "template", "spec") or dig(obj, "spec", default={})
    return {str(given.get("name")) for given in references.to(CONFIG_MAP, pod)}


async def in_use(context: Context, candidates: set[str]) -> set[str]:
    """Of these ConfigMaps, those that the object's pods read, or that Kubernetes could yet give to a new pod."""
    if not candidates:
        return set()
    read = {name for pod in context.pods() if pods.is_active(pod) for name in read_by(pod)}
    for kind in (kind for kind in (DEPLOYMENT, STATEFUL_SET) if kind in context.children.caches):
        if (main := context.children.get(kind, objects.name(context.obj))) and not candidates <= read:
            with step("cannot tell which files the pods read"):
                earlier = await _earlier_templates(context, main)
            if earlier is None:
                return candidates
            read.update(*map(read_by, (main, *earlier)))
    return candidates & read


async def _earlier_templates(context: Context, main: Object) -> list[Object] | None:
    """The objects from which pods of an earlier revision can still be made. None if that is not known yet."""
    if not rollout.is_observed(main):
        return None
    namespace = objects.namespace(main)
    if main["kind"] == DEPLOYMENT.name:
        if rollout.is_complete(main):
            return []
        query = Query(REPLICA_SET, namespace, labels=objects.label_selector(main["spec"]["selector"]))
        own = [each for each in await context.client.select(query) if objects.is_controlled_by(each, main)]
        return [each for each in own if rollout.desired(each)] if own else None
    current = dig(main, "status", "currentRevision")
    if current == dig(main, "status", "updateRevision") or dig(main, "spec", "updateStrategy", "type") == "OnDelete":
        return []
    revision = await context.client.get(CONTROLLER_REVISION, namespace, current) if current else None
    return [revision["data"]] if revision else None
