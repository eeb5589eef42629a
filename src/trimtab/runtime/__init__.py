"""The controller runtime: watch, cache, queue, reconcile, converge, status. It knows no feature."""
