"""Judging a plan, given as `tofu show -json` prints it. That has secrets in the clear; nothing made here does."""

import hmac
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from trimtab.environments import api
from trimtab.kube.objects import Object
from trimtab.runtime import names

MAX_CHANGES = 100
DESTROY_LIMIT = 99

_MOST_DESTRUCTIVE_FIRST = ("delete", "replace", "forget", "update", "create", "import", "move", "output")
_CHANGES_NOTHING = {"no-op", "read", "open", "renew", "close"}  # the last three are an ephemeral resource's
_MAX_ATTRIBUTES = 8
_MAX_ADDRESS_BYTES = 300


def keyed_digest(key: bytes, value: object) -> str:
    """A plain hash of inputs would let anybody who reads the status guess the secrets among them."""
    return hmac.new(key, msgspec.json.encode(value, order="sorted"), "sha256").hexdigest()[:16]


def summarize(plan: Object, inputs: object, key: bytes, redact: Callable[[str], str]) -> api.Plan:
    resources = [entry for entry in plan.get("resource_changes") or () if _action(entry)]
    outputs = {name: how for name, how in (plan.get("output_changes") or {}).items() if how["actions"] != ["no-op"]}
    ranks = {action: rank for rank, action in enumerate(_MOST_DESTRUCTIVE_FIRST)}
    changes = sorted(_changes(resources, outputs, redact), key=lambda c: (ranks.get(c.action, -1), c.address))
    actions = [entry["change"]["actions"] for entry in resources]
    also = sum(_action(e) in ("update", "replace") and _is_import_or_move(e) for e in resources)
    planned = sorted(
        ([e["address"], e.get("deposed", ""), e.get("previous_address"), e["change"]] for e in resources),
        key=lambda entry: entry[:2],
    )
    return api.Plan(
        id=keyed_digest(key, [inputs, planned, outputs]),
        add=sum("create" in each for each in actions),
        change=sum("update" in each for each in actions),
        delete=sum("delete" in each for each in actions),
        other=sum(change.action not in ("create", "update", "replace", "delete") for change in changes) + also,
        changes=tuple(changes[:MAX_CHANGES]),
        omitted=max(0, len(changes) - MAX_CHANGES),
    )


def objections(
    plan: api.Plan,
    budget: api.Budget,
    *,
    is_destroy: bool,
    is_inherited: bool,
    is_state_lost: bool,
    is_drift: bool = False,
    is_restored: bool = False,
) -> tuple[str, ...]:
    """Why the plan needs approval."""
    limits = (
        ("added", plan.add, "addLimit", budget.add_limit),
        ("changed", plan.change, "updateLimit", budget.update_limit),
        ("deleted", plan.delete, "deleteLimit", None if is_destroy else budget.delete_limit),  # there, a password
    )
    over = [f"{verb} {n} exceeds {name} {limit}" for verb, n, name, limit in limits if limit is not None and n > limit]
    unknown = sorted({change.action for change in plan.changes} - set(_MOST_DESTRUCTIVE_FIRST))
    found = {
        f"it has an action that Trimtab does not know: {', '.join(unknown)}": bool(unknown),
        f"plan limits exceeded: {', '.join(over)}": bool(over),
        f"it deletes or replaces {plan.delete}, and there is no deleteLimit": plan.delete > 0
        and budget.delete_limit is None,
        "it is the first plan since this object was taken over from another operator": is_inherited,
        "it is the first plan since a restore, and may repeat what was applied after the backup": is_restored,
        "the state that was once applied has gone missing, so what exists is not in this plan": is_state_lost,
        "it corrects drift, and spec.infra.drift.correct is not set": is_drift,
    }
    return tuple(reason for reason, holds in found.items() if holds)


def counts(plan: api.Plan) -> str:
    other = f", {plan.other} other" if plan.other else ""
    return f"{plan.add} to add, {plan.change} to change, {plan.delete} to delete{other}"


def shown_address(address: str, redact: Callable[[str], str]) -> str:
    return names.clipped(redact(address), _MAX_ADDRESS_BYTES)


def _changes(resources: list[Object], outputs: Object, redact: Callable[[str], str]) -> Iterator[api.ResourceChange]:
    for entry in resources:
        action, address = _action(entry), shown_address(entry["address"], redact)
        yield api.ResourceChange(action, address, tuple(_attributes(action, entry["change"])[:_MAX_ATTRIBUTES]))
    for name in outputs:
        yield api.ResourceChange("output", name)


def _action(entry: Object) -> str:
    """Empty if nothing happens to the resource."""
    actions = set(entry["change"]["actions"]) - _CHANGES_NOTHING
    if actions in ({"create", "delete"}, {"create", "forget"}):
        return "replace"
    if actions:
        return "+".join(sorted(actions))
    return "import" if "importing" in entry["change"] else "move" if "previous_address" in entry else ""


def _is_import_or_move(entry: Object) -> bool:
    return "importing" in entry["change"] or "previous_address" in entry


def _attributes(action: str, change: Object) -> list[str]:
    if action == "replace":
        return sorted({str(path[0]) for path in change.get("replace_paths") or () if path})
    if action != "update":
        return []
    before: dict[str, Any] = change.get("before") or {}
    return sorted(name for name, value in (change.get("after") or {}).items() if before.get(name) != value) or sorted(
        name for name, is_unknown in (change.get("after_unknown") or {}).items() if is_unknown is True
    )
