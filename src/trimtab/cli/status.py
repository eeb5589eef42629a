"""`trimtab status`."""

import contextlib
from collections.abc import Iterator
from datetime import UTC, datetime

import typer
from rich.live import Live
from rich.text import Text

from trimtab.cli import findings, lookup, ticks
from trimtab.cli.findings import Finding
from trimtab.cli.options import Format
from trimtab.errors import UsageError
from trimtab.health import members, pods, rollout, verdict
from trimtab.health.causes import Clock
from trimtab.kube import objects
from trimtab.kube.client import Client, Query
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import DEPLOYMENT, POD, STATEFUL_SET, Kind
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks
from trimtab.runtime.status import State


async def show(client: Client, target: str | None, namespace: str | None, output: Format | None) -> None:
    trees = await gather(client, target, namespace)
    if output:
        findings.print_data(trees, output)
    elif not trees:
        typer.echo(_nothing_in(namespace), err=True)
    else:
        findings.console().print(_drawn(trees, namespace))


async def follow(client: Client, target: str | None, namespace: str | None, output: Format | None) -> None:
    """On a terminal the tree is drawn again in place. Elsewhere, each new state of it is printed."""
    ours = [Query(kind, namespace, metadata_only=True) for kind in lookup.OUR_KINDS]
    made = [
        Query(kind, namespace, marks.MANAGED_SELECTOR, metadata_only=True) for kind in (DEPLOYMENT, STATEFUL_SET, POD)
    ]
    console, shown = findings.console(), None
    console.soft_wrap = not console.is_terminal  # a live display would cut long lines short
    in_place = Live(console=console, auto_refresh=False) if console.is_terminal and not output else None
    async with contextlib.aclosing(ticks.on_change(client, [*ours, *made], at_least_every=5)) as looks:
        with in_place or contextlib.nullcontext():
            async for _ in looks:
                trees = await gather(client, target, namespace)
                if trees == shown:
                    continue
                shown, drawn = trees, _drawn(trees, namespace) or Text(_nothing_in(namespace))
                if in_place:
                    in_place.update(drawn, refresh=True)
                elif output:
                    typer.echo("---\n" * (output is Format.YAML), nl=False)
                    findings.print_data(trees, output)
                else:
                    console.print(Text(f"{datetime.now().astimezone():%H:%M:%S}\n") + drawn + Text("\n"))


def _drawn(trees: list[Finding], namespace: str | None) -> Text:
    return Text("\n").join(line for tree in trees for line in lines(tree, with_namespace=namespace is None))


def _nothing_in(namespace: str | None) -> str:
    return f"No objects in {f'the namespace {namespace}' if namespace else 'any namespace'}."


async def gather(client: Client, target: str | None, namespace: str | None) -> list[Finding]:
    """An object that is in another's tree gets none of its own."""
    owners = [owner for found in (await _owners(client, target, namespace)).values() for owner in found]
    made, uids = lookup.Made(client, namespace), set(map(objects.uid, owners))

    def is_nested(obj: Object) -> bool:
        return marks.OWNER in objects.annotations(obj) and dig(objects.controller(obj), "uid") in uids

    return [await _tree(client, made, owner) for owner in owners if not is_nested(owner)]


async def _owners(client: Client, target: str | None, namespace: str | None) -> dict[Kind, list[Object]]:
    kinds, name = (
        lookup.parse(target, lookup.OUR_KINDS) if target else ([k for k in lookup.OUR_KINDS if k.namespaced], "")
    )
    if name:
        if namespace is None:
            raise UsageError("a name needs one namespace. Use -n instead of -A")
        kind, obj = await lookup.one(client, kinds, namespace, name)
        return {kind: [obj]}
    found, failures = {}, []
    for kind in kinds:
        try:
            found[kind] = await lookup.every(client, kind, namespace)
        except (lookup.NotInstalledError, ApiError) as error:  # a feature may be off, or not this user's
            if isinstance(error, ApiError) and error.code != 403:
                raise
            failures.append(error)
    if not found:
        raise failures[0]
    return found


