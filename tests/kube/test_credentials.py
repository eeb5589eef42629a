import json
import os
import sys
from datetime import timedelta
from urllib.parse import urlsplit

import pytest

from tests.support.logins import write_plugin
from tests.support.programs import trimtab
from tests.support.proxy import write_kubeconfig
from trimtab.kube import credentials
from trimtab.kube.client import connect
from trimtab.kube.errors import CredentialsError
from trimtab.kube.kinds import NAMESPACE


@pytest.fixture
def token(idle):
    return idle.client.credentials.authorization.removeprefix("Bearer ")


@pytest.fixture
def kubeconfig(idle, tmp_path):
    server = idle.client.credentials.server
    return lambda user: write_kubeconfig(tmp_path / "config", server, user, **{"insecure-skip-tls-verify": True})


@pytest.fixture
def plugin(kubeconfig, tmp_path):
    return kubeconfig({"exec": write_plugin(tmp_path)})


async def works(client):
    return await client.get(NAMESPACE, None, "default") is not None


async def test_a_token_file_is_read_again_after_a_401(kubeconfig, token, tmp_path):
    (tmp_path / "token").write_text("expired\n")
    async with connect(kubeconfig({"tokenFile": "token"})) as client:
        (tmp_path / "token").write_text(token + "\n")
        assert await works(client)


async def test_a_refused_token_gives_one_line_without_the_token(kubeconfig):
    async with connect(kubeconfig({"token": "hunter2"})) as client:
        with pytest.raises(CredentialsError, match="refused our credentials") as raised:
            await works(client)
    assert "hunter2" not in str(raised.value) + repr(client.credentials)


@pytest.mark.parametrize(("expiry", "calls"), [("2999-01-01T00:00:00Z", 1), (None, 1), ("2001-01-01T00:00:00Z", 3)])
async def test_a_plugins_token_is_cached_until_it_expires(plugin, token, tmp_path, expiry, calls):
    (tmp_path / "status").write_text(json.dumps({"token": token} | ({"expirationTimestamp": expiry} if expiry else {})))
    async with connect(plugin) as client:
        assert await works(client)
        assert await works(client)
    asked = [json.loads(line)["kind"] for line in (tmp_path / "calls").read_text().splitlines()]
    assert asked == ["ExecCredential"] * calls


async def test_a_plugin_is_asked_again_after_a_401(plugin, token, tmp_path):
    (tmp_path / "status").write_text(json.dumps({"token": "revoked"}))
    async with connect(plugin) as client:
        (tmp_path / "status").write_text(json.dumps({"token": token}))
        assert await works(client)


async def test_a_failing_plugin_is_reported(plugin):
    with pytest.raises(CredentialsError, match=r"credential plugin .*plugin in .*config failed: .*returned 1"):
        await credentials.find(plugin)()


async def test_in_a_pod_the_rotated_token_is_picked_up_without_a_401(idle, token, tmp_path, monkeypatch):
    (tmp_path / "ca.crt").write_text(next(idle.cluster.directory.rglob("ca.crt")).read_text())
    (tmp_path / "namespace").write_text("system")
    (tmp_path / "token").write_text("first")
    address = urlsplit(idle.client.credentials.server)
    for name, value in {"HOME": tmp_path, "KUBECONFIG": "", "KUBERNETES_SERVICE_HOST": address.hostname}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(address.port))
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setattr(credentials, "REREAD_AFTER", timedelta())

    async with connect(user_agent="rotating") as client:
        (tmp_path / "token").write_text(token)
        mark = idle.audit_mark()
        assert await works(client)
        assert (client.credentials.namespace, client.credentials.in_cluster) == ("system", True)
    assert b'"code":401' not in idle.cluster.audit_log.read_bytes()[mark:]


async def test_a_pods_account_is_handed_on_and_needs_no_yaml_parser(idle, token, tmp_path, monkeypatch):
    (tmp_path / "ca.crt").write_text(next(idle.cluster.directory.rglob("ca.crt")).read_text())
    (tmp_path / "namespace").write_text("system")
    (tmp_path / "token").write_text(token)
    address = urlsplit(idle.client.credentials.server)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", address.hostname)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(address.port))
    config = (await credentials.from_service_account(tmp_path)).kubeconfig
    (handed := tmp_path / "handed").write_text(json.dumps(config))
    async with connect(handed) as client:
        assert await works(client)
        assert not client.credentials.in_cluster

    script = (
        "import asyncio, pathlib, sys; from trimtab.kube import credentials, transport;"
        f"asyncio.run(credentials.find(pathlib.Path({str(handed)!r}))());"
        "print(sys.modules.keys() & {'yaml', 'aiohttp_socks'})"
    )
    assert (await trimtab(program=(sys.executable, "-c", script))).out == "set()\n"


@pytest.mark.parametrize("server", ["http://127.0.0.1:1", "HTTP://127.0.0.1:1"])
@pytest.mark.parametrize("login", ["token", "tokenFile", "password", "exec"])
async def test_a_server_with_no_tls_is_sent_no_credential(tmp_path, server, login):
    (tmp_path / "token").write_text("hunter2")
    (tmp_path / "status").write_text(json.dumps({"token": "hunter2"}))
    user = {
        "token": {"token": "hunter2"},
        "tokenFile": {"tokenFile": "token"},
        "password": {"username": "ann", "password": "hunter2"},
        "exec": {"exec": write_plugin(tmp_path)},
    }[login]

    async def headers(server):
        path = write_kubeconfig(tmp_path / "config", server, user | {"as": "ann"})
        return [name for name, _ in (await credentials.find(path)()).headers]

    assert await headers("https://127.0.0.1:1") == ["Authorization", "Impersonate-User"]
    assert await headers(server) == ["Impersonate-User"]


async def test_of_several_files_the_first_current_context_wins(tmp_path, monkeypatch):
    first = write_kubeconfig(tmp_path / "a", "http://127.0.0.1:1")
    second = tmp_path / "b"
    second.write_text(first.read_text().replace('"test"', '"other"').replace(":1", ":2"))
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, (tmp_path / "missing", first, second))))
    assert (await credentials.find()()).server == "http://127.0.0.1:1"
    assert (await credentials.find(context="other")()).server == "http://127.0.0.1:2"
    with pytest.raises(CredentialsError, match=r"no context 'nope'\. Pass --context with one of: test, other"):
        await credentials.find(context="nope")()


@pytest.mark.parametrize("text", ["token: [hunter2", "just words", "contexts: 3", "\n"])
async def test_a_broken_kubeconfig_gives_one_line_that_names_it(tmp_path, text):
    (tmp_path / "config").write_text(text)
    with pytest.raises(CredentialsError, match=str(tmp_path / "config")) as raised:
        await credentials.find(tmp_path / "config")()
    assert "\n" not in str(raised.value)
    assert "hunter2" not in str(raised.value)
