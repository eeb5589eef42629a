"""What a change to one object does to running pods and to data."""

from trimtab.cli.forecast import Change
from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.runtime.preview import Cost

_RUNS_PODS = {("apps", "Deployment"), ("apps", "StatefulSet"), ("apps", "DaemonSet")}


def of(change: Change) -> list[Cost]:
    own = _of_rollout(change.before, change.after) if change.before and change.after else []
    if change.before and change.after is None:
        own = [_of_deletion(change.before)]
    foreseen = change.preview.costs
    if any(cost.type == "restart" for child in change.children for cost in of(child)):
        foreseen = [cost for cost in foreseen if cost.type != "reload"]
    return [*own, *foreseen]


def counted(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{'' if number == 1 else 's'}"


def _of_rollout(before: Object, after: Object) -> list[Cost]:
    title, found = objects.title(before), []
    is_new_template = dig(before, "spec", "template") != dig(after, "spec", "template")
    if objects.group(before) == "serving.knative.dev" and is_new_template:
        return [Cost("restart", f"{title} gets a new Revision, whose pods take over")]
    if (objects.group(before), before["kind"]) not in _RUNS_PODS:
        return []
    old, new = _pods(before), _pods(after)
    if is_new_template and (count := min(old, new)):
        how = dig(after, "spec", "strategy", "type") or dig(after, "spec", "updateStrategy", "type")
        if how == "Recreate" or (count == 1 and before["kind"] != "Deployment"):
            manner = "with an interruption"
        else:
            manner = "each when it is deleted" if how == "OnDelete" else "in a rolling update"
        found.append(Cost("restart", f"{title} restarts {counted(count, 'pod')}, {manner}", count))
    if old != new:
        verb = "starts" if new > old else "stops"
        found.append(Cost("scale", f"{title} {verb} {counted(abs(new - old), 'pod')}", abs(new - old)))
    return found


def _of_deletion(obj: Object) -> Cost:
    if (objects.group(obj), obj["kind"]) in _RUNS_PODS:
        return Cost("delete", f"{objects.title(obj)} is deleted, with {counted(_pods(obj), 'pod')}", _pods(obj))
    data = ", with its data" if obj["kind"] == "PersistentVolumeClaim" else ""
    return Cost("delete", f"{objects.title(obj)} is deleted{data}")


def _pods(obj: Object) -> int:
    return rollout.count(obj, "desiredNumberScheduled") if obj["kind"] == "DaemonSet" else rollout.desired(obj)
