"""From an edit of a dev workflow to an execution that shows it, on the real engine. It needs Java."""

import asyncio
import itertools
import json
import re
import time

from benchmarks import operators
from benchmarks import site as sites
from benchmarks.findings import Findings, InvalidRunError, Row, at_least, say
from benchmarks.options import Options
from benchmarks.site import Site
from tests.support import engine
from tests.support.engine import images
from trimtab.kube.kinds import CONFIG_MAP
from trimtab.local import cluster

# What is edited: the object, the ConfigMap that the pod mounts for it, and a word that shows in the result.
_EDITS = {
    "the flow": ("app", "app", "5 "),
    "a property": ("app-props", "app-props", "EUR"),
    "an OpenAPI file": ("specs", "specs", "/items/"),
}
_numbers = itertools.count(100)


async def run(options: Options) -> Findings:
    ours, theirs = ({what: [] for what in _EDITS} for _ in range(2))
    async with sites.new(options, cluster.Node.REAL) as site:
        site.cluster.load(images.dev())
        await engine.start_backend(site.space, "stock")
        async with operators.trimtab(site, "engine"):
            await engine.loads(site.space, *engine.order().values())
            life = await engine.life(site.space)
            for _, (what, (name, _, word)) in itertools.product(range(options.rounds), _EDITS.items()):
                ours[what].append(await _until_it_shows(site, engine.order()[name], word))
                await engine.loads(site.space)

        # With no operator, and so with nothing to hurry the kubelet.
        mounted = {name: await site.space.get(CONFIG_MAP, name) for _, name, _ in _EDITS.values()}
        cases = list(itertools.product(range(options.rounds), _EDITS.items()))
        for number, (_, (what, (_, name, word))) in enumerate(cases):
            await asyncio.sleep(60 * (number + 0.5) / len(cases))  # spread over the kubelet's period, which just began
            theirs[what].append(await _until_it_shows(site, mounted[name] | {"metadata": {"name": name}}, word))
        if await engine.life(site.space) != life:
            raise InvalidRunError("the pod has restarted")
    title = "a dev workflow: from an edit of {} to the new result"
    return Findings([Row(title.format(w), "s", ours[w], at_least(1), "left to the kubelet", theirs[w]) for w in _EDITS])


async def _until_it_shows(site: Site, manifest: dict, word: str) -> float:
    """The word gets a new number before its last letter, in place of any that it has."""
    new = f"{word[:-1]}{next(_numbers)}{word[-1]}"
    edited = json.loads(re.sub(rf"{word[:-1]}\d*{word[-1]}", new, json.dumps(manifest)))
    began = time.monotonic()
    await site.space.put(edited)
    async with asyncio.timeout(engine.START_SECONDS):
        while True:
            try:
                if new in str(await engine.execute(site.space, item="tea")):
                    break
            except ConnectionError:  # in the middle of a reload
                pass
            await asyncio.sleep(0.25)
    say(f"{manifest['kind']}/{manifest['metadata']['name']}: {(seconds := time.monotonic() - began):.1f} s")
    return seconds
