"""`trimtab logs`."""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import typer

from trimtab.cli import lookup, ticks
from trimtab.environments import memory
from trimtab.environments.api import ENVIRONMENT
from trimtab.errors import UsageError
from trimtab.health import examiner
from trimtab.kube import objects
from trimtab.kube.client import Client, Query
from trimtab.kube.errors import ApiError, KubeError
from trimtab.kube.kinds import CONFIG_MAP, POD, Kind
from trimtab.kube.objects import Key, Object, dig
from trimtab.reconfigure import target as targets


@dataclass(frozen=True, slots=True)
class Choice:
    follow: bool = False
    tail: int | None = None
    container: str | None = None
    previous: bool = False


async def show(client: Client, target: str, namespace: str, choice: Choice) -> None:
    kind, obj = await lookup.named(client, target, (*lookup.OUR_KINDS, *examiner.KINDS), namespace)
    printer = _Printer(client, choice)
    queries = [Query(each, namespace, metadata_only=True) for each in (POD, CONFIG_MAP)]
    try:
        async with contextlib.aclosing(ticks.on_change(client, queries, at_least_every=30)) as looks:
            async for _ in looks:
                await printer.catch_up(kind, obj)
                if not choice.follow:
                    break
    finally:
        await printer.close()
    if choice.container and printer.containers and not printer.has_found_any:
        raise UsageError(f"--container: there is no {choice.container}. Choose from: {', '.join(printer.containers)}")
    if not printer.has_found_any:
        what = "has not run yet" if kind == ENVIRONMENT else "has no container that has run"
        typer.echo(f"{objects.title(obj)} {what}{' before' * choice.previous}. See `trimtab why {target}`", err=True)


class _Printer:
    def __init__(self, client: Client, choice: Choice) -> None:
        self._client = client
        self._choice = choice
        self._streams: dict[str, asyncio.Task[None]] = {}  # by container ID, so that a restart gets a new one
        self._printed: dict[Key, set[str]] = {}  # a run's line starts with its time, so no two are alike
        self.containers: dict[str, None] = {}

    @property
    def has_found_any(self) -> bool:
        return bool(self._streams or self._printed)

    async def catch_up(self, kind: Kind, obj: Object) -> None:
        latest = await self._client.get(kind, *Key.of(obj)) or obj
        for source in await _sources(self._client, lookup.Made(self._client, objects.namespace(obj)), latest):
            if source["kind"] == ENVIRONMENT.name:
                await self._print_runs(source)
                continue
            for name, id_ in self._containers(source):
                if id_ not in self._streams:
                    self._streams[id_] = asyncio.create_task(self._stream(source, name))
                    if not self._choice.follow:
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
                id_ = last if self._choice.previous else each.get("containerID") or last
                if id_ and self._choice.container in (None, each["name"]):
                    yield each["name"], id_

    async def _stream(self, pod: Object, container: str) -> None:
        choice, lead = self._choice, f"[{objects.name(pod)}/{container}]"
        params = {
            "container": container,
            "follow": "true" * choice.follow,
            "previous": "true" * choice.previous,
            "tailLines": "" if choice.tail is None else str(choice.tail),
        }
        try:
            async for line in self._client.log_lines(pod, params):
                typer.echo(f"{typer.style(lead, dim=True)} {line.decode(errors='replace')}")
        except KubeError as error:
            if not (isinstance(error, ApiError) and error.code == 404):  # the pod may have gone meanwhile
                typer.echo(f"{lead} cannot be read: {error}", err=True)

    async def _print_runs(self, environment: Object) -> None:
        name = memory.log_name(objects.name(environment))
        log = await self._client.get(CONFIG_MAP, objects.namespace(environment), name)
        news, tail = [], None if any(key.namespace == name for key in self._printed) else self._choice.tail
        for run, text in sorted(dig(log, "data", default={}).items()):
            for line in (line for line in text.splitlines() if line not in self._printed.get(Key(name, run), ())):
                stamp, _, said = line.partition(" ")
                news.append(f"{stamp[:19]}Z {run.partition('-')[2]}  {said}")
            self._printed[Key(name, run)] = set(text.splitlines())
        for line in news[0 if tail is None else max(len(news) - tail, 0) :]:
            typer.echo(line)


async def _sources(client: Client, made: lookup.Made, obj: Object) -> list[Object]:
    """The pods and Environments in an object's tree."""
    namespace = objects.namespace(obj)
    if obj["kind"] in (POD.name, ENVIRONMENT.name):
        return [obj]
    if lookup.is_ours(obj):
        below = await made.children(obj)
        if (ref := dig(obj, "spec", "workloadRef")) and ref.get("kind") in targets.KINDS:
            below += filter(None, [await client.get(targets.KINDS[ref["kind"]], namespace, ref["name"])])
        return [source for child in below for source in await _sources(client, made, child)]
    if objects.group(obj) == "serving.knative.dev":
        return await client.select(Query(POD, namespace, f"serving.knative.dev/service={objects.name(obj)}"))
    if objects.group(obj) in ("apps", "batch") and (selector := dig(obj, "spec", "selector")):
        return await client.select(Query(POD, namespace, objects.label_selector(selector)))
    return []
