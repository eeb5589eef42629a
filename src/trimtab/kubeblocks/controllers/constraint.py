"""Reconciling a ConfigConstraint: check it, and convert its CUE once for each generation."""

from trimtab import waiting
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import CONFIG_MAP
from trimtab.kube.objects import Object
from trimtab.kubeblocks import cue, scripts
from trimtab.kubeblocks.api.constraint import ConstraintStatus, Converted
from trimtab.kubeblocks.constraint import Constraint
from trimtab.profiles.errors import RejectedError
from trimtab.programs import MissingProgramsError
from trimtab.runtime import status
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import InvalidError, StepError
from trimtab.runtime.status import Outcome, State


async def reconcile(context: Context) -> Outcome:
    try:
        constraint, converted = await examined(context.obj)
        missing = await check_script(context, constraint)
    except InvalidError as error:
        unavailable = ConstraintStatus(phase="Unavailable", message=str(error))
        return Outcome(State.STALLED, "InvalidSpec", str(error), status=unavailable, unsupported=())
    except MissingProgramsError as error:
        cause = f"{error}. Put cue on the operator's PATH"
        raise StepError("cannot convert the CUE", cause, reason="MissingProgram", stalled=True, retry=True) from error
    message = f"it describes {constraint.format_name} files"
    available = ConstraintStatus(phase="Available", converted=converted)
    state, reason = (State.RECONCILING, "NotFound") if missing else (State.READY, "Ready")
    return Outcome(state, reason, missing or message, status=available, unsupported=tuple(constraint.not_acted_on()))


async def check_script(context: Context, constraint: Constraint) -> str | None:
    """Returns what is missing. Raises InvalidError for a reload script that could never run."""
    if (trigger := constraint.reload.tpl_script_trigger) is None:
        return None
    name, at = trigger.script_config_map_ref, "spec.reloadOptions.tplScriptTrigger"
    try:
        found = await context.read(CONFIG_MAP, name, namespace=trigger.namespace, is_vouched_for=True)
    except ApiError as error:
        if error.code != 403:
            raise
        # The constraint may serve another installation, and the two must not take turns at its status.
        context.report(
            "ScriptNotChecked", f"{at}: is not checked, since this operator may not read {trigger.namespace}"
        )
        return None
    if found is None:
        return f"{at}: there is no ConfigMap/{name} in the namespace {trigger.namespace}; create it"
    try:
        await waiting.in_thread(scripts.Script.of(name, found.get("data", {})).check)
    except RejectedError as error:
        raise InvalidError(at, str(error)) from None
    return None


async def examined(obj: Object) -> tuple[Constraint, Converted | None]:
    """The constraint, and its CUE as a schema. Raises InvalidError and MissingProgramsError."""
    constraint = await waiting.in_thread(_checked, obj)
    if constraint.awaits_conversion:
        schema = await waiting.in_thread(cue.convert, constraint.cue, constraint.definition)
        return constraint, Converted(obj["metadata"]["generation"], schema)
    return constraint, status.stored(obj, ConstraintStatus).converted if constraint.cue else None


def _checked(obj: Object) -> Constraint:
    constraint = Constraint(obj)
    if constraint.schema and not constraint.cue:
        _check_schema(constraint.schema)
    return constraint


def _check_schema(schema: Object) -> None:
    from jsonschema import Draft4Validator, Draft7Validator  # it takes 3 MB, and no built-in constraint has a schema

    errors = [
        next(checker(checker.META_SCHEMA, format_checker=checker.FORMAT_CHECKER).iter_errors(schema), None)
        for checker in (Draft4Validator, Draft7Validator)  # the two ways of writing an exclusive bound
    ]
    if all(errors) and (error := errors[-1]):
        raise InvalidError(f"spec.configurationSchema.schema{error.json_path[1:]}", error.message[:300])
