"""Reconciling a ConfigConstraint: check it, and convert its CUE once for each generation."""

import asyncio

from trimtab.kube.objects import Object
from trimtab.kubeblocks import cue
from trimtab.kubeblocks.api.constraint import ConstraintStatus, Converted
from trimtab.kubeblocks.constraint import Constraint
from trimtab.programs import MissingProgramsError
from trimtab.runtime import status
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import InvalidError, StepError
from trimtab.runtime.status import Outcome, State


async def reconcile(context: Context) -> Outcome:
    try:
        constraint, converted = await examined(context.obj)
    except InvalidError as error:
        unavailable = ConstraintStatus(phase="Unavailable", message=str(error))
        return Outcome(State.STALLED, "InvalidSpec", str(error), status=unavailable, unsupported=())
    except MissingProgramsError as error:
        cause = f"{error}. Put cue on the operator's PATH"
        raise StepError("cannot convert the CUE", cause, reason="MissingProgram", stalled=True, retry=True) from error
    message = f"it describes {constraint.format_name} files"
    available = ConstraintStatus(phase="Available", converted=converted)
    return Outcome(State.READY, "Ready", message, status=available, unsupported=tuple(constraint.not_acted_on()))


async def examined(obj: Object) -> tuple[Constraint, Converted | None]:
    """The constraint, and its CUE as a schema. Raises InvalidError and MissingProgramsError."""
    constraint = await asyncio.to_thread(_checked, obj)
    if constraint.awaits_conversion:
        schema = await asyncio.to_thread(cue.convert, constraint.cue, constraint.definition)
        return constraint, Converted(obj["metadata"]["generation"], schema)
    return constraint, status.stored(obj, ConstraintStatus).converted if constraint.cue else None


def _checked(obj: Object) -> Constraint:
    from jsonschema import Draft4Validator, Draft7Validator  # slow to import

    constraint = Constraint(obj)
    checkers = (Draft4Validator, Draft7Validator)  # the two ways of writing an exclusive bound
    errors = [
        next(checker(checker.META_SCHEMA, format_checker=checker.FORMAT_CHECKER).iter_errors(constraint.schema), None)
        for checker in (() if constraint.cue else checkers)
    ]
    if errors and all(errors) and (error := errors[-1]):
        raise InvalidError(f"spec.configurationSchema.schema{error.json_path[1:]}", error.message[:300])
    return constraint
