"""`trimtab guard`, `unguard`, `freeze` and `unfreeze`."""

import typer
from rich.text import Text

from trimtab.changes.api import GUARD
from trimtab.changes.errors import BLOCKED, FLAPPING, IN_TURN, INVALID_TARGET, UNANSWERED
from trimtab.changes.history.observation import Observation
from trimtab.changes.planning.approval import AWAITING
from trimtab.cli import asking, printing, why
from trimtab.cli.config.change import Session
from trimtab.errors import TrimtabError
from trimtab.guards import defaults
from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, status
from trimtab.runtime.status import State
from trimtab.views import findings, guarded, lookup, protection
from trimtab.views.actions import guarding
from trimtab.views.config import subjects

_HOLDING = ("Refused", "RolledBack", "Failed", "Contested", AWAITING, UNANSWERED, BLOCKED, FLAPPING, *IN_TURN)


async def guard(client: Client, target: str, namespace: str, timeout: float, *, restart: bool, yes: bool) -> bool:
    """Whether the workload is guarded and well, and the restart has succeeded."""
    kind, workload = await lookup.named(client, target, rollout.KINDS, namespace)
    title, before = objects.title(workload), await guarded.guard_of(client, workload)
    if before is None and objects.controller(workload) and (maker := objects.annotations(workload).get(marks.OWNER)):
        raise TrimtabError(f"{title} is rendered from {maker}, which takes care of its changes. Nothing was changed")
    if before is None and marks.is_set(workload, marks.RECONFIGURE):
        raise TrimtabError(
            f"{title} has the annotation {marks.RECONFIGURE}, so it waits for a Configuration and gets no Guard. "
            "Create the Configuration, or remove the annotation"
        )
    outdated = None
    if (before is None or objects.is_of(before, GUARD)) and await guarding.opt_in(client, kind, workload):
        typer.echo(f"Opted {title} in, with the annotation {marks.GUARD}.", err=True)
        outdated = before if before and "has not opted in" in findings.from_status(before).message else None
    obj = await guarding.answered(client, workload, timeout, outdated)
    finding, console = findings.from_status(obj), printing.console()
    if finding.reason in (INVALID_TARGET, status.SUSPENDED) or not dig(obj, "status", "liveRevision"):
        console.print(Text("\n").join(why.lines(finding)))
        typer.echo(f"error: {title} is not guarded until that is put right", err=True)
        return False

    observed = await Observation.of(lookup.Reader(client, namespace), subjects.of(obj), opted_in=True)
    found = await protection.of(observed)
    rows = {
        "Program": found.program,
        "Watches": ", ".join(found.watches) or "nothing: its pods read no ConfigMap or Secret that can be edited",
        "Cost": "\n".join(found.costs),
        "Pods": found.isolation,
        "Status": finding.message,
        "Ignored": finding.unsupported,
    }
    console.print(Text(f"{title} is guarded by ") + printing.headline(finding))
    console.print(Text("\n").join(printing.labelled(rows)))
    if restart and found.needs_restart:
        return await Session(client, namespace, yes=yes).restart(observed)
    if restart and not found.is_isolated:
        raise TrimtabError(f"--restart: it would not help, as {found.isolation}. No pod was restarted")
    if restart:
        typer.echo("No pod needs a restart.")
    return finding.state != State.STALLED.value


async def unguard(client: Client, target: str, namespace: str, *, yes: bool) -> None:
    kind, workload = await lookup.named(client, target, rollout.KINDS, namespace)
    title, obj = objects.title(workload), await guarded.guard_of(client, workload)
    if obj and not objects.is_of(obj, GUARD):
        raise TrimtabError(f"{title} is guarded by {objects.title(obj)}, not by a Guard. To end that, delete it")
    if obj is None and not marks.is_set(workload, marks.GUARD):
        return typer.echo(f"{title} is not guarded.")
    asking.agree(_risks(obj) if obj else [], is_given=yes)
    await guarding.opt_out(client, kind, workload)
    how = f', by {marks.GUARD}: "false", which overrules Reloader\'s annotations'
    typer.echo(f"Opted {title} out{how if guarding.opt_out_value(workload) else ''}. No pod is restarted.")
    if obj and defaults.is_default(obj):
        typer.echo(f"The operator deletes {objects.title(obj)}, with its history.")
    elif obj:
        delete = f"kubectl -n {namespace} delete {GUARD.resource} {objects.name(obj)}"
        typer.echo(
            f"{objects.title(obj)} is your own, so it stays with its history, and is Stalled. To delete it: {delete}"
        )
    return None


async def freeze(client: Client, namespace: str, reason: str) -> None:
    await guarding.freeze(client, namespace, reason)
    typer.echo(f"The namespace {namespace} is frozen: its guarded workloads begin no change until `trimtab unfreeze`.")
    typer.echo("A change that is under way, an undo, a repair and an edited Secret still go through.")
    for title in await guarded.not_isolated(client, namespace):
        typer.echo(f"warning: pods of {title} share their ConfigMaps, and can read an edit all the same", err=True)


async def unfreeze(client: Client, namespace: str) -> None:
    was_frozen = await guarding.unfreeze(client, namespace)
    typer.echo(f"The namespace {namespace} is {'no longer' if was_frozen else 'not'} frozen.")


def _risks(obj: Object) -> list[str]:
    title, finding, found = objects.title(obj), findings.from_status(obj), []
    if change := dig(obj, "status", "change"):
        found.append(f"Change/{change} is under way, and nothing would finish or judge it.")
    elif finding.reason in _HOLDING:
        found.append(f"{title} holds back an edit, which may then reach every pod: {finding.message}")
    if names := [each["name"] for each in dig(obj, "spec", "overrides", default=())]:
        found.append(f"{title} overrides {', '.join(names)}, and nothing would keep that in the files.")
    return found
