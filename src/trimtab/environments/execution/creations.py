"""What an apply has created so far.

OpenTofu saves the state at most every 20 seconds, so after a kill its stream of events is the only record.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from trimtab.environments import api
from trimtab.environments.execution import plans
from trimtab.kube.objects import Object, dig
from trimtab.runtime import names

_MAX_LISTED = 300
_MAX_ID_BYTES = 400
_NAMED = 5


class Creations:
    def __init__(self, plan: Object, redact: Callable[[str], str]) -> None:
        changes = (entry for entry in plan.get("resource_changes") or () if "deposed" not in entry)
        self._earlier = {entry["address"]: before for entry in changes if (before := entry["change"].get("before"))}
        self._redact = redact
        self._seen: dict[str, api.Creation] = {}
        self._open: set[str] = set()
        self._deleted: set[str] = set()

    @property
    def is_any_open(self) -> bool:
        """Whether one was begun, and OpenTofu has not said how it ended."""
        return bool(self._open)

    def hear(self, event: Object) -> bool:
        """True if it is news."""
        address, action = dig(event, "hook", "resource", "addr"), dig(event, "hook", "action")
        type_ = event.get("type")
        if (action, type_) == ("delete", "apply_complete"):
            self._deleted.add(address)
            if address in self._seen:
                self._seen[address] = replace(self._seen[address], leaves=None)
            return address in self._seen
        if action not in ("create", "replace") or type_ == "apply_progress":
            return False
        (self._open.add if type_ == "apply_start" else self._open.discard)(address)
        earlier, is_made = self._earlier.get(address), type_ == "apply_complete"
        self._seen.pop(address, None)  # the latest comes last
        self._seen[address] = api.Creation(
            address=plans.shown_address(address, self._redact),
            progress="Made" if is_made else "Begun",
            id=self._whole(dig(event, "hook", "id_value")) if dig(event, "hook", "id_key") == "id" else "",
            replaces=earlier is not None,
            leaves=self._whole(earlier.get("id")) if earlier and address not in self._deleted else None,
        )
        return True

    def known(self, *, may_lack_some: bool) -> api.KilledApply:
        return _bounded(list(self._seen.values()), may_lack_some)

    def _whole(self, id_: object) -> str:
        """Half an id would import the wrong thing, or nothing."""
        return id_ if isinstance(id_, str) and names.clipped(self._redact(id_), _MAX_ID_BYTES) == id_ else ""


def merged(earlier: api.KilledApply | None, later: api.KilledApply) -> api.KilledApply:
    if earlier is None:
        return later
    by_address = {each.address: each for each in (*earlier.resources, *later.resources)}
    return _bounded(list(by_address.values()), earlier.may_lack_some or later.may_lack_some)


def unrecorded(killed: api.KilledApply, plan: Object, redact: Callable[[str], str]) -> list[api.Creation]:
    """Those that the plan finds neither in the state nor among its imports."""
    changes: dict[str, list[Object]] = defaultdict(list)  # several, if their addresses differ only by a secret
    for entry in plan.get("resource_changes") or ():
        for address in filter(None, () if "deposed" in entry else (entry["address"], entry.get("previous_address"))):
            changes[plans.shown_address(address, redact)].append(entry["change"])

    def has(change: Object, each: api.Creation) -> bool:
        before = change.get("before")
        is_the_old_one = each.replaces and "create" in change["actions"] and dig(before, "id") != each.id
        return before is not None and not is_the_old_one

    def is_recorded(each: api.Creation) -> bool:
        return each.address in changes and all(has(change, each) for change in changes[each.address])

    # A refresh takes an object that is gone out of the plan, and not yet out of the state.
    in_state = {plans.shown_address(entry["address"], redact) for entry in plan.get("resource_drift") or ()}
    in_state |= {address for address, found in changes.items() if any(change.get("before") for change in found)}
    return [
        replace(each, replaces=each.replaces and each.address in in_state, left_the_code=each.address not in changes)
        for each in killed.resources
        if not is_recorded(each)
    ]


def warning(killed: api.KilledApply) -> str:
    return f"A killed apply {_described(killed.resources)}, which the state may lack" if killed.resources else ""


def advice(killed: api.KilledApply, plan: api.Plan, environment: str) -> str:
    """Empty if the plan can be approved like any other."""
    if any(not each.left_the_code for each in plan.unrecorded) or (killed.may_lack_some and plan.add):
        risk = "Approving it now could make resources twice. Import or delete those that exist first"
    elif plan.unrecorded:
        risk = "Once it is approved, nothing keeps track of those. Delete the ones that exist first"
    else:
        return ""
    return f"{risk}: `trimtab env plan {environment}` says how. Then run `trimtab env approve {environment}`"


def _described(resources: Sequence[api.Creation]) -> str:
    """Such as `made a.b and began a.c`."""
    parts = []
    for progress, verb in (("Made", "made"), ("Begun", "began")):
        if found := [each.address for each in resources if each.progress == progress]:
            more = f" and {len(found) - _NAMED} more" if len(found) > _NAMED else ""
            parts.append(f"{verb} {', '.join(found[:_NAMED])}{more}")
    return " and ".join(parts)


def objection(killed: api.KilledApply, lacking: Sequence[api.Creation]) -> str:
    found = f"after it {_described(lacking)}, which the state lacks" if lacking else "before it could save the state"
    others = ", and it may have begun any resource that this plan creates" if killed.may_lack_some else ""
    return f"an apply was killed {found}{others}"


def _bounded(resources: list[api.Creation], may_lack_some: bool) -> api.KilledApply:
    return api.KilledApply(tuple(resources[-_MAX_LISTED:]), may_lack_some or len(resources) > _MAX_LISTED)
