"""The Profiles that a Guard can use, and reporting on one."""

import contextlib
from collections.abc import Collection

from trimtab.changes.reader import Reader
from trimtab.kube import objects
from trimtab.kube.errors import ApiError
from trimtab.kube.objects import Object
from trimtab.profiles import PROFILES
from trimtab.profiles.plain import api
from trimtab.profiles.plain.server import Plain
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import InvalidError
from trimtab.runtime.preview import Preview, PreviewContext
from trimtab.runtime.status import Outcome, State


async def known(reader: Reader) -> dict[str, Plain]:
    """An administrator's own come first, and so win over a built-in one for the same program."""
    try:
        installed = await reader.select(api.PROFILE, {})
    except ApiError as error:
        if error.code not in (403, 404):
            raise
        installed = api.built_in()  # the user of a command may have no right beyond a namespace
    built_in, found = set(map(objects.name, api.built_in())), {}
    for obj in sorted(installed, key=lambda obj: (objects.name(obj) in built_in, objects.name(obj))):
        with contextlib.suppress(InvalidError):  # its own status says so
            found[objects.name(obj)] = _checked(obj)
    return found


def check_name(name: str, among: Collection[str]) -> None:
    """Raises InvalidError."""
    if name not in ("", *PROFILES, *among):
        choices = ", ".join(sorted((*PROFILES, *among)))
        raise InvalidError("spec.profile", f"there is no profile {name}, or it is invalid; use one of {choices}")


async def reconcile(context: Context) -> Outcome:
    try:
        return Outcome(State.READY, "Ready", f"it describes {_checked(context.obj).title}")
    except InvalidError as error:
        return Outcome(State.STALLED, "InvalidSpec", f"{error}. Until then no Guard uses it")


async def preview(context: PreviewContext) -> Preview:
    _checked(context.obj)
    return Preview()


def _checked(obj: Object) -> Plain:
    if objects.name(obj) in PROFILES:
        raise InvalidError("metadata.name", "is that of a built-in database; choose another")
    return Plain(objects.name(obj), api.checked(obj))
