"""Whether a database still works: its port, its logins and its replication.

What is expected is what worked when the change began, so an old fault is never blamed on it.
"""

import asyncio
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from trimtab.changes.checks import outsiders
from trimtab.changes.checks.base import Check, Fail, Finding, Wait
from trimtab.changes.checks.instance import Instance
from trimtab.changes.history.change import Change, Rollout, Server
from trimtab.health import pods as health
from trimtab.health import probes
from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.profiles.base import RECONNECT, Member
from trimtab.profiles.errors import UnavailableError
from trimtab.runtime import tasks

LISTEN, STREAM = "listen at the pod's address", "stream from its primary"

_CATCH_UP_SECONDS = 3
# Some replicas try again once a minute, and a name can take half a minute to lead to a new pod.
_TO_RECONNECT = {"Restart": timedelta(seconds=120), "Reload": timedelta(seconds=20)}


async def baseline(instance: Instance, member: Member, elsewhere: int, waived: Collection[str]) -> Server:
    passing = [label for label, failure in (await _tried(instance, member)).items() if not failure]
    return Server(tuple(label for label in passing if label not in waived), member.port, elsewhere, member.is_replica)


@dataclass(frozen=True)
class Servers(Check):
    """Those of one database."""

    change: Change
    pods: list[Object]
    instances_in: Callable[[Object], list[Instance]]

    @property
    def run(self) -> Rollout:
        return self.change.run

    async def after_change(self, pod: Object, *, was_reloaded: bool) -> Finding:
        """Once a reload has passed its trial, the last look does for the other pods."""
        is_due = self.run.action == "Restart" or self.change.phase == "Trying"
        return await self._each(pod, is_last=False) if is_due else None

    async def before_eviction(self) -> Finding:
        return await self._replication(must_catch_up=True)

    async def at_the_end(self, pod: Object) -> Finding:
        return await self._each(pod, is_last=True)

    async def overall(self) -> Finding:
        is_replicated = any(was.is_replica or was.elsewhere for was in self.run.baseline.servers.values())
        return await self._replication(must_catch_up=self.run.action == "Restart") if is_replicated else None

    async def _each(self, pod: Object, *, is_last: bool) -> Finding:
        for instance in self.instances_in(pod):
            if finding := await self._server(instance, is_last=is_last):
                return finding
        return None

    async def _server(self, instance: Instance, *, is_last: bool) -> Finding:
        """Until the last look, a replica's new credentials may be ahead of its primary's."""
        assert instance.server
        expected, member = self._expected(instance), await instance.server.member()
        if member.is_busy:
            return Wait(f"pod {objects.name(instance.pod)} is loading its data", pod=instance.pod)
        declared = [port["containerPort"] for port in instance.place.container.get("ports", ())]
        if expected.port and member.port not in (expected.port, *declared):
            moved = f"has moved from port {expected.port} to {member.port}, which is not among its container's ports"
            return Fail(f"pod {objects.name(instance.pod)} {moved}", instance.pod)
        is_ahead = not is_last and instance.server.link_credentials & set(self.run.method.names)
        labels = set(expected.checks) - ({RECONNECT} if is_ahead else set())
        for pause in (0, 1):  # one failure can be chance
            await asyncio.sleep(pause)
            failures = {k: why for k, why in (await _tried(instance, member)).items() if why and k in labels}
            patient = (STREAM, RECONNECT) if self.run.action == "Restart" else (STREAM,)
            if (label := next((label for label in failures if label not in patient), None)) is None:
                return next(
                    (self._no_longer(instance, *failure, is_patient=True) for failure in failures.items()), None
                )
        assert label
        return self._no_longer(instance, label, failures[label], is_patient=False)

    async def _replication(self, *, must_catch_up: bool) -> Finding:
        instances = [each for pod in self.pods if health.is_ready(pod) for each in self.instances_in(pod)]
        members = await _members(instances)
        if problem := self._broken(instances, members):
            return problem
        written = {member.lineage: member.position for member in members if not member.is_replica}
        deadline = time.monotonic() + _CATCH_UP_SECONDS
        for instance, member in zip(instances, members, strict=True):
            goal = max(member.offered, written.get(member.lineage, 0))
            # A standby that has missed the record of a lower limit cannot start with it, whyever it was behind.
            is_needed = STREAM in self._expected(instance).checks or self.run.method.moves_standby_limit
            is_awaited = must_catch_up and (not member.is_replica or is_needed)
            while is_awaited and (member.is_busy or (member.is_replica and member.position < goal)):
                if time.monotonic() > deadline:
                    return Wait(f"waiting for pod {objects.name(instance.pod)} to catch up", pod=instance.pod)
                await asyncio.sleep(0.2)
                (member,) = await _members([instance])
        return None

    def _broken(self, instances: Sequence[Instance], members: Sequence[Member]) -> Finding:
        expected = [self._expected(instance) for instance in instances]
        for instance, member, was in zip(instances, members, expected, strict=True):
            if member.broken and STREAM in was.checks:
                return self._no_longer(instance, STREAM, member.broken, is_patient=True)
        # After a failover the roles have only changed places.
        if sum(m.is_replica for m in members) < sum(was.is_replica and STREAM in was.checks for was in expected):
            pairs = zip(instances, members, expected, strict=True)
            instance = next(instance for instance, member, was in pairs if was.is_replica and not member.is_replica)
            return self._no_longer(instance, STREAM, "it has come back as a primary", is_patient=True)
        if missing := max(sum(was.elsewhere for was in expected) - outsiders.count(members, self.pods), 0):
            instance = next(instance for instance, was in zip(instances, expected, strict=True) if was.elsewhere)
            return self._no_longer(instance, "feed its replicas elsewhere", f"{missing} are missing", is_patient=True)
        return None

    def _expected(self, instance: Instance) -> Server:
        """A pod of a new name must do what all the others did."""
        if own := self.run.baseline.servers.get(instance.key):
            return own
        alike = [
            b for key, b in self.run.baseline.servers.items() if key.endswith(f"/{instance.place.container['name']}")
        ]
        common = [label for label in alike[0].checks if all(label in b.checks for b in alike)] if alike else []
        return Server(tuple(common), alike[0].port if alike else 0)

    def _no_longer(self, instance: Instance, label: str, why: str, *, is_patient: bool) -> Wait | Fail:
        words = f"pod {objects.name(instance.pod)} can no longer {label}: {why}"
        readied = [objects.condition(pod, "Ready").get("lastTransitionTime") for pod in self.pods]
        since = max([self.run.moved_at, *map(objects.parse_time, filter(None, readied))])
        if is_patient and datetime.now(UTC) < since + _TO_RECONNECT.get(self.run.action, _TO_RECONNECT["Restart"]):
            return Wait(f"waiting, since {words}", pod=instance.pod, is_suspect=True)
        return Fail(words, instance.pod)


async def _members(instances: Sequence[Instance]) -> list[Member]:
    return await tasks.limited(instance.server.member() for instance in instances if instance.server)


async def _tried(instance: Instance, member: Member) -> dict[str, str]:
    """By what was tried: why it failed, or nothing if it did not."""
    assert instance.server
    is_open, logins = await asyncio.gather(
        probes.listens(instance.client, instance.pod, instance.place.container["name"], member.port),
        instance.server.logins(member),
    )
    if is_open is None:
        raise UnavailableError("cannot read /proc/net/tcp, to see where it listens")
    found = {LISTEN: "" if is_open else f"port {member.port} is closed there"} | logins
    return found | ({STREAM: member.broken} if member.is_replica else {})
