"""Prometheus metrics. The first group has controller-runtime's names, so that its dashboards work."""

import time
from typing import TYPE_CHECKING

import prometheus_client
from prometheus_client import Counter, Gauge, Histogram

from trimtab.kube import objects
from trimtab.kube.objects import Key, Object

if TYPE_CHECKING:
    from trimtab.runtime.feature import Controller

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]

_SECONDS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_MINUTES = (1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600)
_CONTROLLER, _QUEUE = ["controller"], ["name", "controller"]

PASSES = Counter("controller_runtime_reconcile", "Passes, by result.", ["controller", "result"])
ERRORS = Counter("controller_runtime_reconcile_errors", "Passes that failed.", _CONTROLLER)
PASS_TIME = Histogram("controller_runtime_reconcile_time_seconds", "Length of a pass.", _CONTROLLER, buckets=_SECONDS)
ACTIVE = Gauge("controller_runtime_active_workers", "Passes under way.", _CONTROLLER)
WORKERS = Gauge("controller_runtime_max_concurrent_reconciles", "Passes that may be under way.", _CONTROLLER)
DEPTH = Gauge("workqueue_depth", "Objects that wait for a pass.", _QUEUE)
ADDS = Counter("workqueue_adds", "Objects that were queued.", _QUEUE)
RETRIES = Counter("workqueue_retries", "Passes that were put off to be tried again.", _QUEUE)
QUEUE_TIME = Histogram("workqueue_queue_duration_seconds", "Wait for a pass.", _QUEUE, buckets=_SECONDS)
LONGEST = Gauge("workqueue_longest_running_processor_seconds", "Age of the oldest pass under way.", _QUEUE)
REQUESTS = Counter("rest_client_requests", "Requests to the API server.", ["code", "method", "host"])
LEADING = Gauge("leader_election_master_status", "1 while this copy holds the Lease.", ["name"])

ROLLBACKS = Counter("trimtab_rollbacks", "Changes that failed and were undone.", ["kind"])
REPAIRS = Counter("trimtab_drift_repairs", "Children that were put back after an edit or a deletion.", ["kind"])
PLANS_WAITING = Gauge("trimtab_plans_waiting", "Terraform plans that wait for approval.")
STALLED = Gauge("trimtab_stalled_objects", "Objects on which a person has to act.", ["kind"])
TIME_TO_READY = Histogram("trimtab_time_to_ready_seconds", "From not Ready to Ready.", ["kind"], buckets=_MINUTES)

_meters: dict[str, list["Meter"]] = {}  # a controller has one for each namespace that is listed


class Meter:
    """The measurements of one running controller."""

    def __init__(self, controller: "Controller", workers: int) -> None:
        name, kind = controller.kind.name.lower(), controller.kind.name
        self._controller, self._name = controller, name
        self._results = {result: PASSES.labels(name, result) for result in ("success", "requeue", "error")}
        self._errors, self._retries = ERRORS.labels(name), RETRIES.labels(name, name)
        self._pass_time, self._queue_time = PASS_TIME.labels(name), QUEUE_TIME.labels(name, name)
        self._adds, self._stalled = ADDS.labels(name, name), STALLED.labels(kind)
        self._counted: dict[Gauge, set[Key]] = {self._stalled: set(), PLANS_WAITING: set()}
        self._began: dict[Key, float] = {}
        self._depth = 0
        if controller.last_rollback:
            ROLLBACKS.labels(kind)  # a counter that starts at 1 shows no increase
        for child in controller.owns:
            REPAIRS.labels(child.name)

        peers = _meters.setdefault(name, [])
        peers.append(self)
        WORKERS.labels(name).set_function(lambda: workers * len(peers))
        ACTIVE.labels(name).set_function(lambda: sum(len(meter._began) for meter in peers))
        DEPTH.labels(name, name).set_function(lambda: sum(meter._depth for meter in peers))
        LONGEST.labels(name, name).set_function(lambda: max((meter._longest() for meter in peers), default=0))

    def queued(self) -> None:
        self._depth += 1
        self._adds.inc()

    def began(self, key: Key, waited: float) -> None:
        self._depth -= 1
        self._began[key] = time.monotonic()
        self._queue_time.observe(waited)

    def ended(self, key: Key, result: str) -> None:
        self._pass_time.observe(time.monotonic() - self._began.pop(key))
        self._results[result].inc()
        if result != "success":
            self._retries.inc()
        if result == "error":
            self._errors.inc()

    def saw(self, key: Key, before: Object | None, after: Object | None) -> None:
        """The object as a pass found it and as it left it; None if it is gone."""
        self._count(self._stalled, key, bool(after and objects.condition(after, "Stalled")))
        self._count(PLANS_WAITING, key, bool(after and self._controller.awaits_approval(after)))
        if before is None or after is None or before is after:
            return
        kind, was = self._controller.kind.name, objects.condition(before, "Ready")
        if was.get("status") == "False" and objects.condition(after, "Ready").get("status") == "True":
            since = (
                objects.parse_time(was["lastTransitionTime"]).timestamp()
                if "lastTransitionTime" in was
                else time.time()
            )
            TIME_TO_READY.labels(kind).observe(max(time.time() - since, 0))
        if (last := self._controller.last_rollback) and last(after) not in (None, last(before)):
            ROLLBACKS.labels(kind).inc()

    def forget_objects(self) -> None:
        """Only the leader reports on them."""
        for gauge, keys in self._counted.items():
            gauge.dec(len(keys))
            keys.clear()

    def close(self) -> None:
        self.forget_objects()
        if self in _meters[self._name]:  # a stop can cut a first close short
            _meters[self._name].remove(self)

    def _count(self, gauge: Gauge, key: Key, counts: bool) -> None:
        keys = self._counted[gauge]
        if counts != (key in keys):
            keys ^= {key}
            gauge.inc(1 if counts else -1)

    def _longest(self) -> float:
        now = time.monotonic()
        return now - min(list(self._began.values()), default=now)
