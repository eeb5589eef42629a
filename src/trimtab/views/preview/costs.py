"""What a change to one object does to running pods and to data."""

from trimtab.health import members, rollout
from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.runtime.preview import Cost
from trimtab.views.preview.dry_run import Operation


def of(operation: Operation) -> list[Cost]:
    own = _of_rollout(operation.before, operation.after) if operation.before and operation.after else []
    if operation.before and operation.after is None:
        own = [_of_deletion(operation.before)]
    foreseen = operation.preview.costs
    if any(cost.type == "restart" for child in operation.children for cost in of(child)):
        foreseen = [cost for cost in foreseen if cost.type != "reload"]
    return [*own, *foreseen]


def counted(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{'' if number == 1 else 's'}"


def _of_rollout(before: Object, after: Object) -> list[Cost]:
    title, found = objects.title(before), []
    is_new_template = dig(before, "spec", "template") != dig(after, "spec", "template")
    if objects.group(before) == "serving.knative.dev" and is_new_template:
        return [Cost("restart", f"{title} gets a new Revision, whose pods take over")]
    if not members.has_rollout(before):
        return []
    old, new = rollout.desired(before), rollout.desired(after)
    if is_new_template and (count := min(old, new)):
        how = dig(after, "spec", "strategy", "type") or dig(after, "spec", "updateStrategy", "type")
        surge = dig(after, "spec", "updateStrategy", "rollingUpdate", "maxSurge", default=0)
        if how == "Recreate" or (count == 1 and before["kind"] != "Deployment" and surge in (0, "0%")):
            manner = "with an interruption"
        elif rollout.is_left_to_us(after):
            manner = "one first, and then the others in turn"
        else:
            manner = "each when it is deleted" if how == "OnDelete" else "in a rolling update"
        found.append(Cost("restart", f"{title} restarts {counted(count, 'pod')}, {manner}", count))
    if old != new:
        verb = "starts" if new > old else "stops"
        found.append(Cost("scale", f"{title} {verb} {counted(abs(new - old), 'pod')}", abs(new - old)))
    return found


def _of_deletion(obj: Object) -> Cost:
    if members.has_rollout(obj):
        count = rollout.desired(obj)
        return Cost("delete", f"{objects.title(obj)} is deleted, with {counted(count, 'pod')}", count)
    data = ", with its data" if obj["kind"] == "PersistentVolumeClaim" else ""
    return Cost("delete", f"{objects.title(obj)} is deleted{data}")
