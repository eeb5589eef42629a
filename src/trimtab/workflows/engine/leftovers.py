"""What the engine keeps of earlier resources, and would use in a reload in place of the mounted ones.

- It keeps each file that it has read in a weak map, and so until the JVM happens to collect that garbage.
- It writes each OpenAPI file over a copy of its own and does not truncate that, so a shorter file gets the old end.
"""

import hashlib
import posixpath
import re
from collections.abc import Collection, Mapping

from trimtab.kube import pods
from trimtab.kube.client import Client
from trimtab.kube.objects import Object
from trimtab.workflows.render.pod import CONTAINER, DEV_ROOT

_COPIES = DEV_ROOT.removesuffix("src/main/resources") + "target/generated-sources/open-api-stream"
_LIST = 'cd "$0" 2>/dev/null || exit 0; for f in *; do [ ! -f "$f" ] || sha256sum "./$f" || exit; done'
_LISTED = re.compile(r"^(\w{64}) +\./(.+)$", re.MULTILINE)
_ENGINE = "dev.jar"  # how the name of its JVM ends; the other one is Maven's


def outdated(copies: Mapping[str, str], resources: Mapping[str, str]) -> set[str]:
    """The copies that differ from their resource. A copy has the file's name, without the folder."""
    hashes: dict[str, set[str]] = {}
    for path, text in resources.items():
        if text and posixpath.basename(path) in copies:  # a binary file reads as empty
            hashes.setdefault(posixpath.basename(path), set()).add(hashlib.sha256(text.encode()).hexdigest())
    return {name for name, sound in hashes.items() if copies[name] not in sound}


async def copies(client: Client, pod: Object) -> dict[str, str]:
    """The hashes of its copies of OpenAPI files, by name."""
    listing = await _run(client, pod, "sh", "-c", _LIST, _COPIES)
    return {name: digest for digest, name in _LISTED.findall(listing)}


async def remove(client: Client, pod: Object, names: Collection[str]) -> None:
    """The next reload makes these copies anew."""
    if names:
        await _run(client, pod, "rm", "-f", *(f"{_COPIES}/{name}" for name in sorted(names)))


async def collect_garbage(client: Client, pod: Object) -> None:
    await _run(client, pod, "jcmd", _ENGINE, "GC.run")


async def _run(client: Client, pod: Object, *command: str) -> str:
    result = await pods.execute(client, pod, CONTAINER, command)
    if result.code:
        raise pods.ExecError(f"`{command[0]}` ended with {result.code}")
    return result.out
