"""Whether a change is valid, and whether a reload can make it live. All of this is pure."""

from collections.abc import Iterator
from dataclasses import dataclass

from trimtab.reconfigure import instance, triggers, values
from trimtab.reconfigure.changes import Change
from trimtab.reconfigure.constraint import Constraint
from trimtab.reconfigure.inspection import Findings
from trimtab.reconfigure.target import Place


@dataclass(frozen=True, slots=True)
class Remark:
    text: str
    refuses: bool = True


def remarks(change: Change, constraint: Constraint, findings: Findings, *, is_loose: bool = False) -> Iterator[Remark]:
    """A running engine is the authority on names and values, and its catalog only stands in for it.

    The constraint's own schema holds either way. `is_loose` says that the engine would ignore an unknown name.
    """
    name, listed = change.name, constraint.catalog.get(change.name)
    if constraint.is_immutable(name) or (listed and listed.immutable):
        yield Remark(f"{name} is immutable; leave it as it is")
    if change.new is None or name.startswith(("[", "!", "include")):  # another section, or an include
        return

    own = constraint.rule(change.path)
    rules = [own or {}]
    if constraint.engine:
        known = listed if findings.facts is None else findings.facts.get(name)
        rules.append(known.rule if known else {})
        directive = constraint.catalog.get(name.partition(" ")[0])
        is_extension = "." in name and findings.facts is None
        if known is None and not (directive and directive.file_only) and not is_extension:
            which = f"this {constraint.engine.title}" if listed else constraint.engine.title
            yield Remark(f"{which} has no parameter {name}; {constraint.did_you_mean(name)}", refuses=not is_loose)
    elif own is None and constraint.schema:
        text = f"the constraint {constraint.name} has no parameter {name}; {constraint.did_you_mean(name)}"
        yield Remark(text, refuses=constraint.is_strict)
    for rule in rules:
        if problem := values.problem(change.new, rule, constraint.format_name):
            yield Remark(f"{name}: {change.shown(change.new)!r} {problem}")
            break


def shadow(change: Change, place: Place, findings: Findings) -> str | None:
    """What would keep the file's value from counting."""
    if change.name in instance.arguments(place):
        return f"{change.name}: an argument of container {place.container['name']} sets it too, and wins. Remove that"
    return f"{change.name}: {findings.shadows[change.name]}" if change.name in findings.shadows else None


def is_dynamic(change: Change, constraint: Constraint, findings: Findings) -> bool:
    if findings.facts is not None:
        return change.name in findings.facts and findings.facts[change.name].dynamic
    listed = constraint.catalog.get(change.name)
    return listed.dynamic if listed else constraint.is_dynamic(change.name)


def obstacle(change: Change, place: Place, findings: Findings) -> str | None:
    """Why a reload cannot even be handed this change."""
    constraint = place.constraint
    if constraint is None or not change.name:
        return f"{place.file} changes as a whole"
    if not constraint.has_trigger and not constraint.engine:
        return f"the constraint {constraint.name} has no way to reload"
    if constraint.format_name == "dotenv" or place.is_env:
        return "a program reads its environment only at start"
    if not place.is_refreshed:
        how = "is mounted by subPath, so it never changes in a running pod" if place.path else "is copied at start"
        return f"{place.file} {how}"
    if not findings.can_confirm_file:
        return "the container has no sha256sum to confirm the file with"
    # Bitnami's images take their files from these places, at start.
    is_copied = place.path.startswith("/bitnami/") or "/mounted-etc/" in place.path
    if constraint.rereads_file and (is_copied if findings.reads_file is None else not findings.reads_file):
        return f"the server reads a copy of {place.file} that is made at start"
    if change.new is None and not constraint.rereads_file:
        return f"only a restart brings back the default of {change.name}"
    if constraint.reload.tpl_script_trigger and not triggers.INERT.fullmatch(f"{change.name}={change.new}"):
        return f"the value of {change.name} has characters that are not safe to hand to a reload template"
    return None
