"""Upstream's policies, as the engine's strategies."""

from trimtab.changes.api import Strategy
from trimtab.changes.requests import Policy

STRATEGIES: dict[str, Strategy] = {
    "simple": "Restart",
    "parallel": "RestartInParallel",
    "rolling": "RestartWatchingEach",
    "operatorSyncUpdate": "Reload",
    "autoReload": "Reload",
    "dynamicReloadBeginRestart": "ReloadThenRestart",
}


def named(name: str) -> Policy:
    return Policy(STRATEGIES[name], name)


def usual(strategy: Strategy, *, is_synchronous: bool) -> str:
    """The policy to report where the request has named none."""
    if strategy == "Reload" and not is_synchronous:
        return "autoReload"
    return next(name for name, each in STRATEGIES.items() if each == strategy)
