"""Objects, their children and their pods, as trees."""

import contextlib
from collections.abc import AsyncGenerator
from datetime import UTC, datetime

from trimtab.errors import UsageError
from trimtab.health import members, pods, rollout, verdict
from trimtab.health.causes import Clock
from trimtab.kube import objects
from trimtab.kube.client import Client, Query
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import POD, Kind
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks
from trimtab.runtime.status import State
from trimtab.views import findings, guarded, lookup, watches, why
from trimtab.views.findings import Finding

_LISTED = [kind for kind in lookup.OUR_KINDS if kind not in lookup.HISTORY_KINDS]


async def gather(client: Client, target: str | None, namespace: str | None) -> list[Finding]:
    """An object that is in another's tree gets none of its own."""
    owners = [owner for found in (await _owners(client, target, namespace)).values() for owner in found]
    index, uids = lookup.ChildIndex(client, namespace), set(map(objects.uid, owners))

    def is_nested(obj: Object) -> bool:
        return marks.OWNER in objects.annotations(obj) and dig(objects.controller(obj), "uid") in uids

    roots = [owner for owner in owners if not is_nested(owner)]
    spaces = {objects.namespace(root) for root in roots if members.has_rollout(root)}
    guards = {each: await guarded.by_workload(client, each) for each in spaces}
    trees = []
    for root in roots:
        if members.has_rollout(root):
            tree, guard = await _workload(client, index, root), guards[objects.namespace(root)].get(objects.title(root))
            trees.append(findings.under_guard(tree, findings.from_status(guard)) if guard else tree)
        else:
            trees.append(await _tree(client, index, root))
            if guarded.is_guard(root) and (workload := await guarded.workload_of(client, root)):
                trees[-1].children.append(await _workload(client, index, workload))
    return trees


def has_stalled_guard(tree: Finding) -> bool:
    """Whether it is a workload's tree, and that workload's guard needs a person."""
    guards = (child for child in tree.children if child.kind in (kind.name for kind in guarded.KINDS))
    return tree.kind in (kind.name for kind in rollout.KINDS) and any(g.state == State.STALLED.value for g in guards)


async def follow(client: Client, target: str | None, namespace: str | None) -> AsyncGenerator[list[Finding]]:
    """The trees as they are now, and again whenever they differ."""
    named = lookup.parse(target, lookup.TREE_KINDS)[0] if target else []
    ours = [Query(kind, namespace, metadata_only=True) for kind in (*_LISTED, *named)]
    made = [Query(kind, namespace, marks.MANAGED_SELECTOR, metadata_only=True) for kind in (*rollout.KINDS, POD)]
    if any(kind in (*rollout.KINDS, *guarded.KINDS) for kind in named):
        made.append(Query(POD, namespace, metadata_only=True))
    last = None
    async with contextlib.aclosing(watches.on_change(client, [*ours, *made], at_least_every=5)) as looks:
        async for _ in looks:
            if (trees := await gather(client, target, namespace)) != last:
                last = trees
                yield trees


async def _owners(client: Client, target: str | None, namespace: str | None) -> dict[Kind, list[Object]]:
    kinds, name = lookup.parse(target, lookup.TREE_KINDS) if target else ([k for k in _LISTED if k.namespaced], "")
    if name:
        if namespace is None:
            raise UsageError("a name needs one namespace. Use -n instead of -A")
        kind, obj = await lookup.one(client, kinds, namespace, name)
        return {kind: [obj]}
    found, failures = {}, []
    for kind in kinds:
        try:
            found[kind] = await lookup.every(client, kind, namespace)
        except (lookup.NotInstalledError, ApiError) as error:  # a feature may be off, or not this user's
            if isinstance(error, ApiError) and error.code != 403:
                raise
            failures.append(error)
    if not found:
        raise failures[0]
    return found


