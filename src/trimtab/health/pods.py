"""Why a pod is not ready."""

import re
from dataclasses import dataclass, field, replace
from datetime import datetime

from trimtab.health import containers
from trimtab.health.causes import PATIENCE, Cause, Clock, Severity, newest_first, quoted
from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.runtime.status import PROGRESSING


@dataclass(frozen=True, slots=True)
class Evidence:
    """What is known beyond the pod itself: its Events, and its unbound claims (None if missing) with theirs."""

    events: list[Object] = field(default_factory=list)
    claims: dict[str, Object | None] = field(default_factory=dict)
    claim_events: dict[str, list[Object]] = field(default_factory=dict)


def is_ready(pod: Object) -> bool:
    return objects.condition(pod, "Ready").get("status") == "True"


def is_active(pod: Object) -> bool:
    return not objects.is_terminating(pod) and dig(pod, "status", "phase") not in ("Succeeded", "Failed")


def is_scheduled(pod: Object) -> bool:
    return bool(dig(pod, "spec", "nodeName"))


def claim_names(pod: Object) -> list[str]:
    volumes = dig(pod, "spec", "volumes", default=())
    return [volume["persistentVolumeClaim"]["claimName"] for volume in volumes if "persistentVolumeClaim" in volume]


def cause(pod: Object, evidence: Evidence, clock: Clock) -> Cause | None:
    """The gravest cause; None for a pod that is well."""
    if dig(pod, "status", "phase") == "Succeeded":
        return None
    if is_scheduled(pod):
        found = [_stopped(pod), *(containers.cause(c, clock) for c in containers.of(pod, evidence.events))]
        found += [_not_set_up(pod, evidence.events), _at_readiness_gate(pod)]
    else:
        found = [_at_scheduling_gate(pod) or _unbound(pod, evidence, clock), _unschedulable(pod)]
    if not is_ready(pod):
        found.append(Cause(Severity.NORMAL, PROGRESSING, f"pod {objects.name(pod)} is starting"))
    gravest = max(filter(None, found), key=lambda c: c.severity, default=None)
    if gravest is None:
        return None
    # A crashing pod turns ready and unready all the time, so a failure is dated from the pod's birth.
    return replace(gravest, since=_born(pod) if gravest.severity is Severity.FAILURE else _unready_since(pod))


def _born(pod: Object) -> datetime:
    return objects.parse_time(pod["metadata"]["creationTimestamp"])


def _unready_since(pod: Object) -> datetime:
    changed = objects.condition(pod, "Ready").get("lastTransitionTime")
    return objects.parse_time(changed) if changed else _born(pod)


def _stopped(pod: Object) -> Cause | None:
    status = pod.get("status", {})
    if status.get("phase") != "Failed" or not status.get("reason"):
        return None
    summary = f"pod {objects.name(pod)} was stopped ({status['reason']}): {quoted(status.get('message', ''))}"
    return Cause(Severity.FAILURE, "PodStopped", summary, "Remove that cause, and create the pod again")


def _at_scheduling_gate(pod: Object) -> Cause | None:
    gates = [gate["name"] for gate in dig(pod, "spec", "schedulingGates", default=())]
    return _at_gates(pod, "waits at the scheduling gate", gates)


def _at_readiness_gate(pod: Object) -> Cause | None:
    if objects.condition(pod, "ContainersReady").get("status") != "True":
        return None
    gates = [gate["conditionType"] for gate in dig(pod, "spec", "readinessGates", default=())]
    shut = [gate for gate in gates if objects.condition(pod, gate).get("status") != "True"]
    return _at_gates(pod, "has ready containers, and waits at the readiness gate", shut)


def _at_gates(pod: Object, waits: str, gates: list[str]) -> Cause | None:
    if not gates:
        return None
    summary = f"pod {objects.name(pod)} {waits}{'s' if len(gates) > 1 else ''} {', '.join(gates)}"
    return Cause(Severity.NORMAL, PROGRESSING, summary)


def _unschedulable(pod: Object) -> Cause | None:
    scheduled = objects.condition(pod, "PodScheduled")
    message = scheduled.get("message", "")
    if scheduled.get("reason") != "Unschedulable" or "unbound immediate PersistentVolumeClaims" in message:
        return None
    why = re.split(r"\.? (?:no new claims|preemption:)", message)[0]
    summary = f"pod {objects.name(pod)} cannot be scheduled: {quoted(why)}"
    # Only suspect: an autoscaler may be adding a node.
    return Cause(
        Severity.SUSPECT, "Unschedulable", summary, "Lower its requests, loosen its node selector, or add a node"
    )


def _unbound(pod: Object, evidence: Evidence, clock: Clock) -> Cause | None:
    for name, claim in evidence.claims.items():
        needs = f"pod {objects.name(pod)} needs the PersistentVolumeClaim {name}"
        if claim is None:
            fix = "Create the claim, or correct its name"
            return Cause(Severity.SUSPECT, "UnboundClaim", f"{needs}, which does not exist", fix)
        failures = newest_first(evidence.claim_events.get(name, []), "ProvisioningFailed", "FailedBinding")
        if not failures and _unschedulable(pod):
            continue  # a claim may wait for its pod to get a node
        if not failures and not clock.has_passed(_born(pod) + PATIENCE):
            return Cause(Severity.NORMAL, PROGRESSING, f"{needs}, which is not bound yet")
        detail = f": {quoted(failures[0]['message'])}" if failures else ""
        fix = "Check that its storage class exists, and offers that size and access mode"
        return Cause(Severity.SUSPECT, "UnboundClaim", f"{needs}, which is not bound{detail}", fix)
    return None


def _not_set_up(pod: Object, events: list[Object]) -> Cause | None:
    """Volumes and the network come before any container, and their failures show only in Events."""
    has_sandbox = objects.condition(pod, "PodReadyToStartContainers").get("status") == "True"
    if has_sandbox or any("waiting" not in c.status.get("state", {}) for c in containers.of(pod, [])):
        return None
    subject = f"pod {objects.name(pod)}"
    for event in newest_first(events, "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"):
        message = event["message"]
        if "kube-root-ca.crt" in message or "failed to sync" in message:
            continue  # both pass within moments
        if missing := containers.missing_reference(message, subject) or _missing_volume_key(pod, message, subject):
            return missing
        fix = "Check the node's network plugin" if "SandBox" in event["reason"] else "Check the volume and its driver"
        return Cause(Severity.SUSPECT, "PodNotSetUp", f"{subject} cannot be set up: {quoted(message)}", fix)
    return None


def _missing_volume_key(pod: Object, message: str, subject: str) -> Cause | None:
    found = re.search(r'volume "([^"]+)".*non-existent (secret|config) key: (\S+)', message)
    if not found:
        return None
    volume: Object = next((v for v in dig(pod, "spec", "volumes", default=()) if v["name"] == found[1]), {})
    name = dig(volume, "secret", "secretName") or dig(volume, "configMap", "name") or f"behind volume {found[1]}"
    kind = "Secret" if found[2] == "secret" else "ConfigMap"
    return containers.missing_key(subject, kind=kind, name=name, key=found[3])
