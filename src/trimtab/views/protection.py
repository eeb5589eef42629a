"""What a guard does for its workload, and what an edit would cost."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from trimtab.changes.history.observation import Observation
from trimtab.changes.planning import reloads
from trimtab.changes.sources import secret
from trimtab.changes.targets.base import Replacement
from trimtab.changes.targets.mounts import Place
from trimtab.health import pods, rollout
from trimtab.kube import objects
from trimtab.kube.kinds import DAEMON_SET
from trimtab.kube.objects import dig
from trimtab.profiles import PROFILES
from trimtab.views.preview.costs import counted

_MAX_FILES = 20  # each takes a few commands in a pod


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
    replacement = await target.replacement(observed.reader, holds_data=bool(target.database_keys))
    reloading, has_reload = await _reloading(observed)
    isolated = objects.condition(guard, "Isolated")
    template = ["the pod template"] if observed.history.template else []
    return Protection(
        _program(observed, places),
        [*(f"ConfigMap/{name}" for name in target.sources), *secret.titles(observed.secrets), *template],
        [*reloading, *_costs(observed, places, replacement, is_other=has_reload), *_rules(observed)],
        isolated.get("message", ""),
        isolated.get("status") == "True",
        isolated.get("reason") == "PodsShare",
    )


def _program(observed: Observation, places: list[Place]) -> str:
    seen = dig(observed.guard.obj, "status", "recognised")
    databases = [PROFILES[name].title for name in dig(seen, "profiles", default=()) if name in PROFILES]
    if recognised := dict.fromkeys((*databases, *(each.title for each in observed.target.plain.values()))):
        return f"{' and '.join(recognised)}, recognised in its pods"
    if named := dict.fromkeys(place.program.title for place in places if place.program):
        return f"{' and '.join(named)}, as the {observed.guard.obj['kind']} says"
    if closed := dig(seen, "closed"):
        why = "; ".join(f"container {name}: {why}" for name, why in closed.items())
        return f"not known, since Trimtab cannot run commands in {why}"
    return "none that Trimtab knows" if not seen or seen["images"] else "not known until a pod is ready"


async def _reloading(observed: Observation) -> tuple[list[str], bool]:
    """What the programs that Profiles describe would do, as a ready pod tells, and whether any would reload."""
    target, files = observed.target, observed.live.files
    pod = next(filter(pods.is_ready, await target.pods(observed.reader)), None) if target.plain else None
    verdicts = {title: await reloads.of_secrets(observed, pod, [title]) for title in secret.titles(observed.secrets)}
    for key in [key for key in files if target.place(key).is_used][:_MAX_FILES] if pod else ():
        verdicts[key.partition("/")[2]] = await reloads.of_files(observed, pod, files, [key], is_checked=False)
    alike = defaultdict(list)
    for name, verdict in verdicts.items():
        if verdict.obstacle:
            alike[f"needs a restart: {verdict.obstacle}"].append(name)
        elif verdict.services:
            first = "on a pod that is started with it" if verdict.starts_first else "on one pod"
            alike[f"is tried {first}, and reloaded with no restart"].append(name)
    has_reload = any(each.services and not each.obstacle for each in verdicts.values())
    return [f"An edit of {', '.join(names)} {what}." for what, names in alike.items()], has_reload


def _rules(observed: Observation) -> Iterator[str]:
    rules = observed.guard.rules
    if rules.checks:
        yield f"A change must pass {counted(len(rules.checks), 'check')}, beside the pods' probes."
    if rules.window:
        opening = rules.window.begins_at(datetime.now(UTC))
        yield f"A restart waits for its window, which is next open at {opening:%Y-%m-%d %H:%M} UTC."
    if observed.frozen:
        yield f"No change begins now: {observed.frozen}."


def _costs(observed: Observation, places: list[Place], replacement: Replacement, *, is_other: bool) -> Iterator[str]:
    count, approval = rollout.desired(observed.target.workload), observed.guard.rules.approval
    if count == 0:
        yield "It has no pods, so an edit waits until it has one."
        return
    if reloaded := [place.file for place in places if _can_reload(place)]:
        yield f"An edit of {', '.join(reloaded)} is reloaded, one pod first, if its parameters need no restart."
    if reloaded or places or observed.secrets:
        edit = "Any other edit" if reloaded or is_other else "An edit"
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
    elif approval == "Disruptive" and observed.target.database_keys:
        yield "A change that would lose data waits for `trimtab approve`."
    if observed.secrets:
        yield "A bad Secret stops at the first pod, but is not undone: a pod that starts later reads it."
    if observed.history.template:
        yield f"A new pod template is rolled out by the {observed.target.kind.name}, and held until it has passed."


def _can_reload(place: Place) -> bool:
    program = place.program
    return bool(program and (program.profile or program.has_trigger) and (place.is_refreshed or program.needs_no_file))
