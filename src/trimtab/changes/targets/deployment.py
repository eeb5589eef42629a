"""A Deployment. A restart is tried on an extra pod, and spread by a stamp on the pod template.

Its strategy is never touched, so no crash and no backup can leave it changed.
"""

from collections.abc import Mapping

from trimtab.changes.reader import Reader
from trimtab.changes.targets.base import Replacement, Target
from trimtab.health import pods, rollout
from trimtab.kube import objects
from trimtab.kube.client import Query
from trimtab.kube.kinds import CLAIM, DEPLOYMENT, POD, REPLICA_SET
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, names

_TRIAL = marks.PREFIX + "trial"  # label of an extra pod: its Deployment


class Deployment(Target):
    kind = DEPLOYMENT

    @classmethod
    async def controllers(cls, reader: Reader, workload: Object) -> list[Object]:
        selector = objects.label_selector(workload["spec"]["selector"])
        return await reader.client.select(Query(REPLICA_SET, objects.namespace(workload), selector, metadata_only=True))

    async def replacement(self, reader: Reader, *, holds_data: bool) -> Replacement:
        claims = [
            await reader.client.get(CLAIM, objects.namespace(self.workload), name)
            for name in pods.claim_names(self.template)
        ]
        return replacement(self.workload, [claim for claim in claims if claim], holds_data=holds_data)

    @property
    def rolls_at_once(self) -> int | None:
        return None

    async def trial_pods(self, reader: Reader) -> list[Object]:
        return await reader.select(POD, trial_selector(objects.name(self.workload)))


def replacement(deployment: Object, claims: list[Object], *, holds_data: bool) -> Replacement:
    """An extra pod takes traffic and is then deleted, so one that would keep data must not be made."""
    strategy, pod = dig(deployment, "spec", "strategy", default={}), deployment["spec"]["template"]["spec"]
    if strategy.get("type") == "Recreate":  # an evicted pod's successor would start before it has ended
        return "Recreate" if rollout.desired(deployment) == 1 else "Evict"
    ports = [port for each in (*pod["containers"], *pod.get("initContainers", ())) for port in each.get("ports", ())]
    uses_host = pod.get("hostNetwork") or any(port.get("hostPort") for port in ports)
    has_sole_claim = any(not {"ReadWriteMany", "ReadOnlyMany"} & set(c["spec"]["accessModes"]) for c in claims)
    may_surge = dig(strategy, "rollingUpdate", "maxSurge") not in (0, "0%")
    return "Surge" if may_surge and not (uses_host or has_sole_claim or holds_data) else "Evict"


def trial_selector(deployment: str) -> Object:
    return {"matchLabels": {_TRIAL: names.shortened(deployment)}}


def trial_pod_name(deployment: Object, revision: int) -> str:
    suffix = f"-trial-{revision}"
    return names.shortened(objects.name(deployment), names.MAX_LABEL - len(suffix)) + suffix


def trial_pod(deployment: Object, revision: int) -> Object:
    """With the template's labels it takes traffic. No ReplicaSet adopts it, since it lacks their hash."""
    template = deployment["spec"]["template"]
    metadata = {
        "name": trial_pod_name(deployment, revision),
        "namespace": objects.namespace(deployment),
        "labels": objects.labels(template) | trial_selector(objects.name(deployment))["matchLabels"],
        "annotations": objects.annotations(template),
        "ownerReferences": [objects.reference(deployment)],
    }
    return {"apiVersion": POD.api_version, "kind": POD.name, "metadata": metadata, "spec": template["spec"]}


def has_stamp(pod_or_template: Object, stamp: Mapping[str, str]) -> bool:
    return bool(stamp) and stamp.items() <= objects.annotations(pod_or_template).items()


def stamping(annotations: Mapping[str, str | None]) -> Object:
    return {"spec": {"template": {"metadata": {"annotations": dict(annotations)}}}}
