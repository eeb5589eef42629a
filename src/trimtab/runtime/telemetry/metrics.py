"""Prometheus metrics. The first group has controller-runtime's names, so that its dashboards work."""

import prometheus_client
from prometheus_client import Counter, Gauge, Histogram

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]

_SECONDS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_MINUTES = (1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600)
_CONTROLLER, _QUEUE = ["controller"], ["name", "controller"]
_OBJECT = ["kind", "namespace", "name"]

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
ADMISSIONS = Counter("trimtab_admissions", "Requests to the webhook, by result.", ["result"])
STALLED = Gauge("trimtab_stalled_objects", "Objects on which a person has to act.", ["kind"])
OBJECT_STALLED = Gauge("trimtab_object_stalled", "1 for each stalled object.", [*_OBJECT, "reason"])
OBJECT_ROLLED_BACK = Gauge("trimtab_object_rollback_timestamp_seconds", "When an object was last rolled back.", _OBJECT)
NOTIFICATIONS = Counter("trimtab_notifications", "Messages to a notification target, by result.", ["target", "result"])
TIME_TO_READY = Histogram("trimtab_time_to_ready_seconds", "From not Ready to Ready.", ["kind"], buckets=_MINUTES)
