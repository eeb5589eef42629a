"""The lock on a state in the default backend, which is a Lease. Only a run can see another backend's lock."""

from datetime import UTC, datetime

import msgspec

from trimtab.environments import api
from trimtab.kube import objects
from trimtab.kube.kinds import LEASE
from trimtab.kube.objects import Object, dig
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import step

_ABOUT = "app.terraform.io/lock-info"


class _About(msgspec.Struct, rename="pascal"):
    who: str = ""
    operation: str = ""
    created: datetime | None = None


async def current(context: Context, record: api.EnvironmentStatus) -> api.Lock | None:
    if not record.state_secret:
        return record.lock
    with step("cannot look for a lock"):
        return _held(await context.read(LEASE, f"lock-{record.state_secret}"))


def _held(lease: Object | None) -> api.Lock | None:
    if lease is None or not (holder := dig(lease, "spec", "holderIdentity")):
        return None
    try:
        about = msgspec.json.decode(objects.annotations(lease).get(_ABOUT, ""), type=_About)
    except msgspec.DecodeError:
        return api.Lock(holder)
    since = about.created and about.created.astimezone(UTC).replace(microsecond=0)
    return api.Lock(holder, about.who, about.operation.removeprefix("OperationType"), since)