def lines(node: Finding, *, with_namespace: bool = False, lead: str = "", indent: str = "") -> Iterator[Text]:
    yield Text(lead) + node.headline(with_namespace=with_namespace) + Text(f"  {node.message}" if node.message else "")
    if node.unsupported:
        yield Text(f"{indent}{'│' if node.children else ' '}   not acted on: {node.unsupported}", "yellow")
    for warning in node.warnings:
        yield Text(f"{indent}{'│' if node.children else ' '}   warning: {warning}", "yellow")
    for child in node.children:
        branch, below = ("└── ", "    ") if child is node.children[-1] else ("├── ", "│   ")
        yield from lines(child, lead=indent + branch, indent=indent + below)


async def _tree(client: Client, made: lookup.Made, owner: Object) -> Finding:
    tree = findings.from_status(owner)
    for child in await made.children(owner):
        if lookup.is_ours(child):
            tree.children.append(await _tree(client, made, child))
        elif not members.has_rollout(child):
            tree.children.append(_child(child, []))
        elif marks.OWNER in dig(child, "spec", "template", "metadata", "annotations", default={}):
            tree.children.append(
                _child(
                    child,
                    [
                        pod
                        for pod in await made.marked_for(owner, POD)
                        if objects.matches(pod, child["spec"]["selector"])
                    ],
                )
            )
        else:
            reader = lookup.Reader(client, objects.namespace(owner))
            tree.children.append(_child(child, await reader.select(POD, child["spec"]["selector"])))
    return tree


def _child(obj: Object, own_pods: list[Object]) -> Finding:
    match obj["kind"]:
        case "Deployment" | "StatefulSet":
            controller_kind = "ReplicaSet" if obj["kind"] == "Deployment" else obj["kind"]
            below = [_pod(pod) for pod in own_pods if dig(objects.controller(pod), "kind") == controller_kind]
            remaining = rollout.remaining(obj)
            count = f"{rollout.count(obj, 'readyReplicas')}/{rollout.desired(obj)} ready"
            state = State.RECONCILING if remaining else State.READY
            message = f"{count}; {remaining}" if remaining else count
            return Finding.about(obj, state=state.value, message=message, children=below)
        case "Service" | "Route" | "Trigger" | "SinkBinding" if obj["apiVersion"] != "v1":
            ready = objects.condition(obj, "Ready")
            said = {"True": State.READY, "False": State.STALLED}.get(ready.get("status", ""), State.RECONCILING)
            address = dig(obj, "status", "url") or dig(obj, "spec", "host") or dig(obj, "spec", "broker", default="")
            return Finding.about(obj, state=said.value if ready else "", message=ready.get("message") or address)
        case "Service":
            ports = ", ".join(f"{port['port']}/{port['protocol']}" for port in obj["spec"].get("ports", ()))
            return Finding.about(obj, message=f"{obj['spec']['type']} {obj['spec'].get('clusterIP', '')} {ports}")
        case "ConfigMap" if objects.annotations(obj).get(marks.OWNER, "").startswith("Environment/"):
            return Finding.about(obj, message="the log of its runs")
        case "HorizontalPodAutoscaler":
            return Finding.about(obj, message=f"{dig(obj, 'status', 'currentReplicas', default=0)} pods")
        case "ConfigMap":
            return Finding.about(obj, message=", ".join(obj.get("data", ())))
    if obj["kind"] in ("DaemonSet", "Job") or objects.condition(obj, "Ready"):
        health = members.by_its_status(obj)
        return Finding.about(obj, state=health.state.value, message=health.summary)
    return Finding.about(obj, message=str(dig(obj, "status", "phase", default="")))


def _pod(pod: Object) -> Finding:
    if not pods.is_active(pod):
        return Finding.about(pod, state="Terminating" if objects.is_terminating(pod) else pod["status"]["phase"])
    clock = Clock(datetime.now(UTC))
    if cause := pods.cause(pod, pods.Evidence(), clock):
        health = verdict.judge(cause, clock, verdict.DEFAULT_DEADLINE)
        return Finding.about(pod, state=health.state.value, reason=health.reason)
    return Finding.about(pod, state=State.READY.value)
