"""A state that the backend did not take: keeping it in the cluster, and pushing it before the next plan."""

import asyncio
import contextlib
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from trimtab.environments import processes
from trimtab.environments.errors import PassingError, RunError
from trimtab.environments.execution import stored, unsaved
from trimtab.environments.execution.runs import Request
from trimtab.environments.runner import backend
from trimtab.environments.runner.tofu import LockedError, Tofu
from trimtab.environments.runner.workdir import Workdir
from trimtab.kube.client import Client
from trimtab.kube.errors import KubeError
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object
from trimtab.runtime.packing import DamagedError

_LEFT_BY_OPENTOFU = "errored.tfstate"
_OVERRIDE = "zzz_trimtab_override.tf.json"  # of several, the last by name wins
_BETWEEN_TRIES = 2
_NAMED = 5
_TOO_LARGE = "Too long"
_REFUSALS = ("cannot import state", "cannot overwrite existing state")


class Rescue:
    def __init__(self, client: Client, request: Request, workdir: Workdir, tofu: Tofu) -> None:
        self._client, self._request, self._workdir, self._tofu = client, request, workdir, tofu
        self._title = f"Secret/{unsaved.secret_name(request.environment)}"
        self._superseded: list[str] = []

    @property
    def is_needed(self) -> bool:
        return (self._tofu.folder / _LEFT_BY_OPENTOFU).exists()

    def expect(self, plan: Object) -> None:
        """Call it before the plan is applied."""
        self._superseded = unsaved.superseded_by(plan)
        (self._tofu.folder / _LEFT_BY_OPENTOFU).unlink(missing_ok=True)  # somebody may have committed their own

    async def keep(self) -> str:
        """Say where the state is now. Raises RunError if neither the cluster nor the backend takes it in time."""
        file = self._tofu.folder / _LEFT_BY_OPENTOFU
        state = await asyncio.to_thread(file.read_bytes)
        pieces = unsaved.secrets(
            state, self._superseded, self._request.environment, self._workdir.namespace, self._request.labels
        )
        self._tofu.transcript.say("keeping the state that the backend did not take")
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(processes.GRACE_SECONDS):
                while not (place := await self._try_to_keep(pieces, state)):  # noqa: ASYNC110 (a pause between tries)
                    await asyncio.sleep(_BETWEEN_TRIES)
                return place
        if self._workdir.credentials.in_cluster:
            raise RunError("neither the backend nor the cluster took the state")
        copy = self._workdir.shared / f"{self._request.environment}-{datetime.now(UTC):%Y%m%dT%H%M%S}.tfstate"
        shutil.copy(file, copy)
        raise RunError(f"neither the backend nor the cluster took the state, which is in {copy} on the operator's disk")

    async def push_what_was_kept(self) -> None:
        first = await self._piece(0)
        if not (count := unsaved.count(first)):
            return
        if self._request.preview:  # another commit may name another backend
            raise RunError(f"{self._title} holds a state that is yet to be pushed; see `trimtab why` first")
        pieces = [first, *[await self._piece(index) for index in range(1, count)]]
        self._tofu.transcript.say(f"pushing the state that was kept in {self._title}")
        try:
            self._superseded = unsaved.superseded_in(first)
            await self._push(unsaved.joined(pieces))
        except DamagedError:
            fix = f"restore all {count} pieces, or delete it and import what the state lacks"
            raise RunError(f"a piece of the state in {self._title} is missing or damaged; {fix}") from None
        except LockedError:
            raise
        except PassingError as error:
            if any(refusal in str(error) for refusal in _REFUSALS):
                raise self._conflict("") from error
            if _TOO_LARGE in str(error):
                fix = "Add a remote backend to the code, and it is pushed there"
                raise RunError(f"the state in {self._title} is too large for the default backend. {fix}") from error
            raise PassingError(f"the state waits in {self._title} until the backend takes it: {error}") from error
        for piece in filter(None, pieces):  # a runner may not delete, so the operator does
            await self._client.patch(SECRET, piece, {"data": None})

    async def _try_to_keep(self, pieces: list[Object], state: bytes) -> str:
        with contextlib.suppress(KubeError):
            for piece in reversed(pieces):
                await self._client.apply(SECRET, piece)
            return f"the backend did not take the state, which is kept in {self._title} and pushed before the next plan"
        with contextlib.suppress(RunError):
            await self._push(state, "-lock=false")  # the lock is still our own
            return "the backend took the state at a later try"
        return ""

    async def _piece(self, index: int) -> Object | None:
        name = unsaved.secret_name(self._request.environment, index)
        return await self._client.get(SECRET, self._workdir.namespace, name)

    async def _push(self, state: bytes, *flags: str) -> None:
        file = self._workdir.folder / "unsaved.tfstate"
        await asyncio.to_thread(file.write_bytes, state)
        if stored.is_encrypted(state):
            # `state push` takes only a plain state, and `state pull` is what decrypts one.
            with _local_backend(self._tofu.folder, file):
                await self._tofu.stream("init", "-reconfigure")
                state = (await self._tofu.read("state pull")).encode()
            await asyncio.to_thread(file.write_bytes, state)
        current = msgspec.json.decode((await self._tofu.read("state pull")).strip() or "{}")
        if lost := unsaved.lost(current, msgspec.json.decode(state), self._superseded):
            raise self._conflict(f", and only it has {', '.join(lost[:_NAMED])}")
        await self._tofu.read("state push", *flags, str(file))

    def _conflict(self, detail: str) -> RunError:
        fix = "Delete that Secret to go on with the backend's state, and import what that lacks"
        return RunError(f"the backend's state has changed since {self._title} was kept{detail}. {fix}")


@contextlib.contextmanager
def _local_backend(folder: Path, state: Path) -> Iterator[None]:
    record = folder / backend.RECORD
    before = record.read_bytes()
    (folder / _OVERRIDE).unlink(missing_ok=True)  # it could be a link
    (folder / _OVERRIDE).write_bytes(msgspec.json.encode({"terraform": {"backend": {"local": {"path": str(state)}}}}))
    try:
        yield
    finally:
        (folder / _OVERRIDE).unlink()
        record.write_bytes(before)
