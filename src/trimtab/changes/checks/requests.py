"""A guard's `http` and `exec` checks: asking one pod."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from trimtab.changes import api
from trimtab.changes.checks.base import Check, Fail, Finding, Note, Wait
from trimtab.changes.containers import Container
from trimtab.changes.history.change import Reading, Rollout
from trimtab.kube import http, objects, pods
from trimtab.kube.client import Client
from trimtab.kube.errors import KubeError
from trimtab.kube.objects import Object, dig

_SECONDS = 5
_PAUSES = (0, 0.3, 0.3)  # one failure can be chance
_TO_LISTEN = timedelta(seconds=30)  # a pod with no readiness probe is ready before that


@dataclass(frozen=True, slots=True)
class Answer:
    value: str  # short, and without the program's output
    why: str = ""  # it fails
    is_answer: bool = True  # otherwise the check could not run


def label(check: api.Check) -> str:
    if check.http:
        return f"the http check of {check.http.path} at port {check.http.port}"
    return f"the exec check `{' '.join(check.exec.command)}`" if check.exec else ""


def bound(check: api.Check) -> str:
    return "200 to 399" if check.http else "exit code 0"


def get(check: api.HttpCheck, pod: Object) -> http.Get:
    headers = {"Host": f"{dig(pod, 'status', 'podIP')}:{check.port}"} | {k.title(): v for k, v in check.headers.items()}
    return http.Get(check.port, check.path, check.scheme, headers, _SECONDS)


async def failures(
    client: Client, checks: Sequence[api.Check], pod: Object, from_outside: Collection[str] = ()
) -> dict[str, Answer]:
    """By label."""
    return {label(check): answer for check, answer in await _answers(client, checks, pod, from_outside) if answer.why}


@dataclass(frozen=True)
class Requests(Check):
    client: Client
    checks: Sequence[api.Check]
    run: Rollout
    note: Note

    async def after_change(self, pod: Object, *, was_reloaded: bool) -> Finding:
        born = objects.parse_time(dig(objects.condition(pod, "Ready"), "lastTransitionTime") or "1970-01-01T00:00:00Z")
        return await self._judged(pod, is_starting=not was_reloaded and datetime.now(UTC) < born + _TO_LISTEN)

    async def after_trial(self, pod: Object) -> Finding:
        return await self._judged(pod, is_starting=False)

    async def _judged(self, pod: Object, *, is_starting: bool) -> Finding:
        baseline = self.run.baseline
        excused = [name for name, uids in baseline.excused.items() if objects.uid(pod) in uids]
        counting = [check for check in self.checks if label(check) not in (*baseline.failing, *excused)]
        found: list[Finding] = []
        for check, answer in await _answers(self.client, counting, pod, baseline.from_outside):
            name, where = label(check), objects.name(pod)
            if not answer.is_answer and (is_starting or name in baseline.unanswered):
                found.append(Wait(f"{name} cannot run in pod {where}: {answer.why}", pod=pod, is_suspect=True))
            elif not (answer.why and found):  # only the first finding decides
                self.note(Reading(name, answer.value, bound(check), not answer.why, where))
                found += [Fail(f"{name} fails in pod {where}: {answer.why}", pod)] if answer.why else []
        return next(iter(found), None)


async def _answers(
    client: Client, checks: Sequence[api.Check], pod: Object, from_outside: Collection[str]
) -> list[tuple[api.Check, Answer]]:
    own = [check for check in checks if label(check)]
    answers = await asyncio.gather(*(_answer(client, check, pod, from_outside) for check in own))
    return list(zip(own, answers, strict=True))


async def _answer(client: Client, check: api.Check, pod: Object, from_outside: Collection[str]) -> Answer:
    for pause in _PAUSES:
        await asyncio.sleep(pause)
        try:
            answer = await (_get(client, check.http, pod, from_outside) if check.http else _run(client, check, pod))
        except KubeError as error:
            answer = Answer("no answer", str(error) or "no answer", is_answer=False)
        if not answer.why:
            break
    return answer


async def _get(client: Client, check: api.HttpCheck, pod: Object, from_outside: Collection[str]) -> Answer:
    status = await http.status_of(client, pod, get(check, pod), from_outside)
    return Answer(f"HTTP status {status.code}", "" if status.is_good else str(status))


async def _run(client: Client, check: api.Check, pod: Object) -> Answer:
    assert check.exec
    container = Container(client, pod, {"name": check.exec.container or pod["spec"]["containers"][0]["name"]})
    result = await container.run(check.exec.command)
    why = f"it {await container.failure(result)}" if result.code else ""
    return Answer(f"exit code {result.code}", why, result.code != pods.NOT_FOUND)
