"""HTTP requests: to a pod's own port through the API server, and to a service beside the cluster."""

import contextlib
import re
from collections.abc import AsyncIterator, Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from trimtab import waiting
from trimtab.kube import objects, pods
from trimtab.kube.calls import Call
from trimtab.kube.client import Client
from trimtab.kube.errors import KubeError, UnreachableError
from trimtab.kube.kinds import POD
from trimtab.kube.objects import Object

if TYPE_CHECKING:
    from aiohttp import ClientResponse

_PROXY_SECONDS = 2  # a network policy drops the API server's packets without a word
# A proxied request bears our credentials, so nothing in it may mean anything to the API server.
_PLAIN_PATH = re.compile(r"(\.?[\w~-][\w.~-]*(/|(?=\?)|\Z))*+(\?[\w=&.,~-]*)?", re.ASCII)
_PLAIN_HEADERS = {"Host", "User-Agent", "Accept"}
# Only for an upgrade does it dial anew. It then logs a good answer as an error, so this is not the usual way.
_NEW_CONNECTION = {"Connection": "Upgrade, close"}


@dataclass(frozen=True, slots=True)
class Get:
    port: int
    path: str
    scheme: str = "http"
    headers: Mapping[str, str] = field(default_factory=dict)
    timeout: float | None = None

    @property
    def key(self) -> str:
        return f"{self.port}/{self.path.removeprefix('/')}"

    @property
    def is_plain(self) -> bool:
        return self.headers.keys() <= _PLAIN_HEADERS and bool(_PLAIN_PATH.fullmatch(self.path.removeprefix("/")))


@dataclass(frozen=True, slots=True)
class Status:
    code: int
    client: str  # whom the pod has seen asking

    @property
    def is_good(self) -> bool:
        return 200 <= self.code < 400

    def __str__(self) -> str:
        return f"HTTP status {self.code}" + f" for a request from {self.client}" * (self.code == 403)


async def status_of(client: Client, pod: Object, get: Get, from_outside: Collection[str] = ()) -> Status:
    """It follows no redirect, and raises ExecError if there is no answer. `from_outside` has keys of requests.

    A forwarded port gives a request from loopback, which a server may admit though it denies every real client.
    The API server keeps its connections, on which a server that has reloaded may go on as it was, or answer that it is
    shutting down. So neither way is enough.
    """
    seconds = get.timeout or _PROXY_SECONDS
    outside = await _proxied(client, pod, get, seconds) if get.key in from_outside else None
    if outside is None:
        return await _forwarded(client, pod, get)
    if outside.code >= 500:
        return await _proxied(client, pod, get, seconds, _NEW_CONNECTION) or await _forwarded(client, pod, get)
    with contextlib.suppress(pods.ExecError):  # it need not listen on loopback
        if outside.is_good and (inside := await _forwarded(client, pod, get)).code >= 500:
            return inside
    return outside


async def _forwarded(client: Client, pod: Object, get: Get) -> Status:
    async with _get(client, pod, get) as response:
        return Status(response.status, "the pod's own loopback")


async def passes_from_outside(client: Client, pod: Object, get: Get) -> bool:
    with contextlib.suppress(KubeError):
        await _forwarded(client, pod, get)  # on a simulated node this fails, and the pod's address is somebody else's
        status = await _proxied(client, pod, get, _PROXY_SECONDS)
        return status is not None and status.is_good
    return False


async def page_of(client: Client, pod: Object, port: int, path: str, max_bytes: int) -> tuple[int, str]:
    """As `status_of`, with the start of the body. The caller limits the time."""
    async with _get(client, pod, Get(port, path)) as response:
        return response.status, (await _body(response, max_bytes)).decode(errors="replace")


async def _proxied(
    client: Client, pod: Object, get: Get, seconds: float, more: Mapping[str, str] | None = None
) -> Status | None:
    """None if the API server cannot or may not pass it on."""
    if not get.is_plain:
        return None
    target = f"{get.scheme.lower()}:{objects.name(pod)}:{get.port}"
    path = f"{POD.path(objects.namespace(pod))}/{target}/proxy/{get.path.removeprefix('/')}"
    await waiting.begin()
    try:
        code, body = await client.transport.relayed(Call("GET", path, {}, {**get.headers, **(more or {})}), seconds)
    except UnreachableError:
        return None
    if not re.match(rb'\{\s*"kind":\s*"Status"', body):
        return Status(code, "the API server")
    if good := re.search(rb"invalid upgrade response: status code (\d+)", body):
        return Status(int(good[1]), "the API server")
    if b"connection refused" in body:
        raise pods.ExecError(f"nothing listens at port {get.port} of the pod's address")
    return None


@contextlib.asynccontextmanager
async def _get(client: Client, pod: Object, get: Get) -> "AsyncIterator[ClientResponse]":
    import aiohttp  # slow to import

    async with pods.forward(client, pod, get.port) as tunnel:
        url = f"{get.scheme.lower()}://127.0.0.1:{tunnel.port}/{get.path.removeprefix('/')}"
        try:
            # Like the kubelet, it does not verify the certificate, which is for another name than this address.
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=get.timeout)) as session,
                session.get(url, headers=get.headers, ssl=False, allow_redirects=False) as response,
            ):
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            raise pods.ExecError(tunnel.problem or f"no answer at port {get.port}") from error


async def post_form(url: str, form: Mapping[str, str], timeout: float) -> tuple[int, bytes]:
    """To an address of the administrator's. Raises KubeError, whose text lacks that: it may have a password."""
    import aiohttp

    await waiting.begin()
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=timeout)) as session,
            session.post(url, data=form, allow_redirects=False) as response,
        ):
            return response.status, await _body(response, pods.MAX_OUTPUT_BYTES)
    except TimeoutError:
        raise KubeError(f"no answer within {timeout:.0f} s") from None
    except aiohttp.ClientError as error:
        raise KubeError(getattr(error, "strerror", None) or type(error).__name__) from None


async def _body(response: "ClientResponse", max_bytes: int) -> bytes:
    body = bytearray()
    while len(body) < max_bytes and (chunk := await response.content.readany()):
        body += chunk
    return bytes(body)
