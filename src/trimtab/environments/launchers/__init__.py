"""Starting a runner, as a Job or as a child process, and telling whether it still lives."""

from trimtab.environments.launchers.base import Launcher
from trimtab.environments.launchers.job import JobLauncher
from trimtab.environments.launchers.local import LocalLauncher
from trimtab.runtime.controller.context import Context


def named(context: Context, runner: str) -> Launcher:
    return context.shared(LocalLauncher) if runner == "local" else JobLauncher()
