"""Reconciling a Configuration: the engine does the work, and the status tells of it in upstream's words."""

import dataclasses
from collections.abc import Iterator

from msgspec.structs import replace

from trimtab.changes.controller import engine
from trimtab.kube.objects import Object, dig
from trimtab.kubeblocks import history, requests
from trimtab.kubeblocks.api.configuration import ConfigurationSpec, ConfigurationStatus
from trimtab.kubeblocks.configuration import Configuration
from trimtab.runtime import marks, status
from trimtab.runtime.controller.context import Context
from trimtab.runtime.crd import models
from trimtab.runtime.status import Outcome


async def reconcile(context: Context) -> Outcome:
    guard, given = Configuration(context.obj), context.obj.get("spec", {})
    cluster, component = given.get("clusterRef", ""), given.get("componentName", "")
    own = [r for r in await requests.of_cluster(context, cluster) if component in r.components and not r.edits_cluster]
    queue = [request.for_engine(component) for request in own]
    result = await engine.reconcile(context, guard, queue)
    before = status.stored(context.obj, ConfigurationStatus)
    if result.history is None or not result.history.changes:
        return dataclasses.replace(result.outcome, status=replace(before, run=None, isolation=result.isolation))
    generation, message = context.obj["metadata"]["generation"], result.outcome.message
    return dataclasses.replace(
        result.outcome,
        status=replace(
            history.status(result.history, before, guard.spec, generation, message), isolation=result.isolation
        ),
        unsupported=() if guard.cluster else tuple(_not_acted_on(guard.spec)),
    )


async def finalize(context: Context) -> None:
    await engine.finalize(context, Configuration(context.obj))


def is_changing(obj: Object) -> bool:
    return Configuration(obj).is_changing


def is_guarded(workload: Object, configuration: Object | None) -> bool:
    return configuration is not None and marks.is_set(workload, Configuration.opt_in)


def last_rollback(obj: Object) -> object:
    return next((r["number"] for r in dig(obj, "status", "revisions", default=()) if r["result"] == "Failed"), None)


def amend(context: Context, outcome: Outcome) -> Outcome:
    own = outcome.status if isinstance(outcome.status, ConfigurationStatus) else None
    whole = replace(own or status.stored(context.obj, ConfigurationStatus), message=outcome.message)
    return dataclasses.replace(outcome, status=whole)


def _not_acted_on(spec: ConfigurationSpec) -> Iterator[str]:
    for index, item in enumerate(spec.config_item_details):
        given = models.encode(item)
        fields: list[str] = [name for name in ("version", "importTemplateRef") if name in given]
        templated = ("templateRef", "defaultMode", "asEnvFrom", "legacyRenderedConfigSpec")
        fields += [f"configSpec.{name}" for name in templated if name in given.get("configSpec", {})]
        for field in fields:
            yield f"spec.configItemDetails[{index}].{field}: without a Cluster, the files are the workload's own"
