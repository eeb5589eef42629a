"""What is wrong with manifests, as far as that can be told with no cluster."""

import asyncio
import re
from collections.abc import Iterator

from trimtab.kube import objects
from trimtab.runtime.failures import InvalidError, StepError
from trimtab.views import preview
from trimtab.views.inputs import reading
from trimtab.views.inputs.problems import ERROR, NOTE, WARNING, Input, Problem
from trimtab.views.preview.dry_run import Operation
from trimtab.workloads.apps import members
from trimtab.workloads.kinds import COMPONENT

_OF_A_MEMBER = re.compile(
    r"(?P<entry>spec\.components\[(?P<index>\d+)])(?P<trait>\.traits\[\d+])?: (?!Component/)\w+/\S+ (?P<rest>spec\..*)"
)


def examine(filenames: list[str]) -> list[Input]:
    """Every object in the files, with its problems."""
    inputs = reading.read(filenames)
    check(inputs)
    return inputs


def problems_of(inputs: list[Input]) -> list[Problem]:
    return [problem for given in inputs for problem in sorted(given.problems, key=lambda p: p.line or 0)]


def check(inputs: list[Input], namespace: str = "default", dev_image: str | None = None) -> dict[Input, Operation]:
    """Preview the objects together, as their controllers would see them, and add to each the problems that show."""
    roots = asyncio.run(preview.run(inputs, None, namespace, dev_image)).given
    components = {objects.name(root.obj): given for given, root in roots.items() if objects.is_of(root.obj, COMPONENT)}
    for given, root in roots.items():
        for operation in root.walk():
            for severity, text in _problems(operation):
                source, traced = _traced(given, operation, text, components)
                source.add(severity, traced)
    return roots


def _problems(operation: Operation) -> Iterator[tuple[str, str]]:
    if isinstance(error := operation.error, InvalidError):
        yield from ((ERROR, str(each)) for each in (error, *error.further))
    elif isinstance(error, StepError):
        yield ERROR if operation.is_refused else NOTE, error.cause
    yield from ((WARNING, f"{path}: {problem}") for path, problem in operation.preview.findings)
    yield from ((NOTE, note) for note in (*operation.preview.unsupported, *operation.preview.remarks))


def _traced(root: Input, operation: Operation, text: str, components: dict[str, Input]) -> tuple[Input, str]:
    """Move what is said of an application's member to where that was written."""
    if operation.source is None:
        labels = objects.labels(operation.obj)
        source = components.get(labels.get(members.COMPONENT, "")) if labels.get(members.ROLE) == "WORKLOAD" else None
        is_there = source and text.startswith("spec")
        return (
            (source, f"spec.workload.{text}")
            if source and is_there
            else (root, f"{objects.title(operation.obj)}: {text}")
        )
    if (found := _OF_A_MEMBER.fullmatch(text)) is None:
        return root, text
    if found["trait"]:
        return root, f"{found['entry']}{found['trait']}.trait.{found['rest']}"
    source = components.get(root.obj["spec"]["components"][int(found["index"])].get("componentName"))
    return (source, f"spec.workload.{found['rest']}") if source else (root, text)
