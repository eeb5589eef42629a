"""Carrying out a day-2 request that was admitted: edit the Cluster, follow its components, and undo what fails."""

import dataclasses
from collections.abc import Mapping
from datetime import timedelta

from msgspec.structs import replace

from trimtab.changes.checks.base import Fail, Finding, Wait
from trimtab.changes.errors import AbsentError, NotYetError, RefusedError
from trimtab.changes.history.observation import Observation
from trimtab.changes.planning import approval
from trimtab.changes.planning.approval import Risk
from trimtab.health import pods as health
from trimtab.health.causes import Clock
from trimtab.health.examiner import Examiner
from trimtab.kube import objects
from trimtab.kube.kinds import POD
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks.api import CLUSTER, CLUSTER_VERSION
from trimtab.kubeblocks.api.request import RequestStatus, field_of
from trimtab.kubeblocks.clusters import claims, losses
from trimtab.kubeblocks.configuration import Configuration
from trimtab.kubeblocks.operations import edits, progress
from trimtab.kubeblocks.operations.attempt import Attempt
from trimtab.kubeblocks.operations.edits import Edit
from trimtab.kubeblocks.reporting import Report
from trimtab.kubeblocks.requests import OpsRequest
from trimtab.runtime import status
from trimtab.runtime.apply import patching
from trimtab.runtime.controller.context import Context
from trimtab.runtime.failures import InvalidError
from trimtab.runtime.status import Outcome, State

_DONE = {
    "VerticalScaling": "resized",
    "HorizontalScaling": "scaled",
    "VolumeExpansion": "expanded the volumes of",
    "Upgrade": "upgraded",
    "Stop": "stopped",
    "Start": "started",
}


async def checked(
    context: Context, request: OpsRequest, cluster: Object, seen: Mapping[str, Observation]
) -> tuple[Edit, list[Risk]]:
    """Its edit, and what that would lose. A restart's risks are the engine's to ask about. Raises RefusedError."""
    try:
        versions = await context.select(CLUSTER_VERSION, {}) if request.spec.type == "Upgrade" else []
        edit = edits.wanted(request.spec, cluster, versions)
        for name, values in edit.components.items():
            if name not in seen:
                raise AbsentError(f"{objects.title(cluster)} has yet to make its component {name}")
            workload = seen[name].target.workload
            await claims.growths(context, workload, values.storage or {}, field_of(request.spec.type))
    except InvalidError as error:
        raise RefusedError(str(error)) from None
    return edit, await _risks(edit, seen)


async def _risks(edit: Edit, seen: Mapping[str, Observation]) -> list[Risk]:
    found = []
    for name, values in edit.components.items():
        found += losses.of_scaling(seen[name].target.workload, values.replicas or 0)
        found += await losses.of_stopping(seen[name]) if values.stop or values.replicas == 0 else []
    return found


async def follow(
    context: Context, request: OpsRequest, configurations: Mapping[str, Configuration], report: Report
) -> Outcome:
    cluster = await context.read(CLUSTER, request.cluster)
    if cluster is None or objects.is_terminating(cluster):
        return report.ended("Failed", f"Cluster/{request.cluster} was deleted while the request ran")
    attempt = Attempt.on(cluster, request.first_uid)
    try:
        seen = {name: await Observation.of(context, each) for name, each in configurations.items()}
        if attempt is None:
            return await _begin(context, request, cluster, seen, report)
    except NotYetError as error:
        return report.working(str(error), error.until)
    except RefusedError as error:
        return report.ended("Failed", str(error) if attempt else error.followed_by("Nothing was changed"))
    if patching.is_held(cluster):  # a patch was cut short
        cluster = await patching.patch(context.client, CLUSTER, cluster, {})
    if edits.present(cluster, attempt.step) != attempt.step or attempt.step.components.keys() - seen.keys():
        who = patching.last_writer(cluster).get("manager", "somebody")
        return report.ended("Aborted", f"{who} has changed the same fields of {objects.title(cluster)} meanwhile")
    return await _Pass(context, request, cluster, seen, attempt, report).run()


