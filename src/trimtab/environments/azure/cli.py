"""Running `az`, logged in for as long as it is needed and no longer."""

import asyncio
import contextlib
import shutil
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TypeVar

import msgspec

from trimtab.environments import processes
from trimtab.environments.azure.logins import Login
from trimtab.environments.errors import PassingError, RunError
from trimtab.redaction import HIDDEN, Redactor
from trimtab.runtime import names

_LOGIN_SECONDS = 120
_GRACE_SECONDS = 5  # az has nothing to save: Azure carries on without it
_MAX_ERROR_BYTES = 400

T = TypeVar("T")


class Az:
    """A command that fails raises PassingError."""

    def __init__(self, home: Path, secret: str) -> None:
        self._home = home
        self._redact = Redactor([secret], mask=HIDDEN).text
        self._env = processes.minimal_environment(home) | {
            "AZURE_CONFIG_DIR": str(home / "config"),
            "AZURE_CORE_COLLECT_TELEMETRY": "false",
        }

    async def run(self, command: str, **options: str | int | Path) -> str:
        """`command` is our own words. `options` may be a user's, except that az reads a Path's content."""
        arguments = [*command.split(), *(_option(name, value) for name, value in options.items())]
        done = await processes.run(
            ["az", *arguments, "--output=json", "--only-show-errors"],
            cwd=self._home,
            env=self._env,
            grace=_GRACE_SECONDS,
        )
        if done.code:
            cause = " ".join(self._redact(done.err).split()).removeprefix("ERROR: ") or f"exit code {done.code}"
            raise PassingError(f"{_title(command)} failed: {names.clipped(cause, _MAX_ERROR_BYTES)}")
        return done.out

    async def ask(self, command: str, answer: type[T], **options: str) -> T:
        try:
            return msgspec.json.decode(await self.run(command, **options), type=answer)
        except msgspec.DecodeError as error:
            raise PassingError(f"cannot read the answer of {_title(command)}: {error}") from None


@contextlib.asynccontextmanager
async def logged_in(login: Login) -> AsyncIterator[Az]:
    if not shutil.which("az"):
        raise PassingError("az is not on PATH; add the Azure CLI to the operator's image")
    # Private, and removed afterwards: az keeps the password and its tokens there.
    with tempfile.TemporaryDirectory(prefix="trimtab-az-") as home:
        az = Az(Path(home), login.client_secret)
        await _log_in(az, login, home)
        yield az


async def _log_in(az: Az, login: Login, home: str) -> None:
    with tempfile.NamedTemporaryFile(dir=home, buffering=0) as password:
        password.write(login.client_secret.encode())
        try:
            async with asyncio.timeout(_LOGIN_SECONDS):
                await az.run(
                    "login --service-principal --allow-no-subscriptions",
                    username=login.client_id,
                    password=Path(password.name),
                    tenant=login.tenant,
                )
        except TimeoutError:
            raise PassingError("az login got no answer in time; check that Azure can be reached") from None


def _option(name: str, value: str | int | Path) -> str:
    """One argument, so that a value cannot pass for a flag."""
    flag = "--" + name.replace("_", "-")
    if isinstance(value, Path):
        return f"{flag}=@{value}"
    if str(value).startswith("@") or not str(value).isprintable():  # after an @, az would read one of our files
        raise RunError(f"az cannot take {value!r} for {flag}; give a plain name, with no @ in front")
    return f"{flag}={value}"


def _title(command: str) -> str:
    return "az " + command.partition(" --")[0]
