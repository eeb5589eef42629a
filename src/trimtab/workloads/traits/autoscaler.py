"""HorizontalPodAutoscalerTrait."""

from trimtab.changes.specs import restores
from trimtab.kube import objects
from trimtab.kube.kinds import AUTOSCALER, DEPLOYMENT, STATEFUL_SET, Kind
from trimtab.kube.objects import Object, dig
from trimtab.runtime import status
from trimtab.runtime.controller.context import Context
from trimtab.runtime.crd import models
from trimtab.runtime.failures import InvalidError, step
from trimtab.runtime.status import Outcome, State
from trimtab.workloads import kinds
from trimtab.workloads.traits import api, target

_LABEL = "hpatrait.oam.crossplane.io"
_SOURCES = ("Resource", "ContainerResource", "Pods", "Object", "External")
# The first that a v2beta1 metric has is its target. An Object metric must have targetValue even beside averageValue.
_TARGETS = (
    ("targetAverageUtilization", "Utilization", "averageUtilization"),
    ("targetAverageValue", "AverageValue", "averageValue"),
    ("averageValue", "AverageValue", "averageValue"),
    ("targetValue", "Value", "value"),
)


async def reconcile(context: Context) -> Outcome:
    with step("cannot render the autoscaler"):
        spec = models.decode(context.obj.get("spec", {}), api.AutoscalerSpec, "spec")
        found = await target.workload(context, spec)
        if isinstance(found, Outcome):
            return found
        scaled = await scaled_by(context, *found)
        if scaled is None:
            return target.waiting(f"{objects.title(found[1])} to make its Deployment or StatefulSet")
        manifest = render(context.obj, spec, scaled)
    await restores.take_fields(context.children, context.children.all())
    (live,) = await context.children.apply([manifest])

    # The pods run without metrics, so their absence is a warning and not a failure.
    active = objects.condition(live, "ScalingActive")
    is_idle = active.get("status") == "False"
    warning = f"the autoscaler is not active: {active.get('message')}" if is_idle else ""
    return Outcome(
        State.READY,
        "Ready",
        f"{scaled['kind']}/{scaled['name']} is scaled between {spec.min_replicas or 1} and {spec.max_replicas}",
        status=api.TraitStatus.of(live),
        conditions=(status.condition("ScalingActive", not is_idle, active.get("reason", "Created"), warning),),
    )


def render(trait: Object, spec: api.AutoscalerSpec, scaled: Object) -> Object:
    if max(spec.min_replicas or 1, 1) > spec.max_replicas:
        raise InvalidError("spec.maxReplicas", "is below minReplicas, or 0; raise it")
    metrics = [_as_v2(metric, f"spec.metrics[{index}]") for index, metric in enumerate(spec.metrics)]
    if percentage := spec.target_cpu_utilization_percentage:
        metrics.append(
            _as_v2({"type": "Resource", "resource": {"name": "cpu", "targetAverageUtilization": percentage}}, "")
        )
    return {
        "apiVersion": AUTOSCALER.api_version,
        "kind": AUTOSCALER.name,
        "metadata": {"name": objects.name(trait), "labels": objects.labels(trait) | {_LABEL: objects.uid(trait)}},
        "spec": {
            "scaleTargetRef": {key: scaled[key] for key in ("apiVersion", "kind", "name")},
            "minReplicas": spec.min_replicas or 1,
            "maxReplicas": spec.max_replicas,
        }
        | ({"metrics": metrics} if metrics else {}),
    }


async def scaled_by(context: Context, kind: Kind, workload: Object) -> Object | None:
    """A reference to the Deployment or StatefulSet, never to another child. Any other workload scales itself."""
    if kind == kinds.WORKLOAD:
        return next(iter(dig(workload, "status", "resources", default=())), None)
    children = [
        child
        for _, child in await target.children(context, kind, workload)
        if any(objects.is_of(child, main) for main in (DEPLOYMENT, STATEFUL_SET))
    ]
    return objects.reference(children[0] if children and kind.name != "SonataFlow" else workload)


def _as_v2(metric: Object, field: str) -> Object:
    type_ = metric.get("type")
    if not isinstance(type_, str) or type_ not in _SOURCES:
        raise InvalidError(f"{field}.type", f"must be one of {', '.join(_SOURCES)}")
    key = type_[0].lower() + type_[1:]
    old = metric.get(key)
    if not isinstance(old, dict):
        raise InvalidError(f"{field}.{key}", f"is required for the type {type_}; add it")
    if dig(old, "target", "type"):
        return metric
    aim = next(({"type": how, name: old[was]} for was, how, name in _TARGETS if old.get(was) is not None), None)
    if aim is None:
        raise InvalidError(
            f"{field}.{key}", "has no target; give targetAverageUtilization, targetAverageValue or targetValue"
        )
    new = {name: old[name] for name in ("name", "container") if name in old} | {"target": aim}
    if "metricName" in old:
        selector = old.get("selector") or old.get("metricSelector")
        new["metric"] = {"name": old["metricName"]} | ({"selector": selector} if selector else {})
    if "target" in old:
        new["describedObject"] = old["target"]
    return {"type": type_, key: new}
