"""Keeping the certificate of a webhook that the chart has registered.

The Secret is the truth, and every copy does the same with no Lease: each write states the version that it expects.
A renewal leaves no gap, because the API server is told to trust both authorities before any copy changes over.
"""

import asyncio
import contextlib
import ssl
from datetime import UTC, datetime, timedelta

import structlog

from trimtab.kube.client import Client, Query
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import MUTATING_WEBHOOKS, SECRET
from trimtab.kube.objects import Key, Object
from trimtab.runtime import tasks
from trimtab.runtime.cache.informer import Cache
from trimtab.runtime.webhook import certificates
from trimtab.runtime.webhook.certificates import Certificate

log = structlog.get_logger()

VERBS = ("list", "watch", "patch")  # on the Secret and on the configuration
LIFETIME = timedelta(days=365)
SETTLE = timedelta(seconds=30)  # for every API server to hear of a new authority

_LONGEST_SLEEP = 3600.0  # timers do not count the time for which a machine was suspended


class Renewal:
    def __init__(self, client: Client, service: tuple[str, str], tls: ssl.SSLContext) -> None:
        self._client = client
        self._tls = tls
        self._secret = Key(*service)
        self._configuration = Key("", f"{self._secret.name}.{self._secret.namespace}")
        self._host = f"{self._configuration.name}.svc"
        self._presented: Certificate | None = None
        self._trusted: tuple[Certificate, datetime] | None = None  # and since when

    async def keep(self) -> None:
        """Runs until it is cancelled. Raises KubeError if it cannot read or write, and may then be called again."""
        secrets = Cache(Query(SECRET, self._secret.namespace, fields=f"metadata.name={self._secret.name}"))
        configurations = Cache(Query(MUTATING_WEBHOOKS, fields=f"metadata.name={self._configuration.name}"))
        await tasks.race(
            secrets.run(self._client), configurations.run(self._client), self._follow(secrets, configurations)
        )

    async def _follow(self, secrets: Cache, configurations: Cache) -> None:
        changed = asyncio.Event()
        for cache in (secrets, configurations):
            cache.listeners.append(lambda change: changed.set())
            await cache.synced.wait()
        while True:
            changed.clear()
            now, due = datetime.now(UTC), None
            try:
                due = await self._step(secrets.get(self._secret), configurations.get(self._configuration), now)
            except ApiError as error:
                if error.code not in (404, 409):  # otherwise another write came first, and its event will wake us
                    raise
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min((due - now).total_seconds(), _LONGEST_SLEEP) if due else None):
                    await changed.wait()

    async def _step(self, secret: Object | None, configuration: Object | None, now: datetime) -> datetime | None:
        """Makes one write at most. Returns when to look again if nothing changes."""
        stored = certificates.stored_in(secret) if secret else None
        if secret is None:
            _report_missing(f"Secret {self._secret}")
        elif stored is None or stored.host != self._host or now >= stored.renew_at:
            new = await certificates.issue(self._host, now, LIFETIME, after=self._presented or stored)
            await self._client.patch_if_unchanged(SECRET, secret, {"data": new.as_data()})
            log.info("issued the webhook's certificate", secret=str(self._secret))
            return None
        certificate = stored or self._presented
        if certificate is None:
            return None
        presented = self._presented or self._present(certificate)
        if configuration is None:
            _report_missing(f"MutatingWebhookConfiguration {self._configuration}")
        elif not certificate.is_trusted_by(configuration):
            self._trusted = None
            await self._publish(configuration, certificate)
        elif certificate != presented:
            if self._trusted is None or self._trusted[0] != certificate:
                self._trusted = certificate, now
            if now < self._trusted[1] + SETTLE and presented.is_trusted_by(configuration):
                return self._trusted[1] + SETTLE
            self._present(certificate)
        return stored.renew_at if stored else None

    def _present(self, certificate: Certificate) -> Certificate:
        certificate.load_into(self._tls)
        self._presented = certificate
        return certificate

    async def _publish(self, configuration: Object, certificate: Certificate) -> None:
        version = configuration["metadata"]["resourceVersion"]
        patch = [{"op": "replace", "path": "/metadata/resourceVersion", "value": version}] + [
            {"op": "add", "path": f"/webhooks/{number}/clientConfig/caBundle", "value": certificate.bundle}
            for number in range(len(configuration["webhooks"]))
        ]
        await self._client.patch(MUTATING_WEBHOOKS, configuration, patch)


def _report_missing(what: str) -> None:
    log.warning("a part of the webhook is missing", missing=what, fix="run `helm upgrade` to bring it back")
