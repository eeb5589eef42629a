"""One container as one file's reader: getting the file to it, and asking it what is live."""

import asyncio
import contextlib
import functools
import hashlib
import itertools
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from trimtab.changes import contents
from trimtab.changes.containers import Container
from trimtab.changes.contents import Content, Files
from trimtab.changes.targets.base import Target
from trimtab.changes.targets.mounts import Place
from trimtab.formats import spelling
from trimtab.kube import objects, pods
from trimtab.kube.client import Client
from trimtab.kube.objects import Object
from trimtab.profiles.base import Profile
from trimtab.profiles.errors import UnavailableError
from trimtab.runtime.apply import volumes

_FILE_SECONDS = 3
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.2  # the kubelet mostly needs about 0.1 s to deliver a file


@dataclass(frozen=True)
class Instance:
    """Methods raise ExecError while the container does not run."""

    client: Client
    pod: Object
    place: Place
    texts: Sequence[str]  # versions of the files that the program may be running with, likeliest first

    @property
    def key(self) -> str:
        return f"{objects.name(self.pod)}/{self.place.container['name']}"

    @property
    def container(self) -> Container:
        return Container(self.client, self.pod, self.place.container)

    @functools.cached_property
    def server(self) -> Profile | None:
        profile = self.place.program and self.place.program.profile
        return profile(self.container.for_profile, self.texts) if profile else None

    async def file_hash(self) -> str | None:
        """Empty if the file is not there, and None if the container has no program to tell."""
        result = await self.container.shell(["sha256sum", self.place.path])
        if result.code == pods.TIMED_OUT:
            raise UnavailableError(f"sha256sum {await self.container.failure(result)}")
        return None if result.code == pods.NOT_FOUND else result.out.lstrip("\\")[:64]

    async def has_file(self, content: Content | None) -> bool:
        """Have the kubelet deliver the file, and confirm it by its hash. False means: try again."""
        wanted = ("" if content is None else hashlib.sha256(contents.as_bytes(content)).hexdigest(), None)
        if not self.place.path or await self.file_hash() in wanted:
            return True
        if self.place.is_refreshed:
            # A new token each time: the kubelet may have acted on the last one before it knew the new content.
            await volumes.refresh(self.client, self.pod, secrets.token_hex(4))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_FILE_SECONDS):
                    for attempt in itertools.count():
                        await asyncio.sleep(min(_FIRST_PAUSE * 1.2**attempt, _LONGEST_PAUSE))  # no event tells of it
                        if await self.file_hash() in wanted:
                            return True
        return False

    async def reload(self, values: Mapping[str, str], *, is_undo: bool) -> None:
        """Raises RejectedError. Repeating it does no harm, provided the program's own commands allow that."""
        program = self.place.program
        if program is None or not objects.matches(self.pod, program.selector):
            return
        if program.has_trigger:
            await program.trigger(self.container, self.place.path, values)
        elif self.server:
            await self.server.reload(values, is_undo=is_undo)

    async def live(self, name: str) -> str:
        """By the program's own command."""
        assert self.place.program
        result = await self.container.run([*self.place.program.read_back_command, name])
        if result.code:
            raise UnavailableError(f"the read-back command {await self.container.failure(result)}")
        return result.out.strip()

    async def differing(self, wanted: Mapping[str, str]) -> dict[str, str]:
        """Those of the names whose live value is another, with that value."""
        program = self.place.program
        if not wanted or program is None:
            return {}
        if not program.read_back_command:
            return await self.server.differing(wanted) if self.server else {}
        live = {name: await self.live(name) for name in wanted}
        return {
            name: value
            for name, value in live.items()
            if not spelling.same(wanted[name], value, program.rule([name]) or {}, program.format_name)
        }


def texts_of(target: Target, key: str, *versions: Files) -> list[str]:
    """Each version of a file, and then of the others in its format."""
    program = target.place(key).program
    others = [k for k in target.files if program and program.profile and program.describes(k.partition("/")[2])]
    found = (files.get(each) for each in (key, *others) for files in versions)
    return list(dict.fromkeys(text for text in found if isinstance(text, str)))
