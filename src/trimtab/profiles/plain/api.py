"""The kind Profile."""

import functools
import re
from collections.abc import Iterator
from importlib import resources
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object
from trimtab.runtime import durations, failures
from trimtab.runtime.crd import models
from trimtab.runtime.crd.models import Model
from trimtab.runtime.failures import InvalidError

PROFILE = Kind("trimtab.dev/v1alpha1", "Profile", "profiles", namespaced=False)


class Reload(Model):
    """One of `signal`, `script` and `byItself`."""

    signal: Literal["HUP", "USR1", "USR2"] | None = None
    """It is sent to the program's process."""
    script: str = ""
    """It fails the change unless it exits with 0."""
    by_itself: bool = False
    """The program watches its files. It has no check, so a pod is started with them first."""
    requires: str = ""
    """A script. Unless it exits with 0, the pods are restarted instead, and its output says why."""
    requires_line: str = ""
    """A pattern that a line of its files must match, or the pods are restarted instead."""


class Confirm(Model):
    """A reload has taken once all that is given here holds. A program that reloads by itself needs none of it."""

    new_workers: bool = False
    """The process has a child that it did not have."""
    script: str = ""
    """It prints a line that it did not print before the reload."""
    log: str = ""
    """A pattern that a new line of the container's log matches."""
    exit_code: bool = False
    """The reload's own script returns only once the files are live."""
    failure: str = ""
    """A pattern for a new line of the log that fails the change at once."""
    timeout: str = "15s"
    """How long to wait; 15s by default. A program that reloads by itself and has logged no failure then passes."""


class RestartRule(Model):
    """An edit needs a restart if all that is given here matches."""

    path: str = ""
    """A pattern for the file's path in the container."""
    line: str = ""
    """A pattern for a line that is added or removed."""


class ProfileSpec(Model):
    """Scripts run in sh in the program's container, with its arguments as theirs and its process as $PID. Patterns
    are Python's regular expressions."""

    reload: Reload
    """How a running program takes new files."""
    title: str = ""
    """The program's name in messages."""
    processes: tuple[str, ...] = ()
    """The names of its process, by which it is recognised."""
    images: tuple[str, ...] = ()
    """Image names with no registry or tag, by which a program that reloads by itself is recognised."""
    folders: tuple[Annotated[str, Meta(pattern="^(/[^/]+){2,}$")], ...] = ()
    """Where it reads files that its arguments do not name."""
    check: str = ""
    """A script that exits with 0 for good files. Their folders are copied below $ROOT with the new files in place, and
    its arguments and the paths in the files lead there."""
    confirm: Confirm = msgspec.field(default_factory=Confirm)
    """What shows that a reload has taken. A delivered signal does not."""
    restart_for: tuple[RestartRule, ...] = ()
    """The edits that no reload makes live."""


def checked(obj: Object) -> ProfileSpec:
    """Raises InvalidError."""
    spec = models.decode(obj.get("spec", {}), ProfileSpec, "spec")
    failures.raise_all(_problems(spec))
    return spec


@functools.cache
def built_in() -> list[Object]:
    from trimtab.kube import manifests  # imported late: it brings two YAML libraries, and only Guards need them

    files = sorted((each for each in resources.files(__package__).iterdir() if each.name.endswith(".yaml")), key=str)
    return [obj for file in files for obj in manifests.values(file.read_text(), file.name)]


def _problems(spec: ProfileSpec) -> Iterator[InvalidError]:
    reload, confirm = spec.reload, spec.confirm
    if sum(map(bool, (reload.signal, reload.script, reload.by_itself))) != 1:
        yield InvalidError("spec.reload", "give exactly one of signal, script and byItself")
    is_confirmed = confirm.new_workers or confirm.script or confirm.log or (confirm.exit_code and reload.script)
    if not (is_confirmed or reload.by_itself):
        yield InvalidError("spec.confirm", "a delivered signal shows nothing; give newWorkers, script or log")
    if not (spec.processes or reload.by_itself):
        yield InvalidError("spec.processes", "is empty; name the process, as /proc/PID/comm has it")
    if durations.seconds(confirm.timeout) is None:
        yield InvalidError("spec.confirm.timeout", f"{confirm.timeout!r} is no duration; write one such as 30s")
    patterns = {
        "reload.requiresLine": reload.requires_line,
        "confirm.log": confirm.log,
        "confirm.failure": confirm.failure,
    }
    for index, rule in enumerate(spec.restart_for):
        patterns |= {f"restartFor[{index}].path": rule.path, f"restartFor[{index}].line": rule.line}
    for field, pattern in patterns.items():
        try:
            re.compile(pattern)
        except re.error as error:
            yield InvalidError(f"spec.{field}", f"is no regular expression: {error}; correct it")
