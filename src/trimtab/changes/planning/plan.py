"""What checking a change has found, and how the pods would get it."""

from dataclasses import dataclass, field

from trimtab.changes.history.change import Action
from trimtab.changes.history.revisions import Revision
from trimtab.changes.planning.approval import Risk
from trimtab.changes.planning.databases import Database, Server
from trimtab.changes.requests import Policy
from trimtab.changes.targets.base import Replacement
from trimtab.kube.objects import Object


@dataclass(slots=True)
class Plan:
    revision: Revision
    pods: list[Object]
    action: Action = "Nothing"
    then_restart: bool = False
    then_reload: bool = False  # a start is the only check that its program has, and the other pods reload
    services: dict[str, str] = field(default_factory=dict)  # by container, the Profile that reloads it
    secrets: tuple[str, ...] = ()  # the names of those that it reloads for
    keeps_files: bool = False  # it only replaces pods, and so has no revision of its own
    policy: Policy | None = None
    replacement: Replacement = "Evict"
    why_restart: str = ""
    # A failure that has nothing to do with the files. It refuses a request, but only delays any other change.
    obstacle: str = ""
    tries_first: bool = False
    primaries: tuple[str, ...] = ()
    primary_first: bool = False
    moves_standby_limit: bool = False
    unwell: list[Object] = field(default_factory=list)  # pods that are failing already, and are replaced first
    warnings: list[str] = field(default_factory=list)
    risks: list[Risk] = field(default_factory=list)  # what a person must agree to
    cautions: list[str] = field(default_factory=list)  # what whoever asks for the change has agreed to by that
    waived: set[str] = field(default_factory=set)  # the checks that would then fail
    databases: list[Database] = field(default_factory=list)
    readers: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the containers that read each file

    @property
    def servers(self) -> list[Server]:
        return [server for database in self.databases for server in database.servers]

    @property
    def restarts(self) -> bool:
        return self.action == "Restart" or self.then_restart
