"""A flow as a graph: where each state can lead, and a Mermaid drawing of that."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from trimtab.kube.objects import Object, dig
from trimtab.workflows.flow import definition
from trimtab.workflows.flow.definition import Path


@dataclass(frozen=True, slots=True)
class Edge:
    source: str
    target: str | None  # None is the end
    at: Path
    label: str = ""
    is_compensation: bool = False


def edges(flow: Object) -> Iterator[Edge]:
    """Of an expanded flow."""
    for index, state in enumerate(flow["states"]):
        for at, way_out in definition.exits(state, ("states", index)):
            label = "" if way_out is state else _label(str(at[2]), way_out)
            if isinstance(target := dig(way_out, "transition", "nextState"), str):
                yield Edge(state["name"], target, (*at, "transition"), label)
            if has_end(way_out):
                yield Edge(state["name"], None, (*at, "end"), label)
        if isinstance(target := state.get("compensatedBy"), str):
            yield Edge(state["name"], target, ("states", index, "compensatedBy"), "compensated by", True)


def has_end(way_out: Object) -> bool:
    return way_out.get("end") not in (None, False)


def reachable(start: Iterable[str | None], links: Iterable[tuple[str | None, str | None]]) -> set[str | None]:
    following: dict[str | None, list[str | None]] = {}
    for source, target in links:
        following.setdefault(source, []).append(target)
    found = set(start)
    unvisited = list(found)
    while unvisited:
        new = set(following.get(unvisited.pop(), ())) - found
        found |= new
        unvisited += new
    return found


def mermaid(flow: Object) -> str:
    flow = definition.expanded(flow)
    links, start = list(edges(flow)), str(dig(flow, "start", "stateName"))
    types = {state["name"]: state["type"] for state in flow["states"]}
    named = dict.fromkeys([*types, start, *(edge.target for edge in links if edge.target is not None)])
    nodes = {name: f"s{number}" for number, name in enumerate(named)}  # a name may be anything, a keyword too

    lines = ["flowchart TD", "  begin((start))"]
    for name, node in nodes.items():
        text = f'"{_escaped(name)}<br/>({types.get(name, "missing")})"'
        lines.append(f"  {node}{{{text}}}" if types.get(name) == "switch" else f"  {node}[{text}]")
    if any(edge.target is None for edge in links):
        lines.append('  finish((("end")))')
    lines.append(f"  begin --> {nodes[start]}")
    for edge in links:
        arrow = "-.->" if edge.is_compensation or "onErrors" in edge.at else "-->"
        label = f'|"{_escaped(edge.label)}"|' if edge.label else ""
        lines.append(f"  {nodes[edge.source]} {arrow}{label} {'finish' if edge.target is None else nodes[edge.target]}")
    return "\n".join(lines) + "\n"


def _label(field: str, way_out: Object) -> str:
    if field == "defaultCondition":
        return "default"
    what = next(
        (way_out[key] for key in ("name", "condition", "eventRef", "errorRef", "errorRefs") if key in way_out), ""
    )
    text = ", ".join(map(str, what)) if isinstance(what, list) else str(what)
    return f"error: {text}" if field == "onErrors" else text


def _escaped(text: str) -> str:
    return re.sub(r"""["#<>&|`%\\]""", lambda found: f"#{ord(found[0])};", " ".join(text.split()))
