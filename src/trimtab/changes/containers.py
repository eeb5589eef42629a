"""Running commands in one container of a pod."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

from trimtab.health import secrets
from trimtab.kube import pods, shells
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError
from trimtab.kube.objects import Object, dig
from trimtab.kube.pods import Result
from trimtab.profiles import container as profiles
from trimtab.profiles.errors import RejectedError, UnavailableError
from trimtab.profiles.plain.server import LogLine


@dataclass(frozen=True, slots=True)
class Container:
    """Methods raise ExecError while it does not run."""

    client: Client
    pod: Object
    spec: Object

    @property
    def for_profile(self) -> profiles.Container:
        command = (*self.spec.get("command", ()), *self.spec.get("args", ()))
        variables = {each["name"]: each["value"] for each in self.spec.get("env", ()) if "value" in each}
        return profiles.Container(self.shell, dig(self.pod, "status", "podIP", default=""), command, variables)

    async def log(self, seconds: float | None) -> list[LogLine]:
        try:
            span = None if seconds is None else math.ceil(seconds) + 1
            text = await self.client.recent_logs(self.pod, self.spec["name"], span)
        except ApiError as error:
            raise UnavailableError(f"cannot read its log: {error}") from None
        return [LogLine(*line.partition(" ")[::2]) for line in text.splitlines()]

    async def shell(self, command: Sequence[str], stdin: str = "") -> Result:
        """For our own commands and a profile's, which are many."""
        return await shells.run(self.client, self.pod, self.spec["name"], command, stdin)

    async def run(self, command: Sequence[str], stdin: str = "") -> Result:
        """For a user's command, which gets an entry of its own in the audit log."""
        return await pods.execute(self.client, self.pod, self.spec["name"], command, stdin)

    async def must_run(self, what: str, command: Sequence[str], stdin: str = "") -> str:
        result = await self.run(command, stdin)
        if result.code:
            raise RejectedError(f"{what} {await self.failure(result)}")
        return result.out

    async def failure(self, result: Result) -> str:
        """How a command ended. What it printed may be a value that the pod has from a Secret."""
        ending = f"ended with exit code {result.code}"
        try:
            redactor = await secrets.redactor(self.client, self.pod)
        except secrets.UnknownError as error:
            return f"{ending}; its output is left out, since {error}"
        said = " ".join(redactor.text(result.err.strip() or result.out.strip()).split())[-400:]
        return f"{ending}: {said}" if said else ending


async def without_secrets(client: Client, pod: Object | None, text: str) -> str:
    """For a database's words, which can quote a file that the pod has from a Secret."""
    with contextlib.suppress(secrets.UnknownError):
        return (await secrets.redactor(client, pod)).text(text) if pod and text else text
    return text
