"""What one tenant can do to keep the operator busy. Each load is a context, in which it is under way."""

import asyncio
import contextlib

from tests.support import build, clusters, component, terraform
from tests.support.component import Component
from tests.support.space import PATIENCE, eventually
from trimtab.environments.api import ENVIRONMENT
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP
from trimtab.kubeblocks.api import CLUSTER, CONFIGURATION, CONSTRAINT, REQUEST

SLOW_TEMPLATE = '{{ range 99999 }}{{ $_ := bcrypt "a" }}{{ end }}'
_SLOW_CUE = 'import "list"\n#A: {for a in list.Range(0, 3000, 1) for b in list.Range(0, 3000, 1) if a < 0 {"\\(b)": 1}}'


def large_yaml(salt=""):
    """Just under the bytes and the values that a file may have."""
    sections = (
        f"section{n}:\n  name: a value of a length that fills the file in time, number {n:06}\n" for n in range(12_000)
    )
    return "".join(sections) + f"level: 1{salt}\n"


@contextlib.asynccontextmanager
async def hanging_git(space, count):
    callers = []
    async with await asyncio.start_server(lambda reader, writer: callers.append(writer), "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/code.git"
        await space.put(*(terraform.environment(url, f"hang-{n}") for n in range(count)))

        async def all_call():
            return len(callers) >= count

        try:
            await eventually(all_call)
            yield
        finally:
            for writer in callers:
                writer.close()


def _is_ready(obj):
    return objects.condition(obj, "Ready").get("reason") == "Ready"


async def _components(space, count, files=lambda number: None):
    def start(n):
        workload = component.toy(replicas=1, name=f"app-{n}", config_map=f"conf-{n}")
        return Component.start(space, workload, files(n), space.name, component=f"c{n}")

    found = await asyncio.gather(*map(start, range(count)))
    for each in found:  # a namespace's large files are read one at a time, in any order
        await space.until(CONFIGURATION, _is_ready, f"shop-{each.component}", PATIENCE * count)
    return found


@contextlib.asynccontextmanager
async def _reloads(space, count, trigger):
    await component.constraint(space, reloadOptions=trigger)
    found = await _components(space, count)
    for each in found:
        await each.ask({"level": "2"})

    async def all_hang():
        states = [objects.dig(r, "status", "components", default={}) for r in await space.all(REQUEST)]
        return sum("reloading" in str(state) for state in states) == count

    await eventually(all_hang)
    yield


def hanging_shell_reloads(space, count):
    return _reloads(space, count, component.shell("sleep 600"))


@contextlib.asynccontextmanager
async def hanging_template_triggers(space, count):
    await space.put(
        build.manifest(CONFIG_MAP, "script", data={"reload.yaml": "scripts: a", "a": '{{ exec "sleep" "600" }}'})
    )
    async with _reloads(space, count, {"tplScriptTrigger": {"scriptConfigMapRef": "script", "namespace": space.name}}):
        yield


@contextlib.asynccontextmanager
async def large_files(space, count):
    await component.constraint(space, formatterConfig={"format": "yaml"}, readBackCommand=None)
    found = await _components(space, count, lambda number: {component.FILE: large_yaml(number)})
    for each in found:
        await each.ask({"level": "2"})
    yield found


@contextlib.asynccontextmanager
async def slow_templates(space, count):
    await clusters.define(space)
    await space.put(clusters.template(SLOW_TEMPLATE))
    await space.put(*(clusters.cluster(space) | {"metadata": {"name": f"shop{n}"}} for n in range(count)))
    await space.until(CLUSTER, lambda obj: obj["metadata"].get("finalizers"), f"shop{count - 1}")
    yield


@contextlib.asynccontextmanager
async def slow_schemas(space, count):
    spec = {"formatterConfig": {"format": "yaml"}, "configurationSchema": {"cue": _SLOW_CUE}}
    made = await space.put(*(build.manifest(CONSTRAINT, f"{space.name}-{n}", spec=spec) for n in range(count)))
    try:
        yield
    finally:
        for each in made:
            await space.client.delete(CONSTRAINT, each)


@contextlib.asynccontextmanager
async def many_runs(space, count, url):
    """`url` is that of code whose apply takes long."""
    await space.put(*(terraform.environment(url, f"run-{n}") for n in range(count)))

    async def all_have_begun():
        found = await space.all(ENVIRONMENT)
        return all(objects.condition(obj, "Ready").get("reason") == "Running" for obj in found) and found

    yield await eventually(all_have_begun)


async def unfinished(space):
    """How many of its objects have yet to get their answer."""
    found = [obj for kind in (ENVIRONMENT, REQUEST, CLUSTER, CONFIGURATION) for obj in await space.all(kind)]
    own = [obj for obj in await space.all(CONSTRAINT) if objects.name(obj).startswith(f"{space.name}-")]
    busy = (None, "Progressing", "Running", "SourceUnavailable")  # which is asked again
    return sum(objects.condition(obj, "Ready").get("reason") in busy for obj in (*found, *own))
