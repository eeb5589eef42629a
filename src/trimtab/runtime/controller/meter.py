"""Keeping the metrics of one running controller."""

import functools
import time

from prometheus_client import Gauge

from trimtab.kube import objects
from trimtab.kube.objects import Key, Object
from trimtab.runtime.controller.definition import Controller
from trimtab.runtime.telemetry import metrics


class _Series:
    """Those of one kind, summed over the listed namespaces and over its controllers."""

    def __init__(self, name: str) -> None:
        self.results = {result: metrics.PASSES.labels(name, result) for result in ("success", "requeue", "error")}
        self.errors, self.retries = metrics.ERRORS.labels(name), metrics.RETRIES.labels(name, name)
        self.pass_time, self.queue_time = metrics.PASS_TIME.labels(name), metrics.QUEUE_TIME.labels(name, name)
        self.adds = metrics.ADDS.labels(name, name)
        meters: list[Meter] = []
        self.meters = meters
        metrics.WORKERS.labels(name).set_function(lambda: sum(meter._workers for meter in meters))
        metrics.ACTIVE.labels(name).set_function(lambda: sum(len(meter._began) for meter in meters))
        metrics.DEPTH.labels(name, name).set_function(lambda: sum(meter._depth for meter in meters))
        metrics.LONGEST.labels(name, name).set_function(lambda: max((meter._longest() for meter in meters), default=0))


_of_kind = functools.cache(_Series)


class Meter:
    """The measurements of one running controller."""

    def __init__(self, controller: Controller, workers: int) -> None:
        name, kind = controller.kind.name.lower(), controller.kind.name
        self._controller, self._workers = controller, workers
        self._of_kind = _of_kind(name)
        of_status = {} if controller.concerns else {metrics.STALLED.labels(kind): _is_stalled}
        self._gauges = {**of_status, **controller.gauges}
        self._counted: dict[Gauge, set[Key]] = {gauge: set() for gauge in self._gauges}
        self._series: dict[tuple[Gauge, Key], tuple[str, ...]] = {}  # the labels of those that name an object
        self._began: dict[Key, float] = {}
        self._depth = 0
        if controller.last_rollback:
            metrics.ROLLBACKS.labels(kind)  # a counter that starts at 1 shows no increase
        for child in controller.owns:
            metrics.REPAIRS.labels(child.name)
        self._of_kind.meters.append(self)

    def queued(self) -> None:
        self._depth += 1
        self._of_kind.adds.inc()

    def began(self, key: Key, waited: float) -> None:
        self._depth -= 1
        self._began[key] = time.monotonic()
        self._of_kind.queue_time.observe(waited)

    def ended(self, key: Key, result: str) -> None:
        self._of_kind.pass_time.observe(time.monotonic() - self._began.pop(key))
        self._of_kind.results[result].inc()
        if result != "success":
            self._of_kind.retries.inc()
        if result == "error":
            self._of_kind.errors.inc()

    def saw(self, key: Key, before: Object | None, after: Object | None) -> None:
        """The object as a pass found it and as it left it; None if it is gone."""
        for gauge, counts in self._gauges.items():
            self._count(gauge, key, after is not None and counts(after))
        if self._controller.concerns:
            return
        if after and _is_stalled(after):
            self._set(metrics.OBJECT_STALLED, key, 1, objects.condition(after, "Stalled").get("reason", ""))
        else:
            self._unset(metrics.OBJECT_STALLED, key)
        if after is None:
            self._unset(metrics.OBJECT_ROLLED_BACK, key)
        if before is None or after is None or before is after:
            return
        kind, was = self._controller.kind.name, objects.condition(before, "Ready")
        if was.get("status") == "False" and objects.condition(after, "Ready").get("status") == "True":
            since = (
                objects.parse_time(was["lastTransitionTime"]).timestamp()
                if "lastTransitionTime" in was
                else time.time()
            )
            metrics.TIME_TO_READY.labels(kind).observe(max(time.time() - since, 0))
        if (last := self._controller.last_rollback) and last(after) not in (None, last(before)):
            metrics.ROLLBACKS.labels(kind).inc()
            self._set(metrics.OBJECT_ROLLED_BACK, key, time.time())

    def forget_objects(self) -> None:
        """Only the leader reports on them."""
        for gauge, keys in self._counted.items():
            gauge.dec(len(keys))
            keys.clear()
        for gauge, key in list(self._series):
            self._unset(gauge, key)

    def close(self) -> None:
        self.forget_objects()
        if self in self._of_kind.meters:  # a stop can cut a first close short
            self._of_kind.meters.remove(self)

    def _count(self, gauge: Gauge, key: Key, counts: bool) -> None:
        keys = self._counted[gauge]
        if counts != (key in keys):
            keys ^= {key}
            gauge.inc(1 if counts else -1)

    def _set(self, gauge: Gauge, key: Key, value: float, *more: str) -> None:
        labels = (self._controller.kind.name, *key, *more)
        gauge.labels(*labels).set(value)
        if self._series.get((gauge, key)) != labels:
            self._unset(gauge, key)
            self._series[gauge, key] = labels

    def _unset(self, gauge: Gauge, key: Key) -> None:
        if labels := self._series.pop((gauge, key), None):
            gauge.remove(*labels)

    def _longest(self) -> float:
        now = time.monotonic()
        return now - min(list(self._began.values()), default=now)


def _is_stalled(obj: Object) -> bool:
    return bool(objects.condition(obj, "Stalled"))
