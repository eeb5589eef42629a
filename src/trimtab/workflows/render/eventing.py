"""Knative Eventing: the SinkBinding and the Triggers."""

import hashlib
import re
from collections.abc import Iterator

from trimtab.kube import objects
from trimtab.kube.kinds import DEPLOYMENT, SERVICE, Kind
from trimtab.kube.objects import Key, Object
from trimtab.runtime import names
from trimtab.runtime.crd import models
from trimtab.workflows.api import Event
from trimtab.workflows.kinds import BROKER, KNATIVE_SERVICE, SINK_BINDING, TRIGGER
from trimtab.workflows.workflow import Workflow


def child(workflow: Workflow, kind: Kind, name: str, **fields: object) -> Object:
    return {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "metadata": {"name": name, "labels": workflow.labels},
    } | fields


def sink_binding(workflow: Workflow) -> Object:
    assert workflow.sink
    sink = models.encode(workflow.sink)
    if "ref" in sink:
        sink["ref"].setdefault("namespace", workflow.namespace)
    subject = _reference(workflow, KNATIVE_SERVICE if workflow.is_knative else DEPLOYMENT)
    return child(workflow, SINK_BINDING, f"{workflow.name}-sb", spec={"sink": sink, "subject": subject})


def brokers(workflow: Workflow) -> Iterator[tuple[Event, Key]]:
    """Each consumed event that comes from a Broker."""
    for event in () if workflow.is_dev else workflow.spec.flow.events:
        own = (source for source in workflow.spec.sources if source.event_type == event.type)
        source = next(own, workflow.platform.spec.eventing.broker)
        if event.kind == "consumed" and source and source.ref and source.ref.kind == BROKER.name:
            yield event, Key(source.ref.namespace or workflow.namespace, source.ref.name)


def triggers(workflow: Workflow) -> list[Object]:
    found: dict[str, Object] = {}
    for event, broker in brokers(workflow):
        uid = objects.uid(workflow.obj)
        if (name := trigger_name(workflow.name, event.name, uid)) in found:  # names that differ only in case
            name = trigger_name(workflow.name, f"{event.name}-{names.digest(event.type, 6)}", uid)
        found[name] = _trigger(workflow, name, event, broker)
    return list(found.values())


def _trigger(workflow: Workflow, name: str, event: Event, broker: Key) -> Object:
    """It lives in its Broker's namespace."""
    subscriber = _reference(workflow, KNATIVE_SERVICE if workflow.is_knative else SERVICE)
    spec = {"broker": broker.name, "filter": {"attributes": {"type": event.type}}, "subscriber": {"ref": subscriber}}
    manifest = child(workflow, TRIGGER, name, spec=spec)
    manifest["metadata"]["namespace"] = broker.namespace
    return manifest


def trigger_name(workflow: str, event: str, uid: str) -> str:
    """Upstream's, so that its Triggers are taken over. Where that is no valid name, one that is."""
    prefix = f"{workflow}-{event}-".lower()
    name = prefix + uid
    if len(name) > names.MAX_LABEL:
        digest = hashlib.md5(name.encode(), usedforsecurity=False).hexdigest()
        name = re.sub(r"[^a-z0-9]+$", "", (prefix[:31] + digest + uid)[: names.MAX_LABEL])
    return name if names.is_object_name(name) else names.dns_label(name)


def _reference(workflow: Workflow, kind: Kind) -> Object:
    return {"apiVersion": kind.api_version, "kind": kind.name, "name": workflow.name, "namespace": workflow.namespace}
