"""Which of the containers that mount a file read it. A sidecar may mount it only to look at it."""

import contextlib

from trimtab.changes.containers import Container
from trimtab.changes.targets.base import Target
from trimtab.changes.targets.mounts import Place
from trimtab.kube.client import Client
from trimtab.kube.objects import Object
from trimtab.kube.pods import ExecError
from trimtab.profiles import container
from trimtab.profiles.errors import UnavailableError


async def of(client: Client, target: Target, key: str, pod: Object | None) -> list[Place]:
    """Those in which the file's program runs in `pod`, or else the first and those with its image."""
    places = target.places(key)
    program, first = places[0].program, places[0]
    programs = program.processes if program else ()
    if len(places) == 1 or not programs:
        return [place for place in places if place.container["image"] == first.container["image"]]
    running = []
    for place in places if pod else ():
        assert pod
        with contextlib.suppress(UnavailableError, ExecError):  # a sidecar may have no shell
            found = await container.processes(Container(client, pod, place.container).for_profile.shell, programs)
            running += [place] if any(process.name in programs for process in found) else []
    return running or [first]
