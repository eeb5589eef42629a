"""Passing a request's plan from the controller that admits it to the pass that begins it, a moment later.

It only spares the pods being asked twice. If the plan is gone, or anything that it was made from differs, the pass
plans anew.
"""

import asyncio

from trimtab.changes.history.observation import Observation
from trimtab.changes.planning.plan import Plan
from trimtab.changes.requests import Request
from trimtab.kube import objects
from trimtab.kube.objects import Object

SECONDS = 0.5  # no version tells what has changed inside a server

_plans: dict[object, Plan] = {}


def offer(observed: Observation, request: Request, plan: Plan) -> None:
    key = _inputs(observed, request, plan.pods)
    _plans[key] = plan
    asyncio.get_running_loop().call_later(SECONDS, _plans.pop, key, None)


async def taken(observed: Observation, request: Request) -> Plan | None:
    if not _plans:
        return None
    pods = await observed.target.pods(observed.reader)
    return _plans.pop(_inputs(observed, request, pods), None)


def _inputs(observed: Observation, request: Request, pods: list[Object]) -> object:
    read = filter(None, (observed.record.secret, observed.target.workload, *pods))
    versions = frozenset((objects.uid(obj), obj["metadata"]["resourceVersion"]) for obj in read)
    specs = tuple((objects.uid(obj), obj["metadata"]["generation"]) for obj in (request.obj, observed.guard.obj))
    return observed.reader.client, specs, versions, frozenset(observed.target.digests.items())
