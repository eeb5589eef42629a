"""Putting together all that a runner needs for one run."""

from dataclasses import dataclass

from msgspec.structs import replace

from trimtab.environments import api
from trimtab.environments.execution.runs import Request
from trimtab.environments.results.store import Store
from trimtab.environments.scheduling import transitions
from trimtab.environments.scheduling.errands import Errand
from trimtab.environments.scheduling.steps import Observed, Step
from trimtab.environments.settings import EnvironmentSettings
from trimtab.environments.spec import inputs
from trimtab.environments.spec.environment import Environment
from trimtab.environments.spec.inputs import Inputs
from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, names
from trimtab.runtime.apply import authors
from trimtab.runtime.controller.context import Context

_MAX_NAME_BYTES = 200


@dataclass(frozen=True, slots=True, repr=False)
class Requests:
    context: Context
    environment: Environment
    given: Inputs
    observed: Observed
    stored: Store

    async def for_step(self, step: Step, record: api.EnvironmentStatus, approval: str) -> Request:
        request, entry = self._request(step, record), record.steps[step.name]
        live = await self.context.client.get(api.ENVIRONMENT, *objects.Key.of(self.context.obj), metadata_only=True)
        request = replace(request, editor=await authors.of(self.context.client, live))
        if step.cluster:
            return request
        return replace(
            request,
            approval=approval,
            approver=approver(live, approval) if live and approval else "",  # a cached object has no managers but ours
            needs_approval=entry.state == transitions.READY or entry.needs_approval,
        )

    def for_drift(self, step: Step, record: api.EnvironmentStatus) -> Request:
        return replace(self._request(step, record), only_check=True)

    def for_errand(self, step: Step, record: api.EnvironmentStatus, errand: Errand) -> Request:
        source = self.given.infra.source
        return replace(
            self._request(step, record),
            only_check=True,
            source=replace(source, ref=errand.ref) if errand.preview else source,
            source_digest="",
            preview=errand.preview,
            unlock=errand.unlock,
        )

    def _request(self, step: Step, record: api.EnvironmentStatus) -> Request:
        context, environment, given = self.context, self.environment, self.given
        settings = context.settings.of(EnvironmentSettings)
        request = Request(
            number=record.last_run + 1,
            runner=settings.runner_for(in_cluster=context.client.credentials.in_cluster),
            environment=environment.name,
            step=step.name,
            type=step.type,
            hash=step.hash,
            inputs=step.inputs,
            timeout=environment.timeout or settings.run_timeout,
            infra=given.infra,
            clusters=tuple(c for c in given.clusters if step.cluster in ("", c.name)),
            source_digest=step.source.digest,
            source_roots=tuple(map(str, settings.roots)),
            secrets=given.secrets,
            labels=dict(settings.labels),
            azure_login=context.shared(inputs.SharedCredentials).azure,
        )
        if step.cluster:
            (cluster,) = request.clusters
            return replace(
                request,
                source=cluster.addons.source if step.type == "Addons" else None,
                source_field=environment.source_of(cluster),
                kubeconfig=self.observed.kubeconfigs[step.cluster],
                preflight_image=settings.preflight_image,
            )
        return replace(
            request,
            source=given.infra.source,
            source_field="spec.infra.source",
            variables=given.variables,
            env=given.env,
            key=self.observed.key,
            earlier_secrets=self.stored.secrets or (),
            inherited=record.inherited,
            restored=record.restored,
            state_lineage=record.state_lineage,
            last_apply=record.last_apply,
            last_applied_commit=record.last_applied_commit,
            killed_apply=record.killed_apply,
        )


def approver(obj: Object, approval: str) -> str:
    """The API server tells only which program wrote the approval. Trimtab's commands add the user."""
    plan, _, user = objects.annotations(obj).get(api.APPROVER, "").partition(" ")
    writers = [
        entry.get("manager", "")
        for entry in obj["metadata"].get("managedFields", ())
        if f"f:{marks.APPROVE}" in dig(entry, "fieldsV1", "f:metadata", "f:annotations", default={})
    ]
    program = ", ".join(writers) or "an unknown program"
    return names.clipped(f"{user} ({program})" if user and plan == approval else program, _MAX_NAME_BYTES)
