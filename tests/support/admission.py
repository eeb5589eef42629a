"""A small controller that alters pods: a ConfigMap with the annotation `for` has a say in the pods with that label."""

import dataclasses

from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, POD
from trimtab.runtime.feature import Admission, Controller
from trimtab.runtime.status import Outcome, State
from trimtab.workloads.feature import FEATURE

READY = Outcome(State.READY, "Ready", "fine")


def mutated(obj, pod):
    if objects.name(obj) == "crash":
        raise KeyError("a bug")
    metadata = pod["metadata"] | {"annotations": {"by": f"{objects.namespace(pod)}/{objects.name(obj)}"}}
    spec = {key: value for key, value in pod["spec"].items() if key != "hostname"}
    return pod | {"metadata": metadata, "spec": spec | {"readinessGates": [{"conditionType": "example.test/gate"}]}}


async def nothing(context):
    return READY


def feature(*controllers):
    return [dataclasses.replace(FEATURE, controllers=controllers)]


ADMISSION = Admission(
    lambda obj: objects.annotations(obj).get("for"), lambda pod: objects.labels(pod).get("app"), mutated
)
ALTERING = feature(Controller(CONFIG_MAP, nothing, concerns=lambda settings, obj: True, admission=ADMISSION))


async def speak_for(space, app, name="voice"):
    manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "annotations": {"for": app}}}
    await space.apply(manifest, CONFIG_MAP)


async def new_pod(space, app="web"):
    """As the API server would store it."""
    metadata = {"namespace": space.name, "generateName": "pod-", "labels": {"app": app}}
    spec = {"hostname": "given", "containers": [{"name": "main", "image": "busybox:1.35"}]}
    return await space.client.create(POD, {"metadata": metadata, "spec": spec}, dry_run=True)


async def altered_by(space, app="web"):
    return objects.annotations(await new_pod(space, app)).get("by")
