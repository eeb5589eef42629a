"""What is noted just before a change, to judge it by and to undo it with. It changes nothing."""

from datetime import UTC, datetime

from msgspec.structs import replace

from trimtab.changes import lifecycle
from trimtab.changes.checks import outsiders, probes, requests, servers
from trimtab.changes.checks.instance import Instance, texts_of
from trimtab.changes.checks.prometheus import Prometheus
from trimtab.changes.errors import LOOK_AGAIN, NotYetError
from trimtab.changes.files import differences
from trimtab.changes.history.change import Baseline, Server
from trimtab.changes.history.observation import Observation
from trimtab.changes.planning import databases, inspection
from trimtab.changes.planning.plan import Plan
from trimtab.health import pods
from trimtab.health import probes as health_probes
from trimtab.kube import http, objects
from trimtab.kube.objects import Object
from trimtab.kube.pods import ExecError
from trimtab.profiles.errors import UnavailableError
from trimtab.runtime import tasks


async def take(observed: Observation, plan: Plan) -> tuple[Baseline, dict[str, dict[str, str]]]:
    """With each pod's own live values. Raises NotYetError if a pod that has just answered no longer does."""
    exits = {objects.uid(pod): lifecycle.exits(pod) for pod in plan.pods}
    proven = [pod for pod in plan.pods if pods.is_ready(pod)]
    images = tuple(sorted({image for pod in proven for image in lifecycle.images(pod)}))
    baseline = Baseline(exits, images, tuple(map(objects.uid, plan.unwell)), secrets=observed.secrets)
    if plan.action == "Nothing":
        return baseline, {}
    working: dict[str, Server] = {}
    values: dict[str, dict[str, str]] = {}
    try:
        if proven:
            baseline = await _with_checks(baseline, observed, proven)
        witness, spec = next(iter(proven), None), observed.target.template["spec"]
        unseen = await probes.unseen(observed.reader.client, spec, witness, baseline.from_outside)
        for database in plan.databases:
            members = [server.member for server in database.servers]
            followed = next((member for member in members if member.followers), None)  # it stands for them all
            elsewhere = outsiders.count(members, plan.pods)
            looks = (
                servers.baseline(s.instance, s.member, elsewhere * (s.member is followed), plan.waived)
                for s in database.servers
            )
            working |= zip((s.instance.key for s in database.servers), await tasks.limited(looks), strict=True)
        for key in dict.fromkeys(change.home for change in plan.revision.differences):
            values |= await _values(observed, plan, key)
    except (UnavailableError, ExecError) as error:
        why = differences.scrubbed(plan.revision.differences, str(error))
        raise NotYetError(why, datetime.now(UTC) + LOOK_AGAIN) from None
    examined = tuple(each.key for each in plan.databases if each.is_examined and not each.unavailable)
    holding = tuple(objects.uid(server.instance.pod) for server in plan.servers if databases.loses_data(server))
    return replace(baseline, unseen_probes=unseen, databases=examined, servers=working, holding_data=holding), values


async def _with_checks(baseline: Baseline, observed: Observation, ready: list[Object]) -> Baseline:
    """Every pod is asked, so that one sick pod neither waives a check for all nor is blamed on the change."""
    client, rules, witness = observed.reader.client, observed.guard.rules, ready[0]
    gets = [requests.get(check.http, witness) for check in rules.checks if check.http]
    gets += filter(None, (probe.get(witness) for probe in health_probes.of(witness["spec"])))
    passed = await tasks.limited(http.passes_from_outside(client, witness, get) for get in gets)
    from_outside = tuple(get.key for get, has_passed in zip(gets, passed, strict=True) if has_passed)
    found = await tasks.limited(requests.failures(client, rules.checks, pod, from_outside) for pod in ready)
    everywhere = [name for name in found[0] if all(name in own for own in found)]
    failing = [name for name in everywhere if any(own[name].is_answer for own in found)]
    excused = {
        name: tuple(objects.uid(pod) for pod, own in zip(ready, found, strict=True) if name in own)
        for name in set().union(*found).difference(everywhere)
    }
    return replace(
        baseline,
        failing=(*failing, *await Prometheus(rules).failing(ready)),
        unanswered=tuple(name for name in everywhere if name not in failing),
        excused=excused,
        from_outside=from_outside,
    )


async def _values(observed: Observation, plan: Plan, key: str) -> dict[str, dict[str, str]]:
    """A program that reads its file again gets its old values from the old file."""
    target, program = observed.target, observed.target.place(key).program
    own = [change for change in plan.revision.differences if change.home == key and change.is_parameter]
    if program is None or program.rereads_file or not own:
        return {}

    async def of(instance: Instance) -> dict[str, str]:
        if instance.server and not program.has_trigger and not program.read_back_command:
            return await instance.server.undo_values([change.name for change in own])
        names = [change.name for change in own if change.reloads]
        if instance.server and not program.read_back_command:
            facts = (await instance.server.survey(names)).facts
            return {name: fact.value for name, fact in facts.items() if fact.value is not None}
        return await inspection.read_back(instance, names if program.read_back_command else [])

    texts = texts_of(target, key, observed.live.files, target.files)
    places = [place for place in target.places(key) if place.container["name"] in plan.readers.get(key, ())]
    ready = [pod for pod in plan.pods if pods.is_ready(pod)]
    instances = [Instance(observed.reader.client, pod, place, texts) for pod in ready for place in places]
    answers = await tasks.limited(map(of, instances))
    return {f"{instance.key}/{key}": found for instance, found in zip(instances, answers, strict=True) if found}
