"""What a kubeconfig means. Where it can, a test asks kubectl too, and so client-go."""

import asyncio
import base64
import json
import os
import pty
import sys
import time

import pytest
import trustme
from aiohttp import web

from tests.support.logins import V1, calls, serving, write_plugin
from tests.support.programs import killed_after, start, trimtab
from tests.support.proxy import write_kubeconfig
from tests.support.space import eventually
from trimtab import programs
from trimtab.kube import credentials, manifests
from trimtab.kube.client import connect
from trimtab.kube.errors import CredentialsError

AUTHORITY = trustme.CA()
ANN = AUTHORITY.issue_cert("ann", common_name="ann")
CERTIFICATE, KEY = ANN.cert_chain_pems[0].bytes().decode(), ANN.private_key_pem.bytes().decode()
NOWHERE = "https://127.0.0.1:1"
LOGGING_IN = (
    sys.executable,
    "-c",
    "import pathlib, sys, uvloop; from trimtab.kube import credentials;"
    "print(uvloop.run(credentials.find(pathlib.Path(sys.argv[1]))()).authorization)",
)


def encoded(text):
    return base64.b64encode(text.encode()).decode()


TRUST = {"certificate-authority-data": encoded(AUTHORITY.cert_pem.bytes().decode())}


@pytest.fixture
async def server():
    async with serving(AUTHORITY) as url:
        yield url


async def who(kubeconfig):
    async with connect(kubeconfig) as client:
        return json.loads(await client.request("GET", "/who"))


async def who_is_kubectl(kubeconfig):
    result = await trimtab("--kubeconfig", kubeconfig, "get", "--raw=/who", program=[programs.find("kubectl")])
    assert result.code == 0, result.err
    return json.loads(result.out)


PLUGIN = {"exec": {"apiVersion": V1, "command": "./plugin", "interactiveMode": "Never"}}


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        ({"token": "written"}, ["Bearer written", None]),
        ({"tokenFile": "token"}, ["Bearer filed", None]),
        ({"token": "written", "tokenFile": "token"}, ["Bearer filed", None]),
        ({"username": "ann", "password": "pé:w"}, [f"Basic {encoded('ann:pé:w')}", None]),
        ({"client-certificate": "ann.crt", "client-key": "ann.key"}, [None, "ann"]),
        ({"client-certificate-data": encoded(CERTIFICATE), "client-key-data": encoded(KEY)}, [None, "ann"]),
        (PLUGIN, ["Bearer given", "ann"]),
        (PLUGIN | {"token": "written"}, ["Bearer written", None]),
        (PLUGIN | {"client-certificate": "ann.crt", "client-key": "ann.key"}, [None, "ann"]),
    ],
)
async def test_each_kind_of_user_is_the_same_as_to_kubectl(server, tmp_path, user, expected):
    for name, text in {"token": "filed", "ann.crt": CERTIFICATE, "ann.key": KEY}.items():
        (tmp_path / name).write_text(text)
    write_plugin(tmp_path, {"token": "given", "clientCertificateData": CERTIFICATE, "clientKeyData": KEY})
    path = write_kubeconfig(tmp_path / "config", server, user, **TRUST)
    (tmp_path / "elsewhere").mkdir()
    (handed := tmp_path / "elsewhere/config").write_text(json.dumps((await credentials.find(path)()).kubeconfig))
    assert [await who(path), await who(handed), await who_is_kubectl(path)] == [expected] * 3


@pytest.mark.parametrize("provided", [True, False])
async def test_a_plugin_is_told_what_kubectl_tells_it(server, tmp_path, provided):
    AUTHORITY.cert_pem.write_to_path(tmp_path / "ca.crt")
    plugin = write_plugin(tmp_path, {"token": "given"}, provideClusterInfo=provided, interactiveMode="IfAvailable")
    extensions = [{"name": name, "extension": {"for": name}} for name in ("other", "client.authentication.k8s.io/exec")]
    cluster = {"certificate-authority": "ca.crt", "tls-server-name": "127.0.0.1", "disable-compression": True}
    path = write_kubeconfig(tmp_path / "config", server, {"exec": plugin}, extensions=extensions, **cluster)
    await trimtab(path, program=LOGGING_IN)
    await who_is_kubectl(path)
    ours, kubectls = calls(tmp_path)
    assert (ours, "cluster" in ours["spec"]) == (kubectls, provided)


