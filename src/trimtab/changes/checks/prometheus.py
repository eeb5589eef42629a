"""A guard's `prometheus` checks: how the changed pods behave under traffic."""

import math
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from trimtab.changes.api import PrometheusCheck
from trimtab.changes.checks.base import Fail, Finding, Note, Wait, gravest, unheard
from trimtab.changes.guard import Rules
from trimtab.changes.history.change import Reading
from trimtab.kube import http, objects
from trimtab.kube.errors import KubeError
from trimtab.kube.objects import Object
from trimtab.profiles.errors import UnavailableError
from trimtab.runtime import durations, names, tasks

_SECONDS = 5
_SCRAPE_SECONDS = 15  # the usual interval
_MAX_PODS = 20  # of the changed ones, and of the others
_STRING_OR_VARIABLE = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\$\{?\w*""")
_VARIABLE = re.compile(r"\$(pod|namespace)\b")


class _Data(msgspec.Struct, rename="camel"):
    result_type: str = ""
    result: list[Any] = []


class _Answer(msgspec.Struct):
    error: str = ""
    data: _Data = msgspec.field(default_factory=_Data)


def label(check: PrometheusCheck) -> str:
    return f"the Prometheus check `{names.clipped(' '.join(check.query.split()), 200)}`"


def stray_variable(query: str) -> str | None:
    """One outside quotes, where a name would be read as part of the query."""
    return next((part for part in _STRING_OR_VARIABLE.findall(query) if part.startswith("$")), None)


def filled(query: str, pod: Object) -> str:
    values = {"pod": objects.name(pod), "namespace": objects.namespace(pod)}
    return _VARIABLE.sub(lambda found: re.sub(r"""[\\"']""", r"\\\g<0>", values[found[1]]), query)


def trial_seconds(queries: Sequence[str]) -> float:
    """Long enough that no range reaches back before the change."""
    ranges = (durations.seconds(each) or 0 for query in queries for each in re.findall(r"\[\s*(\w+)\s*[]:]", query))
    return max(ranges, default=_SCRAPE_SECONDS) + _SCRAPE_SECONDS if queries else 0


def bound(check: PrometheusCheck) -> str:
    if check.max_ratio is not None:
        return f"at most {check.max_ratio:g} times the unchanged pods"
    limits = {"at least": check.min, "at most": check.max}
    return " and ".join(f"{words} {limit:g}" for words, limit in limits.items() if limit is not None)


def breach(check: PrometheusCheck, value: float) -> str | None:
    if check.max is not None and value > check.max:
        return f"{value:.4g}, above {check.max:g}"
    return f"{value:.4g}, below {check.min:g}" if check.min is not None and value < check.min else None


@dataclass(frozen=True, slots=True)
class Prometheus:
    rules: Rules
    note: Note = unheard

    async def failing(self, pods: list[Object]) -> list[str]:
        """The labels of the bounds that every unchanged pod breaks."""

        async def fails_in_all(check: PrometheusCheck) -> bool:
            for pod in pods[:_MAX_PODS]:
                if not isinstance(await self._judged(check, [pod], []), Fail):
                    return False
            return True

        return [label(check) for check in self._checks if check.max_ratio is None and await fails_in_all(check)]

    async def judge(self, changed: list[Object], others: list[Object], skipped: Sequence[str]) -> Finding:
        counting = [check for check in self._checks if label(check) not in skipped]
        return gravest([await self._judged(check, changed, others) for check in counting])

    @property
    def _checks(self) -> list[PrometheusCheck]:
        return [check.prometheus for check in self.rules.checks if check.prometheus]

    async def _judged(self, check: PrometheusCheck, changed: list[Object], others: list[Object]) -> Finding:
        is_ratio = check.max_ratio is not None
        if is_ratio and not others:
            return None
        try:
            new, old = await self._values(check, changed), await self._values(check, others if is_ratio else [])
        except UnavailableError as error:
            return Wait(f"{label(check)} cannot be judged: {error}", is_suspect=True)
        samples = [(value, pod) for pod, values in new for value in values]
        for value, pod in samples:
            if why := breach(check, value):
                self._note(check, f"{value:.4g}", pod, has_passed=False)
                return Fail(f"{label(check)} gives pod {objects.name(pod)} {why}", pod)
        if check.max_ratio is not None:
            ours, theirs = (statistics.fmean(max(values) for _, values in each) for each in (new, old))
            is_over = ours > check.max_ratio * theirs
            self._note(check, f"{ours:.4g}, and {theirs:.4g} on the unchanged pods", None, has_passed=not is_over)
            if is_over:
                compared = f"{ours:.4g}, more than {check.max_ratio:g} times the {theirs:.4g} of the unchanged ones"
                return Fail(f"{label(check)} gives the changed pods {compared}", max(new, key=lambda n: max(n[1]))[0])
        elif samples:
            value, pod = (min if check.max is None else max)(samples, key=lambda sample: sample[0])  # the closest
            self._note(check, f"{value:.4g}", pod, has_passed=True)
        return None

    def _note(self, check: PrometheusCheck, value: str, pod: Object | None, *, has_passed: bool) -> None:
        self.note(Reading(label(check), value, bound(check), has_passed, objects.name(pod) if pod else ""))

    async def _values(self, check: PrometheusCheck, pods: list[Object]) -> list[tuple[Object, list[float]]]:
        asked = pods[: _MAX_PODS if "$pod" in check.query else 1]
        return list(zip(asked, await tasks.limited(self._ask(check.query, pod) for pod in asked), strict=True))

    async def _ask(self, query: str, pod: Object) -> list[float]:
        if not self.rules.prometheus:
            raise UnavailableError("the operator has no Prometheus to ask; run it with --prometheus-url")
        try:
            url, form = f"{self.rules.prometheus}/api/v1/query", {"query": filled(query, pod)}
            status, body = await http.post_form(url, form, _SECONDS)
            answer = msgspec.json.decode(body, type=_Answer)
        except KubeError as error:
            raise UnavailableError(f"Prometheus cannot be reached: {error}") from None
        except msgspec.DecodeError:
            raise UnavailableError(f"the answer, with HTTP status {status}, is not that of a Prometheus") from None
        if answer.error or answer.data.result_type not in ("scalar", "vector"):
            raise UnavailableError(names.clipped(answer.error, 300) or "it gives no single value; aggregate its range")
        is_scalar = answer.data.result_type == "scalar"
        samples = (
            [answer.data.result] if is_scalar else [each["value"] for each in answer.data.result if "value" in each]
        )
        values = [float(value) for _, value in samples]
        if not values or any(map(math.isnan, values)):
            raise UnavailableError(f"it gives {'NaN' if values else 'no data'} for pod {objects.name(pod)}")
        return values
