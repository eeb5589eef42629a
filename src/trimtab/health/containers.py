"""Why one container of a pod is not ready."""

import re
import signal
from dataclasses import dataclass
from datetime import timedelta

from trimtab.health.causes import PATIENCE, Cause, Clock, LogSource, Severity, newest_first, quoted
from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.runtime.status import PROGRESSING

_LONG_RUN = timedelta(minutes=10)  # after such a run the kubelet, too, forgets earlier crashes
_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_START_FAILURES = ("StartError", "ContainerCannotRun")


@dataclass(frozen=True, slots=True)
class Container:
    pod: Object
    spec: Object
    status: Object
    is_init: bool
    events: list[Object]

    @property
    def subject(self) -> str:
        return f"{'init ' if self.is_init else ''}container {self.spec['name']} in pod {objects.name(self.pod)}"

    def log(self, *, previous: bool) -> LogSource:
        return LogSource(self.pod, self.spec["name"], previous)


def of(pod: Object, events: list[Object]) -> list[Container]:
    """The containers that the kubelet has reported on, in the order in which they start."""
    found = []
    for specs, statuses in (("initContainers", "initContainerStatuses"), ("containers", "containerStatuses")):
        reported = {status["name"]: status for status in dig(pod, "status", statuses, default=())}
        for spec in dig(pod, "spec", specs, default=()):
            if spec["name"] in reported:
                own = [e for e in events if e["involvedObject"].get("fieldPath", "").endswith(f"{{{spec['name']}}}")]
                found.append(Container(pod, spec, reported[spec["name"]], specs == "initContainers", own))
    return found


def cause(container: Container, clock: Clock) -> Cause | None:
    return _not_created(container) or _crashed(container, clock) or _not_passing(container, clock)


def missing_reference(message: str, subject: str) -> Cause | None:
    """Recognise the kubelet's words for a Secret, a ConfigMap or a key that is not there."""
    if found := re.search(r'\b(secret|configmap) "([^"]+)" not found', message):
        kind = "Secret" if found[1] == "secret" else "ConfigMap"
        summary = f"{subject} needs the {kind} {found[2]}, which does not exist"
        return Cause(Severity.FAILURE, f"Missing{kind}", summary, f"Create the {kind}, or correct its name")
    if found := re.search(r"couldn't find key (\S+) in (Secret|ConfigMap) [^/]+/(\S+)", message):
        return missing_key(subject, kind=found[2], name=found[3], key=found[1])
    return None


def missing_key(subject: str, *, kind: str, name: str, key: str) -> Cause:
    summary = f"{subject} needs the key {key}, which the {kind} {name} does not have"
    return Cause(Severity.FAILURE, "MissingKey", summary, f"Add the key to the {kind}, or correct its name")


def _not_created(container: Container) -> Cause | None:
    waiting = dig(container.status, "state", "waiting", default={})
    reason, message = waiting.get("reason"), waiting.get("message", "")
    if reason in _PULL_FAILURES:
        # The kubelet alternates between wrappings of one error. Unwrapped, the status stays the same.
        detail = re.sub(r'(Back-off pulling|failed to \w+( and unpack)?) (image|reference) "[^"]*"(: )?', "", message)
        detail = re.sub(r"ErrImagePull: |rpc error: code = \w+ desc = ", "", detail)
        summary = f"{container.subject} cannot pull the image {container.spec['image']}"
        fix = "Check the image's name and tag, and the pull secret if the registry is private"
        return Cause(Severity.FAILURE, "ImagePullFailed", f"{summary}: {quoted(detail)}" if detail else summary, fix)
    if reason in ("CreateContainerConfigError", "CreateContainerError"):
        summary = f"{container.subject} cannot be created: {quoted(message)}"
        other = Cause(Severity.SUSPECT, "ContainerNotCreated", summary, "Correct the container's settings")
        return missing_reference(message, container.subject) or other
    return None


def _crashed(container: Container, clock: Clock) -> Cause | None:
    state, restarts = container.status.get("state", {}), container.status.get("restartCount", 0)
    ended = state.get("terminated") or dig(container.status, "lastState", "terminated")
    policy = container.spec.get("restartPolicy") or dig(container.pod, "spec", "restartPolicy", default="Always")
    runs_once = policy != "Always" or (container.is_init and "restartPolicy" not in container.spec)
    if not ended or (runs_once and ended["exitCode"] == 0):
        return None

    lasted = _duration(ended)
    exits = restarts if "running" in state else restarts + 1
    in_loop = exits >= 2 and lasted < _LONG_RUN
    if "running" in state:
        # Between two crashes a container runs, and can even be ready. It has recovered once it outlives its last run.
        proof = min(lasted + timedelta(seconds=10), timedelta(minutes=1))
        will_recur = in_loop or (ended.get("reason") == "OOMKilled" and lasted < _LONG_RUN)
        if not will_recur or clock.has_passed(objects.parse_time(state["running"]["startedAt"]) + proof):
            return None

    reason, what, fix = _exit_explained(container, ended)
    if in_loop or policy == "Never" or reason in ("OutOfMemory", "CannotStart"):
        severity, summary = Severity.FAILURE, f"{container.subject} {what}{', again and again' if in_loop else ''}"
    else:  # one exit can be a race with something that is starting too
        severity, reason, summary = Severity.SUSPECT, "Restarting", f"{container.subject} {what}, and will restart"
    log = container.log(previous="terminated" not in state)
    if reason != "CannotStart":
        return Cause(severity, reason, summary, fix, source=log)
    if _expands_variables(container):
        return Cause(severity, reason, summary, fix, source=log, output=_start_error(ended))
    return Cause(severity, reason, summary, fix)


