"""Stand-ins for the garbage collector and for the controllers of Deployments and StatefulSets, in one namespace.

They act at once and always in the same order, so two runs can be compared.
"""

import asyncio
import contextlib
import itertools

from tests.support import build
from trimtab.health.pods import is_ready
from trimtab.kube import objects
from trimtab.kube.errors import ApiError, KubeError
from trimtab.kube.kinds import CLAIM, CONTROLLER_REVISION, DEPLOYMENT, POD, REPLICA_SET, STATEFUL_SET
from trimtab.kube.objects import dig
from trimtab.runtime import names

_REVISION = "deployment.kubernetes.io/revision"
_HASH = "controller-revision-hash"
_TEMPLATE_HASH = "pod-template-hash"
_HOLD = 60  # a shorter minReadySeconds passes at once, and a longer one never


class Controllers:
    def __init__(self, mirror, kubelet, *, has_webhook):
        self._mirror, self._kubelet, self._client = mirror, kubelet, mirror.space.client
        self._numbers = itertools.count()
        self._has_webhook = has_webhook  # only then are pods scheduled and revisions kept, which costs requests
        self._pauses = 0
        self.is_busy = False

    @contextlib.contextmanager
    def paused(self):
        """What is under way still ends."""
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            self._mirror.nudge()

    async def run(self):
        while True:
            self.is_busy = False
            self._mirror.nudge()
            action = await self._mirror.until(lambda: next(self._actions(), None))
            self.is_busy = True
            try:
                await action
            except KubeError as error:  # the mirror is behind, or the API server is restarting
                if isinstance(error, ApiError) and error.code in (400, 422):
                    raise
                await asyncio.sleep(0.05)

    def _actions(self):
        """What there is to do. Only the first is done; then everything is looked at again."""
        mirror = self._mirror
        if self._pauses:
            return
        for obj in mirror.all():
            owners = {owner["uid"] for owner in obj["metadata"].get("ownerReferences", ())}
            if owners and owners <= mirror.gone and not objects.is_terminating(obj):
                yield self._delete(obj)
        for pod in mirror.all(POD):
            if objects.is_terminating(pod):
                yield self._delete(pod, gracePeriodSeconds=0)
            elif not pod["spec"].get("nodeName"):
                if not pod["spec"].get("schedulingGates"):
                    yield self._schedule(pod)
            elif pod["status"]["phase"] == "Pending" and self._kubelet.can_start(pod):
                yield self._kubelet.start(pod)
            elif self._kubelet.is_out_of_date(pod):
                yield self._kubelet.update(pod)
        for deployment in mirror.all(DEPLOYMENT):
            yield from self._roll_deployment(deployment)
        for stateful_set in mirror.all(STATEFUL_SET):
            yield from self._roll_stateful_set(stateful_set)

    def _roll_deployment(self, deployment):
        spec, sets = deployment["spec"], self._owned(REPLICA_SET, deployment)
        name = _holder(deployment)
        newest = max(sets, key=_revision, default=None)
        if newest is None or objects.name(newest) != name:
            notes = {"annotations": {_REVISION: str(_revision(newest) + 1 if newest else 1)}}
            metadata = notes | {"labels": spec["template"]["metadata"]["labels"]} | build.owned_by(deployment)
            own = {"selector": spec["selector"], "template": spec["template"]}
            yield self._apply(build.manifest(REPLICA_SET, name, metadata, spec=own))
            return

        wanted, new = spec["replicas"], self._owned(POD, newest)
        old = [pod for other in sets if other is not newest for pod in self._owned(POD, other)]
        available = sum(map(is_ready, new)) if spec.get("minReadySeconds", 0) < _HOLD else 0
        if surplus := [pod for pod in old if not is_ready(pod)] or old[max(0, wanted - available) :] or new[wanted:]:
            yield self._delete(surplus[0])
        if len(new) < wanted and (available == len(new) or not old):
            yield self._apply(self._pod(f"{name}-{next(self._numbers)}", newest, {_TEMPLATE_HASH: name[-8:]}))
        yield from self._report(deployment, new, old, availableReplicas=available + len(old))

    def _roll_stateful_set(self, stateful_set):
        spec, revision = stateful_set["spec"], _holder(stateful_set)
        if self._has_webhook and not self._mirror.get(CONTROLLER_REVISION, revision):
            metadata = {"labels": objects.labels(spec["template"])} | build.owned_by(stateful_set)
            data = {"spec": {"template": spec["template"]}}
            yield self._apply(build.manifest(CONTROLLER_REVISION, revision, metadata, data=data, revision=1))
        wanted = [f"{objects.name(stateful_set)}-{ordinal}" for ordinal in range(spec["replicas"])]
        pods = self._owned(POD, stateful_set)
        for name in (name for name in wanted if not self._mirror.get(POD, name)):
            for template in spec.get("volumeClaimTemplates", ()):
                if not self._mirror.get(CLAIM, claim := f"{objects.name(template)}-{name}"):
                    labels = objects.labels(template) | spec["selector"]["matchLabels"]
                    yield self._apply(build.manifest(CLAIM, claim, {"labels": labels}, spec=template["spec"]))
            yield self._apply(self._pod(name, stateful_set, {_HASH: revision}))
        new = [pod for pod in pods if objects.labels(pod)[_HASH] == revision]
        old = [pod for pod in pods if pod not in new]
        outdated = old if all(map(is_ready, pods)) else []  # like the real one, it never replaces an unready pod
        if surplus := [pod for pod in pods if objects.name(pod) not in wanted] or outdated:
            yield self._delete(surplus[-1])
        current = dig(stateful_set, "status", "currentRevision") if old else revision
        ready = sum(map(is_ready, pods))
        yield from self._report(
            stateful_set, new, old, availableReplicas=ready, currentRevision=current, updateRevision=revision
        )

    def _report(self, obj, new, old, **more):
        status = more | {
            "observedGeneration": obj["metadata"]["generation"],
            "replicas": len(new + old),
            "updatedReplicas": len(new),
            "readyReplicas": sum(map(is_ready, new + old)),
        }
        if any(obj["status"].get(key, 0) != (value or 0) for key, value in status.items()):
            yield self._write_status(obj, status)

    def _owned(self, kind, owner):
        return [obj for obj in self._mirror.all(kind) if objects.is_controlled_by(obj, owner)]

    def _pod(self, name, owner, labels):
        template = owner["spec"]["template"]
        metadata = template["metadata"] | {"labels": objects.labels(template) | labels} | build.owned_by(owner)
        # With no grace period, a pod goes without a kubelet's confirmation.
        spec = template["spec"] | {"terminationGracePeriodSeconds": 0}
        spec |= {} if self._has_webhook else {"nodeName": "stand-in"}
        spec["volumes"] = spec.get("volumes", []) + [
            {"name": claim, "persistentVolumeClaim": {"claimName": f"{claim}-{name}"}}
            for claim in map(objects.name, owner["spec"].get("volumeClaimTemplates", ()))
        ]
        return build.manifest(POD, name, metadata | {"name": name}, spec=spec)

    async def _apply(self, manifest):
        self._mirror.remember(
            await self._mirror.space.apply(manifest, self._mirror.kinds[manifest["kind"]], "stand-in")
        )

    async def _write_status(self, obj, status):
        change = {"metadata": {"resourceVersion": obj["metadata"]["resourceVersion"]}, "status": status}
        kind = self._mirror.kinds[obj["kind"]]
        self._mirror.remember(await self._client.patch(kind, obj, change, subresource="status", manager="stand-in"))

    async def _schedule(self, pod):
        place = objects.namespace(pod), objects.name(pod)
        binding = {"metadata": {"name": objects.name(pod)}, "target": {"name": "stand-in"}}
        await self._client.request("POST", POD.path(*place, "binding"), body=binding)
        if bound := await self._client.get(POD, *place):
            self._mirror.remember(bound)

    async def _delete(self, obj, **options):
        path = self._mirror.kinds[obj["kind"]].path(objects.namespace(obj), objects.name(obj))
        unchanged = {key: obj["metadata"][key] for key in ("uid", "resourceVersion")}
        options |= {"preconditions": unchanged, "propagationPolicy": "Background"}
        await self._client.request("DELETE", path, body=options)
        if not obj["metadata"].get("finalizers"):
            self._mirror.forget(obj)


def _holder(workload):
    """The name of the ReplicaSet or ControllerRevision for its template."""
    return f"{objects.name(workload)}-{names.digest(workload['spec']['template'], 8)}"


def _revision(replica_set):
    return int(objects.annotations(replica_set)[_REVISION])
