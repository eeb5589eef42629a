"""How a feature describes itself. The operator, `install` and the command line are driven by these descriptions."""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass

from trimtab.kube.kinds import CRD, EVENT, Kind
from trimtab.kube.objects import Object
from trimtab.runtime.controller.definition import Admission, Controller
from trimtab.runtime.crd.models import Model
from trimtab.runtime.notifications import News
from trimtab.runtime.permissions import LEADING, READ, Permission
from trimtab.runtime.preview import Preview, PreviewContext
from trimtab.runtime.settings import FeatureSettings, Settings
from trimtab.runtime.status import Status

__all__ = ["Admission", "Column", "Controller", "Feature", "Resource"]  # all that a feature describes itself with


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
    preview: Callable[[PreviewContext], Awaitable[Preview]] | None = None
    """What its controller would do. Raises InvalidError and StepError."""
    categories: tuple[str, ...] = ()
    columns: tuple[Column, ...] = ()
    scale: Object | None = None
    """The paths of its scale subresource."""
    also_served: tuple[str, ...] = ()
    """Other API versions, with the same schema."""
    follows: tuple[Kind, ...] = ()
    """Kinds whose change can alter its preview."""
    news: Callable[[Object], News | None] | None = None
    """What the administrator's notification targets should be told about an object as it is now."""

    is_history: bool = False
    """Its objects tell what has happened, so one that failed says nothing of what runs now."""

    def serves(self, api_version: str) -> bool:
        return api_version in (self.kind.api_version, *(f"{self.kind.group}/{other}" for other in self.also_served))


@dataclass(frozen=True, slots=True)
class Feature:
    name: str
    resources: tuple[Resource, ...]
    """Previews are made in this order, so a kind comes before those that it makes."""
    controllers: tuple[Controller, ...]
    uses: tuple[Resource, ...] = ()
    """Kinds that it shares with other features. They are installed with it."""
    needs: tuple["Feature", ...] = ()
    """Features that run whenever it does."""
    built_ins: Callable[[], list[tuple[Kind, Object]]] = list
    """Cluster-scoped objects that `install` brings."""
    settings: type[FeatureSettings] | None = None
    """Its flags of `trimtab run`. Controllers get the values from `Settings.of`."""
    check: Callable[[Settings], None] = lambda settings: None
    """Raises UsageError if the feature's flags cannot work."""
    permissions: tuple[Permission, ...] = ()
    """Those that do not follow from its controllers' kinds."""

    @property
    def crds(self) -> tuple[Resource, ...]:
        """The kinds that are installed with it."""
        return (*self.uses, *self.resources)

    def with_needs(self) -> Iterator["Feature"]:
        yield self
        for needed in self.needs:
            yield from needed.with_needs()

    def all_permissions(self) -> Iterator[Permission]:
        """What it declares, and what the runtime needs to run its controllers."""
        yield from (*LEADING, Permission(CRD, READ), Permission(EVENT, ("create", "patch")))
        for feature in self.with_needs():
            yield from feature.permissions
            for controller in feature.controllers:
                yield from controller.permissions()
