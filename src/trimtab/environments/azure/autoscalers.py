"""Keeping the autoscalers of AKS node pools off during a change, and never leaving them so."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple

from trimtab.environments.azure.cli import Az
from trimtab.environments.errors import RunError
from trimtab.environments.transcript import Transcript

_SETTLE_SECONDS = 300
_GONE = ("(NotFound)", "(ResourceNotFound)", "(ResourceGroupNotFound)", "(AgentPoolNotFound)", "doesnt exist")


class Pool(NamedTuple):
    """The fields are named as az's options."""

    subscription: str
    resource_group: str
    cluster_name: str
    name: str

    def __str__(self) -> str:
        return f"pool {self.name} of {self.cluster_name}"


class Bounds(NamedTuple):
    min_count: int
    max_count: int


class Pause(NamedTuple):
    before: Bounds  # what a failure restores
    after: Bounds | None  # what a success does; None if the pool is then gone, or no longer scales


@contextlib.asynccontextmanager
async def paused(az: Az, pools: Mapping[Pool, Pause], transcript: Transcript) -> AsyncIterator[None]:
    """A pool that cannot be restored is a RunError, since a retry would take its autoscaler for meant to be off."""
    touched: dict[Pool, Bounds] = {}
    try:
        for pool, pause in pools.items():
            touched[pool] = pause.before  # first, since Azure may act on a request that seems to fail
            transcript.say(f"switching off the autoscaler of {pool}, which is {_flags(pause.before)}")
            await az.run("aks nodepool update --disable-cluster-autoscaler", **pool._asdict())
        yield
    except BaseException as error:
        if (problems := await _restore_all(az, touched, transcript)) and isinstance(error, RunError):
            raise RunError(f"{error}. Also, {problems}") from error
        raise
    if problems := await _restore_all(az, {pool: p.after for pool, p in pools.items() if p.after}, transcript):
        raise RunError(problems)


async def _restore_all(az: Az, pools: Mapping[Pool, Bounds], transcript: Transcript) -> str:
    """Say what is still off. A cancellation takes effect only once all have been tried."""

    async def one_by_one() -> list[str]:  # a cluster takes one operation at a time
        return [await _restore(az, pool, bounds, transcript) for pool, bounds in pools.items()]

    work, cancellation = asyncio.create_task(one_by_one()), None
    while not work.done():
        try:
            await asyncio.wait([work])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation
    return "; ".join(filter(None, work.result()))


async def _restore(az: Az, pool: Pool, bounds: Bounds, transcript: Transcript) -> str:
    async def enable() -> None:
        try:
            await az.run("aks nodepool update --enable-cluster-autoscaler", **pool._asdict(), **bounds._asdict())
        except RunError as error:
            if not any(sign in str(error) for sign in _GONE):
                raise

    transcript.say(f"switching on the autoscaler of {pool}")
    with contextlib.suppress(RunError):
        await enable()
        return ""
    # Azure refuses while an operation runs, as one that we interrupted still does.
    with contextlib.suppress(RunError):
        await az.run("aks nodepool wait --updated", **pool._asdict(), timeout=_SETTLE_SECONDS)
    try:
        await enable()
    except RunError as error:
        fix = f"az aks nodepool update --enable-cluster-autoscaler {_flags(bounds)}"
        transcript.say(problem := f"the autoscaler of {pool} may still be off; run `{fix}` for it ({error})")
        return problem
    return ""


def _flags(bounds: Bounds) -> str:
    return f"--min-count {bounds.min_count} --max-count {bounds.max_count}"
