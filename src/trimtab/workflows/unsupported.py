"""What is accepted and has no effect, each with what to do instead. All of this is pure."""

from collections.abc import Collection, Iterator

from trimtab.kube import objects
from trimtab.runtime import marks
from trimtab.workflows.flow.definition import PREFIX
from trimtab.workflows.kinds import BROKER, SERVICE_MONITOR, SINK_BINDING, TRIGGER
from trimtab.workflows.render import eventing
from trimtab.workflows.render.world import World
from trimtab.workflows.workflow import Platform, Workflow

NO_BUILDS = (
    "Trimtab builds no images. Build one that contains the workflow, for example with `kn workflow`, and set "
    f"spec.podTemplate.container.image; or set the annotation {PREFIX}profile: dev"
)
_SERVICES = {"dataIndex": "Data Index", "jobService": "Jobs Service"}


def of_platform(platform: Platform, present: Collection[str] = ()) -> Iterator[str]:
    if platform.spec.build:
        yield "spec.build: Trimtab builds no images; build them yourself, and use the gitops profile"
    for field, service in platform.services():
        state = (
            f"workflows use the Service {service}, which is yours to keep running"
            if field in present
            else (f"run it yourself behind a Service named {service}, and workflows will use it")
        )
        yield f"spec.services.{field}: Trimtab does not run the {_SERVICES[field]}; {state}"


def of_workflow(workflow: Workflow, world: World) -> Iterator[str]:
    spec, template = workflow.spec, workflow.spec.pod_template
    if objects.annotations(workflow.obj).get(PREFIX + "operator.id"):
        yield f"the annotation {PREFIX}operator.id: Trimtab handles every workflow; divide them with --namespace"
    if workflow.needs_build:
        yield f"the preview profile: {NO_BUILDS}"
    if workflow.is_dev:
        given = {
            "spec.persistence": spec.persistence and spec.persistence.postgresql,
            "spec.sink": spec.sink,
            "spec.sources": spec.sources,
            "spec.podTemplate.deploymentModel": template.deployment_model == "knative",
            "spec.podTemplate.podDisruptionBudget": template.pod_disruption_budget,
            f"the annotation {marks.ROLLBACK}": marks.is_set(workflow.obj, marks.ROLLBACK),
        }
        yield from (f"{field}: has no effect in the dev profile; use gitops" for field, value in given.items() if value)
    else:
        yield from _outside_dev(workflow, world)
    if workflow.platform.spec.monitoring.enabled and not workflow.is_knative and SERVICE_MONITOR not in world.served:
        yield "the platform's monitoring: the cluster has no ServiceMonitors; install the Prometheus operator"


def _outside_dev(workflow: Workflow, world: World) -> Iterator[str]:
    spec, template = workflow.spec, workflow.spec.pod_template
    if spec.resources.config_maps:
        yield "spec.resources: is mounted only in the dev profile; the image must contain these files"
    if spec.persistence and (spec.persistence.migrate_db_on_start_up or spec.persistence.db_migration_strategy):
        yield "spec.persistence: migration settings are for platform services; set kie.flyway.enabled in the properties"
    if workflow.is_knative and (template.replicas not in (None, 1) or template.pod_disruption_budget):
        yield "spec.podTemplate: Knative scales the pods, so replicas and podDisruptionBudget have no effect"
    if workflow.sink and SINK_BINDING not in world.served:
        yield "the sink: the cluster has no SinkBindings; install Knative Eventing"
    consumed = {event.type for event in spec.flow.events if event.kind == "consumed"}
    for index, source in enumerate(spec.sources):
        if source.event_type not in consumed:
            yield f"spec.sources[{index}].eventType: the flow consumes no event of that type; correct it"
        elif source.ref is None or source.ref.kind != BROKER.name:
            yield f"spec.sources[{index}]: only a Broker gets a Trigger; subscribe the workflow to this source yourself"
    if any(eventing.brokers(workflow)) and TRIGGER not in world.served:
        yield "the sources: the cluster has no Triggers; install Knative Eventing"
    for field, service in workflow.platform.services():
        if field not in world.platform_services:
            fix = f"run it yourself behind a Service named {service}"
            yield f"the platform's {_SERVICES[field]}: Trimtab does not run it; {fix}"
