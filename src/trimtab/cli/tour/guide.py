"""What every part of the tour does: number its steps, wait, and show what the commands would."""

import asyncio
import time
from collections.abc import Callable

from rich.text import Text

from trimtab.cli import printing, status, why
from trimtab.cli.examples import EXAMPLES
from trimtab.errors import TrimtabError
from trimtab.kube import manifests, objects, watch
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import SERVICE, Kind
from trimtab.kube.objects import Object
from trimtab.views.status import gather
from trimtab.views.why import explain
from trimtab.workloads.kinds import WORKLOAD

_PATIENCE = 240  # seconds for one step; a cluster of the user's may have to pull the image


class Guide:
    def __init__(self, client: Client, namespace: str, *, pods_run: bool) -> None:
        self.client = client
        self.namespace = namespace
        self.pods_run = pods_run
        self._console = printing.console()
        self.step = 0
        self._step_began = time.monotonic()

    @property
    def seconds(self) -> float:
        """Since the step began."""
        return time.monotonic() - self._step_began

    def example(self, name: str) -> list[Object]:
        found = manifests.parse((EXAMPLES / name).read_bytes(), name)
        return [obj | {"metadata": obj["metadata"] | {"namespace": self.namespace}} for obj in found]

    def heading(self, text: str, command: str = "") -> None:
        self.step += 1
        self._step_began = time.monotonic()
        self._console.print(Text(f"\n{self.step}. {text}", "bold cyan"))
        if command:
            self.command(command)

    async def until(self, kind: Kind, holds: Callable[[Object], bool], name: str) -> Object:
        try:
            async with asyncio.timeout(_PATIENCE):
                return await watch.until(self.client, kind, self.namespace, name, holds)
        except TimeoutError:
            await self.show_why(f"{(WORKLOAD if kind == SERVICE else kind).name.lower()}/{name}")
            raise TrimtabError(f"step {self.step} did not finish within {_PATIENCE} s; the cause is above") from None

    async def show_status(self, target: str | None = None) -> None:
        self.command(f"trimtab status {target or ''}".rstrip())
        for tree in await gather(self.client, target, self.namespace):
            self._console.print(Text("\n").join(status.lines(tree)))

    async def show_why(self, target: str) -> None:
        self.command(f"trimtab why {target}")
        self._console.print(Text("\n").join(why.lines(await explain(self.client, target, self.namespace))))

    async def show_page(self, port: str, page: str = "") -> None:
        if not self.pods_run:
            self.say("The node is simulated: the pod is only marked ready, so there is no page to fetch.")
            return None
        path = SERVICE.path(self.namespace, port, f"proxy/{page}")
        self.command(f"kubectl get --raw {path}")
        deadline = time.monotonic() + 30
        while True:
            try:
                return self.say((await self.client.request("GET", path)).decode().strip())
            except ApiError:  # the Service's endpoints follow the pods with a short lag
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(0.2)

    def command(self, command: str) -> None:
        self._console.print(Text(f"$ {command}", "dim"))

    def say(self, text: str) -> None:
        self._console.print(text)


def reason_of(obj: Object) -> str:
    return str(objects.condition(obj, "Ready").get("reason", ""))
