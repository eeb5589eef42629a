"""Asking the running pods about a change to one file, before anything is written. It changes nothing."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from trimtab.changes.checks.instance import Instance
from trimtab.changes.contents import Content
from trimtab.changes.files.differences import Difference
from trimtab.changes.targets.mounts import Place
from trimtab.kube.pods import ExecError
from trimtab.profiles.base import Fact
from trimtab.profiles.errors import RejectedError, UnavailableError


@dataclass(slots=True)
class Findings:
    """About one file. With no pod to ask, it has only its places."""

    places: Sequence[Place] = ()  # in the containers that read it
    unavailable: str = ""  # why a check could not run
    rejection: str = ""
    live: dict[str, str] = field(default_factory=dict)
    can_confirm_file: bool = True
    is_served: bool = False  # by a program that a Profile describes, which reloads it whole or not at all
    # The rest is from a database.
    facts: dict[str, Fact] | None = None  # None unless it answered
    similar: Sequence[str] = ()
    options: Collection[str] = ()  # names that it would start with, though it cannot be asked about them
    shadows: dict[str, str] = field(default_factory=dict)
    is_read: bool | None = None  # by every server, itself or as a copy
    is_copied: bool = False
    is_uneven: bool = False  # it means one thing to one server, and another to the next


async def inspect(findings: Findings, first: Instance, changes: Sequence[Difference], content: Content) -> None:
    """By the program's own commands, in one pod. `content` is the new file."""
    program = first.place.program
    try:
        if first.place.path and (program or findings.is_read):
            findings.can_confirm_file = await first.file_hash() is not None
        if program and program.check_command and isinstance(content, str):
            await first.container.must_run("the check command", program.check_command, content)
        if program and program.read_back_command:
            findings.live |= await read_back(first, [change.name for change in changes if change.name])
    except RejectedError as error:
        findings.rejection = str(error)
    except (UnavailableError, ExecError) as error:
        findings.unavailable = str(error)


async def read_back(instance: Instance, names: Sequence[str]) -> dict[str, str]:
    found = {}
    for name in (name for name in names if not name.startswith("[")):
        with contextlib.suppress(UnavailableError):  # it may know only parameters that are set
            found[name] = await instance.live(name)
    return found
