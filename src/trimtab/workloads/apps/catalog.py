"""Looking up what an application names: Components, revisions, definitions and kinds."""

from dataclasses import dataclass
from typing import TypeVar

from trimtab.health import members
from trimtab.kube import objects
from trimtab.kube.kinds import CONTROLLER_REVISION, Kind
from trimtab.kube.objects import Object, dig
from trimtab.runtime import status
from trimtab.runtime.controller.context import Context
from trimtab.runtime.crd import models
from trimtab.runtime.failures import InvalidError, StepError
from trimtab.runtime.status import PROGRESSING, State
from trimtab.workloads import allowance, definitions, kinds
from trimtab.workloads.apps import api, component
from trimtab.workloads.settings import WorkloadSettings

M = TypeVar("M", bound=models.Model)

RENDERING = "cannot render components"


@dataclass(frozen=True, slots=True)
class Source:
    component: str
    revision: str
    title: str
    spec: api.ComponentSpec


@dataclass(frozen=True, slots=True)
class Catalog:
    context: Context

    async def source(self, entry: api.ComponentEntry, at: str) -> Source:
        if bool(entry.component_name) == bool(entry.revision_name):
            raise InvalidError(at, "give one of componentName and revisionName")
        if name := entry.revision_name:
            revision = await self.context.read(CONTROLLER_REVISION, name)
            if revision is None or not dig(revision, "data", "spec", "workload"):
                raise _missing(
                    f"{at}.revisionName: no Component has a revision {name}; see `kubectl get controllerrevisions`"
                )
            spec = component.checked(revision["data"]["spec"], f"{at}: {objects.title(revision)} data.spec")
            return Source(name.rpartition("-")[0], name, objects.title(revision), spec)

        found = await self.context.read(kinds.COMPONENT, entry.component_name)
        if found is None:
            raise _missing(
                f"{at}.componentName: there is no Component/{entry.component_name} in this namespace; create it"
            )
        title = objects.title(found)
        spec = component.checked(found.get("spec", {}), f"{at}: {title} spec")
        # The revision can be the workload's name, so going ahead without it would write the wrong one.
        if not status.is_current(found) or objects.condition(found, "Ready").get("status") != "True":
            health = members.by_its_status(found)
            reason = PROGRESSING if health.state is State.READY else health.reason
            raise StepError(
                RENDERING,
                f"{title}: {health.summary}",
                reason=reason,
                stalled=health.state is State.STALLED,
                retry=False,
            )
        return Source(entry.component_name, found["status"]["latestRevision"]["name"], title, spec)

    async def kind(self, manifest: Object, at: str) -> Kind | None:
        """None if it is not served. Raises StepError if it is not allowed."""
        api_version, name = manifest["apiVersion"], manifest["kind"]
        kind = await allowance.find(self.context, api_version, name)
        if problem := allowance.refusal(
            api_version, name, kind, self.context.settings.of(WorkloadSettings).other_kinds
        ):
            raise StepError(RENDERING, f"{at}: {problem}", reason="KindNotAllowed", stalled=True, retry=False)
        return kind

    async def definition(self, kind: Kind, name: str, model: type[M]) -> M | None:
        found = await self.context.read(kind, name) or definitions.built_in(kind, name)
        return models.decode(found.get("spec", {}), model, f"{kind.name}/{name} spec") if found else None

    async def defined_kind(self, kind: Kind, name: str, at: str) -> Kind:
        """The kind that a short form stands for."""
        found = await self.definition(kind, name, _Defining)
        if found is None:
            raise _missing(f"{at}: there is no {kind.name}/{name}; create it, or give apiVersion and kind")
        ref = found.definition_ref
        own = next((each for each in allowance.OWN if each.resource == ref.name), None)
        if defined := own or await self.context.discovery.resource(ref.name, ref.version):
            return defined
        await allowance.await_crds(self.context)
        problem = f"{at}: the cluster does not serve {ref.name}, which {kind.name}/{name} names; install its CRD"
        raise StepError(RENDERING, problem, reason="KindNotInstalled", stalled=False, retry=True)


class _Defining(models.Model):
    definition_ref: definitions.DefinitionRef


def _missing(problem: str) -> StepError:
    return StepError(RENDERING, problem, reason="NotFound", stalled=False, retry=False)
