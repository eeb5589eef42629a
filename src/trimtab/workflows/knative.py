"""The parts of Knative that converging children does not cover: Triggers in other namespaces, and old Revisions."""

from dataclasses import dataclass, field

from trimtab.kube import objects
from trimtab.kube.client import Query
from trimtab.kube.objects import Key, Object, dig
from trimtab.runtime.apply import converge
from trimtab.runtime.controller.context import Context, ElsewhereError
from trimtab.workflows.api import Place
from trimtab.workflows.kinds import BROKER, REVISION, TRIGGER
from trimtab.workflows.workflow import APP, NAMESPACE


@dataclass(slots=True)
class Triggers:
    """The wanted ones, sorted by what can be done about each."""

    here: list[Object] = field(default_factory=list)
    elsewhere: list[Object] = field(default_factory=list)
    kept: list[Object] = field(default_factory=list)  # those that exist, and cannot be made or changed for now
    awaited: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)

    @property
    def keys(self) -> set[Key]:
        return set(map(Key.of, (*self.here, *self.elsewhere, *self.kept)))

    def keep(self, trigger: Object, workflow: Object) -> None:
        if Key.of(trigger) in recorded(workflow):
            self.kept.append(trigger)


def recorded(obj: Object) -> set[Key]:
    return {
        Key(entry.get("namespace", ""), entry.get("name", "")) for entry in dig(obj, "status", "triggers", default=())
    }


def recorded_elsewhere(obj: Object) -> set[Key]:
    """No owner reference reaches these, so the status is their only record, and a finalizer deletes them."""
    return {key for key in recorded(obj) if key.namespace != objects.namespace(obj)}


def as_status(keys: set[Key]) -> tuple[Place, ...]:
    return tuple(Place(key.name, key.namespace) for key in sorted(keys))


async def sort(context: Context, wanted: list[Object]) -> Triggers:
    triggers = Triggers()
    for trigger in wanted:
        broker = Key(objects.namespace(trigger), trigger["spec"]["broker"])
        try:
            live = await context.read(BROKER, broker.name, namespace=broker.namespace)
        except ElsewhereError as error:
            triggers.refused.append(f"the Broker {broker}: {error}")
            triggers.keep(trigger, context.obj)
            continue
        if live and objects.condition(live, "Ready").get("status") == "True":
            (triggers.here if broker.namespace == objects.namespace(context.obj) else triggers.elsewhere).append(
                trigger
            )
        else:
            triggers.awaited.append(f"the Broker {broker} {'is not ready' if live else 'does not exist'}")
            triggers.keep(trigger, context.obj)
    return triggers


def has_another_broker(live: Object, wanted: list[Object]) -> bool:
    """A Trigger's Broker cannot change, so such a one is made anew."""
    same = (trigger for trigger in wanted if objects.is_of(live, TRIGGER) and Key.of(trigger) == Key.of(live))
    return any(trigger["spec"]["broker"] != dig(live, "spec", "broker") for trigger in same)


async def converge_elsewhere(context: Context, triggers: Triggers) -> None:
    for manifest in map(converge.fingerprinted, triggers.elsewhere):
        live = await context.read(TRIGGER, objects.name(manifest), namespace=objects.namespace(manifest))
        if live and has_another_broker(live, [manifest]):
            await context.client.delete(TRIGGER, live)
        if live is None:
            await _delete_forerunners(context, objects.namespace(manifest), triggers)
        if live is None or not converge.is_in_place(manifest, live):  # its name holds our UID, so it is ours
            await context.client.apply(TRIGGER, manifest)
            context.report("Trigger applied", f"applied Trigger {Key.of(manifest)}")
    await delete_elsewhere(context, recorded_elsewhere(context.obj) - triggers.keys)


async def _delete_forerunners(context: Context, namespace: str, triggers: Triggers) -> None:
    """A restore brings back Triggers whose names have the workflow's old UID. They would deliver each event twice."""
    query = Query(TRIGGER, namespace, objects.label_selector(_selector(context.obj)), metadata_only=True)
    await delete_elsewhere(context, set(map(Key.of, await context.client.select(query))) - triggers.keys)


def _selector(workflow: Object) -> Object:
    return {"matchLabels": {APP: objects.name(workflow), NAMESPACE: objects.namespace(workflow)}}


async def delete_elsewhere(context: Context, keys: set[Key]) -> None:
    for key in keys:
        if not context.settings.allows(key.namespace):
            context.report("Trigger left", f"may not delete the Trigger {key}; delete it yourself", warning=True)
            continue
        live = await context.client.get(TRIGGER, *key)
        if live and objects.matches(live, _selector(context.obj)) and await context.client.delete(TRIGGER, live):
            context.report("Trigger deleted", f"deleted Trigger {key}")


def may_start_earlier_revisions(service: Object) -> bool:
    """One that takes traffic can have no pod now, and need its files at the next request."""
    status = service.get("status", {})
    serving = {status.get("latestReadyRevisionName"), *(each.get("revisionName") for each in status.get("traffic", ()))}
    is_observed = status.get("observedGeneration") == service["metadata"]["generation"]
    return not is_observed or serving != {status.get("latestCreatedRevisionName")}


async def delete_sinkless_revisions(context: Context, service: Object, binding: Object) -> None:
    """The first Revision is made before the SinkBinding can inject K_SINK, and would restart for ever."""
    if objects.condition(binding, "SinkProvided").get("status") != "True":
        return
    selector = f"serving.knative.dev/service={objects.name(service)}"
    revisions = await context.client.select(Query(REVISION, objects.namespace(service), selector))
    in_use = {
        dig(service, "status", "latestCreatedRevisionName"),
        *(t.get("revisionName") for t in dig(service, "status", "traffic", default=())),
    }
    for revision in sorted(revisions, key=lambda obj: (obj["metadata"]["creationTimestamp"], objects.name(obj)))[:-1]:
        variables = [v.get("name") for c in dig(revision, "spec", "containers", default=()) for v in c.get("env", ())]
        if (
            "K_SINK" not in variables
            and objects.name(revision) not in in_use
            and await context.client.delete(REVISION, revision)
        ):
            context.report("Revision deleted", f"deleted {objects.title(revision)}, which has no sink")