async def _tree(client: Client, index: lookup.ChildIndex, owner: Object) -> Finding:
    tree = findings.from_status(owner)
    for child in await index.children(owner):
        if lookup.is_ours(child):
            tree.children.append(await _tree(client, index, child))
        else:
            own_pods = await _pods_of(index, owner, child) if members.has_rollout(child) else []
            tree.children.append(_child(child, own_pods))
    return tree


async def _workload(client: Client, index: lookup.ChildIndex, obj: Object) -> Finding:
    """One that the user wrote. No object of ours stands above it to say that it has stalled."""
    tree = _child(obj, await index.pods.of(obj))
    if any(each.state != State.READY.value for each in tree.walk()):
        examined = await why.of(client, obj)
        tree.state, tree.reason = examined.state, examined.reason
    return tree


def _is_pod_of(pod: Object, workload: Object) -> bool:
    """An extra pod that is on trial has an owner, but no controller."""
    if workload["kind"] == "Deployment" and dig(objects.controller(pod), "kind") == "ReplicaSet":
        return True
    return any(owner["uid"] == objects.uid(workload) for owner in pod["metadata"].get("ownerReferences", ()))


async def _pods_of(index: lookup.ChildIndex, owner: Object, workload: Object) -> list[Object]:
    selector = workload["spec"]["selector"]
    if marks.OWNER in dig(workload, "spec", "template", "metadata", "annotations", default={}):
        return [pod for pod in await index.marked_for(owner, POD) if objects.matches(pod, selector)]
    return await index.pods.of(workload)


def _child(obj: Object, own_pods: list[Object]) -> Finding:
    match obj["kind"]:
        case "Deployment" | "StatefulSet" | "DaemonSet":
            below = [_pod(pod) for pod in own_pods if _is_pod_of(pod, obj)]
            remaining = rollout.remaining(obj)
            count = f"{rollout.count(obj, 'readyReplicas')}/{rollout.desired(obj)} ready"
            state = State.RECONCILING if remaining else State.READY
            message = f"{count}; {remaining}" if remaining else count
            return Finding.about(obj, state=state.value, message=message, children=below)
        case "Service" | "Route" | "Trigger" | "SinkBinding" if obj["apiVersion"] != "v1":
            ready = objects.condition(obj, "Ready")
            said = {"True": State.READY, "False": State.STALLED}.get(ready.get("status", ""), State.RECONCILING)
            address = dig(obj, "status", "url") or dig(obj, "spec", "host") or dig(obj, "spec", "broker", default="")
            return Finding.about(obj, state=said.value if ready else "", message=ready.get("message") or address)
        case "Service":
            ports = ", ".join(f"{port['port']}/{port['protocol']}" for port in obj["spec"].get("ports", ()))
            return Finding.about(obj, message=f"{obj['spec']['type']} {obj['spec'].get('clusterIP', '')} {ports}")
        case "ConfigMap" if objects.annotations(obj).get(marks.OWNER, "").startswith("Environment/"):
            return Finding.about(obj, message="the log of its runs")
        case "HorizontalPodAutoscaler":
            return Finding.about(obj, message=f"{dig(obj, 'status', 'currentReplicas', default=0)} pods")
        case "ConfigMap":
            return Finding.about(obj, message=", ".join(obj.get("data", ())))
    if obj["kind"] == "Job" or objects.condition(obj, "Ready"):
        health = members.by_its_status(obj)
        return Finding.about(obj, state=health.state.value, message=health.summary)
    return Finding.about(obj, message=str(dig(obj, "status", "phase", default="")))


def _pod(pod: Object) -> Finding:
    if not pods.is_active(pod):
        return Finding.about(pod, state="Terminating" if objects.is_terminating(pod) else pod["status"]["phase"])
    clock = Clock(datetime.now(UTC))
    if cause := pods.cause(pod, pods.Evidence(), clock):
        health = verdict.judge(cause, clock, verdict.DEFAULT_DEADLINE)
        return Finding.about(pod, state=health.state.value, reason=health.reason)
    return Finding.about(pod, state=State.READY.value)
