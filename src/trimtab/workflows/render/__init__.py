"""Pure rendering: a workflow and what is known of its cluster in, manifests out."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

from trimtab.changes.specs import copies
from trimtab.formats import properties as java_properties
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, DEPLOYMENT, DISRUPTION_BUDGET, SERVICE
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, names
from trimtab.runtime.crd import models
from trimtab.workflows.flow import definition
from trimtab.workflows.kinds import KNATIVE_SERVICE, ROUTE, SERVICE_MONITOR, TRIGGER
from trimtab.workflows.render import eventing, pod, properties
from trimtab.workflows.render.eventing import child
from trimtab.workflows.render.world import World
from trimtab.workflows.workflow import APP, NAMESPACE, Workflow

RESTARTED_AT = definition.PREFIX + "restartedAt"
CHECKSUM = definition.PREFIX + "checksum-config"


@dataclass(frozen=True, slots=True)
class Rendered:
    user_properties: Object  # made only if it is missing, and never changed
    config_maps: list[Object]
    main: Object | None  # None if the workflow needs a build
    others: list[Object]
    triggers: list[Object]
    files_hash: str = ""  # of all that a dev pod mounts

    @property
    def manifests(self) -> list[Object]:
        return [self.user_properties, *self.config_maps, *filter(None, [self.main]), *self.others, *self.triggers]


def render(workflow: Workflow, world: World) -> Rendered:
    name, values = workflow.name, properties.managed(workflow, world)
    document = definition.document(workflow.obj, workflow.raw["flow"]) if workflow.is_dev else ""
    files_hash = names.digest([document, world.user_properties, values, world.resources]) if workflow.is_dev else ""
    managed = java_properties.dumps(values | ({properties.FILES_HASH: files_hash} if files_hash else {}))
    if workflow.is_dev and world.touched_at:  # the kubelet writes all files of a volume again when one differs
        managed += f"# {names.digest(world.touched_at)}\n"
    user = child(workflow, CONFIG_MAP, f"{name}-props", data={properties.USER_FILE: ""})
    config_maps = [
        child(workflow, CONFIG_MAP, f"{name}-managed-props", data={properties.managed_file(workflow): managed})
    ]
    if workflow.is_dev:
        config_maps.append(child(workflow, CONFIG_MAP, name, data={f"{name}.sw.json": document}))
    if workflow.needs_build:
        return Rendered(user, config_maps, None, [], [])

    contents = {**world.copies, f"{name}-managed-props": {"data": config_maps[0]["data"]}} if world.copies else {}
    made = [copies.manifest(workflow.obj, original, each, workflow.labels) for original, each in contents.items()]
    config_maps += made
    # A live Deployment's selector cannot change, whichever generation of the operator made it.
    selected_by = dig(world.child(DEPLOYMENT), "spec", "selector", "matchLabels", default=workflow.selector)
    template = _template(workflow, world, managed, {} if workflow.is_knative else selected_by, made)
    if workflow.is_knative:
        main = child(workflow, KNATIVE_SERVICE, name, spec={"template": template})
    else:
        replicas = workflow.spec.pod_template.replicas
        spec = {"selector": {"matchLabels": selected_by}, "template": template}
        main = child(workflow, DEPLOYMENT, name, spec=spec | ({} if replicas is None else {"replicas": replicas}))
    others = [] if workflow.is_knative else list(_around_the_deployment(workflow, world, selected_by))
    if properties.has_sink(workflow, world):
        others.append(eventing.sink_binding(workflow))
    triggers = eventing.triggers(workflow) if TRIGGER in world.served else []
    return Rendered(user, config_maps, main, others, triggers, files_hash)


def _template(
    workflow: Workflow, world: World, managed: str, selected_by: dict[str, str], made: list[Object]
) -> Object:
    notes = {RESTARTED_AT: world.restarted_at, marks.CONFIG_HASH: world.referenced}
    if not workflow.is_dev:  # which reloads its properties as they change
        notes[CHECKSUM] = hashlib.sha256(f"{world.user_properties},{managed}".encode()).hexdigest()
    metadata = {
        "labels": workflow.labels | selected_by,
        "annotations": {key: value for key, value in notes.items() if value},
    }
    return {"metadata": marks.marked(metadata, workflow.obj), "spec": pod.spec(workflow, world, made)}


def _around_the_deployment(workflow: Workflow, world: World, selected_by: dict[str, str]) -> Iterator[Object]:
    name, has_route = workflow.name, workflow.is_dev and ROUTE in world.served
    port = {"name": "web", "protocol": "TCP", "port": 80, "targetPort": pod.PORT}
    type_ = "NodePort" if workflow.is_dev and not has_route else "ClusterIP"
    yield child(workflow, SERVICE, name, spec={"type": type_, "selector": selected_by, "ports": [port]})
    if has_route:
        yield child(
            workflow, ROUTE, name, spec={"to": {"kind": "Service", "name": name}, "tls": {"termination": "edge"}}
        )
    if workflow.platform.spec.monitoring.enabled and SERVICE_MONITOR in world.served:
        selector = {"matchLabels": {APP: name, NAMESPACE: objects.namespace(workflow.obj)}}
        spec = {"selector": selector, "endpoints": [{"port": "web", "path": "/q/metrics"}]}
        yield child(workflow, SERVICE_MONITOR, name, spec=spec)

    given = workflow.spec.pod_template
    budget = models.encode(given.pod_disruption_budget) if given.pod_disruption_budget else {}
    fewest = 0 if given.replicas == 0 else world.fewest_replicas or given.replicas or 1
    if budget and fewest > 1 and not workflow.is_dev:  # over a sole pod, it would block every drain
        yield child(workflow, DISRUPTION_BUDGET, name, spec=budget | {"selector": {"matchLabels": selected_by}})