@pytest.mark.parametrize(
    ("mode", "has_terminal", "token"),
    [
        ("Always", True, "typed"),
        ("IfAvailable", True, "typed"),
        ("Never", True, "unanswered"),
        ("IfAvailable", False, "unanswered"),
    ],
)
async def test_a_plugin_asks_on_the_terminal_and_never_eats_piped_input(tmp_path, mode, has_terminal, token):
    plugin = write_plugin(tmp_path, args=["ask"], env=[{"name": "QUESTION", "value": "Code?"}], interactiveMode=mode)
    path = write_kubeconfig(tmp_path / "config", NOWHERE, {"exec": plugin})
    keyboard, stdin = pty.openpty() if has_terminal else reversed(os.pipe())
    try:
        async with killed_after(await start(path, program=LOGGING_IN, stdin=stdin)) as process:
            assert await process.stderr.readline() == b"Code?\n"  # before it is answered
            os.write(keyboard, b"typed\n")
            assert (await process.communicate())[0].decode() == f"Bearer {token}\n"
    finally:
        os.close(keyboard)
        os.close(stdin)
    assert calls(tmp_path)[0]["spec"] == {"interactive": token == "typed"}


async def test_a_plugin_that_must_ask_is_refused_with_no_terminal(tmp_path):
    path = write_kubeconfig(tmp_path / "config", NOWHERE, {"exec": write_plugin(tmp_path, interactiveMode="Always")})
    result = await trimtab("status", "--kubeconfig", path)
    assert (result.code, "needs a terminal" in result.err, (tmp_path / "calls").exists()) == (1, True, False)


async def test_a_cancelled_login_ends_its_plugin(tmp_path):
    script = f"echo $$ > {tmp_path}/new; mv {tmp_path}/new {tmp_path}/pid; exec sleep 600"
    plugin = {"apiVersion": V1, "command": "sh", "args": ["-c", script]}
    login = asyncio.create_task(credentials.find(write_kubeconfig(tmp_path / "config", NOWHERE, {"exec": plugin}))())
    await eventually(lambda: asyncio.to_thread((tmp_path / "pid").exists))
    login.cancel()
    await asyncio.wait([login])
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


@pytest.mark.parametrize(
    ("status", "settings", "words"),
    [
        ({}, {}, "must give a token"),
        ({"token": "hunter2", "clientKeyData": "hunter2"}, {}, "both a certificate and its key"),
        ({"token": "hunter2", "expirationTimestamp": "soon"}, {}, "no valid ExecCredential.*expirationTimestamp"),
        ({"token": "hunter2"}, {"apiVersion": f"{V1}beta1"}, "change exec.apiVersion"),
        ({}, {"command": "echo", "args": ["hunter2"]}, "no valid ExecCredential"),
        ({}, {"command": "./absent", "installHint": "Get it\nwith brew"}, "not installed. Get it with brew"),
        ({}, {"command": "./status"}, "cannot be run: Permission denied"),
    ],
)
async def test_a_plugins_fault_is_named(tmp_path, status, settings, words):
    path = write_kubeconfig(tmp_path / "config", NOWHERE, {"exec": write_plugin(tmp_path, status, **settings)})
    with pytest.raises(CredentialsError, match=f"in {path} .*{words}") as raised:
        await credentials.find(path)()
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("user", "cluster", "words"),
    [
        ({"token": 1234}, {}, "user 'test': token has the wrong type .*put it in quotes"),
        ({"token": "hunter2\nmore"}, {}, "token has a line break"),
        ({"tokenFile": "absent"}, {}, "cannot read its tokenFile, /.*/absent: No such file"),
        ({"client-key-data": "hunter2!"}, {}, "client-key-data is not PEM text in base64"),
        ({"client-certificate-data": encoded(CERTIFICATE)}, {}, "client-certificate and client-key are no pair"),
        ({"exec": {"apiVersion": V1}}, {}, "exec.command is missing; add it"),
        ({"exec": {"apiVersion": f"{V1}alpha1", "command": "x"}}, {}, "exec.apiVersion must be .*v1beta1"),
        ({"exec": PLUGIN["exec"] | {"interactiveMode": "no"}}, {}, "interactiveMode must be Never"),
        ({"auth-provider": {"name": "gcp"}}, {}, "gke-gcloud-auth-plugin"),
        ({}, {"server": None}, "cluster 'test': server is missing"),
        ({}, {"server": "https://127.0.0.1:port"}, "write it as https://HOST:PORT"),
        ({}, {"proxy-url": "ftp://ann:hunter2@127.0.0.1"}, "proxy-url is no proxy's URL"),
        ({}, {"certificate-authority-data": encoded("words")}, "certificate-authority holds no certificate"),
    ],
)
async def test_a_mistake_is_named_with_its_file_and_field(tmp_path, user, cluster, words):
    path = write_kubeconfig(tmp_path / "config", user=user, **{"server": NOWHERE} | cluster)
    with pytest.raises(CredentialsError, match=f"{path}: .*{words}") as raised:
        await credentials.find(path)()
    assert "hunter2" not in str(raised.value)


