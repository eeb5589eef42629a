"""Small Components and applications for tests."""

from tests.support import build
from trimtab.kube.kinds import DEPLOYMENT
from trimtab.workloads import kinds


def component(name="web", workload=None, **parameters):
    """Each parameter is its path, or all its fields."""
    workload = workload or build.workload(name="")
    declared = [
        {"name": key} | (how if isinstance(how, dict) else {"fieldPaths": [how]}) for key, how in parameters.items()
    ]
    return build.manifest(kinds.COMPONENT, name, spec={"workload": workload, "parameters": declared})


def plain(**spec):
    return build.rollout(DEPLOYMENT, "", {"containers": [build.container()]}, {"run": "plain"}, **spec)


def entry(name="web", *traits, values=None, **fields):
    given = [{"name": key, "value": value} for key, value in (values or {}).items()]
    return {"componentName": name, "traits": [{"trait": t} for t in traits], "parameterValues": given} | fields


def app(*entries, name="app", metadata=None, **spec):
    return build.manifest(kinds.APPLICATION, name, metadata, spec={"components": list(entries)} | spec)


def trait(kind, name="", metadata=None, **spec):
    return build.manifest(kind, name, metadata, spec=spec)


def scaler(count, name=""):
    return trait(kinds.SCALER_TRAIT, name, replicaCount=count)


def volume(metadata=None, **path):
    paths = [{"name": "data", "path": "/data"} | path]
    return trait(kinds.VOLUME_TRAIT, "", metadata, volumeList=[{"containerIndex": 0, "paths": paths}])


def ref(kind, name):
    return {"apiVersion": kind.api_version, "kind": kind.name, "name": name}


def gives(name, path, **fields):
    return [{"name": name, "fieldPath": path} | fields]


def takes(name, *paths):
    return [{"valueFrom": {"dataOutputName": name}, "toFieldPaths": list(paths)}]


async def reaches(space, reason, saying="", name="app"):
    return await space.reaches(reason, name, saying, kinds.APPLICATION)


async def synced(space, name="app"):
    """Wait until the application has written its members, whatever their health."""

    def holds(obj):
        said = {c["type"]: c for c in obj["status"].get("conditions", ())}
        is_current = obj["status"]["observedGeneration"] == obj["metadata"]["generation"]
        listed = [w["componentName"] for w in obj["status"].get("workloads", ())]
        is_waiting = "Component/" in said.get("Ready", {}).get("message", "") or "applying the" in said.get(
            "Ready", {}
        ).get("message", "")
        return (
            is_current
            and said["Synced"]["status"] == "True"
            and not is_waiting
            and len(listed) == len(obj["spec"]["components"])
        )

    return await space.until(kinds.APPLICATION, holds, name)
