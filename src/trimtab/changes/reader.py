"""How the engine reads the cluster, so that a controller, a preview and a command can all call it."""

from typing import Protocol

from trimtab.kube.client import Client
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object


class Reader(Protocol):
    """Reads in one namespace. A controller's Context is one."""

    @property
    def client(self) -> Client: ...

    async def read(self, kind: Kind, name: str, *, metadata_only: bool = False) -> Object | None: ...

    async def select(self, kind: Kind, selector: Object, *, metadata_only: bool = False) -> list[Object]: ...
