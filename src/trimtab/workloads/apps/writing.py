"""Applying a member whose schema only the API server knows."""

import contextlib
import re

import msgspec

from trimtab.kube import objects
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object
from trimtab.runtime import marks, names
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import StepError
from trimtab.workloads.apps import finishing
from trimtab.workloads.apps.members import Member

# A digest of the manifest, and its unknown fields. It saves later passes from asking again.
_UNKNOWN = marks.PREFIX + "unknown-fields"


async def apply(context: Context, member: Member, manifest: Object, live: Object | None) -> tuple[Object, list[str]]:
    """The live object, and the fields that were left out because its kind has none such."""
    assert member.kind
    unknown = _remembered(manifest, live)
    try:
        return await _apply_without(context, member, manifest, unknown), unknown
    except StepError as error:
        cause = error.__cause__
        if (
            isinstance(cause, ApiError)
            and cause.fields
            and re.search("immutable|updates to .* are forbidden", str(cause))
        ):
            problem = f"{cause.fields[0]} cannot change; delete {member.title} to have it made anew, or rename it"
            raise StepError(error.step, problem, reason=error.reason, stalled=True, retry=False) from error
        if "not declared in schema" not in str(error) or unknown:
            raise
        unknown = await _asked(context, member.kind, manifest)
        if not unknown:
            raise
    return await _apply_without(context, member, manifest, unknown), unknown


async def _apply_without(context: Context, member: Member, manifest: Object, unknown: list[str]) -> Object:
    if unknown:
        note = msgspec.json.encode({names.digest(manifest): unknown}).decode()
        manifest = finishing.without_unknown_fields(member, manifest, unknown)
        manifest["metadata"]["annotations"][_UNKNOWN] = note
    (applied,) = await context.children.apply([manifest])
    return applied


def _remembered(manifest: Object, live: Object | None) -> list[str]:
    if live and (note := objects.annotations(live).get(_UNKNOWN)):
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.json.decode(note, type=dict[str, list[str]]).get(names.digest(manifest), [])
    return []


async def _asked(context: Context, kind: Kind, manifest: Object) -> list[str]:
    """An apply names one unknown field in a form of its own. A strict dry run of a create names them all as paths."""
    params = {"dryRun": "All", "fieldValidation": "Strict"}
    try:
        await context.client.request("POST", kind.path(objects.namespace(context.obj)), params=params, body=manifest)
    except ApiError as error:
        return re.findall(r'unknown field "([^"]+)"', str(error))
    return []
