"""How a controller describes itself to the loop that runs it."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field

from prometheus_client import Gauge

from trimtab.kube.client import Client
from trimtab.kube.kinds import API_SERVICE, Kind
from trimtab.kube.objects import Object
from trimtab.runtime.controller.context import Context
from trimtab.runtime.permissions import EDIT, OWN, READ, Permission, on
from trimtab.runtime.settings import Settings
from trimtab.runtime.status import Outcome


@dataclass(frozen=True, slots=True)
class Admission:
    """How a controller's objects alter pods as those are created. A subject is a key such as `Deployment/web`."""

    subject_of: Callable[[Object], str | None]
    """Of one of the controller's objects."""
    subject_of_pod: Callable[[Object], str | None]
    """The pod has a namespace, but may have no name or UID yet."""
    mutated: Callable[[Object, Object], Object | None]
    """From an object and a pod with its subject to the whole pod as it should be, or None. It changes neither.

    Only the pod's labels, annotations and spec are taken from the result.
    """
    why_kept: Callable[[Client, Object, Object], Awaitable[str | None]] | None = None
    """From the same two to the reason why the pod's own controller may not delete it yet, or None."""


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
    gauges: Mapping[Gauge, Callable[[Object], bool]] = field(default_factory=dict)
    """The feature's own metrics. Each counts the objects for which its function is true."""
    admission: Admission | None = None
    concerns: Callable[[Settings, Object], bool] | None = None
    """For a kind that is not ours: which objects to keep. This and `reconcile` see only their metadata.

    The runtime writes nothing to them, skips those that are terminating, and takes only `recheck_at` from an outcome.
    """

    def permissions(self) -> Iterator[Permission]:
        """Those that follow from its kinds."""
        if self.concerns:
            yield Permission(self.kind, READ)
        else:
            yield Permission(self.kind, EDIT)
            yield Permission(self.kind, ("patch",), "status")
            if self.owns:  # some clusters ask for it before an owner reference may block deletion
                yield Permission(self.kind, ("update",), "finalizers")
        if self.optional:
            yield Permission(API_SERVICE, ("list", "watch"))
        yield from on(self.owns, OWN)
        yield from on((*self.observes, *self.attached, *self.reads), READ)
