"""Between a SonataFlow and the `.sw.json` document that the engine reads."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.runtime import names
from trimtab.runtime.failures import InvalidError
from trimtab.workflows.kinds import WORKFLOW

PREFIX = "sonataflow.org/"
PROFILE = PREFIX + "profile"
SPEC_VERSION = "0.8"

_IDENTITY = ("name", "key", "description", "version", "expressionLang")

Path = tuple[str | int, ...]


class Problem(NamedTuple):
    at: Path
    text: str
    is_fatal: bool = True  # the engine refuses the flow for it, or an instance fails there


def items(holder: Object, field: str, at: Path) -> Iterator[tuple[Path, Object]]:
    """The maps that a field holds, be it one or a list. No schema reaches this deep, so anything may be there."""
    value = holder.get(field)
    if isinstance(value, dict):
        yield (*at, field), value
    elif isinstance(value, list):
        yield from (((*at, field, index), item) for index, item in enumerate(value) if isinstance(item, dict))


def exits(state: Object, at: Path) -> Iterator[tuple[Path, Object]]:
    """Everything in a state that can have a transition or an end, beginning with the state itself."""
    yield at, state
    for field in ("dataConditions", "eventConditions", "defaultCondition", "onErrors"):
        yield from items(state, field, at)


def actions(state: Object, at: Path) -> Iterator[tuple[Path, Object]]:
    holders = [(at, state), *items(state, "onEvents", at), *items(state, "branches", at)]
    for where, holder in holders:
        yield from items(holder, "actions", where)
    yield from items(state, "action", at)


def expanded(flow: Object) -> Object:
    """A copy with the short forms written out. Nothing else changes: no default is filled in, and nothing fetched."""
    flow = msgspec.json.decode(msgspec.json.encode(flow), type=Object)
    _expand(flow, "start", "stateName")
    if isinstance(start := flow.setdefault("start", {}), dict):
        start.setdefault("stateName", flow["states"][0]["name"])
    for state in flow["states"]:
        _expand(state, "defaultCondition", "transition")  # not 0.8, but upstream's own samples use it
        for _, way_out in exits(state, ()):
            _expand(way_out, "transition", "nextState")
            if way_out.get("end") is True:
                way_out["end"] = {"terminate": True}
        for _, action in actions(state, ()):
            _expand(action, "functionRef", "refName")
    return flow


def document(obj: Object, flow: Object) -> str:
    given = {field: objects.annotations(obj).get(PREFIX + field, "") for field in _IDENTITY}
    head = {"id": objects.name(obj)} | {field: value for field, value in given.items() if value}
    head |= {
        "version": given["version"],
        "specVersion": SPEC_VERSION,
        "expressionLang": given["expressionLang"] or "jq",
    }
    body = {field: value for field, value in expanded(flow).items() if field not in head}
    # Sorted, as the API server returns a spec, so that a preview has the same bytes.
    return msgspec.json.encode(head | msgspec.json.decode(msgspec.json.encode(body, order="sorted"))).decode()


def as_sonata_flow(plain: Object) -> Object:
    """A dev workflow from a plain definition, whose scalars at the top level are as they were spelled."""
    if str(plain.get("specVersion", SPEC_VERSION)) != SPEC_VERSION or "document" in plain:
        raise InvalidError("specVersion", f"only Serverless Workflow {SPEC_VERSION} is supported")
    if not (identity := str(plain.get("id") or plain.get("key") or "")):
        raise InvalidError("id", "is required; add it")
    name = re.sub(r"[^a-z0-9]+", "-", identity.lower()).strip("-")
    notes = {PREFIX + field: str(plain[field]) for field in _IDENTITY if field in plain} | {PROFILE: "dev"}
    return {
        "apiVersion": WORKFLOW.api_version,
        "kind": WORKFLOW.name,
        "metadata": {
            "name": names.shortened(name) if name[:1].isalpha() else names.dns_label(f"flow-{identity}"),
            "annotations": notes,
        },
        "spec": {"flow": {k: v for k, v in plain.items() if k not in (*_IDENTITY, "id", "specVersion")}},
    }


def _expand(holder: Object, field: str, key: str) -> None:
    value: Any = holder.get(field)
    if isinstance(value, str):
        holder[field] = {key: value}