async def test_files_are_merged_and_a_path_is_relative_to_its_own_file(tmp_path, monkeypatch):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/token").write_text("beside")
    second = write_kubeconfig(tmp_path / "other/config", "https://127.0.0.1:2", {"tokenFile": "token"})
    clusters = [{"name": "broken", "cluster": {"server": 1}}, {"name": "test", "cluster": {"server": f"{NOWHERE}/"}}]
    (first := tmp_path / "config").write_text(manifests.as_yaml([{"clusters": clusters, "users": None}]), "utf-16")
    monkeypatch.setenv("KUBECONFIG", f"{first}{os.pathsep}{second}")
    found = await credentials.find()()
    assert (found.server, found.authorization) == (NOWHERE, "Bearer beside")


async def test_a_user_that_is_missing_is_not_taken_for_anonymous(tmp_path):
    path = write_kubeconfig(tmp_path / "config", NOWHERE)
    path.write_text(path.read_text().replace('"user": "test"', '"user": "ann"'))
    with pytest.raises(CredentialsError, match="context 'test': there is no user 'ann'"):
        await credentials.find(path)()


async def test_a_new_current_context_does_not_move_a_running_client(tmp_path):
    path = write_kubeconfig(tmp_path / "config", NOWHERE, {"token": "old"})
    load = credentials.find(path)
    await load()
    config = json.loads(path.read_text().replace('"old"', '"new"')) | {"current-context": "production"}
    config["clusters"].append({"name": "production", "cluster": {"server": "https://127.0.0.1:2"}})
    config["contexts"].append({"name": "production", "context": {"cluster": "production"}})
    path.write_text(json.dumps(config))
    again = await load()
    assert (again.server, again.authorization) == (NOWHERE, "Bearer new")


def id_token(lifetime):
    return f"e30.{encoded(json.dumps({'exp': int(time.time()) + lifetime})).rstrip('=')}.c2ln"


async def test_an_oidc_token_is_renewed_by_kubectl_which_keeps_the_new_refresh_token(server, tmp_path, monkeypatch):
    fresh, renewals = id_token(3600), []

    async def issue(request):
        if request.method == "GET":
            return web.json_response({"token_endpoint": f"{issuer}/token"})
        renewals.append((await request.post())["refresh_token"])
        return web.json_response({"access_token": "unused", "id_token": fresh, "refresh_token": "second"})

    async with serving(AUTHORITY, issue) as issuer:
        config = {"idp-issuer-url": issuer, "client-id": "k8s", "id-token": id_token(-1), "refresh-token": "first"}
        config["idp-certificate-authority-data"] = TRUST["certificate-authority-data"]
        user = {"auth-provider": {"name": "oidc", "config": config}}
        path = write_kubeconfig(tmp_path / "config", server, user, **TRUST)
        folder = programs.find("kubectl").parent
        monkeypatch.setenv("PATH", str(tmp_path))
        with pytest.raises(CredentialsError, match="put kubectl on PATH"):
            await who(path)
        monkeypatch.setenv("PATH", str(folder))
        assert [await who(path), await who(path)] == [[f"Bearer {fresh}", None]] * 2
    assert (renewals, "refresh-token: second" in path.read_text()) == (["first"], True)
