"""A guard's `http` and `exec` checks: asking one pod."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from trimtab.changes import api
from trimtab.changes.checks.base import Check, Fail, Finding, Wait
from trimtab.changes.containers import Container
from trimtab.changes.history.change import Rollout
from trimtab.kube import http, objects, pods
from trimtab.kube.client import Client
from trimtab.kube.errors import KubeError
from trimtab.kube.objects import Object, dig

_SECONDS = 5
_PAUSES = (0, 0.3, 0.3)  # one failure can be chance
_TO_LISTEN = timedelta(seconds=30)  # a pod with no readiness probe is ready before that


@dataclass(frozen=True, slots=True)
class Failure:
    why: str
    is_answer: bool = True  # otherwise the check could not run


def label(check: api.Check) -> str:
    if check.http:
        return f"the http check of {check.http.path} at port {check.http.port}"
    return f"the exec check `{' '.join(check.exec.command)}`" if check.exec else ""


async def failures(client: Client, checks: Sequence[api.Check], pod: Object) -> dict[str, Failure]:
    """By label."""
    own = [check for check in checks if label(check)]
    found = await asyncio.gather(*(_failure(client, check, pod) for check in own))
    return {label(check): failure for check, failure in zip(own, found, strict=True) if failure}


@dataclass(frozen=True)
class Requests(Check):
    client: Client
    checks: Sequence[api.Check]
    run: Rollout

    async def after_change(self, pod: Object, *, was_reloaded: bool) -> Finding:
        born = objects.parse_time(dig(objects.condition(pod, "Ready"), "lastTransitionTime") or "1970-01-01T00:00:00Z")
        return await self._judged(pod, is_starting=not was_reloaded and datetime.now(UTC) < born + _TO_LISTEN)

    async def after_trial(self, pod: Object) -> Finding:
        return await self._judged(pod, is_starting=False)

    async def _judged(self, pod: Object, *, is_starting: bool) -> Finding:
        baseline = self.run.baseline
        counting = [check for check in self.checks if label(check) not in baseline.failing]
        for name, failure in (await failures(self.client, counting, pod)).items():
            if not failure.is_answer and (is_starting or name in baseline.unanswered):
                return Wait(f"{name} cannot run in pod {objects.name(pod)}: {failure.why}", pod=pod, is_suspect=True)
            return Fail(f"{name} fails in pod {objects.name(pod)}: {failure.why}", pod)
        return None


async def _failure(client: Client, check: api.Check, pod: Object) -> Failure | None:
    failure = None
    for pause in _PAUSES:
        await asyncio.sleep(pause)
        try:
            failure = await (_get(client, check.http, pod) if check.http else _run(client, check, pod))
        except KubeError as error:
            failure = Failure(str(error), is_answer=False)
        if failure is None:
            break
    return failure


async def _get(client: Client, check: api.HttpCheck, pod: Object) -> Failure | None:
    headers = {"Host": f"{dig(pod, 'status', 'podIP')}:{check.port}"} | {k.title(): v for k, v in check.headers.items()}
    status = await http.status_of(client, pod, check.scheme, check.port, check.path, headers, _SECONDS)
    return None if 200 <= status < 400 else Failure(f"HTTP status {status}")


async def _run(client: Client, check: api.Check, pod: Object) -> Failure | None:
    assert check.exec
    container = Container(client, pod, {"name": check.exec.container or pod["spec"]["containers"][0]["name"]})
    result = await container.run(check.exec.command)
    return Failure(f"it {await container.failure(result)}", result.code != pods.NOT_FOUND) if result.code else None
