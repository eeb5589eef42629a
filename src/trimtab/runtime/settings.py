"""The administrator's choices, which are the flags of `trimtab run`. `--help` loads this, so it stays light."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar


class Duration(float):
    """Seconds, written on the command line as 30s or 1h30m."""


@dataclass(frozen=True, slots=True)
class Flag:
    """Annotates a field of a feature's settings. A flag that is absent or empty leaves the field at its default."""

    name: str
    help: str
    takes: Any = str
    """str, int, bool, Path, Duration, a Literal, or a list if the flag may be repeated."""
    read: Callable[[Any], Any] = lambda given: given
    """From what was given to the field's value. Raises UsageError."""
    shown_default: str = ""
    metavar: str | None = None
    variable: str | None = None
    """An environment variable that stands in for it."""
    minimum: int | None = None
    is_folder: bool = False
    """The path must be a folder that exists."""


@dataclass(frozen=True, slots=True)
class FeatureSettings:
    """The base of a feature's own settings. Each field has a default, and is annotated with its Flag."""


F = TypeVar("F", bound=FeatureSettings)


@dataclass(frozen=True, slots=True)
class Webhook:
    address: tuple[str, int]
    namespaces: frozenset[str] = frozenset()
    """Those that the operator serves. Empty for all."""
    excluded: frozenset[str] = frozenset({"kube-system"})
    """Pods that the cluster or the operator needs in order to run must not wait for the operator."""
    service: tuple[str, str] | None = None
    """The namespace and the name of the Service by which the chart has registered it. Otherwise it registers itself."""


@dataclass(frozen=True, slots=True)
class Settings:
    namespace: str | None = None
    workers: int = 16
    leader_election: bool = True
    lease_name: str = "trimtab"
    metrics_address: tuple[str, int] | None = None
    events: bool = True
    log_excerpts: bool = True
    other_namespaces: frozenset[str] = frozenset()  # those that objects may refer to from outside; * for all
    cluster_domain: str = "cluster.local"
    features: tuple[FeatureSettings, ...] = ()
    webhook: Webhook | None = None
    notify_secret: tuple[str, str] | None = None  # its namespace and name

    def admits(self, namespace: str) -> bool:
        """Whether this operator's webhook is meant to see the namespace's pods."""
        if self.webhook is None or namespace in self.webhook.excluded:
            return False
        return not self.webhook.namespaces or namespace in self.webhook.namespaces

    def allows(self, namespace: str) -> bool:
        return bool({namespace, "*"} & self.other_namespaces)

    def of(self, feature: type[F]) -> F:
        """One feature's settings; its defaults if none were given."""
        return next((each for each in self.features if isinstance(each, feature)), None) or feature()


def words(*lists: str) -> frozenset[str]:
    """The items of comma-separated lists."""
    return frozenset(filter(None, (word.strip() for each in lists for word in each.split(","))))
