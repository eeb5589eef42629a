"""Whether a change is valid, and whether a reload can make it live. All of this is pure."""

from collections.abc import Iterator
from dataclasses import dataclass

from trimtab.changes.files.differences import Difference
from trimtab.changes.planning.inspection import Findings
from trimtab.changes.programs import Program
from trimtab.formats import spelling
from trimtab.profiles.base import Profile


@dataclass(frozen=True, slots=True)
class Remark:
    text: str
    refuses: bool = True


def remarks(change: Difference, program: Program, findings: Findings, *, is_loose: bool = False) -> Iterator[Remark]:
    """A running database is the authority on names and values, and its catalog only stands in for it.

    The program's own schema holds either way. `is_loose` says that the database would ignore an unknown name.
    """
    name, listed = change.name, program.catalog.get(change.name)
    if program.is_immutable(name) or (listed and listed.immutable):
        yield Remark(f"{name} is immutable; leave it as it is")
    if change.new is None or not change.is_parameter:
        return

    own = program.rule(change.path)
    rules = [own or {}]
    if program.profile:
        known = listed if findings.facts is None else findings.facts.get(name)
        rules.append(known.rule if known else {})
        directive = program.catalog.get(name.partition(" ")[0])
        is_extension = "." in name and findings.facts is None
        is_in_files_only = (directive and directive.file_only) or name in findings.options
        if known is None and not is_in_files_only and not is_extension:
            which = f"this {program.profile.title}" if listed else program.profile.title
            hint = program.did_you_mean(name, findings.similar)
            yield Remark(f"{which} has no parameter {name}; {hint}", refuses=not is_loose)
    elif own is None and program.has_schema:
        text = f"{program.title} has no parameter {name}; {program.did_you_mean(name)}"
        yield Remark(text, refuses=program.is_strict)
    for rule in rules:
        if problem := spelling.problem(change.new, rule, program.format_name):
            yield Remark(f"{name}: {change.shown(change.new)!r} {problem}")
            break


def shadow(change: Difference, program: Program, findings: Findings) -> str | None:
    """What would keep the file's value from counting. Where no server has shown that, its container's spec may."""
    if change.name in findings.shadows:
        return f"{change.name}: {findings.shadows[change.name]}"
    if program.profile is None or findings.is_read:
        return None
    for spec in (place.container for place in findings.places):
        given = program.profile.arguments([*spec.get("command", ()), *spec.get("args", ())])
        if program.profile.identity(change.name) in given:
            return f"{change.name}: an argument of container {spec['name']} sets it too, and wins. Remove that"
    return None


def is_dynamic(change: Difference, program: Program, findings: Findings) -> bool:
    if findings.is_read and not change.is_parameter:  # the parameters that it moves are changes of their own
        return True
    if findings.facts is not None:
        return change.name in findings.facts and findings.facts[change.name].dynamic
    listed = program.catalog.get(change.name)
    return listed.dynamic if listed else program.is_dynamic(change.name)


def obstacle(change: Difference, program: Program | None, findings: Findings) -> str | None:
    """Why a reload cannot even be handed this change."""
    file = findings.places[0].file
    if program is None or not (change.name or findings.is_read):
        return f"{file} changes as a whole"
    if not program.has_trigger and not program.profile:
        return f"{program.title} has no way to reload"
    if program.format_name == "dotenv" or findings.places[0].is_env:
        return "a program reads its environment only at start"
    for place in (place for place in findings.places if not place.is_refreshed):
        how = "is mounted by subPath, so it never changes in a running pod" if place.path else "is copied at start"
        return f"{file} {how}"
    if not findings.can_confirm_file:
        return "the container has no sha256sum to confirm the file with"
    is_copied = Profile.is_copied(findings.places[0].path) if findings.is_read is None else findings.is_copied
    if program.rereads_file and is_copied:
        return f"the server reads a copy of {file} that is made at start"
    if findings.is_read is False:
        return f"not every server is seen to read {file} alike, so only a start shows what it does"
    if change.new is None and not program.rereads_file and (change.is_parameter or not findings.is_read):
        return f"only a restart brings back the default of {change.name}"
    return program.objection_to_reload(change.name, change.new)
