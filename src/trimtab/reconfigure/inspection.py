"""Asking the running pods about a change, before anything is written. It changes nothing."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from trimtab.formats import EditError
from trimtab.kube import objects
from trimtab.kube.pods import ExecError
from trimtab.reconfigure.changes import Change
from trimtab.reconfigure.engines.base import Fact, RejectedError, Survey, UnavailableError
from trimtab.reconfigure.instance import Instance

_AT_ONCE = 8


@dataclass(slots=True)
class Findings:
    """About one file. With no pod to ask, it is empty."""

    facts: dict[str, Fact] | None = None  # None unless an engine answered
    unavailable: str = ""  # why the program cannot be asked
    rejection: str = ""
    shadows: dict[str, str] = field(default_factory=dict)
    live: dict[str, str] = field(default_factory=dict)
    reads_file: bool | None = None
    can_confirm_file: bool = True
    primaries: tuple[str, ...] = ()


async def inspect(instances: Sequence[Instance], changes: Sequence[Change], text: str) -> Findings:
    """`instances` are the ready pods, and `text` is the new file."""
    findings = Findings()
    if not instances or (constraint := instances[0].place.constraint) is None:
        return findings
    first, parameters = instances[0], [change for change in changes if change.name and change.name[0] != "["]
    try:
        if first.place.path:
            findings.can_confirm_file = await first.file_hash() is not None
        if constraint.spec.check_command:
            await first.must_run("the check command", constraint.spec.check_command, text)
        if engine := first.engine:
            await _survey(instances, [change.name for change in parameters], findings)
            lines = ""
            known = (findings.facts or {}).keys() | {name for name, p in constraint.catalog.items() if p.file_only}
            for change in (change for change in parameters if change.new is not None and change.name in known):
                with contextlib.suppress(EditError):  # such as an include
                    lines = constraint.format.set(lines, change.name, change.new or "")
            await engine.check(lines)
        if constraint.spec.read_back_command:
            for change in parameters:
                with contextlib.suppress(UnavailableError):  # it may know only parameters that are set
                    findings.live[change.name] = await first.live(change.name)
    except RejectedError as error:
        findings.rejection = str(error)
    except (UnavailableError, ExecError) as error:
        findings.unavailable = str(error)
    return findings


async def _survey(instances: Sequence[Instance], names: list[str], findings: Findings) -> None:
    """Every pod is asked, since each has its own postgresql.auto.conf and the like."""
    slots = asyncio.Semaphore(_AT_ONCE)

    async def ask(instance: Instance) -> Survey:
        assert instance.engine
        async with slots:
            return await instance.engine.survey(names, instance.place.path)

    answers = await asyncio.gather(*map(ask, instances), return_exceptions=True)
    surveys = {}
    for instance, answer in zip(instances, answers, strict=True):
        if isinstance(answer, Survey):
            surveys[objects.name(instance.pod)] = answer
        elif not isinstance(answer, UnavailableError | ExecError) or not any(isinstance(a, Survey) for a in answers):
            raise answer

    first = next(iter(surveys.values()))
    findings.facts, findings.reads_file = first.facts, first.reads_file
    findings.live = {name: fact.value for name, fact in first.facts.items() if fact.value is not None}
    for pod, survey in surveys.items():
        findings.shadows |= {n: f"in pod {pod}, {f.shadowed_by}" for n, f in survey.facts.items() if f.shadowed_by}
    if any(survey.is_standby for survey in surveys.values()):
        findings.primaries = tuple(pod for pod, survey in surveys.items() if not survey.is_standby)
