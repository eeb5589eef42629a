"""A ContainerizedWorkload read into its model, and the labels that follow from it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from trimtab.changes.specs.revisions import Revision
from trimtab.kube import objects
from trimtab.kube.kinds import DEPLOYMENT, STATEFUL_SET, Kind
from trimtab.kube.objects import Object
from trimtab.runtime import marks, names
from trimtab.runtime.crd import models
from trimtab.workloads.api import Container, Port, WorkloadSpec
from trimtab.workloads.traits.folding import Traits

UID = "containerizedworkload.oam.crossplane.io"
APP = "oam.runtime.app.id"
COMPONENT = "oam.runtime.component.id"
CHILD_KIND = "app.oam.dev/childResource"
REVISION = "app.oam.dev/revision"
GENERATION = "app.oam.dev/generation"  # an annotation that every edit of the application changes

MAIN_KINDS = (DEPLOYMENT, STATEFUL_SET)


def distinct_ports(ports: tuple[Port, ...]) -> dict[tuple[int, str], Port]:
    """By number and protocol, which together are the key that an apply merges on. The first of a pair stands."""
    found: dict[tuple[int, str], Port] = {}
    for port in ports:
        found.setdefault((port.container_port, port.protocol or "TCP"), port)
    return found


@dataclass(frozen=True, slots=True)
class Workload:
    obj: Object
    spec: WorkloadSpec
    revision: str
    traits: Traits

    @classmethod
    def of(cls, obj: Object, spec: Object | None = None, attached: Iterable[Object] = ()) -> "Workload":
        """With `spec`, the workload as it would be with that spec. Raises InvalidError."""
        spec = spec or obj.get("spec") or {}
        return cls(obj, models.decode(spec, WorkloadSpec, "spec"), Revision(spec).id, Traits.of(obj, attached))

    @property
    def name(self) -> str:
        return objects.name(self.obj)

    @property
    def main_kind(self) -> Kind:
        wanted = self.spec.type or objects.labels(self.obj).get(CHILD_KIND, "")
        return STATEFUL_SET if wanted.lower() == "statefulset" else DEPLOYMENT

    @property
    def app(self) -> str:
        labels = objects.labels(self.obj)
        return labels.get(APP) or labels.get("app.oam.dev/name") or self.component

    @property
    def component(self) -> str:
        return names.shortened(self.name)

    @property
    def serves_as(self) -> str:
        """The component whose traffic the pods take: a canary takes its target's."""
        return names.shortened(self.spec.point_to_gray_name or self.name)

    def containers(self) -> Iterator[tuple[str, Container]]:
        """Every container with the path of its field, init containers first."""
        for index, container in enumerate(self.spec.init_containers):
            yield f"spec.initContainers[{index}]", container
        for index, container in enumerate(self.spec.containers):
            yield f"spec.containers[{index}]", container

    def child_metadata(
        self, name: str, labels: dict[str, str] | None = None, annotations: dict[str, str] | None = None
    ) -> Object:
        passed_on = {
            key: value
            for key, value in objects.annotations(self.obj).items()
            if "last-applied" not in key and not key.startswith((marks.PREFIX, "deployment.kubernetes.io/", GENERATION))
        }
        return {
            "name": name,
            "labels": objects.labels(self.obj) | (labels or {}),
            "annotations": passed_on | (annotations or {}),
        }
