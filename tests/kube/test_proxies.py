"""Reaching the API server through a proxy. Its name exists only for the proxy, so nothing can get there another way."""

import asyncio
import base64
import contextlib
import traceback
from urllib.parse import urlsplit

import pytest

from tests.support.proxy import write_kubeconfig
from trimtab.kube import pods, proxies
from trimtab.kube.calls import Call
from trimtab.kube.client import connect
from trimtab.kube.errors import CredentialsError, UnreachableError
from trimtab.kube.kinds import NAMESPACE

HOST = "api.trimtab.invalid"
PROXY = "http://proxy:3128"


@pytest.mark.parametrize(
    ("host", "exempt", "is_direct"),
    [
        ("api.example.com", "", False),
        ("localhost:6443", "", True),
        ("127.0.0.2", "", True),
        ("[::1]:6443", "", True),
        ("api.example.com", "*", True),
        ("api.example.com", "other, EXAMPLE.com ,", True),
        ("example.com", "example.com", True),
        ("badexample.com", "example.com", False),
        ("example.com", ".example.com", False),
        ("example.com", "*.example.com", False),
        ("api.example.com", "*.example.com", True),
        ("api.example.com", "example.com:443", True),
        ("api.example.com:6443", "example.com:443", False),
        ("192.0.2.7:6443", "192.0.2.0/24", True),
        ("192.0.2.7", "192.0.2.8/29,::/0,2.7", False),
        ("192.0.2.7:6443", "192.0.2.7:6443", True),
        ("192.0.2.7:6443", "192.0.2.7:443", False),
        ("[2001:db8::1]", "2001:db8::/32", True),
        ("[2001:db8::1]:6443", "[2001:db8:0::1]:6443", True),
        ("api.example.com", "0.0.0.0/0,:443", False),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(host, exempt, is_direct):
    found = proxies.from_environment(f"https://{host}", {"HTTPS_PROXY": PROXY, "no_proxy": exempt})
    assert found == (None if is_direct else PROXY)


@pytest.mark.parametrize(
    ("scheme", "environ", "proxy"),
    [
        ("https", {"HTTP_PROXY": PROXY, "ALL_PROXY": PROXY}, None),
        ("http", {"http_proxy": PROXY, "HTTPS_PROXY": "other"}, PROXY),
        ("https", {"HTTPS_PROXY": "proxy:3128", "https_proxy": "other"}, PROXY),
        ("https", {"HTTPS_PROXY": "", "https_proxy": "socks5h://proxy"}, "socks5://proxy:1080"),
        ("https", {"HTTPS_PROXY": PROXY, "KUBERNETES_SERVICE_HOST": HOST}, None),
    ],
)
def test_the_variable_is_chosen_by_the_servers_scheme(scheme, environ, proxy):
    assert proxies.from_environment(f"{scheme}://{HOST}", environ) == proxy


def test_a_bad_variable_is_named_without_its_password():
    with pytest.raises(CredentialsError, match="variable https_proxy is no proxy's URL") as raised:
        proxies.from_environment(f"https://{HOST}", {"https_proxy": "socks4://ann:hunter2@proxy"})
    assert "hunter2" not in str(raised.value)


class Gateway:
    """A proxy that speaks CONNECT and SOCKS5, wants a password, and leads only to one port on loopback."""

    def __init__(self, port):
        self._port = port
        self.asked = set()

    async def serve(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            greet = self._socks if await reader.readexactly(1) == b"\5" else self._connect
            if host := await greet(reader, writer):
                self.asked.add(host)
                answers, upstream = await asyncio.open_connection("127.0.0.1", self._port)
                await asyncio.gather(self._copy(reader, upstream), self._copy(answers, writer))

    async def _connect(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        is_known = base64.b64encode(b"ann:p@ss") in head
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n" if is_known else b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")
        return is_known and head.split()[1].decode().partition(":")[0]

    async def _socks(self, reader, writer):
        async def counted(skipped):
            return await reader.readexactly((await reader.readexactly(skipped + 1))[-1])

        await counted(0)
        writer.write(b"\5\2")
        is_known = (await counted(1), await counted(0)) == (b"ann", b"p@ss")
        writer.write(b"\1\0" if is_known else b"\1\1")
        host = await counted(4)
        await reader.readexactly(2)
        writer.write(b"\5\0\0\1" + bytes(6))
        return is_known and host.decode()

    async def _copy(self, reader, writer):
        with contextlib.closing(writer):
            while data := await reader.read(65536):
                writer.write(data)


@pytest.fixture
async def gateway(idle):
    running = Gateway(urlsplit(idle.client.credentials.server).port)
    server = await asyncio.start_server(running.serve, "127.0.0.1", 0)
    running.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    with contextlib.closing(server):
        yield running


@pytest.fixture
def kubeconfig(idle, tmp_path, monkeypatch):
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    own = idle.client.credentials.kubeconfig
    cluster = own["clusters"][0]["cluster"] | {"server": f"https://{HOST}", "tls-server-name": "localhost"}
    return lambda more: write_kubeconfig(tmp_path / "config", user=own["users"][0]["user"], **cluster | more)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize("source", ["variable", "proxy-url"])
async def test_requests_watches_and_sockets_go_through_it(idle, gateway, kubeconfig, monkeypatch, scheme, source):
    url = f"{scheme}://ann:p%40ss@{gateway.address}"
    monkeypatch.setenv("HTTPS_PROXY", url if source == "variable" else "http://127.0.0.1:1")
    async with connect(kubeconfig({} if source == "variable" else {"proxy-url": url})) as client:
        assert await client.get(NAMESPACE, None, "default")
        watch = Call("GET", "/api/v1/namespaces", {"watch": "true"}, {})
        async with contextlib.aclosing(client.transport.lines(watch, silence=10)) as events:
            assert b'"ADDED"' in await anext(events)
        with pytest.raises(pods.ExecError, match="error 404"):
            await pods.execute(client, {"metadata": {"name": "absent", "namespace": idle.name}}, "main", ["true"])
    assert gateway.asked == {HOST}


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize("fault", ["password", "port", "certificate"])
async def test_a_failure_names_the_proxy_and_not_its_password(gateway, kubeconfig, scheme, fault):
    password = "hunter2" if fault == "password" else "p%40ss"
    address = "127.0.0.1:1" if fault == "port" else gateway.address
    cluster = {"proxy-url": f"{scheme}://ann:{password}@{address}"}
    async with connect(
        kubeconfig(cluster | ({"tls-server-name": "other"} if fault == "certificate" else {}))
    ) as client:
        with pytest.raises(UnreachableError, match=f"through the proxy {scheme}://{address}: ") as raised:
            await client.get(NAMESPACE, None, "default")
    assert password not in "".join(traceback.format_exception(raised.value)) + repr(client.credentials)
    assert ("certificate" in str(raised.value)) == (fault == "certificate")
