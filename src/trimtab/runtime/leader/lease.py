"""Leader election. A Lease does not fence, so writes carry their own preconditions as well."""

import asyncio
import contextlib
import math
import random
import socket
import time
import uuid
from datetime import UTC, datetime

import structlog

from trimtab.kube import objects
from trimtab.kube.client import Client, Query
from trimtab.kube.errors import ApiError, KubeError
from trimtab.kube.kinds import LEASE
from trimtab.kube.objects import Key, Object
from trimtab.runtime import marks

log = structlog.get_logger()

DURATION = 15
RENEW_DEADLINE = 10.0
RETRY = 2.0
LOOK_AGAIN = 1.0  # for a standby

_FOR, _WHOLE = marks.PREFIX + "leads", "cluster"  # a label


class NotLeadingError(KubeError):
    """A write was held back."""


class Lease:
    def __init__(self, client: Client, namespace: str, name: str, *, whole_at: str | None = None) -> None:
        """For one namespace, `whole_at` is where the Lease of an operator for the whole cluster is likely to be."""
        self.key, self._whole_at = Key(namespace, name), whole_at
        self._rival = ""  # the Lease of the other form for which it last stood by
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
        is_new = self._holder != self._identity or self._time_left <= 0
        if is_new and await self._has_a_rival():
            return False

        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        claim: Object = {"holderIdentity": self._identity, "leaseDurationSeconds": DURATION, "renewTime": now}
        if self._holder != self._identity:
            claim |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        labels = {"labels": {_FOR: _WHOLE if self._whole_at is None else "namespace"}}
        try:
            if record:
                self._record = await self._client.patch_if_unchanged(LEASE, record, {"metadata": labels, "spec": claim})
            else:
                metadata = self.key._asdict() | labels
                self._record = await self._client.create(LEASE, {"metadata": metadata, "spec": claim})
        except ApiError as error:
            if error.code == 409:
                return False
            raise
        if is_new and await self._has_a_rival():  # of two that claim at once, at least one sees the other now
            await self.release()
            await asyncio.sleep(random.uniform(0, LOOK_AGAIN))
            return False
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
                    self._record = await self._client.patch_if_unchanged(LEASE, self._record, {"spec": vacant})

    async def _has_a_rival(self) -> bool:
        """Whether a Lease of the other form is held, so that its holder writes where we would."""
        # The name is not enough, since a node or another program may have a Lease of the same.
        labels, fields = _FOR if self._whole_at is None else f"{_FOR}={_WHOLE}", f"metadata.name={self.key.name}"
        found: list[Object] = []
        try:
            found = await self._client.select(Query(LEASE, None, labels, fields))
        except ApiError as error:
            if error.code != 403:
                raise
            with contextlib.suppress(ApiError):  # somebody who tries one namespace may have no rights in another
                one = self._whole_at and await self._client.get(LEASE, self._whole_at, self.key.name)
                found = [one] if one and objects.labels(one).get(_FOR) == _WHOLE else []
        held = (each for each in found if each["spec"].get("holderIdentity") and _age(each) < DURATION)
        rival = next((str(Key.of(each)) for each in held if Key.of(each) != self.key), "")
        if rival and rival != self._rival:
            log.warning("standing by for an operator whose namespaces overlap ours", lease=str(self.key), other=rival)
        self._rival = rival
        return bool(rival)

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
