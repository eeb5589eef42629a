"""The logs of all the pods in an object's tree, and of an Environment's runs."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from trimtab.environments.api import ENVIRONMENT
from trimtab.environments.results import store
from trimtab.errors import UsageError
from trimtab.kube import objects
from trimtab.kube.client import Client, Query
from trimtab.kube.errors import ApiError, KubeError
from trimtab.kube.kinds import CONFIG_MAP, POD, Kind
from trimtab.kube.objects import Key, Object, dig
from trimtab.views import guarded, lookup, watches


@dataclass(frozen=True, slots=True)
class Options:
    follow: bool = False
    tail: int | None = None
    container: str | None = None
    previous: bool = False


@dataclass(frozen=True, slots=True)
class Line:
    source: str  # POD/CONTAINER, or nothing for an Environment's run
    text: str
    is_error: bool = False  # the text says why the log cannot be read


async def read(client: Client, kind: Kind, obj: Object, options: Options, emit: Callable[[Line], None]) -> bool:
    """Hands on each line as it comes. False if there was no log to read."""
    tailer = _Tailer(client, options, emit)
    queries = [Query(each, objects.namespace(obj), metadata_only=True) for each in (POD, CONFIG_MAP)]
    try:
        async with contextlib.aclosing(watches.on_change(client, queries, at_least_every=30)) as looks:
            async for _ in looks:
                await tailer.catch_up(kind, obj)
                if not options.follow:
                    break
    finally:
        await tailer.close()
    if options.container and tailer.containers and not tailer.has_found_any:
        raise UsageError(f"--container: there is no {options.container}. Choose from: {', '.join(tailer.containers)}")
    return tailer.has_found_any


class _Tailer:
    def __init__(self, client: Client, options: Options, emit: Callable[[Line], None]) -> None:
        self._client = client
        self._emit = emit
        self._options = options
        self._streams: dict[str, asyncio.Task[None]] = {}  # by container ID, so that a restart gets a new one
        self._seen: dict[Key, set[str]] = {}  # a run's line starts with its time, so no two are alike
        self.containers: dict[str, None] = {}

    @property
    def has_found_any(self) -> bool:
        return bool(self._streams or self._seen)

    async def catch_up(self, kind: Kind, obj: Object) -> None:
        latest = await self._client.get(kind, *Key.of(obj)) or obj
        for source in await _sources(self._client, lookup.ChildIndex(self._client, objects.namespace(obj)), latest):
            if source["kind"] == ENVIRONMENT.name:
                await self._read_runs(source)
                continue
            for name, id_ in self._containers(source):
                if id_ not in self._streams:
                    self._streams[id_] = asyncio.create_task(self._stream(source, name))
                    if not self._options.follow:
                        await self._streams[id_]

    async def close(self) -> None:
        for task in self._streams.values():
            task.cancel()
        await asyncio.gather(*self._streams.values(), return_exceptions=True)

    def _containers(self, pod: Object) -> Iterator[tuple[str, str]]:
        for field in ("initContainerStatuses", "containerStatuses"):
            for each in dig(pod, "status", field, default=()):
                self.containers[each["name"]] = None
                last = dig(each, "lastState", "terminated", "containerID")
                id_ = last if self._options.previous else each.get("containerID") or last
                if id_ and self._options.container in (None, each["name"]):
                    yield each["name"], id_

    async def _stream(self, pod: Object, container: str) -> None:
        options, source = self._options, f"{objects.name(pod)}/{container}"
        params = {
            "container": container,
            "follow": "true" * options.follow,
            "previous": "true" * options.previous,
            "tailLines": "" if options.tail is None else str(options.tail),
        }
        try:
            async for line in self._client.log_lines(pod, params):
                self._emit(Line(source, line.decode(errors="replace")))
        except KubeError as error:
            if not (isinstance(error, ApiError) and error.code == 404):  # the pod may have gone meanwhile
                self._emit(Line(source, str(error), is_error=True))

    async def _read_runs(self, environment: Object) -> None:
        name = store.log_name(objects.name(environment))
        log = await self._client.get(CONFIG_MAP, objects.namespace(environment), name)
        news, tail = [], None if any(key.namespace == name for key in self._seen) else self._options.tail
        for run, text in sorted(dig(log, "data", default={}).items()):
            for line in (line for line in text.splitlines() if line not in self._seen.get(Key(name, run), ())):
                stamp, _, said = line.partition(" ")
                news.append(f"{stamp[:19]}Z {run.partition('-')[2]}  {said}")
            self._seen[Key(name, run)] = set(text.splitlines())
        for line in news[0 if tail is None else max(len(news) - tail, 0) :]:
            self._emit(Line("", line))


async def _sources(client: Client, index: lookup.ChildIndex, obj: Object) -> list[Object]:
    """The pods and Environments in an object's tree, and the pods of the workload that it refers to."""
    namespace = objects.namespace(obj)
    if obj["kind"] in (POD.name, ENVIRONMENT.name):
        return [obj]
    if lookup.is_ours(obj):
        below = await index.children(obj)
        below += filter(None, [await guarded.workload_of(client, obj)])
        return [source for child in below for source in await _sources(client, index, child)]
    if objects.group(obj) == "serving.knative.dev":
        return await client.select(Query(POD, namespace, f"serving.knative.dev/service={objects.name(obj)}"))
    if objects.group(obj) in ("apps", "batch") and (selector := dig(obj, "spec", "selector")):
        return await client.select(Query(POD, namespace, objects.label_selector(selector)))
    return []
