"""Reading OpsRequests of every shape, and the order in which they get their turns."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from trimtab.changes.contents import Files
from trimtab.changes.errors import RefusedError
from trimtab.changes.files import differences, overrides
from trimtab.changes.files.overrides import Override
from trimtab.changes.reader import Reader
from trimtab.changes.requests import Request
from trimtab.changes.targets.base import Target
from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks import policies
from trimtab.kubeblocks.api import REQUEST_KINDS
from trimtab.kubeblocks.api.request import FileChange, Reconfigure, RequestSpec, parts_of
from trimtab.runtime import failures, marks, names
from trimtab.runtime.crd import models
from trimtab.runtime.failures import InvalidError

RECONFIGURING, RESTART = "Reconfiguring", "Restart"
DAY_2 = ("VerticalScaling", "HorizontalScaling", "VolumeExpansion", "Upgrade", "Stop", "Start")
TYPES = (RECONFIGURING, RESTART, *DAY_2)
ENDS = ("Succeed", "Failed", "Cancelled", "Aborted")

TYPE_LABEL = "ops.kubeblocks.io/ops-type"
ENDED_LABEL = marks.PREFIX + "ended"  # so that looking for work never lists the past
FIRST_UID = marks.PREFIX + "first-uid"  # annotation: another than its own shows that it was restored
NOT_ENDED = {"matchExpressions": [{"key": ENDED_LABEL, "operator": "DoesNotExist"}]}

# Conditions by which a request tells its Configurations how its other components have fared.
ALL_DONE, ONE_FAILED = "ReconfigureSucceed", "ReconfigureFailed"


@dataclass(frozen=True, slots=True)
class OpsRequest:
    obj: Object
    spec: RequestSpec

    @classmethod
    def of(cls, obj: Object) -> "OpsRequest":
        return cls(obj, models.decode(obj.get("spec", {}), RequestSpec, "spec"))

    @property
    def cluster(self) -> str:
        return self.spec.cluster_name or self.spec.cluster_ref

    @property
    def first_uid(self) -> str:
        """With its name, since a copy of a request brings the annotation along."""
        return f"{objects.name(self.obj)}/{objects.annotations(self.obj).get(FIRST_UID, objects.uid(self.obj))}"

    @property
    def edits_cluster(self) -> bool:
        return self.spec.type in DAY_2

    @property
    def phase(self) -> str:
        return str(dig(self.obj, "status", "phase", default=""))

    @property
    def reconfigures(self) -> tuple[Reconfigure, ...]:
        given = (*filter(None, [self.spec.reconfigure]), *self.spec.reconfigures)
        return given if self.spec.type == RECONFIGURING else ()

    @property
    def components(self) -> list[str]:
        """Those that it names. A day-2 request that names none is for all."""
        parts = self.spec.restart if self.spec.type == RESTART else self.reconfigures or parts_of(self.spec)
        return list(dict.fromkeys(part.component_name for part in parts))

    @property
    def is_joint(self) -> bool:
        """Whether its components succeed or go back together."""
        return self.spec.type == RECONFIGURING and len(self.components) > 1

    @property
    def turn(self) -> tuple[str, int]:
        """Creation times are whole seconds. Within one, the version that an object was first seen with decides."""
        version = self.obj["metadata"]["resourceVersion"]
        first_seen = dig(self.obj, "status", "sequence") or (int(version) if version.isdecimal() else 0)
        return self.obj["metadata"]["creationTimestamp"], first_seen

    @property
    def deadline(self) -> datetime | None:
        started, seconds = dig(self.obj, "status", "startTimestamp"), min(self.spec.timeout_seconds, 10**9)
        return objects.parse_time(started) + timedelta(seconds=seconds) if started and seconds > 0 else None

    def concerns(self, cluster: str, component: str) -> bool:
        """One that edits the Cluster has all of it to itself."""
        return self.cluster == cluster and (self.edits_cluster or component in self.components)

    def for_engine(self, component: str) -> Request:
        """What it asks of one component."""
        parts = [part for part in self.reconfigures if part.component_name == component]
        items = [item for part in parts for item in part.configurations]
        has_failed, is_done = (objects.condition(self.obj, each) for each in (ONE_FAILED, ALL_DONE))
        elsewhere = "another component of the request failed" if has_failed else ""
        return Request(
            self.obj,
            edits=functools.partial(_edits, parts),
            names=frozenset(name for part in parts for name in _names_in(part)),
            revision=parts[0].revision if parts else None,
            is_restart=self.spec.type == RESTART,
            policies={item.name: policies.named(item.policy) for item in items if item.policy},
            is_admitted=self.phase == "Running",
            force=self.spec.force and not (self.spec.enqueue_on_force or self.edits_cluster),
            cancelled="the request was cancelled" if self.spec.cancel else elsewhere,
            deadline=self.deadline,
            timeout_seconds=self.spec.timeout_seconds,
            waits_for="the request's other components" if self.is_joint and not is_done else "",
        )


def cluster_label(cluster: str) -> str:
    return cluster if names.is_object_name(cluster) and len(cluster) <= names.MAX_LABEL else names.dns_label(cluster)


def active(found: list[Object]) -> list[OpsRequest]:
    """Those that have not ended, in the order of their turns."""
    readable = []
    for obj in found:
        with contextlib.suppress(InvalidError):
            readable.append(OpsRequest.of(obj))
    alive = [request for request in readable if request.phase not in ENDS and not objects.is_terminating(request.obj)]
    return sorted(alive, key=lambda request: request.turn)


async def of_cluster(reader: Reader, cluster: str) -> list[OpsRequest]:
    """Those that have not ended, in the order of their turns."""
    selector = NOT_ENDED | {"matchLabels": {marks.INSTANCE: cluster_label(cluster)}}
    found = active([obj for kind in REQUEST_KINDS for obj in await reader.select(kind, selector)])
    return [request for request in found if request.cluster == cluster]


def check(request: OpsRequest) -> None:
    """Raise InvalidError for what is wrong with a request whatever it is aimed at."""
    failures.raise_all(_problems(request))


def _problems(request: OpsRequest) -> Iterator[InvalidError]:
    spec = request.spec
    if spec.type not in TYPES:
        yield InvalidError("spec.type", f"{spec.type} is not supported; use one of {', '.join(TYPES)}")
        return
    if not request.cluster:
        yield InvalidError("spec.clusterName", "is required; add it")
    if not request.components and not request.edits_cluster:
        yield InvalidError("spec.restart" if spec.type == RESTART else "spec.reconfigures", "is required; add it")
    for index, part in enumerate(request.reconfigures, -1 if spec.reconfigure else 0):
        at = f"spec.reconfigures[{index}]" if index >= 0 else "spec.reconfigure"
        if (part.revision is None) != bool(part.configurations or part.parameters):
            yield InvalidError(at, "needs either configurations or parameters, or else a revision")
        lists = {f"{at}.parameters": part.parameters}
        for position, item in enumerate(part.configurations):
            if not item.keys:
                yield InvalidError(f"{at}.configurations[{position}].keys", "is empty; name a file")
            for number, file in enumerate(item.keys):
                here = f"{at}.configurations[{position}].keys[{number}]"
                if bool(file.parameters) == bool(file.file_content):
                    yield InvalidError(here, "needs either parameters or fileContent")
                if not names.is_key(file.key):
                    yield InvalidError(f"{here}.key", "must be a file's name: letters, digits, '-', '_' and '.'")
                lists[f"{here}.parameters"] = file.parameters
        for here, parameters in lists.items():
            if not all(parameter.key.strip() for parameter in parameters):
                yield InvalidError(here, "has an empty key; name the parameter")


def _edits(parts: list[Reconfigure], target: Target, files: Files) -> list[Override]:
    """Raises RefusedError."""
    found = []
    for part in parts:
        for item in part.configurations:
            for file in item.keys:
                _check_shape(target, files, item.name, file)
                found += [overrides.parameter(target, item.name, file.key, p.key, p.value) for p in file.parameters]
                found += [] if file.parameters else [Override(item.name, file.key, "", file.file_content)]
        for each in part.parameters:
            found.append(overrides.parameter(target, *overrides.home_of(target, files, each.key), each.key, each.value))
    return found


def _check_shape(target: Target, files: Files, item: str, file: FileChange) -> None:
    mount = target.mount(item)
    key = mount.key(file.key)
    constraint, text = mount.program_of(file.key), files.get(key)
    if not isinstance(text, str):
        return
    if file.parameters and not constraint:
        raise RefusedError(f"{file.key} has no constraint, so it takes fileContent and not parameters")
    if constraint is None or file.parameters:
        return
    if not differences.is_opaque(constraint, differences.read(constraint, key, text).values()):
        raise RefusedError(f"{file.key} has a constraint, so it takes parameters and not fileContent")


def _names_in(part: Reconfigure) -> list[str]:
    files = [file for item in part.configurations for file in item.keys]
    parameters = [*part.parameters, *(parameter for file in files for parameter in file.parameters)]
    return [*(parameter.key for parameter in parameters), *(file.key for file in files if file.file_content)]
