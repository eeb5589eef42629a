"""What a guard does for its workload, and what an edit would cost."""

from collections.abc import Iterator
from dataclasses import dataclass

from trimtab.changes.history.observation import Observation
from trimtab.changes.sources import secret
from trimtab.changes.targets.base import Replacement
from trimtab.changes.targets.mounts import Place
from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.kube.kinds import DAEMON_SET
from trimtab.kube.objects import dig
from trimtab.profiles import PROFILES
from trimtab.views.preview.costs import counted


@dataclass(frozen=True, slots=True)
class Protection:
    program: str
    watches: list[str]
    costs: list[str]
    isolation: str
    is_isolated: bool
    needs_restart: bool  # new pods would get copies, which some of the present ones lack


async def of(observed: Observation) -> Protection:
    guard, target = observed.guard.obj, observed.target
    places = [place for key in observed.files if (place := target.place(key)).is_used]
    profiles = {place.program.profile for place in places if place.program and place.program.profile}
    replacement = await target.replacement(observed.reader, holds_data=bool(profiles))
    isolated = objects.condition(guard, "Isolated")
    template = ["the pod template"] if observed.history.template else []
    return Protection(
        _program(observed, places),
        [*(f"ConfigMap/{name}" for name in target.sources), *secret.titles(observed.secrets), *template],
        list(_costs(observed, places, replacement)),
        isolated.get("message", ""),
        isolated.get("status") == "True",
        isolated.get("reason") == "PodsShare",
    )


def _program(observed: Observation, places: list[Place]) -> str:
    seen = dig(observed.guard.obj, "status", "recognised")
    if recognised := [PROFILES[name].title for name in dig(seen, "profiles", default=()) if name in PROFILES]:
        return f"{' and '.join(recognised)}, recognised in its pods"
    if named := dict.fromkeys(place.program.title for place in places if place.program):
        return f"{' and '.join(named)}, as the {observed.guard.obj['kind']} says"
    return "none that Trimtab knows" if not seen or seen["images"] else "not known until a pod is ready"


def _costs(observed: Observation, places: list[Place], replacement: Replacement) -> Iterator[str]:
    count, approval = rollout.desired(observed.target.workload), observed.guard.rules.approval
    if count == 0:
        yield "It has no pods, so an edit waits until it has one."
        return
    if reloaded := [place.file for place in places if _can_reload(place)]:
        yield f"An edit of {', '.join(reloaded)} is reloaded, one pod first, if its parameters need no restart."
    if reloaded or places or observed.secrets:
        edit = "Any other edit" if reloaded else "An edit"
        if replacement == "Surge":
            yield f"{edit} is tried on an extra pod, and then restarts {counted(count, 'pod')} in a rolling update."
        elif count > 1:
            yield f"{edit} restarts {count} pods: one is evicted for the trial, and then the others in turn."
        else:
            is_unasked = approval == "Never" or observed.target.kind == DAEMON_SET
            waits = "" if is_unasked else ", so it waits for `trimtab approve`"
            yield f"{edit} restarts the only pod with nothing in its place{waits}."
    if approval == "Always":
        yield "Every change waits for `trimtab approve`."
    elif approval == "Disruptive" and any(place.program and place.program.profile for place in places):
        yield "A change that would lose data waits for `trimtab approve`."
    if observed.secrets:
        yield "A bad Secret stops at the first pod, but is not undone: a pod that starts later reads it."
    if observed.history.template:
        yield f"A new pod template is rolled out by the {observed.target.kind.name}, and held until it has passed."


def _can_reload(place: Place) -> bool:
    program = place.program
    return bool(program and (program.profile or program.has_trigger) and (place.is_refreshed or program.needs_no_file))
