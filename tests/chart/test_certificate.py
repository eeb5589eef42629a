"""The webhook as the chart registers it, kept by operators that have the chart's rights. They run in this process."""

import asyncio
import base64
import contextlib
import json
import socket
import ssl
from datetime import timedelta

import pytest
from cryptography import x509

from tests.support.admission import ALTERING, altered_by, speak_for
from tests.support.helm import rendered
from tests.support.programs import operating
from tests.support.proxy import write_kubeconfig
from tests.support.space import Space, eventually
from trimtab.kube.client import connect
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import MUTATING_WEBHOOKS, SECRET, SERVICE_ACCOUNT
from trimtab.runtime.settings import Webhook
from trimtab.runtime.webhook import certificates, renewal

NAME = "trimtab-webhook"


class Release:
    def __init__(self, home, space, kubeconfig, ports):
        self.home, self.space, self.kubeconfig, self.ports = home, space, kubeconfig, ports
        self.configuration = {"metadata": {"name": f"{NAME}.{home.name}"}}

    def replica(self, number):
        """The API server calls the first."""
        webhook = Webhook(("127.0.0.1", self.ports[number]), service=(self.home.name, NAME))
        return operating(self.space, chosen=ALTERING, kubeconfig=self.kubeconfig, webhook=webhook)

    async def bundle(self):
        found = await self.home.get(MUTATING_WEBHOOKS, f"{NAME}.{self.home.name}")
        return base64.b64decode(found["webhooks"][0]["clientConfig"].get("caBundle", "")).decode()

    async def presented(self, number):
        """It is verified as the API server would."""
        tls, host = ssl.create_default_context(cadata=await self.bundle()), f"{NAME}.{self.home.name}.svc"
        _, writer = await asyncio.open_connection("127.0.0.1", self.ports[number], ssl=tls, server_hostname=host)
        with contextlib.closing(writer):
            return writer.get_extra_info("peercert")["serialNumber"]


@pytest.fixture
async def release(idle, tmp_path):
    home = await Space.new(idle.cluster, idle.client)
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as two:
        ports = [each.getsockname()[1] for each in (one, two)]
    found = [obj for obj in await rendered(home.name, namespaces=[idle.name]) if obj["kind"] != "Job"]
    for obj in found:
        if obj["kind"] == "Service":  # no pod runs here
            obj["spec"] = {"type": "ExternalName", "externalName": "localhost"}
        if obj["kind"] == MUTATING_WEBHOOKS.name:
            obj["webhooks"][0]["clientConfig"]["service"]["port"] = ports[0]
        await (idle if obj["metadata"].get("namespace") == idle.name else home).put(obj)
    answer = await idle.client.request("POST", SERVICE_ACCOUNT.path(home.name, "trimtab", "token"), body={"spec": {}})
    user, trust = {"token": json.loads(answer)["status"]["token"]}, {"insecure-skip-tls-verify": True}
    kubeconfig = write_kubeconfig(tmp_path / "kubeconfig", idle.client.credentials.server, user, **trust)
    await speak_for(idle, "web")
    made = Release(home, idle, kubeconfig, ports)
    yield made
    await idle.client.request("DELETE", MUTATING_WEBHOOKS.path(name=made.configuration["metadata"]["name"]))


async def test_replicas_share_a_certificate_mend_it_and_then_are_quiet(release, monkeypatch):
    monkeypatch.setattr(renewal, "SETTLE", timedelta(0))
    home, space = release.home, release.space

    async def shared():
        serials = {await release.presented(0), await release.presented(1)}
        return len(serials) == 1 and await altered_by(space) and serials.pop()

    async def is_replaced():
        return await shared() not in (first, False, None)

    async with release.replica(0), release.replica(1):
        first = await eventually(shared, ignoring=(OSError, ValueError))
        stored = certificates.stored_in(await home.get(SECRET, NAME))
        assert x509.load_pem_x509_certificate(stored.public).not_valid_after_utc - stored.renew_at > timedelta(days=100)
        blank = [{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]
        await home.client.patch(MUTATING_WEBHOOKS, release.configuration, blank, manager="a-tool")
        await eventually(release.bundle)
        assert await eventually(shared) == first

        await home.edit(SECRET, {"data": {"tls.key": base64.b64encode(b"damaged").decode()}}, NAME)
        await eventually(is_replaced, ignoring=OSError)
        mark = home.audit_mark()
        assert await shared()
        assert (home.requests_since(mark), space.requests_since(mark)) == ([], [])


@pytest.mark.long
async def test_renewals_leave_no_gap(release, monkeypatch):
    monkeypatch.setattr(certificates, "RENEW_AFTER", timedelta(seconds=6) / renewal.LIFETIME)
    monkeypatch.setattr(renewal, "SETTLE", timedelta(seconds=3))
    async with release.replica(0), release.replica(1):
        await eventually(lambda: altered_by(release.space))
        await eventually(lambda: release.presented(1), ignoring=OSError)
        serials = set(), set()

        async def both_have_a_third():
            assert await altered_by(release.space)
            for number, seen in enumerate(serials):
                seen.add(await release.presented(number))
            return min(map(len, serials)) >= 3

        await eventually(both_have_a_third)
        stored = certificates.stored_in(await release.home.get(SECRET, NAME))
        assert (serials[0] == serials[1], (await release.bundle()).count("BEGIN")) == (True, 2)
        assert stored.authority.decode() in await release.bundle()


async def test_the_operators_account_may_change_only_the_bundle(release):
    async with connect(release.kubeconfig, user_agent="test") as client:

        async def refusal(field, value):
            patch = [{"op": "add", "path": f"/webhooks/0/{field}", "value": value}]
            try:
                await client.patch(MUTATING_WEBHOOKS, release.configuration, patch, dry_run=True)
            except ApiError as error:
                return str(error)
            return ""

        async def is_denied(field, value):
            return "Trimtab may change only the caBundle" in await refusal(field, value)

        await eventually(lambda: is_denied("failurePolicy", "Fail"))  # the policy takes a moment
        changes = {"namespaceSelector": {}, "rules/0/resources": ["configmaps"], "clientConfig/service/name": "other"}
        assert [await is_denied(*change) for change in changes.items()] == [True] * 3
        assert await refusal("clientConfig/caBundle", "eA==") == ""
