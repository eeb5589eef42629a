"""Leader election. A Lease does not fence, so writes carry their own preconditions as well."""

import asyncio
import contextlib
import math
import socket
import time
import uuid
from datetime import UTC, datetime

import structlog

from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError, KubeError
from trimtab.kube.kinds import LEASE
from trimtab.kube.objects import Key, Object

log = structlog.get_logger()

DURATION = 15
RENEW_DEADLINE = 10.0
RETRY = 2.0
LOOK_AGAIN = 1.0  # for a standby


class NotLeadingError(KubeError):
    """A write was held back."""


class Lease:
    def __init__(self, client: Client, namespace: str, name: str) -> None:
        self.key = Key(namespace, name)
        self._client = client
        self._identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self._record: Object | None = None
        self._changed_at = 0.0  # by our own clock: the times in the record come from another machine's
        self._renewed_at = -math.inf
        self._alive_at = -math.inf  # when another holder last gave a sign of life

    @property
    def has_live_holder(self) -> bool:
        """Whether this copy or another may still act as the leader, as far as the last look tells."""
        if self._holder == self._identity:
            return self._time_left > 0
        return bool(self._holder) and time.monotonic() - self._alive_at < RENEW_DEADLINE

    def check(self) -> None:
        """Before each write. A process that was paused learns it here, before `hold` has had a turn."""
        if self._holder != self._identity or self._time_left <= 0:
            raise NotLeadingError(f"this copy no longer holds the Lease {self.key}")

    async def try_acquire(self) -> bool:
        """Take or renew the Lease if nobody else holds it."""
        started = time.monotonic()
        record = await self._client.get(LEASE, *self.key)
        # The holder of a Lease that was deleted does not know yet, so it is given its time as well.
        if record != self._record and (record or self._holder in ("", self._identity)):
            # At first sight there is only the holder's clock to tell a live holder from one that is long dead.
            self._alive_at = started - (_age(record) if self._record is None else 0)
            self._record, self._changed_at = record, time.monotonic()
        spec = self._record["spec"] if self._record else {}
        expired = time.monotonic() - self._changed_at > spec.get("leaseDurationSeconds", DURATION)
        if self._holder not in ("", self._identity) and not expired:
            return False

        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        claim: Object = {"holderIdentity": self._identity, "leaseDurationSeconds": DURATION, "renewTime": now}
        if self._holder != self._identity:
            claim |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        try:
            if record:
                self._record = await self._client.patch_if_unchanged(LEASE, record, {"spec": claim})
            else:
                metadata = self.key._asdict()
                self._record = await self._client.create(LEASE, {"metadata": metadata, "spec": claim})
        except ApiError as error:
            if error.code == 409:
                return False
            raise
        self._renewed_at = started
        return True

    async def acquire(self) -> None:
        log.info("standing by", lease=str(self.key), leader=self._holder)
        while not await self._attempt(RENEW_DEADLINE):  # noqa: ASYNC110 (expiry is the absence of an event)
            await asyncio.sleep(min(LOOK_AGAIN, RETRY))

    async def hold(self) -> None:
        """Keep renewing. Returns as soon as we may no longer act as the leader."""
        while self._holder == self._identity and self._time_left > 0:
            await asyncio.sleep(min(RETRY, self._time_left))
            await self._attempt(self._time_left)

    async def release(self) -> None:
        """Spare the next leader the wait. Call it only once all guarded work has ended."""
        with contextlib.suppress(KubeError, TimeoutError):
            async with asyncio.timeout(RETRY):
                # Read again: a renewal that was cut short may have gone through.
                self._record = await self._client.get(LEASE, *self.key)
                if self._record and self._holder == self._identity:
                    vacant = {"holderIdentity": "", "leaseDurationSeconds": 1}
                    await self._client.patch_if_unchanged(LEASE, self._record, {"spec": vacant})

    async def _attempt(self, timeout: float) -> bool:
        try:
            async with asyncio.timeout(timeout):
                return await self.try_acquire()
        except (KubeError, TimeoutError) as error:
            log.warning("cannot reach the lease", lease=str(self.key), error=str(error) or "no answer in time")
            return False

    @property
    def _holder(self) -> str:
        return self._record["spec"].get("holderIdentity", "") if self._record else ""

    @property
    def _time_left(self) -> float:
        return self._renewed_at + RENEW_DEADLINE - time.monotonic()


def _age(record: Object | None) -> float:
    renewed = objects.dig(record, "spec", "renewTime")
    return max((datetime.now(UTC) - objects.parse_time(renewed)).total_seconds(), 0) if renewed else math.inf