async def _begin(
    context: Context, request: OpsRequest, cluster: Object, seen: Mapping[str, Observation], report: Report
) -> Outcome:
    if request.spec.cancel:
        return report.ended("Cancelled", "it was cancelled before it began. Nothing was changed")
    goal, risks = await checked(context, request, cluster, seen)
    if not approval.is_given(request.obj, approval.token(risks, request.cluster)):
        raise RefusedError(f"nobody has agreed to this: {' '.join(risk.text for risk in risks)}")
    before = edits.present(cluster, goal)
    sizes = {each["name"]: dig(each, "replicas", default=1) for each in cluster["spec"]["componentSpecs"]}
    attempt = Attempt(request.first_uid, before, goal, before, context.now, sizes=sizes)
    return await _Pass(context, request, cluster, seen, attempt, report).give(edits.first_step(before, goal))


@dataclasses.dataclass(slots=True)
class _Pass:
    context: Context
    request: OpsRequest
    cluster: Object
    seen: Mapping[str, Observation]
    attempt: Attempt
    report: Report

    async def run(self) -> Outcome:
        attempt, clock = self.attempt, Clock(self.context.now)
        components = [await self._component(name) for name in attempt.step.components]
        of_spec = self._of_the_spec()
        findings = {
            each.name: of_spec or self._in_time(progress.judge(each, attempt, clock), each, clock)
            for each in components
        }
        if not attempt.ending and status.is_current(self.cluster):
            self.report = dataclasses.replace(self.report, counted=self._counted(components, findings))
        several = len(components) > 1 and not of_spec
        named = [(found, f"{name}: {found.why}" if several else found.why) for name, found in findings.items() if found]
        failure = next((why for found, why in named if isinstance(found, Fail)), None)
        if attempt.ending and (failure or not named):
            after = f"The earlier spec is back, but {failure}" if failure else "The earlier spec is back"
            return self.report.ended(attempt.ending, f"{attempt.cause.rstrip('.')}. {after}")
        if failure:
            if not of_spec and not all(any(map(health.is_ready, each.pods)) for each in components):
                failure += ". No pod serves now" * (self.request.spec.type == "Upgrade")
            return await self._turn_back("Failed", failure, has_reached_a_pod=not of_spec)
        if not named and attempt.step == attempt.goal:
            return self.report.ended("Succeed", f"{_DONE[self.request.spec.type]} {', '.join(findings)}")
        deadline = self.request.deadline
        if not attempt.ending and self.request.spec.cancel:
            return await self._turn_back("Cancelled", "it was cancelled")
        if not attempt.ending and deadline and clock.has_passed(deadline):
            return await self._turn_back("Aborted", f"it took more than {self.request.spec.timeout_seconds} s")
        if not named:
            return await self.give(attempt.goal)
        said = f"taking it back, since {attempt.cause.rstrip('.')}: " * bool(attempt.ending) + named[0][1]
        outcome = self.report.working(said, clock.next_change)
        is_asking = any(each.asking for each in components) and not of_spec
        return dataclasses.replace(outcome, state=State.STALLED, reason=approval.AWAITING) if is_asking else outcome

    async def give(self, step: Edit, ending: str = "", cause: str = "") -> Outcome:
        revisions = {name: each.history.next_number - 1 for name, each in self.seen.items()}
        since = self.context.now.replace(microsecond=0)
        attempt = replace(self.attempt, step=step, since=since, revisions=revisions, ending=ending, cause=cause)
        await patching.patch(
            self.context.client, CLUSTER, self.cluster, attempt.patch(self.cluster, await self._approval(step))
        )
        return self.report.working(f"taking it back, since {cause}" if ending else "beginning", self.context.now)

    async def _approval(self, step: Edit) -> str:
        """For the Cluster, which would ask again. It is given only for what was agreed to on the request."""
        risks = await _risks(step, self.seen) if step != self.attempt.before else []
        is_given = approval.is_given(self.request.obj, approval.token(risks, self.request.cluster))
        return losses.token(risks, self.cluster, self.cluster["metadata"]["generation"] + 1) if is_given else ""

    async def _turn_back(self, ending: str, cause: str, *, has_reached_a_pod: bool = True) -> Outcome:
        """Some edits stay when they fail. An upgrade goes back if it is cancelled, since that is asked for."""
        type_, earlier = self.request.spec.type, self.attempt.before.version
        stays = {
            "VolumeExpansion": "The spec keeps the new size, since no volume can shrink",
            "Start": "Its pods are left running, for you to look at",
            "Upgrade": (
                "It is not undone, since the new version may have migrated the data. "
                f"To go back, send an Upgrade request with the clusterVersionRef {earlier}"
            ),
        }
        if has_reached_a_pod and type_ in stays and (ending != "Cancelled" or type_ == "VolumeExpansion"):
            return self.report.ended(ending, f"{cause.rstrip('.')}. {stays[type_]}")
        return await self.give(self.attempt.before, ending, cause)

    def _of_the_spec(self) -> Finding:
        """Whether the Cluster has taken its spec."""
        cluster, ready = self.cluster, objects.condition(self.cluster, "Ready")
        if dig(cluster, "status", "appliedGeneration") == cluster["metadata"]["generation"]:
            return None
        if status.is_current(cluster) and objects.condition(cluster, "Stalled"):
            return Fail(ready["message"])
        return Wait(
            ready["message"]
            if status.is_current(cluster)
            else f"waiting for the operator to act on {objects.title(cluster)}"
        )

    def _in_time(self, finding: Finding, component: progress.Component, clock: Clock) -> Finding:
        if not isinstance(finding, Wait) or finding.is_blocked:
            return finding
        seconds = self.seen[component.name].guard.rules.deadline_seconds
        moves = [self.attempt.since, *(change.ended_at for change in component.history.changes if change.ended_at)]
        moves += [objects.parse_time(pod["metadata"]["creationTimestamp"]) for pod in component.pods]
        is_late = clock.has_passed(max(moves) + timedelta(seconds=seconds))
        return Fail(f"no progress for {seconds:.0f} s: {finding.why}") if is_late else finding

    async def _component(self, name: str) -> progress.Component:
        observed, context = self.seen[name], self.context
        workload, sizes = observed.target.workload, self.attempt.step.components[name].storage or {}
        pods = await context.select(POD, workload["spec"]["selector"])
        return progress.Component(
            name,
            workload,
            pods,
            await Examiner.within(context).rollout(workload, pods),
            observed.history,
            observed.is_edited and "Edit" not in observed.history.rejected,
            [] if self._of_the_spec() else await claims.growths(context, workload, sizes, "spec.volumeExpansion"),
            observed.guard.rules.trial_seconds,
        )

    def _counted(self, components: list[progress.Component], findings: Mapping[str, Finding]) -> RequestStatus:
        found = {each.name: progress.rows(each, self.attempt, findings[each.name]) for each in components}
        states = [row.status for each in found.values() for row in each.progress_details]
        before = self.attempt.before
        last = {"components": {name: _as_upstream(values) for name, values in before.components.items()}}
        return replace(
            status.stored(self.request.obj, RequestStatus),
            progress=f"{states.count('Succeed')}/{len(states)}" if states else "-/-",
            components=found,
            last_configuration=last | ({"clusterVersionRef": before.version} if before.version else {}),
        )


def _as_upstream(values: edits.Values) -> Object:
    sizes = [{"name": name, "storage": size} for name, size in (values.storage or {}).items()]
    given = {"replicas": values.replicas, "volumeClaimTemplates": sizes or None}
    return (values.resources or {}) | {key: value for key, value in given.items() if value is not None}
