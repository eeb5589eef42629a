"""Finding what waits for a person's consent, and giving it."""

import re
from dataclasses import dataclass

from trimtab.changes.api import CHANGE
from trimtab.changes.planning import approval
from trimtab.environments.api import ENVIRONMENT
from trimtab.errors import TrimtabError
from trimtab.health import members, rollout
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks import requests
from trimtab.kubeblocks.api import CONFIGURATION, REQUEST_KINDS
from trimtab.runtime import marks, status
from trimtab.views import guarded, lookup

KINDS = (*rollout.KINDS, *guarded.KINDS, CHANGE, *REQUEST_KINDS, ENVIRONMENT)

# The operator ends its question with the command that answers it. A user's text can only come before that.
_QUESTION = re.compile(rf"(.*) To agree: .*{re.escape(marks.APPROVE)}=([0-9a-z,]+)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Question:
    kind: Kind
    obj: Object
    stakes: str
    token: str  # it agrees to these stakes, and to no others


async def of(client: Client, kind: Kind, obj: Object) -> Question:
    """The one thing that waits, be it the object or a change of its workload."""
    guard = await guarded.guard_of(client, obj) if members.has_rollout(obj) else obj if guarded.is_guard(obj) else None
    candidates = await _below(client, guard) if guard else [(kind, obj)]
    found = [question for pair in candidates if (question := _question(*pair))]
    # A guard repeats the question of an edit's Change, which also says what differs.
    found = [q for q in found if q.obj is not guard or sum(other.token == q.token for other in found) == 1]
    title = objects.title(obj)
    if not found:
        raise TrimtabError(f"nothing waits for approval in {title}. See `trimtab why {title.lower()}`")
    if len(found) > 1:
        listed = "".join(f"\n  {objects.title(each.obj).lower()}: {each.stakes}" for each in found)
        raise TrimtabError(f"{len(found)} changes of {title} wait for approval. Name the one to approve:{listed}")
    return found[0]


async def give(client: Client, question: Question) -> Object:
    try:
        notes = {"metadata": {"annotations": {marks.APPROVE: question.token}}}
        return await client.patch_if_unchanged(question.kind, question.obj, notes)
    except ApiError as error:
        if error.code != 409:
            raise
        raise TrimtabError(f"{objects.title(question.obj)} has just changed, and is not approved. Try again") from None


async def _below(client: Client, guard: Object) -> list[tuple[Kind, Object]]:
    found = [(guarded.kind_of(guard), guard), *((CHANGE, each) for each in await guarded.changes_of(client, guard))]
    if objects.is_of(guard, CONFIGURATION):
        cluster, component = (dig(guard, "spec", field) for field in ("clusterRef", "componentName"))
        for kind in REQUEST_KINDS:
            active = requests.active(await lookup.visible(client, kind, objects.namespace(guard)))
            found += [(kind, each.obj) for each in active if each.concerns(cluster, component)]
    return found


def _question(kind: Kind, obj: Object) -> Question | None:
    ready = objects.condition(obj, "Ready")
    is_waiting = ready.get("reason") == approval.AWAITING and status.is_current(obj)
    asked = _QUESTION.match(ready.get("message", "")) if is_waiting else None
    return Question(kind, obj, asked[1].removeprefix("it waits for approval. "), asked[2]) if asked else None
