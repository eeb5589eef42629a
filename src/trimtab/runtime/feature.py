"""How a feature describes itself. The operator, `install` and the command line are driven by these descriptions."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object
from trimtab.runtime.context import Context
from trimtab.runtime.models import Model
from trimtab.runtime.permissions import Permission
from trimtab.runtime.preview import Preview, Rehearsal
from trimtab.runtime.settings import Settings
from trimtab.runtime.status import Outcome, Status


@dataclass(frozen=True, slots=True)
class Column:
    """A column of `kubectl get`."""

    name: str
    path: str
    type: str = "string"


@dataclass(frozen=True, slots=True)
class Resource:
    """A custom kind."""

    kind: Kind
    description: str
    spec: type[Model]
    status: type[Status] | None
    """None for a kind that only describes, and has no controller."""
    preview: Callable[[Rehearsal], Awaitable[Preview]] | None = None
    """What its controller would do. Raises InvalidError and StepError."""
    categories: tuple[str, ...] = ()
    columns: tuple[Column, ...] = ()
    scale: Object | None = None
    """The paths of its scale subresource."""
    also_served: tuple[str, ...] = ()
    """Other API versions, with the same schema."""
    follows: tuple[Kind, ...] = ()
    """Kinds whose change can alter its preview."""

    def serves(self, api_version: str) -> bool:
        return api_version in (self.kind.api_version, *(f"{self.kind.group}/{other}" for other in self.also_served))


@dataclass(frozen=True, slots=True)
class Controller:
    kind: Kind
    reconcile: Callable[[Context], Awaitable[Outcome]]
    """Is never told what changed, and may be cancelled at any await. The runtime writes the status."""
    owns: tuple[Kind, ...] = ()
    """The kinds of its children."""
    observes: tuple[Kind, ...] = ()
    """Kinds that its children make, such as pods. Those marked for an object are cached, and wake it."""
    attached: Mapping[Kind, Callable[[Object], str | None]] = field(default_factory=dict)
    """Kinds whose objects point to one of ours, which the function gives as `Kind/name`. They wake it."""
    reads: tuple[Kind, ...] = ()
    """Kinds that it reads so often that `Context.read` takes them from a cache. Only in the object's namespace."""
    optional: tuple[Kind, ...] = ()
    """Those of these kinds that a cluster may lack. `Context.serves` tells, and a change wakes every object."""
    finalize: Callable[[Context], Awaitable[None]] | None = None
    """Cleans up outside the cluster. It must be repeatable, and cope with nothing having been made."""
    needs_finalizer: Callable[[Object], bool] = lambda obj: True
    """Whether there is anything for `finalize` to do. Otherwise deletion does not wait for the operator."""
    foreign_finalizers: tuple[str, ...] = ()
    """Left by the operator that we replace. They are removed."""
    amend: Callable[[Context, Outcome], Outcome] = lambda context, outcome: outcome
    """Adds what the kind's status must have after every pass, a failed one too."""
    event_parent: Kind | None = None
    """Events go on an owner of this kind, if the object has one."""
    selector: Callable[[Settings], str] = lambda settings: ""
    """A label selector. Other objects of the kind are left to another operator."""
    last_rollback: Callable[[Object], object] | None = None
    """For the metrics: what tells the object's latest rollback from an earlier one. None if it has had none."""
    awaits_approval: Callable[[Object], bool] = lambda obj: False


@dataclass(frozen=True, slots=True)
class Feature:
    name: str
    resources: tuple[Resource, ...]
    """Previews are made in this order, so a kind comes before those that it makes."""
    controllers: tuple[Controller, ...]
    built_ins: Callable[[], list[tuple[Kind, Object]]] = list
    """Cluster-scoped objects that `install` brings."""
    check: Callable[[Settings], None] = lambda settings: None
    """Raises UsageError if the feature's flags cannot work."""
    permissions: tuple[Permission, ...] = ()
    """Those that do not follow from its controllers' kinds."""
