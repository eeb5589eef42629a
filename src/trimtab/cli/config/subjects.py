"""The Configuration for what a user names, be it stored or yet to be made."""

import re

from trimtab.cli import lookup
from trimtab.errors import TrimtabError, UsageError
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP
from trimtab.kube.objects import Object, dig
from trimtab.reconfigure import target as targets
from trimtab.reconfigure.api import CLUSTER, CONFIGURATION, CONSTRAINT
from trimtab.reconfigure.constraint import Constraint
from trimtab.runtime import names

_PROGRAMS = {"postgresql": "postgres|postgis|timescale", "mysql": "mysql|percona-server", "redis": "redis"}


async def stored(reader: lookup.Reader, subject: str, component: str | None = None) -> Object:
    configuration = await find(reader, subject, component)
    if configuration["kind"] != CONFIGURATION.name:
        raise TrimtabError(f"{objects.title(configuration)} has no Configuration yet. `trimtab config set` makes one")
    return configuration


async def find(reader: lookup.Reader, subject: str, component: str | None = None) -> Object:
    """The Configuration; or the workload, if it has none."""
    kinds = (*targets.KINDS.values(), CONFIGURATION, CLUSTER)
    kind, obj = await lookup.named(reader.client, subject, kinds, reader.namespace)
    name = objects.name(obj)
    existing = sorted(await lookup.every(reader.client, CONFIGURATION, reader.namespace), key=targets.age)
    if kind == CLUSTER:
        return _of_component(obj, existing, component)
    if component:
        raise UsageError(f"--component: goes only with cluster/NAME, not with {objects.title(obj)}")
    return next((c for c in existing if dig(c, "spec", "workloadRef") == {"kind": kind.name, "name": name}), obj)


def _of_component(cluster: Object, configurations: list[Object], component: str | None) -> Object:
    title, known = objects.title(cluster), [each["name"] for each in dig(cluster, "spec", "componentSpecs", default=())]
    if (component is None and len(known) != 1) or component not in (None, *known):
        raise UsageError(f"{title} has the components {', '.join(known) or '(none)'}. Choose one with --component")
    wanted = {"clusterRef": objects.name(cluster), "componentName": component or known[0]}
    if found := next((c for c in configurations if wanted.items() <= c.get("spec", {}).items()), None):
        return found
    raise TrimtabError(f"{title} has no Configuration yet. See `trimtab why {title.lower()}`")


async def drafted(reader: lookup.Reader, workload: Object, engine: str | None, file: str | None) -> Object:
    """A Configuration for a workload that has none. Nothing is written."""
    title, name = objects.title(workload), objects.name(workload)
    engine = engine or _guessed_engine(workload)
    found = await reader.read(CONSTRAINT, engine)
    if found is None:
        known = ", ".join(map(objects.name, await lookup.every(reader.client, CONSTRAINT, None)))
        raise TrimtabError(f"--engine: there is no ConfigConstraint {engine}; use one of {known or 'trimtab install'}")
    constraint = Constraint(found)

    candidates = []
    for volume, source in targets.config_map_volumes(workload).items():
        files = dig(await reader.read(CONFIG_MAP, source["name"]), "data", default={})
        mounted = [entry["key"] for entry in source.get("items", ())] or files
        candidates += [(volume, f) for f in files if f in mounted and (f == file if file else constraint.describes(f))]
    if not candidates:
        wanted = f"the file {file}" if file else f"a file for {engine}"
        raise TrimtabError(f"{title} mounts no ConfigMap with {wanted}. Put the file in a ConfigMap, and mount that")
    if len({f for _, f in candidates}) > 1:
        raise UsageError(f"{title} has several files: {', '.join(f for _, f in candidates)}. Choose one with --file")

    volume, file = candidates[0]
    item = {
        "name": "main",
        "configSpec": {"name": "main", "volumeName": volume, "constraintRef": engine, "keys": [file]},
    }
    component = workload["kind"].lower()
    return {
        "apiVersion": CONFIGURATION.api_version,
        "kind": CONFIGURATION.name,
        "metadata": {"name": names.shortened(f"{name}-{component}", names.MAX_NAME), "namespace": reader.namespace},
        "spec": {
            "clusterRef": name,
            "componentName": component,
            "workloadRef": {"kind": workload["kind"], "name": name},
            "configItemDetails": [item],
        },
    }


def _guessed_engine(workload: Object) -> str:
    containers = workload["spec"]["template"]["spec"]["containers"]
    clues = [c["image"].rpartition("/")[2] for c in containers] + [
        word for c in containers for word in c.get("command", [])[:1]
    ]
    found = [engine for engine, pattern in _PROGRAMS.items() if any(re.search(pattern, clue) for clue in clues)]
    if len(found) != 1:
        raise UsageError(f"cannot tell what {objects.title(workload)} runs. Name it, as in --engine postgresql")
    return found[0]
