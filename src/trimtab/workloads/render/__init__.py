"""Pure rendering: a workload and its live children in, manifests out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trimtab.changes.specs import copies
from trimtab.kube import objects
from trimtab.kube.kinds import DEPLOYMENT, SERVICE, Kind
from trimtab.kube.objects import Object, dig
from trimtab.runtime.apply import converge
from trimtab.runtime.failures import InvalidError
from trimtab.workloads import checks
from trimtab.workloads.render import files, pod, service
from trimtab.workloads.render.storage import Storage
from trimtab.workloads.workload import APP, COMPONENT, MAIN_KINDS, UID, Workload

# With no probe, a pod is ready the moment it starts. Without this wait, one that crashes at once would count as
# available, and the pod that it replaces would be stopped.
UNPROBED_MIN_READY_SECONDS = 5


@dataclass(frozen=True, slots=True)
class Rendered:
    config_maps: list[Object]  # those that the pods mount
    originals: list[Object]  # of those that are copies. Each waits until its copy is ready, and no pod reads it
    claims: list[Object]
    main: Object
    service: Object | None
    unsupported: tuple[str, ...]
    is_exclusive: bool  # new pods cannot start beside the old ones, which hold a host port or a disk

    @property
    def manifests(self) -> list[Object]:
        """In the order of applying: what the pods need comes before them."""
        return [*self.config_maps, *self.claims, self.main, *filter(None, [self.service])]


def render(workload: Workload, live: Sequence[Object] = ()) -> Rendered:
    """Raises InvalidError. Of the `live` children, it keeps what cannot change or must not."""

    def running(kind: Kind) -> Object | None:
        return next((c for c in live if (c["kind"], objects.name(c)) == (kind.name, workload.name)), None)

    checks.check(workload)
    storage = Storage(workload)
    live_main = running(workload.main_kind)
    selector = dig(live_main, "spec", "selector") or {"matchLabels": {UID: objects.uid(workload.obj)}}
    selected_by = selector.get("matchLabels", {})
    template = pod.template(workload, storage, selected_by)
    template["spec"] = workload.traits.with_volumes(template["spec"], workload.name)
    if live_main and converge.is_inherited(live_main):
        _check_no_data_is_unmounted(live_main, template["spec"].get("volumes", []))
    config_maps, forerunner = storage.config_maps(), next(filter(None, map(running, MAIN_KINDS)), None)
    made = files.copies_for(workload, config_maps, template, live, live_main or forerunner) if live else []
    copies.redirect(template["spec"], made)
    copied = set(map(copies.original_of, made))
    has_host_port = any(port.host_port for container in workload.spec.containers for port in container.ports)
    is_exclusive = storage.is_tied_to_a_node or workload.traits.has_own_claim or has_host_port
    return Rendered(
        config_maps=[*(each for each in config_maps if objects.name(each) not in copied), *made],
        originals=[each for each in config_maps if objects.name(each) in copied],
        claims=storage.claims(),
        main=workload.traits.with_replicas(_main(workload, selector, template, is_exclusive, live_main), live_main),
        service=service.service(workload, template["metadata"]["labels"], running(SERVICE), live_main),
        unsupported=(*checks.not_acted_on(workload), *_pinned_by_selector(workload, selected_by)),
        is_exclusive=is_exclusive,
    )


def _main(workload: Workload, selector: Object, template: Object, is_exclusive: bool, live: Object | None) -> Object:
    """Without `replicas`, which belongs to whoever scales the workload."""
    kind, containers = workload.main_kind, workload.spec.containers
    spec: Object = {"selector": selector, "template": template}
    if not all(container.readiness_probe for container in containers):
        spec["minReadySeconds"] = UNPROBED_MIN_READY_SECONDS
    if kind != DEPLOYMENT:
        spec["serviceName"] = dig(live, "spec", "serviceName", default=workload.name)
    elif is_exclusive:
        spec["strategy"] = {"type": "Recreate"}
    else:
        # Kubernetes' defaults, stated so that they are ours to remove: Recreate is refused beside them.
        spec["strategy"] = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}}
    if kind == DEPLOYMENT and workload.spec.progress_deadline_seconds:
        spec["progressDeadlineSeconds"] = workload.spec.progress_deadline_seconds
    labels = {APP: workload.app, COMPONENT: workload.serves_as}
    metadata = workload.child_metadata(workload.name, labels)
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}


def _pinned_by_selector(workload: Workload, selected_by: dict[str, str]) -> Iterator[str]:
    """The fork put the mesh and canary labels in the selector, which cannot change."""
    wanted = pod.labels(workload)
    for field, label in (("serviceMesh", "istio-injection"), ("pointToGrayName", COMPONENT)):
        if label in selected_by and selected_by[label] != wanted.get(label):
            child = f"{workload.main_kind.name}/{workload.name}"
            yield f"spec.{field}: the selector of {child} pins {label}={selected_by[label]}; delete it to make it anew"


def _check_no_data_is_unmounted(inherited: Object, volumes: list[Object]) -> None:
    """Upstream's VolumeTrait patches volumes into the child. Taking the child over would take them out again."""

    def data_of(volume: Object) -> object:
        return dig(volume, "persistentVolumeClaim", "claimName") or dig(volume, "hostPath", "path")

    names, mounted = {volume["name"] for volume in volumes}, {None, *map(data_of, volumes)}
    for volume in dig(inherited, "spec", "template", "spec", "volumes", default=()):
        if volume["name"] not in names and data_of(volume) not in mounted:
            problem = (
                f"{objects.title(inherited)} mounts the volume {volume['name']}, which this spec lacks, so it is left "
                "as it is. Declare it, here or in a VolumeTrait, or remove it from the child"
            )
            raise InvalidError("spec.containers[*].resources.volumes", problem)
