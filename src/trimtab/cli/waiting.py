"""Following objects until they are Ready, or one stalls."""

import contextlib
import time
from dataclasses import dataclass

import typer
from rich.text import Text

from trimtab.cli import findings, lookup, ticks, why
from trimtab.cli.findings import Finding
from trimtab.errors import TrimtabError
from trimtab.kube import objects
from trimtab.kube.client import Client, Query
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Key, Object
from trimtab.runtime import status
from trimtab.runtime.status import State

_SETTLE = 1.0  # an object can stall for a moment, for want of one that was written just after it
_REACTION = 5.0  # the longest that an operator is given to show that it has noticed another object's change


@dataclass(slots=True)
class Awaited:
    kind: Kind
    obj: Object
    is_reached_indirectly: bool = False  # so its status may describe the time before the change
    said: str = ""
    stalled_at: float | None = None


async def until_ready(client: Client, awaited: list[Awaited], timeout: float, *, must_last: bool = False) -> bool:
    """Progress goes to standard error, and the end to standard output.

    `must_last`: one object's change reaches another, which can be Ready for a moment before it hears of that.
    """
    ready_at: float | None = None
    began, queries = time.monotonic(), [Query(a.kind, objects.namespace(a.obj), metadata_only=True) for a in awaited]
    async with contextlib.aclosing(ticks.on_change(client, queries, at_least_every=_SETTLE)) as looks:
        while True:
            await anext(looks)
            elapsed = time.monotonic() - began
            found = [(each, await _look(client, each, elapsed)) for each in awaited]
            unready = [(each, now) for each, now in found if now is None or now.state != State.READY.value]
            stalled = [
                each for each, _ in unready if each.stalled_at is not None and elapsed - each.stalled_at >= _SETTLE
            ]
            ready_at = None if unready else elapsed if ready_at is None else ready_at
            if ready_at is not None and (not must_last or elapsed - ready_at >= _SETTLE or elapsed > timeout):
                findings.console().print(Text("\n").join(now.headline() for _, now in found if now))
                return True
            if stalled or elapsed > timeout:
                for each in stalled or [each for each, _ in unready]:
                    findings.console().print(Text("\n").join(why.lines(await why.of(client, each.obj))))
                if not stalled:
                    typer.echo(
                        f"error: not Ready within {timeout:g} s. The change goes on; see `trimtab status`", err=True
                    )
                return False


async def _look(client: Client, each: Awaited, elapsed: float) -> Finding | None:
    """None while its status may be about the past."""
    obj = await client.get(each.kind, *Key.of(each.obj))
    if obj is None:
        raise TrimtabError(f"{objects.title(each.obj)} was deleted meanwhile")
    is_untouched = obj["metadata"]["resourceVersion"] == each.obj["metadata"]["resourceVersion"]
    if each.is_reached_indirectly and is_untouched and elapsed < _REACTION:
        return None
    each.obj, each.is_reached_indirectly = obj, False
    now = findings.from_status(obj) if lookup.is_ours(obj) else await why.of(client, obj)
    if status.is_reconcile_requested(obj) and now.reason != status.SUSPENDED and lookup.is_ours(obj):
        return None
    is_stalled = now.state == State.STALLED.value or now.reason == status.SUSPENDED
    each.stalled_at = (elapsed if each.stalled_at is None else each.stalled_at) if is_stalled else None
    is_news = now.message != each.said and (now.state != findings.UNKNOWN or elapsed > _REACTION)
    if is_news and not is_stalled:
        each.said = now.message
        typer.echo(f"{elapsed:5.1f}s  {objects.title(obj)}: {now.message}", err=True)
    return now
