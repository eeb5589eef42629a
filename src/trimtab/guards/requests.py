"""Changes that users ask for."""

import functools

from trimtab.changes.api import CHANGE, ENDS, ChangeSpec
from trimtab.changes.history import timeline
from trimtab.changes.requests import Policy, Request
from trimtab.guards import guard
from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.runtime.controller.context import Context
from trimtab.runtime.crd import models
from trimtab.runtime.failures import InvalidError


def of(change: Object) -> Request:
    """Raises InvalidError."""
    spec = models.decode(change.get("spec", {}), ChangeSpec, "spec")
    asked = spec.request
    if asked is None or [bool(asked.set), asked.revision is not None, asked.restart].count(True) != 1:
        raise InvalidError("spec.request", "needs one of set, revision and restart")
    if not all(setting.name.strip() for setting in asked.set):
        raise InvalidError("spec.request.set", "has an empty name; name the parameter")
    return Request(
        change,
        edits=functools.partial(guard.edits, asked.set),
        names=frozenset(setting.name for setting in asked.set),
        revision=asked.revision,
        is_restart=asked.restart,
        policies={"": Policy(asked.strategy, asked.strategy)} if asked.strategy else {},
        force=asked.force,
        cancelled="the request was cancelled" if spec.cancel else "",
    )


def has_ended(change: Object) -> bool:
    return timeline.ended(change) is not None or dig(change, "status", "phase") in ENDS


def own(context: Context) -> list[Object]:
    """The Guard's Changes that have a request, oldest first."""
    found = [child for child in context.children.all() if objects.is_of(child, CHANGE) and "request" in child["spec"]]
    return sorted((change for change in found if not objects.is_terminating(change)), key=objects.age)
