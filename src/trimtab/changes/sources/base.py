"""What the engine asks of an object that holds files."""

from typing import Protocol

from trimtab.changes.contents import Files
from trimtab.kube.client import Client
from trimtab.kube.objects import Object


class Source(Protocol):
    """As one pass has read it."""

    @property
    def obj(self) -> Object: ...

    @property
    def files(self) -> Files: ...

    @property
    def rendered(self) -> Files:
        """The files as a spec has them, if they come from one. They are the base under any override or edit."""

    @property
    def applied(self) -> str:
        """It changes when a tool applies another version, even one that changes no file that is there now."""

    async def write(self, client: Client, files: Files) -> None:
        """Make its own of these its content. It fails with 409 if the object has changed, so no edit is overwritten."""
