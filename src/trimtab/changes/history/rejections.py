"""What is asked for and is not live: when to judge it again, and how to say why. All of this is pure."""

from trimtab.changes import lifecycle
from trimtab.changes.api import Origin
from trimtab.changes.history.change import Change
from trimtab.changes.history.observation import Observation
from trimtab.changes.history.record import Rejection
from trimtab.changes.sources import template
from trimtab.health import rollout
from trimtab.runtime import marks, names

REVERTED = "Reverted"  # a tool keeps taking the overrides out


def subject(change: Change) -> str:
    author = change.who or change.by
    return {
        "Edit": f"the edit by {author}",
        "Secret": f"the edit of {change.by}",
        "Template": f"the pod template by {author}",
    }.get(change.origin, "the overrides in the spec")


def inputs(origin: Origin, observed: Observation) -> str:
    """A digest of what decides how it is judged, beside an edit's own files."""
    target = observed.target
    if origin == "Template" and rollout.is_left_to_us(target.workload):  # so a restart's stamp counts too
        return names.digest(target.template)
    if origin in ("Secret", "Template"):
        return names.digest(observed.secrets) if origin == "Secret" else template.digest(target.template)
    programs = sorted({program.version for key in target.files if (program := target.place(key).program)})
    if origin == "Edit":  # the edit may be meant for a new image
        return names.digest([programs, lifecycle.images(target.template)])
    # Only what is not in force, so that a request for something else does not make a bad override look new.
    unapplied = observed.guard.overrides(target) ^ set(observed.written.overrides)
    return names.digest([programs, sorted(map(repr, unapplied))])


def reason(rejection: Rejection) -> str:
    is_contested = rejection.reason == REVERTED or (rejection.is_insisted_on and not rejection.asking)
    return "Contested" if is_contested else rejection.reason


def message(origin: Origin, rejection: Rejection, rollback_command: str, *, is_isolated: bool = False) -> str:
    """`is_isolated` says that no pod reads the sources themselves."""
    again = f"To try it again, set the annotation {marks.RECONCILE_AT} to a new value."
    if origin == "Template" and rejection.put_backs:
        where = f"{rejection.put_back_by} has put it back, so its rollout is held. Correct it in that tool's source."
    elif origin != "Edit" or rejection.reason == REVERTED:
        where = again if rejection.reason == "Failed" and origin in ("Secret", "Template") else ""
    elif is_isolated:
        is_over = rejection.reason in ("Refused", "RolledBack", "Failed")
        where = (
            "Meanwhile every pod has the last good files, and so does a new one."
            + f" Correct the ConfigMap. {again}" * is_over
        )
    elif rejection.is_insisted_on and rejection.is_harmful:
        where = (
            f"{rejection.put_back_by} keeps putting it back, and Trimtab takes it out each time, since no pod may "
            "read it. Correct it in that tool's source."
        )
    elif rejection.is_insisted_on:
        where = (
            f"{rejection.put_back_by} has put it back {rejection.put_backs} times, so it stays in the ConfigMap, where "
            f"a pod that restarts will read it. Correct it in that tool's source, or set {marks.RECONCILE_AT}."
        )
    elif rejection.is_out:
        retry = "" if rejection.asking else f" {again}"
        where = (
            f"It is taken out of the ConfigMap, and kept in Change/{rejection.change}. "
            f"If it is no longer wanted, run `{rollback_command}`.{retry}"
        )
    else:
        where = "It is in the ConfigMap, where a pod that restarts will read it."
    is_ended = not (where or rejection.asking) or rejection.message.endswith((".", "?"))
    ended = rejection.message if is_ended else f"{rejection.message}."
    return " ".join(filter(None, (ended, where, rejection.asking)))
