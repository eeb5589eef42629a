"""One pod as one file's reader: getting the file to it, reloading it, and asking it what is live."""

import asyncio
import contextlib
import hashlib
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from trimtab.formats import FormatError
from trimtab.kube import pods
from trimtab.kube.client import Client
from trimtab.kube.objects import Object
from trimtab.kube.pods import Result
from trimtab.reconfigure import values
from trimtab.reconfigure.engines.base import Engine, RejectedError, UnavailableError
from trimtab.reconfigure.target import Place
from trimtab.runtime import volumes

_FILE_SECONDS = 3
_KUBELET_SECONDS = 0.1  # about what it needs to deliver a file; asking sooner only takes CPU from it


@dataclass(frozen=True, slots=True)
class Instance:
    """Methods raise ExecError while the container does not run."""

    client: Client
    pod: Object
    place: Place
    texts: Sequence[str]  # versions of the file that the program may be running with, likeliest first

    async def run(self, command: Sequence[str], stdin: str = "") -> Result:
        return await pods.execute(self.client, self.pod, self.place.container["name"], command, stdin)

    @property
    def engine(self) -> Engine | None:
        constraint = self.place.constraint
        if constraint is None or constraint.engine is None:
            return None
        hints = [arguments(self.place)]
        for text in self.texts:
            with contextlib.suppress(FormatError):
                hints.append({name: setting.value for name, setting in constraint.format.read(text).items()})
        return constraint.engine(self.run, hints)

    async def file_hash(self) -> str | None:
        """Empty if the file is not there, and None if the container has no program to tell."""
        result = await self.run(["sha256sum", self.place.path])
        return None if result.code == pods.NOT_FOUND else result.out.lstrip("\\")[:64]

    async def has_file(self, text: str | None) -> bool:
        """Have the kubelet deliver the file, and confirm it by its hash. False means: try again."""
        wanted = ("" if text is None else hashlib.sha256(text.encode()).hexdigest(), None)
        if not self.place.path or await self.file_hash() in wanted:
            return True
        if self.place.is_refreshed:
            # A new token each time: the kubelet may have acted on the last one before it knew the new content.
            await volumes.refresh(self.client, self.pod, secrets.token_hex(4))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_FILE_SECONDS):
                    while True:
                        await asyncio.sleep(_KUBELET_SECONDS)  # no event tells of it
                        if await self.file_hash() in wanted:
                            return True
        return False

    async def live(self, name: str) -> str:
        """By the constraint's own command."""
        assert self.place.constraint
        result = await self.run([*self.place.constraint.spec.read_back_command, name])
        if result.code:
            raise UnavailableError(f"the read-back command {failure(result)}")
        return result.out.strip()

    async def differing(self, wanted: Mapping[str, str]) -> dict[str, str]:
        """Those of the names whose live value is another, with that value."""
        constraint = self.place.constraint
        if not wanted or constraint is None:
            return {}
        if not constraint.spec.read_back_command:
            return await engine.differing(wanted) if (engine := self.engine) else {}
        live = {name: await self.live(name) for name in wanted}
        return {
            name: value
            for name, value in live.items()
            if not values.same(wanted[name], value, constraint.rule([name]) or {}, constraint.format_name)
        }

    async def must_run(self, what: str, command: Sequence[str], stdin: str = "") -> str:
        result = await self.run(command, stdin)
        if result.code:
            raise RejectedError(f"{what} {failure(result)}")
        return result.out


def failure(result: Result) -> str:
    said = " ".join((result.err.strip() or result.out.strip()).split())[-400:]
    return f"ended with exit code {result.code}" + (f": {said}" if said else "")


def arguments(place: Place) -> dict[str, str]:
    """The parameters on a database container's command line, by canonical name, also within `sh -c`."""
    if place.constraint is None or place.constraint.engine is None:
        return {}
    words = [*place.container.get("command", ()), *place.container.get("args", ())]
    options = re.findall(r"""(?:^|\s)(?:--|-c\s*(?=[\w.-]+=))([\w.-]+)(?:[= ]["']?(?!-)([^\s"']*))?""", " ".join(words))
    found = {}
    for name, value in options:
        name = name.replace("-", "_") if place.constraint.format_name == "postgresql" else name
        name = f"{name} {value}" if name == "client-output-buffer-limit" else name
        found[place.constraint.format.canonical(name)] = value
    return found
