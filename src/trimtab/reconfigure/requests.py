"""Reading OpsRequests of every shape, and the order in which they get their turns."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from trimtab.formats import EditError
from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.reconfigure import changes
from trimtab.reconfigure.api import REQUEST_KINDS
from trimtab.reconfigure.api.configuration import ConfigurationStatus
from trimtab.reconfigure.api.request import Parameter, Policy, Reconfigure, RequestSpec
from trimtab.reconfigure.errors import RefusedError
from trimtab.reconfigure.overrides import Override
from trimtab.reconfigure.target import Files, Reader, Target
from trimtab.runtime import failures, marks, models, names
from trimtab.runtime.failures import InvalidError

RECONFIGURING, RESTART = "Reconfiguring", "Restart"
ENDS = ("Succeed", "Failed", "Cancelled", "Aborted")

TYPE_LABEL = "ops.kubeblocks.io/ops-type"
ENDED_LABEL = marks.PREFIX + "ended"  # so that looking for work never lists the past
NOT_ENDED = {"matchExpressions": [{"key": ENDED_LABEL, "operator": "DoesNotExist"}]}

# Conditions by which a request tells its Configurations how its other components have fared.
ALL_DONE, ONE_FAILED = "ReconfigureSucceed", "ReconfigureFailed"


@dataclass(frozen=True, slots=True)
class Request:
    obj: Object
    spec: RequestSpec

    @classmethod
    def of(cls, obj: Object) -> "Request":
        return cls(obj, models.decode(obj.get("spec", {}), RequestSpec, "spec"))

    @property
    def cluster(self) -> str:
        return self.spec.cluster_name or self.spec.cluster_ref

    @property
    def phase(self) -> str:
        return str(dig(self.obj, "status", "phase", default=""))

    @property
    def reconfigures(self) -> tuple[Reconfigure, ...]:
        given = (*filter(None, [self.spec.reconfigure]), *self.spec.reconfigures)
        return given if self.spec.type == RECONFIGURING else ()

    @property
    def components(self) -> list[str]:
        parts = self.spec.restart if self.spec.type == RESTART else self.reconfigures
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
        return self.cluster == cluster and component in self.components

    def overtakes(self, status: ConfigurationStatus) -> bool:
        """Whether it may end the change that is under way: by force, or as the repair of a stuck one."""
        if self.spec.force and not self.spec.enqueue_on_force:
            return True
        if status.run is None or not status.run.stuck or self.spec.type != RECONFIGURING:
            return False
        touched = {_loosely(name) for part in self.reconfigures for name in _names_in(part)}
        is_aimless = status.run.ending is not None or not status.run.names or not touched
        return is_aimless or any(_loosely(name) in touched for name in status.run.names)


def cluster_label(cluster: str) -> str:
    return cluster if names.is_object_name(cluster) and len(cluster) <= names.MAX_LABEL else names.dns_label(cluster)


def active(found: list[Object]) -> list[Request]:
    """Those that have not ended, in the order of their turns."""
    readable = []
    for obj in found:
        with contextlib.suppress(InvalidError):
            readable.append(Request.of(obj))
    alive = [request for request in readable if request.phase not in ENDS and not objects.is_terminating(request.obj)]
    return sorted(alive, key=lambda request: request.turn)


async def of_cluster(reader: Reader, cluster: str) -> list[Request]:
    """Those that have not ended, in the order of their turns."""
    selector = NOT_ENDED | {"matchLabels": {marks.INSTANCE: cluster_label(cluster)}}
    found = active([obj for kind in REQUEST_KINDS for obj in await reader.select(kind, selector)])
    return [request for request in found if request.cluster == cluster]


def unserved(admitted: list[Request], status: ConfigurationStatus) -> list[Request]:
    """Those for which the Configuration has yet to begin a revision. One that an outside edit stopped begins again."""
    served = {revision.request_uid for revision in status.revisions if revision.result != "Superseded"}
    return [request for request in admitted if request.phase == "Running" and objects.uid(request.obj) not in served]


def check(request: Request) -> None:
    """Raise InvalidError for what is wrong with a request whatever it is aimed at."""
    failures.raise_all(_problems(request))


def _problems(request: Request) -> Iterator[InvalidError]:
    spec = request.spec
    if spec.type not in (RECONFIGURING, RESTART):
        yield InvalidError("spec.type", f"{spec.type} is not supported; use {RECONFIGURING} or {RESTART}")
        return
    if not request.cluster:
        yield InvalidError("spec.clusterName", "is required; add it")
    if not request.components:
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


def edits(request: Request, target: Target, files: Files) -> list[Override]:
    """What it asks of one component. Raises RefusedError."""
    found = []
    for part in (part for part in request.reconfigures if part.component_name == target.spec.component_name):
        for item in part.configurations:
            for file in item.keys:
                found += [_override(target, item.name, file.key, parameter) for parameter in file.parameters]
                if not file.parameters:
                    found.append(Override(target.source(item.name).name, file.key, "", file.file_content))
        found += [_override(target, *home_of(target, files, p.key), p) for p in part.parameters]
    return found


def policies(request: Request, component: str) -> dict[str, Policy]:
    """By item."""
    parts = (part for part in request.reconfigures if part.component_name == component)
    return {item.name: item.policy for part in parts for item in part.configurations if item.policy}


def revision(request: Request, component: str) -> int | None:
    return next((p.revision for p in request.reconfigures if p.component_name == component), None)


def _override(target: Target, item: str, file: str, parameter: Parameter) -> Override:
    constraint = target.source(item).constraint_of(file)
    if constraint and constraint.format_name == "redis" and parameter.value:
        # The value's first word can belong to the name, as in `client-output-buffer-limit` = `pubsub 0 0 0`.
        with contextlib.suppress(EditError, ValueError):
            ((name, setting),) = constraint.format.read(
                constraint.format.set("", parameter.key, parameter.value)
            ).items()
            if name != constraint.format.canonical(parameter.key):
                return Override(item, file, setting.name, setting.value)
    return Override(item, file, parameter.key, parameter.value)


def home_of(target: Target, files: Files, name: str, file: str | None = None) -> tuple[str, str]:
    """The item and file for a parameter that comes with neither: the one that has it, else the one that knows it."""
    ranked: dict[tuple[bool, bool], list[tuple[str, str]]] = {}
    for key, text in files.items():
        place = target.place(key)
        if place.constraint and place.is_used and file in (None, place.file):
            canonical = place.constraint.format.canonical(name)
            is_known = canonical in place.constraint.catalog or place.constraint.rule([name]) is not None
            rank = canonical in changes.read(place.constraint, key, text), is_known
            ranked.setdefault(rank, []).append((place.item, place.file))
    if not ranked:
        which = f"no file {file}" if file else "no file"
        raise RefusedError(f"component {target.spec.component_name} has {which} with a constraint; see constraintRef")
    best = ranked[max(ranked)]
    if len(best) > 1:
        raise RefusedError(f"{name} could go in {' or '.join(file for _, file in best)}; say which, by its file's name")
    return best[0]


def _names_in(part: Reconfigure) -> list[str]:
    files = [file for item in part.configurations for file in item.keys]
    parameters = [*part.parameters, *(parameter for file in files for parameter in file.parameters)]
    return [*(parameter.key for parameter in parameters), *(file.key for file in files if file.file_content)]


def _loosely(name: str) -> str:
    return name.lower().replace("-", "_").removeprefix("loose_")
