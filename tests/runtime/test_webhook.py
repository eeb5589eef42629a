"""The webhook, served from outside the cluster."""

import asyncio
import base64
import contextlib
import json
import socket
import ssl
import sys
from datetime import UTC, datetime, timedelta

import pytest
from yarl import URL

from tests.support import build
from tests.support.admission import ALTERING, altered_by, new_pod, speak_for
from tests.support.programs import admissions, admitting, killed_after, logged, operating, start, trimtab, within
from tests.support.space import Space, eventually
from trimtab import features
from trimtab.kube import serving
from trimtab.kube.client import Query
from trimtab.kube.kinds import CONFIG_MAP, LEASE, MUTATING_WEBHOOKS
from trimtab.runtime.settings import Webhook


async def hooks_for(space):
    found = [each["webhooks"][0] for each in await space.client.select(Query(MUTATING_WEBHOOKS))]
    return [hook for hook in found if space.name in json.dumps(hook["namespaceSelector"])]


async def test_a_pod_is_altered_by_the_object_with_its_subject_and_never_blocked(idle):
    elsewhere = await Space.new(idle.cluster, idle.client)
    await speak_for(idle, "web")
    await speak_for(idle, "buggy", "crash")
    await speak_for(elsewhere, "web")
    async with operating(idle, chosen=ALTERING, webhook=True):
        mark, errors = idle.audit_mark(), admissions("error")
        pod = await new_pod(idle)
        assert pod["metadata"]["annotations"] == {"by": f"{idle.name}/voice"}
        assert (len(pod["spec"]["readinessGates"]), "hostname" in pod["spec"]) == (1, False)
        untouched = [await altered_by(idle, "other"), await altered_by(idle, "buggy"), await altered_by(elsewhere)]
        assert (untouched, admissions("error") - errors) == ([None] * 3, 1)
        assert idle.requests_since(mark) == []

        await speak_for(idle, "other")
        await eventually(lambda: altered_by(idle, "other"))
        assert await altered_by(idle) is None
        await idle.delete(CONFIG_MAP, "voice")

        async def is_forgotten():
            return not await altered_by(idle, "other")

        await eventually(is_forgotten)
        assert len(await hooks_for(idle)) == 1
    assert await hooks_for(idle) == []


@pytest.mark.real_node
async def test_the_real_nodes_api_server_reaches_each_of_two_on_the_host(idle_node):
    other = await Space.new(idle_node.cluster, idle_node.client)
    async with contextlib.AsyncExitStack() as stack:
        for space in (idle_node, other):
            await speak_for(space, "web")
            await stack.enter_async_context(operating(space, chosen=ALTERING, webhook=True))
        assert [await altered_by(idle_node), await altered_by(other)] == [f"{s.name}/voice" for s in (idle_node, other)]


async def test_a_standby_alters_pods_only_while_the_leader_gives_signs_of_life(idle, monkeypatch):
    async def renew(ago=0):
        time = (datetime.now(UTC) - timedelta(seconds=ago)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {"holderIdentity": "another", "leaseDurationSeconds": 3600, "renewTime": time}
        await idle.apply(build.manifest(LEASE, "trimtab", spec=spec), LEASE)

    async def is_unserved():
        before = admissions("unserved")
        return not await altered_by(idle) and admissions("unserved") > before

    async def is_altered_under_a_leader():
        await renew()
        return await altered_by(idle)

    await speak_for(idle, "web")
    await renew(ago=600)
    mark = idle.audit_mark()
    async with operating(idle, chosen=ALTERING, leader_election=True, webhook=Webhook(("127.0.0.1", 0), {idle.name})):

        async def stands_by():
            return sum(each["objectRef"]["resource"] == "leases" for each in idle.requests_since(mark)) > 1

        await eventually(stands_by)
        assert await altered_by(idle) is None
        await eventually(is_unserved)
        await eventually(is_altered_under_a_leader)
        monkeypatch.setattr("trimtab.runtime.leader.lease.RENEW_DEADLINE", 0.5)
        await eventually(is_unserved)
    assert (await idle.get(LEASE, "trimtab"))["spec"]["holderIdentity"] == "another"


async def test_bad_requests_are_answered_and_hold_up_no_pod(idle, monkeypatch, caplog):
    monkeypatch.setattr(serving, "READ_SECONDS", 0.5)
    await speak_for(idle, "web")
    async with operating(idle, chosen=ALTERING, webhook=True):
        (hook,) = await hooks_for(idle)
        url = URL(hook["clientConfig"]["url"])
        tls = ssl.create_default_context(cadata=base64.b64decode(hook["clientConfig"]["caBundle"]).decode())

        async def send(data):
            reader, writer = await asyncio.open_connection(url.host, url.port, ssl=tls)
            with contextlib.closing(writer):
                writer.write(data)
                return int((await reader.readline()).split()[1])

        def post(body, length=None):
            return send(b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s" % (length or len(body), body))

        large = b" " * (serving.MAX_BYTES + 1)
        chunked = b"POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n" % (len(large), large)
        before = admissions("malformed")
        async with asyncio.timeout(20):
            altered, *codes = await asyncio.gather(
                altered_by(idle),
                post(b"{", length=100),
                post(b"", length=2**30),
                send(chunked),
                *map(post, (b"", b"\xff", b"[]", b'{"request": {"uid": 1}}', b'{"x":' + b"[" * 100_000)),
                send(b"not HTTP\r\n\r\n"),
            )
        assert (altered, codes, admissions("malformed") - before) == (f"{idle.name}/voice", [400] * 9, 8)
    assert "Traceback" not in caplog.text


async def test_a_port_that_is_taken_stops_nothing_and_is_tried_again(idle):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        webhook = Webhook(taken.getsockname(), {idle.name})
        async with operating(idle, chosen=features.pick("workloads"), webhook=webhook):
            await idle.run(build.workload())
            assert await hooks_for(idle) == []
            taken.close()
            await admitting(idle)


async def test_the_flag_registers_the_webhook_until_a_clean_stop(idle):
    flags = "--controllers=guards", "--webhook-addr=127.0.0.1:0"
    async with killed_after(await start("run", *within(idle), *flags)) as process:
        await logged(process, "registered the webhook")
        (hook,) = await hooks_for(idle)
        terms = {term["operator"]: term["values"] for term in hook["namespaceSelector"]["matchExpressions"]}
        assert (terms, hook["failurePolicy"]) == ({"In": [idle.name], "NotIn": ["kube-system"]}, "Ignore")
        process.terminate()
        assert await process.wait() == 0
    assert await hooks_for(idle) == []


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--webhook-addr=9443"], "write [HOST]:PORT"),
        (["--webhook-addr=:9443"], "name a host"),
        (["--webhook-service=a.b"], "needs --webhook-addr"),
        (["--webhook-addr=:9443", "--webhook-service=a"], "write NAME.NAMESPACE"),
    ],
)
async def test_flags_that_cannot_work_are_named(flags, words):
    result = await trimtab("run", *flags)
    assert (result.code, words in result.err) == (2, True), result.err


async def test_its_libraries_are_loaded_only_on_demand():
    script = """
import sys, trimtab.features, trimtab.runtime.operator, trimtab.kube.transport
print([name in sys.modules for name in ("trimtab.runtime.webhook", "aiohttp.web")])
import trimtab.runtime.webhook.server
print("cryptography" in sys.modules)
"""
    assert (await trimtab("-c", script, program=[sys.executable])).out == "[False, False]\nFalse\n"
