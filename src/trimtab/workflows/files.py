"""The ConfigMaps that a workflow's pods read. With its spec they make a revision.

They are the user's, and are never written. Outside dev the pods read copies, so each revision keeps its own files.
"""

import asyncio
import contextlib
from collections import defaultdict

from trimtab.changes.specs import copies
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks
from trimtab.runtime.apply import converge
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import InvalidError
from trimtab.workflows.kinds import KNATIVE_SERVICE
from trimtab.workflows.render import pod, properties, render
from trimtab.workflows.render.world import World
from trimtab.workflows.workflow import Platform, Workflow

_REPLACE_SECONDS = 2
_CLUSTERS_OWN = "kube-root-ca.crt"  # an old one would be of no use


class Sources:
    """Reads each ConfigMap once in a pass, so that the pods get the very revision that is judged."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.name = objects.name(context.obj)
        self._read: dict[str, Object | None] = {}

    async def get(self, name: str) -> Object | None:
        if name not in self._read:
            found = await self.context.read(CONFIG_MAP, name)
            if found is None and name == f"{self.name}-props" and self._has_pods():
                await asyncio.sleep(_REPLACE_SECONDS)  # it may be in the middle of a `kubectl replace --force`
                found = await self.context.read(CONFIG_MAP, name)
            self._read[name] = found
        return self._read[name]

    def _has_pods(self) -> bool:
        return any(self.context.children.get(kind, self.name) for kind in (DEPLOYMENT, KNATIVE_SERVICE))


async def read_by(sources: Sources, spec: Object) -> dict[str, Object | None]:
    """What the pods of that spec would read now, by ConfigMap. None for a required one that is missing."""
    own = _content(await sources.get(f"{sources.name}-props") or {}, {""})
    found: dict[str, Object | None] = {
        f"{sources.name}-props": own | {"data": {properties.USER_FILE: ""} | own.get("data", {})}
    }
    others: dict[str, list[pod.Reference]] = defaultdict(list)
    with contextlib.suppress(InvalidError):  # such a spec gets no pods
        workflow = Workflow.of(sources.context.obj, Platform.of(None), spec)
        for each in pod.references(pod.spec(workflow, World()), with_volumes=True):
            if each.kind == CONFIG_MAP and each.name not in (*found, f"{sources.name}-managed-props", _CLUSTERS_OWN):
                others[each.name].append(each)
    for name, references in others.items():
        live = await sources.get(name)
        is_missing = live is None and not all(each.is_optional for each in references)
        found[name] = None if is_missing else _content(live or {}, {each.key for each in references})
    return found


def as_mounted(world: World, main: Object | None) -> dict[str, Object]:
    """What the copies of the live pod template hold, by their originals."""
    read = copies.read_by(main)
    mounted = (child for child in world.children if objects.name(child) in read)
    return {original: _content(child, {""}) for child in mounted if (original := copies.original_of(child))}


def runs_unchanged(workflow: Workflow, world: World, main: Object) -> bool:
    """Whether `main` is what `world` renders, however it is scaled."""
    if (wanted := render(workflow, world).main) is None:
        return False
    spec = {field: value for field, value in wanted["spec"].items() if field != "replicas"}
    forms = (wanted | {"spec": each} for each in (spec, spec | {"replicas": dig(main, "spec", "replicas")}))
    applied = objects.annotations(main).get(marks.APPLIED)
    return any(objects.annotations(converge.as_child(form, workflow.obj))[marks.APPLIED] == applied for form in forms)


def _content(config_map: Object, keys: set[str]) -> Object:
    """The empty key stands for all."""
    parts = {
        part: {key: value for key, value in (config_map.get(part) or {}).items() if keys & {"", key}}
        for part in ("data", "binaryData")
    }
    return {part: values for part, values in parts.items() if values}
