"""The built-in Profiles, with the real programs in their images' layouts."""

import asyncio
import ssl

import pytest
import trustme

from tests.support import build, services
from tests.support.served import Served
from tests.support.space import eventually, message
from trimtab.changes.api import CHANGE, GUARD
from trimtab.health import pods as health
from trimtab.kube import objects, pods
from trimtab.kube.kinds import SECRET
from trimtab.profiles.plain.api import PROFILE

pytestmark = [pytest.mark.real_node, pytest.mark.long]

REFUSALS = {
    "nginx": 'unknown directive "gzipp"',
    "haproxy": "unknown keyword 'maxconnn'",
    "pgbouncer": "unknown parameter: pgbouncer/pool_mod",
    "prometheus": "field scrape_intervall not found",
    "caddy": "unrecognized directive: encod",
}
FAILURES = {
    "nginx": "Address already in use",
    "haproxy": "Address already in use",
    "pgbouncer": "no progress for 20 s",  # its port takes a restart, so the extra pod never gets ready
    "prometheus": "Failed to apply configuration",
    "caddy": "address already in use",
}


@pytest.mark.parametrize("name", [name for name in services.ALL if name not in ("coredns", "haproxy-bitnami")])
async def test_a_good_edit_is_reloaded_a_typo_refused_and_a_failed_load_undone(hooked, load_image, name):
    program, app = name.partition("-")[0], await Served.start(hooked, load_image, name)
    lives = await app.lives()
    async with app.under_load() as failed:
        await app.edit_text(app.service.config("2"))
        await app.settled(2)
        await app.shows("2")
        await app.edit_text(app.service.typo)
        said = message(await app.reaches("Refused", REFUSALS[program]))
    assert ("/dev/shm" not in said, failed) == (True, [])
    assert not any(app.service.typo in copy["data"].values() for copy in await app.copies())

    if program == "pgbouncer":
        await app.set_rules(progressDeadline="20s")
    await app.edit_text(app.service.unloadable)
    assert "Going back" not in message(await app.reaches("RolledBack", FAILURES[program]))
    await app.shows("2")
    assert await app.lives() == lives


async def test_an_haproxy_that_cannot_reload_is_checked_and_restarted_and_the_command_says_why(hooked, load_image):
    app = await Served.start(hooked, load_image, "haproxy-bitnami", trial="0s")
    assert "needs a restart: HAProxy reloads only in master-worker mode" in await app.told()
    await app.edit_text(app.service.typo)
    await app.reaches("Refused", REFUSALS["haproxy"])
    await app.edit_text(app.service.config("2"))
    await app.settled(3)
    await app.shows("2")


@pytest.mark.parametrize("profile", ["", "self-reloading"], ids=["recognised", "named"])
async def test_coredns_with_no_shell_reloads_by_itself_once_an_extra_pod_has_started(hooked, load_image, profile):
    app = await Served.start(hooked, load_image, "coredns", trial="1s", profile=profile)
    lives = await app.lives()
    await app.edit_text(app.service.config("2"))
    await app.settled(2)
    assert await app.values() == ["2", "2"]
    await app.edit_text(app.service.unloadable if profile else app.service.typo)
    await app.reaches("RolledBack", "ddress already in use" if profile else "Unknown directive")
    assert (await app.values(), await app.lives()) == (["2", "2"], lives)


async def test_a_renewed_certificate_is_reloaded_and_a_broken_one_stops_at_the_first_pod(hooked, load_image):
    authority, nginx = trustme.CA(), services.ALL["nginx"]

    async def renew(key=None):
        made = authority.issue_cert("web.test")
        text = made.cert_chain_pems[0].bytes().decode()
        data = {"tls.crt": text, "tls.key": key or made.private_key_pem.bytes().decode()}
        await hooked.apply(build.manifest(SECRET, "tls", stringData=data), SECRET)
        return ssl.PEM_cert_to_DER_cert(text)

    async def presented(pod):
        context = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
        async with pods.forward(hooked.client, pod, 8443) as tunnel:
            _, writer = await asyncio.open_connection("127.0.0.1", tunnel.port, ssl=context, server_hostname="web.test")
            found = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
            writer.transport.abort()
            return found

    def with_tls(config_map, workload):
        listening = "listen 8443 ssl; ssl_certificate /etc/tls/tls.crt; ssl_certificate_key /etc/tls/tls.key;"
        config_map["data"]["tls.conf"] = f"server {{ {listening} }}\n"
        spec = workload["spec"]["template"]["spec"]
        spec["volumes"].append({"name": "tls", "secret": {"secretName": "tls"}})
        spec["containers"][0]["volumeMounts"].append({"name": "tls", "mountPath": "/etc/tls"})

    await renew()
    app = await Served.start(hooked, load_image, nginx.name, with_tls)
    lives, new = await app.lives(), await renew()

    async def all_present_it():
        return [await presented(pod) for pod in await app.pods()] == [new, new]

    await hooked.reaches("Succeeded", "app-deployment-2", kind=CHANGE)
    await eventually(all_present_it)
    await renew(key="no key")
    await app.reaches("Failed", "cannot load certificate key")
    assert await all_present_it()
    new = await renew()
    await app.reaches("Ready")
    await eventually(all_present_it)
    assert await app.lives() == lives


async def test_an_administrators_own_profile_is_a_few_lines(hooked, load_image):
    def renamed(config_map, workload):
        start = "cp /usr/sbin/nginx /tmp/edge; exec /tmp/edge -g 'daemon off;'"
        workload["spec"]["template"]["spec"]["containers"][0]["command"] = ["sh", "-c", start]

    app, name = await Served.start(hooked, load_image, "nginx", renamed), hooked.name
    lives = await app.lives()
    spec = {"processes": ["edge"], "folders": ["/etc/nginx"], "reload": {"script": "nginx -s reload"}}
    made = await hooked.client.apply(PROFILE, build.manifest(PROFILE, name, spec=spec))
    try:
        await hooked.edit(GUARD, {"spec": {"profile": name}}, app.guard)
        await app.reaches("InvalidTarget", f"there is no profile {name}, or it is invalid")
        spec |= {"check": 'nginx -t -c "$ROOT/etc/nginx/nginx.conf"', "confirm": {"newWorkers": True}}
        await hooked.client.apply(PROFILE, build.manifest(PROFILE, name, spec=spec))
        await hooked.edit(GUARD, {"spec": {"profile": None}}, app.guard)
        await app.until(lambda status: status["recognised"].get("containers") == {"nginx": name})
        await app.edit_text(app.service.typo)
        await app.reaches("Refused", f"{name} refuses it")
        await app.edit_text(app.service.config("2"))
        await app.settled(3)
        await app.shows("2")
        assert await app.lives() == lives
    finally:
        await hooked.client.delete(PROFILE, made)


async def test_a_refused_edit_stays_one_change_while_its_pods_come_and_go(hooked, load_image):
    app = await Served.start(hooked, load_image, "nginx")
    await app.edit_text(app.service.typo)
    await app.reaches("Refused", REFUSALS["nginx"])
    before, gone = await app.changes(), set(map(objects.uid, await app.pods()))
    await app.delete_pods()

    async def are_back():
        return sum(health.is_ready(pod) and objects.uid(pod) not in gone for pod in await app.pods()) == 2

    await eventually(are_back)
    await app.reaches("Refused", REFUSALS["nginx"])
    assert await app.changes() == before
