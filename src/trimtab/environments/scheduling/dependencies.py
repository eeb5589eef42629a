"""Environments that wait for others."""

from trimtab.environments import api
from trimtab.environments.scheduling.decisions import Blocker
from trimtab.environments.spec.environment import Environment, dependencies_of
from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.runtime import status
from trimtab.runtime.controller.context import Context
from trimtab.runtime.crd import models
from trimtab.runtime.failures import InvalidError
from trimtab.runtime.status import State


async def blocker(context: Context, environment: Environment) -> Blocker | None:
    found: dict[str, Object | None] = {}

    async def cycle(path: list[str], names: list[str]) -> list[str] | None:
        for name in names:
            if name in path:
                return [*path, name]
            if name not in found:
                found[name] = await context.read(api.ENVIRONMENT, name)
                if longer := await cycle([*path, name], _dependencies(found[name])):
                    return longer
        return None

    if loop := await cycle([environment.name], environment.dependencies):
        return Blocker(
            State.STALLED, "DependencyCycle", f"spec.infra.dependsOn: {' -> '.join(loop)} is a cycle; break it"
        )
    awaited = [f"Environment/{name}, {why}" for name in environment.dependencies if (why := _unready(found[name]))]
    return Blocker(State.RECONCILING, "DependencyNotReady", f"waiting for {'; '.join(awaited)}") if awaited else None


def _dependencies(obj: Object | None) -> list[str]:
    try:
        return dependencies_of(models.decode(dig(obj, "spec", "infra", default={}), api.Infra, "spec.infra"))
    except InvalidError:  # its own status says so, and it is not Ready
        return []


def _unready(obj: Object | None) -> str:
    if obj is None:
        return "which does not exist"
    if dig(obj, "spec", "destroy"):
        return "which is set to be destroyed"
    is_ready = status.is_current(obj) and objects.condition(obj, "Ready").get("status") == "True"
    return "" if is_ready else "which is not Ready"
