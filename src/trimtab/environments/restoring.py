"""An Environment that comes back from a backup, with a new UID and no status.

Its Secrets may come back later than it does, so what must not be forgotten is in an annotation of its own. The backup
may be older than the last apply, so its first plan with any change waits for a person.
"""

import msgspec
from msgspec.structs import replace

from trimtab.environments import api, tracking
from trimtab.environments.api import EnvironmentStatus
from trimtab.environments.scheduling.decisions import Blocker
from trimtab.kube import objects
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object
from trimtab.runtime.controller.context import Context
from trimtab.runtime.crd.models import Model
from trimtab.runtime.failures import step
from trimtab.runtime.status import State

AWAITING_RESTORE = "AwaitingRestore"


class Checkpoint(Model):
    """Whose it is, and some fields of its status."""

    name: str = ""
    uid: str = ""
    last_run: int = 0
    state_secret: str = ""
    state_lineage: str = ""
    inherited: bool = False
    last_applied_commit: str = ""


def earlier_checkpoint(obj: Object) -> Checkpoint | None:
    """That of an earlier object of this name. A copy under another name has another state, and is simply new."""
    try:
        found = msgspec.json.decode(objects.annotations(obj).get(api.CHECKPOINT, ""), type=Checkpoint)
    except msgspec.DecodeError:
        return None
    return found if found.name == objects.name(obj) and found.uid != objects.uid(obj) else None


def recovered(context: Context, record: EnvironmentStatus) -> EnvironmentStatus | None:
    """The status to carry on from, if the object has just been restored."""
    if record.steps or record.last_run:
        return None
    checkpoint = earlier_checkpoint(context.obj)
    if checkpoint is None and not tracking.has_stale_run(context):
        return None
    checkpoint = checkpoint or Checkpoint()
    return replace(
        record,
        restored=True,
        last_run=checkpoint.last_run + 1,  # one may have been under way, and its log is worth keeping
        last_apply=checkpoint.last_run + 1,
        last_applied_commit=checkpoint.last_applied_commit,
        state_secret=checkpoint.state_secret,
        state_lineage=checkpoint.state_lineage,
        inherited=checkpoint.inherited,
    )


async def blocker(context: Context, record: EnvironmentStatus) -> Blocker | None:
    """The state must be back first: `tofu init` would make an empty one, and a restore skips what exists."""
    if record.steps or not record.state_secret or earlier_checkpoint(context.obj) is None:
        return None
    with step("cannot look for the state"):
        if await context.read(SECRET, record.state_secret, metadata_only=True):
            return None
    fix = f"Restore that too; to go on without it, remove the annotation {api.CHECKPOINT}"
    problem = f"it was restored from a backup, and waits for its state, Secret/{record.state_secret}, which is missing"
    return Blocker(State.RECONCILING, AWAITING_RESTORE, f"{problem}. {fix}")


async def save(context: Context, record: EnvironmentStatus) -> None:
    """Bring the checkpoint up to date. Until steps are planned, a restored one stays as it came."""
    if not record.steps:
        return
    obj = context.obj
    checkpoint = Checkpoint(
        objects.name(obj),
        objects.uid(obj),
        record.last_run,
        record.state_secret,
        record.state_lineage,
        record.inherited,
        record.last_applied_commit,
    )
    text = msgspec.json.encode(checkpoint).decode()
    if objects.annotations(obj).get(api.CHECKPOINT) != text:
        with step("cannot write the checkpoint"):
            await context.patch({"metadata": {"annotations": {api.CHECKPOINT: text}}})