def _expands_variables(container: Container) -> bool:
    """Then the runtime's words about its command may quote a Secret, so they count as its output."""
    return any("$(" in word for word in (*container.spec.get("command", ()), *container.spec.get("args", ()))[:1])


def _start_error(ended: Object) -> str:
    return str(ended.get("message", "").rpartition("container process: ")[2])


def _exit_explained(container: Container, ended: Object) -> tuple[str, str, str]:
    """The reason, what happened, and the fix."""
    code = ended["exitCode"]
    if ended.get("reason") == "OOMKilled":
        if limit := dig(container.spec, "resources", "limits", "memory"):
            what = f"ran out of memory (OOMKilled) at its limit of {limit}"
            return "OutOfMemory", what, "Raise its memory limit, or make it use less"
        return "OutOfMemory", "was killed as its node ran out of memory (OOMKilled)", "Request the memory that it needs"
    if ended.get("reason") in _START_FAILURES:
        what = "cannot start" if _expands_variables(container) else f"cannot start: {quoted(_start_error(ended))}"
        return "CannotStart", what, "Correct its command, or its image"
    for event in newest_first(container.events, "Killing"):
        if probe := re.search(r"failed (liveness|startup) probe", event["message"]):
            fix = "Check the probe's port and path, or give the program more time"
            return f"{probe[1].title()}ProbeFailed", f"is killed for failing its {probe[1]} probe", fix
    what = f"ends with exit code {code}"
    if code - 128 in iter(signal.Signals):
        what += f" ({signal.Signals(code - 128).name})"
    if code == 0:
        return "CrashLoop", what, "Make its command keep running in the foreground"
    reason = "InitContainerFailed" if container.is_init else "CrashLoop"
    return reason, what, "Correct what its log reports, or go back to the spec that worked"


def _duration(ended: Object) -> timedelta:
    if ended.get("reason") in _START_FAILURES or not ended.get("startedAt") or not ended.get("finishedAt"):
        return timedelta()
    return objects.parse_time(ended["finishedAt"]) - objects.parse_time(ended["startedAt"])


def _not_passing(container: Container, clock: Clock) -> Cause | None:
    running = dig(container.status, "state", "running")
    if not running or container.status.get("ready"):
        return None
    starting_up = "startupProbe" in container.spec and not container.status.get("started")
    kind = "startup" if starting_up else "readiness"
    probe = container.spec.get(f"{kind}Probe")
    if not probe:
        return Cause(Severity.NORMAL, PROGRESSING, f"{container.subject} is running")

    answer = _last_answer(container, kind)
    output, detail = (answer, "") if "exec" in probe else ("", f": {quoted(answer)}" if answer else "")
    started = objects.parse_time(running["startedAt"])
    allowed = probe.get("initialDelaySeconds", 0) + probe.get("periodSeconds", 10) * probe.get("failureThreshold", 3)
    lost_at = objects.condition(container.pod, "ContainersReady").get("lastTransitionTime")
    was_ready = lost_at is not None and objects.parse_time(lost_at) > started + timedelta(seconds=2)
    log = container.log(previous=False)
    described = f"its {kind} probe ({_probe_target(probe)})"
    if starting_up or not (was_ready or clock.has_passed(started + max(PATIENCE, timedelta(seconds=allowed)))):
        summary = f"{container.subject} is starting, and has not yet passed {described}{detail}"
        return Cause(Severity.NORMAL, PROGRESSING, summary, source=log, output=output)
    summary = f"{container.subject} runs, but fails {described}{detail}"
    fix = "Check the probe against what the program serves; if it only starts slowly, raise initialDelaySeconds"
    return Cause(Severity.SUSPECT, "ReadinessProbeFailed", summary, fix, source=log, output=output or None)


def _last_answer(container: Container, kind: str) -> str:
    for event in newest_first(container.events, "Unhealthy"):
        prefix, _, answer = event["message"].partition(": ")
        if prefix.lower().startswith(kind):
            return str(answer.replace("HTTP probe failed with statuscode:", "status").strip())
    return ""


def _probe_target(probe: Object) -> str:
    if http := probe.get("httpGet"):
        return f"GET {http.get('path', '/')} on port {http['port']}"
    if check := probe.get("tcpSocket") or probe.get("grpc"):
        return f"port {check['port']}"
    return "a command"
