"""From an edit of a dev workflow to an execution that shows it, on the real engine. It needs Java."""

import asyncio
import contextlib
import itertools
import json
import re
import time
from dataclasses import dataclass

from benchmarks import operators
from benchmarks import site as sites
from benchmarks.findings import Findings, InvalidRunError, Row, at_least, say
from benchmarks.options import Options
from tests.support import engine
from tests.support.engine import images
from tests.support.space import Space
from trimtab.kube.kinds import CONFIG_MAP
from trimtab.local import cluster
from trimtab.workflows.engine import leftovers

# What is edited: the object, which a pod mounts as a ConfigMap of that name, and a word that shows in the result.
# The OpenAPI file is first: with no operator, it takes a later edit of another file to make the engine reload it.
_EDITS = {
    "an OpenAPI file": ("specs", "/items/"),
    "the flow": ("app", "5 "),
    "a property": ("app-props", "EUR"),
}
_KUBELET_SECONDS = 90  # it updates a pod's files every 60 to 90 s
_numbers = itertools.count(100)


@dataclass(frozen=True)
class _Edit:
    what: str
    number: int
    began: float

    def shows_in(self, result: str) -> bool:
        word = _EDITS[self.what][1]
        shown = re.search(rf"{word[:-1]}(\d+){word[-1]}", result)
        return shown is not None and int(shown[1]) >= self.number


async def run(options: Options) -> Findings:
    order = [what for _ in range(options.rounds) for what in _EDITS]
    async with sites.new(options, cluster.Node.REAL) as site:
        space = site.space
        site.cluster.load(images.dev())
        await engine.start_backend(space, "stock")
        async with operators.trimtab(site, "engine"):
            await engine.loads(space, *engine.order().values())
            life, first, ours = await engine.life(space), await engine.execute(space, item="tea"), []
            for what in order:
                ours += await _until_they_show(space, [await _edit(space, what, engine.order())], 1)
                await engine.loads(space)
            await engine.loads(space, *engine.order().values())  # so that the baseline starts from the same files
            if (reverted := await engine.execute(space, item="tea")) != first:
                raise InvalidRunError(f"the edits are undone, but the result is {reverted}")
        theirs = await _left_to_the_kubelet(space, order)
        if await engine.life(space) != life:
            raise InvalidRunError("the pod has restarted")

    def row(what: str) -> Row:
        own, other = ([s for s, each in zip(side, order, strict=True) if each == what] for side in (ours, theirs))
        title = f"a dev workflow: from an edit of {what} to the new result"
        return Row(title, "s", own, at_least(1), "left to the kubelet", other)

    return Findings([row(what) for what in _EDITS])


async def _left_to_the_kubelet(space: Space, order: list[str]) -> list[float]:
    """With no operator. The edits are spread over the kubelet's period, and none waits for the one before."""
    mounted = {name: await space.get(CONFIG_MAP, name) | {"metadata": {"name": name}} for name, _ in _EDITS.values()}
    pod, edits = await engine.pod(space), []
    async with asyncio.TaskGroup() as group:
        watching = group.create_task(_until_they_show(space, edits, len(order)))
        for what in order:
            edits.append(await _edit(space, what, mounted))
            # As the operator does, or the engine might never read the new OpenAPI file.
            collecting = leftovers.collect_garbage(space.client, pod)
            await asyncio.gather(collecting, asyncio.sleep(_KUBELET_SECONDS / len(order)))
    return watching.result()


async def _edit(space: Space, what: str, manifests: dict[str, dict]) -> _Edit:
    """The word gets a new number before its last letter."""
    name, word = _EDITS[what]
    edit = _Edit(what, next(_numbers), time.monotonic())
    await space.put(json.loads(json.dumps(manifests[name]).replace(word, f"{word[:-1]}{edit.number}{word[-1]}")))
    return edit


async def _until_they_show(space: Space, edits: list[_Edit], count: int) -> list[float]:
    """The seconds for each, until a result has it or a later edit of the same word. `edits` may still be growing."""
    seconds: dict[_Edit, float] = {}
    async with asyncio.timeout(engine.START_SECONDS):
        while len(seconds) < count:
            await asyncio.sleep(0.25)
            with contextlib.suppress(ConnectionError):  # in the middle of a reload
                result = str(await engine.execute(space, item="tea"))
                for edit in (each for each in edits if each not in seconds and each.shows_in(result)):
                    seconds[edit] = time.monotonic() - edit.began
                    say(f"{edit.what}: {seconds[edit]:.1f} s")
    return [seconds[edit] for edit in edits]
