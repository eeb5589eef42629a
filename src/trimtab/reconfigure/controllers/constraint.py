"""Reconciling a ConfigConstraint: check it, and convert its CUE once for each generation."""

import asyncio

from trimtab.programs import MissingProgramsError
from trimtab.reconfigure import cue
from trimtab.reconfigure.constraint import Constraint
from trimtab.runtime.context import Context
from trimtab.runtime.failures import InvalidError, StepError
from trimtab.runtime.status import Outcome, State


async def reconcile(context: Context) -> Outcome:
    fields: dict[str, object] = {"phase": "Available", "message": None}
    try:
        constraint = await asyncio.to_thread(_checked, context.obj)
        if constraint.awaits_conversion:
            schema = await asyncio.to_thread(cue.convert, constraint.cue, constraint.definition)
            fields["converted"] = {"generation": context.obj["metadata"]["generation"], "schema": schema}
        elif not constraint.cue:
            fields["converted"] = None
    except InvalidError as error:
        fields = {"phase": "Unavailable", "message": str(error), "converted": None}
        return Outcome(State.STALLED, "InvalidSpec", str(error), fields=fields, unsupported=())
    except MissingProgramsError as error:
        cause = f"{error}. Put cue on the operator's PATH"
        raise StepError("cannot convert the CUE", cause, reason="MissingProgram", stalled=True, retry=True) from error
    message = f"it describes {constraint.format_name} files"
    return Outcome(State.READY, "Ready", message, fields=fields, unsupported=tuple(constraint.not_acted_on()))


def _checked(obj: dict[str, object]) -> Constraint:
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
