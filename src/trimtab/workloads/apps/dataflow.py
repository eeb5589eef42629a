"""Data that flows from one member's live fields into another's manifest."""

import copy
import graphlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trimtab.kube import objects
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object
from trimtab.runtime.crd import models
from trimtab.runtime.failures import InvalidError
from trimtab.workloads.apps import api, fieldpaths
from trimtab.workloads.apps.members import Member

_FIXED = (
    ("apiVersion",),
    ("kind",),
    ("metadata",),
    ("metadata", "name"),
    ("metadata", "namespace"),
    ("metadata", "labels"),
    ("metadata", "annotations"),
)


@dataclass(frozen=True, slots=True)
class Flow:
    """Every path in it is known to parse."""

    app: Object
    outputs: Mapping[str, tuple[Member, api.DataOutput]]

    @classmethod
    def of(cls, app: Object, members: Sequence[Member]) -> "Flow":
        """Raises InvalidError."""
        outputs: dict[str, tuple[Member, api.DataOutput]] = {}
        for member in members:
            for index, output in enumerate(member.outputs):
                at = f"{member.field}.dataOutputs[{index}]"
                if output.output_store and not output.field_path:
                    continue
                if not output.name or output.name in outputs:
                    raise InvalidError(f"{at}.name", "is empty, or another output has it too; give each its own")
                fieldpaths.parse(output.field_path, f"{at}.fieldPath")
                _check_conditions(output.conditions, at)
                outputs[output.name] = member, output
        flow = cls(app, outputs)
        for member in members:
            flow._check_inputs(member)
        return flow

    def in_order(self, groups: Sequence[Sequence[Member]]) -> list[Sequence[Member]]:
        """The groups, each after those that it takes data from. Raises InvalidError for a cycle."""
        group_of = {member: index for index, group in enumerate(groups) for member in group}
        edges = {
            index: {group_of[self.outputs[name][0]]: (at, name) for m in group for at, name, _ in _inputs(m)}
            for index, group in enumerate(groups)
        }
        try:
            return [groups[index] for index in graphlib.TopologicalSorter(edges).static_order()]
        except graphlib.CycleError as error:
            cycle = error.args[1]
            loop = " -> ".join(groups[index][0].title for index in cycle)
            raise InvalidError(
                edges[cycle[1]][cycle[0]][0], f"data flows in a cycle, {loop}; remove one input"
            ) from None

    def filled(self, member: Member, live: Mapping[Member, Object]) -> tuple[Object, list[api.Unsatisfied]]:
        """The manifest with its inputs, and an entry of status.dependency.unsatisfied for each that is not ready."""
        manifest, unsatisfied = copy.deepcopy(member.manifest) if member.inputs else member.manifest, []
        for at, name, wanted in _inputs(member):
            source, output = self.outputs[name]
            value = fieldpaths.get(live.get(source), _path(output.field_path))
            if why := self._why_not_ready(output, value, live.get(source)):
                origin = source.reference | {"fieldPath": output.field_path}
                to = member.reference | {"fieldPaths": list(wanted.to_field_paths)}
                unsatisfied.append(models.decode({"reason": why, "from": origin, "to": to}, api.Unsatisfied, ""))
            elif not self._broken(wanted.conditions, value, live.get(member, {})):
                for number, text in enumerate(wanted.to_field_paths):
                    there = fieldpaths.get(manifest, _path(text))
                    new = there + (value if isinstance(value, list) else [value]) if isinstance(there, list) else value
                    fieldpaths.put(manifest, _path(text), new, f"{at}.toFieldPaths[{number}]")
        return manifest, unsatisfied

    def _check_inputs(self, member: Member) -> None:
        trial = copy.deepcopy(member.manifest) if member.inputs else {}
        for index, wanted in enumerate(member.inputs):
            if wanted.value_from is None and not wanted.input_store:
                raise InvalidError(f"{member.field}.dataInputs[{index}].valueFrom", "is required; name an output")
        for at, name, wanted in _inputs(member):
            if name not in self.outputs:
                problem = f"there is no output {name}; there is {', '.join(self.outputs) or 'none'}"
                raise InvalidError(f"{at}.valueFrom.dataOutputName", problem)
            _check_conditions(wanted.conditions, at)
            for number, text in enumerate(wanted.to_field_paths):
                path = fieldpaths.parse(text, place := f"{at}.toFieldPaths[{number}]")
                if path in _FIXED or (path[0] == "metadata" and path[1] not in ("labels", "annotations")):
                    raise InvalidError(place, f"{text} cannot come from data; use a parameter")
                fieldpaths.put(trial, path, fieldpaths.get(trial, path), place)
                member.set_paths[path] = place

    def _why_not_ready(self, output: api.DataOutput, value: Any, source: Object | None) -> str:
        if source is None:
            return "it does not exist yet"
        if value is None:
            return f"{output.field_path} is not there yet"
        if not output.conditions and value == "":
            return f"{output.field_path} is empty"
        return self._broken(output.conditions, value, source, output.field_path)

    def _broken(self, conditions: Sequence[api.Condition], value: Any, obj: Object, default_path: str = "") -> str:
        for condition in conditions:
            found = models.as_text(fieldpaths.get(obj, _path(condition.field_path)) if condition.field_path else value)
            other = fieldpaths.get(self.app, _path(condition.value_from.field_path)) if condition.value_from else None
            wanted = models.as_text(other if condition.value_from and condition.value == "" else condition.value)
            if not {"eq": found == wanted, "notEq": found != wanted, "notEmpty": found != ""}[condition.op]:
                said = "not as wanted" if obj and objects.is_of(obj, SECRET) else repr(found[:80])
                need = {"eq": f"be {wanted!r}", "notEq": "change", "notEmpty": "get a value"}[condition.op]
                return f"{condition.field_path or default_path} is {said}, and has to {need}"
        return ""


def not_acted_on(members: Sequence[Member]) -> Iterator[str]:
    for member in members:
        stores = [f"dataInputs[{n}].inputStore" for n, each in enumerate(member.inputs) if each.input_store]
        stores += [f"dataOutputs[{n}].outputStore" for n, each in enumerate(member.outputs) if each.output_store]
        yield from (f"{member.field}.{store}: no data passes through a store; use valueFrom" for store in stores)


def _inputs(member: Member) -> Iterator[tuple[str, str, api.DataInput]]:
    """Each with its place, and the name of its output."""
    for index, wanted in enumerate(member.inputs):
        if wanted.value_from:
            yield f"{member.field}.dataInputs[{index}]", wanted.value_from.data_output_name, wanted


def _check_conditions(conditions: Sequence[api.Condition], at: str) -> None:
    for index, condition in enumerate(conditions):
        if condition.field_path:
            fieldpaths.parse(condition.field_path, f"{at}.conditions[{index}].fieldPath")
        if condition.value_from:
            fieldpaths.parse(condition.value_from.field_path, f"{at}.conditions[{index}].valueFrom.fieldPath")


def _path(text: str) -> fieldpaths.Path:
    return fieldpaths.parse(text, "")
