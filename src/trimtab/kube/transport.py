"""HTTP to the API server, with credential renewal and polite retries. It is slow to import, so `connect` does that."""

import asyncio
import contextlib
import functools
import time
from asyncio import sslproto
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import aiohttp
from yarl import URL

from trimtab.kube import credentials, proxies
from trimtab.kube.calls import Call, Pulse
from trimtab.kube.errors import ApiError, CredentialsError, UnreachableError

if TYPE_CHECKING:
    from trimtab.kube.multiplexing import Multiplexer

MAX_RETRIES = 10
FEW_WATCHES = 64  # more share their connections, which costs each event more CPU and saves each watch its memory

_TIMEOUT = aiohttp.ClientTimeout(total=65, sock_connect=10)  # the server gives up after 60 s

# asyncio gives each connection a buffer of 256 KiB, and a watch may have one of its own. A TLS record holds 16 KiB.
sslproto.SSLProtocol.max_size = 16 * 1024


@dataclass(frozen=True, slots=True)
class Socket:
    """A WebSocket whose messages each start with the number of a channel."""

    _socket: aiohttp.ClientWebSocketResponse

    async def send(self, channel: int, data: bytes) -> None:
        await self._socket.send_bytes(bytes([channel]) + data)

    async def close(self) -> None:
        await self._socket.close()

    async def __aiter__(self) -> AsyncIterator[tuple[int, bytes]]:
        async for message in self._socket:
            if message.type is aiohttp.WSMsgType.BINARY and len(message.data) > 1:
                yield message.data[0], message.data[1:]


class Transport:
    def __init__(self, user_agent: str, load: credentials.Loader, first: credentials.Credentials):
        self._user_agent = user_agent
        self._sessions: dict[str | None, aiohttp.ClientSession] = {}  # by their SOCKS proxy
        self._failures: tuple[type[Exception], ...] = (aiohttp.ClientError, OSError)  # timeouts included
        self._load = load
        self._renewing = asyncio.Lock()
        self.credentials = first
        self._session(first)
        self.on_answer: Callable[[str, int], None] = lambda method, code: None
        self.answered_at = 0.0
        self.watches: set[Pulse] = set()
        self.shells: dict[asyncio.Task[None], object] = {}  # those open in containers, by the task that serves each

    async def send(self, call: Call) -> bytes:
        with self._reaching():
            async with await self._open(call, _TIMEOUT) as response:
                return await response.read()

    async def relayed(self, call: Call, seconds: float) -> tuple[int, bytes]:
        """The status and the start of an answer that may be a pod's, so a 401 or a Retry-After is not acted on."""
        with self._reaching():
            timeout = aiohttp.ClientTimeout(total=seconds)
            async with await self._request(await self._unexpired(), call, timeout) as response:
                return response.status, await response.content.readany() if response.status >= 400 else b""

    async def lines(self, call: Call, *, silence: float | None) -> AsyncGenerator[bytes]:
        """The lines of an answer, as they come. It fails once nothing has come for `silence` seconds."""
        with self._reaching():
            async with self._streaming(call, silence) as chunks:
                partial = b""
                async for chunk in chunks:  # aiohttp's own line reader refuses long lines
                    *lines, partial = (partial + chunk).split(b"\n")
                    for line in lines:
                        yield line
                if partial:
                    yield partial

    @contextlib.asynccontextmanager
    async def websocket(self, path: str, query: list[tuple[str, str]], protocol: str) -> AsyncIterator[Socket]:
        used = await self._unexpired()
        with self._reaching():
            try:
                socket = await self._session(used).ws_connect(
                    URL(used.server + path, encoded=True).with_query(query),
                    protocols=[protocol],
                    headers=used.headers,
                    ssl=used.tls,
                    server_hostname=used.server_name,
                    proxy=None if proxies.is_socks(used.proxy) else used.proxy,
                    timeout=aiohttp.ClientWSTimeout(ws_close=1),
                )
            except aiohttp.WSServerHandshakeError as error:  # which has the code, but not the server's words
                if error.status == 401:
                    await self._renew(used)
                verb = "forbidden: this account cannot open" if error.status == 403 else f"error {error.status} from"
                raise ApiError(error.status, {"message": f"{verb} {path}"}) from None
            async with socket:
                yield Socket(socket)

    async def close(self) -> None:
        try:
            for task in self.shells:
                task.cancel()
            await asyncio.gather(*self.shells, return_exceptions=True)
        finally:
            for session in self._sessions.values():
                await session.close()

    @contextlib.asynccontextmanager
    async def _streaming(self, call: Call, silence: float | None) -> AsyncIterator[AsyncIterator[bytes]]:
        if "watch" in call.params and len(self.watches) > FEW_WATCHES:
            used = await self._unexpired()
            headers = (*call.headers.items(), *used.headers, ("User-Agent", self._user_agent))
            async with self._multiplexer.get(used, _url(used, call), headers, silence) as chunks:
                if chunks:
                    self._answered(call, 200)
                    yield chunks
                    return
        async with await self._open(call, aiohttp.ClientTimeout(sock_read=silence, connect=10)) as response:
            yield response.content.iter_any()

    @functools.cached_property
    def _multiplexer(self) -> "Multiplexer":
        from trimtab.kube.multiplexing import Multiplexer  # only many namespaces need it

        return Multiplexer()

    def _answered(self, call: Call, code: int) -> None:
        self.answered_at = time.monotonic()
        self.on_answer(call.method, code)

    def _session(self, used: credentials.Credentials) -> aiohttp.ClientSession:
        """aiohttp takes an HTTP proxy with each request, but SOCKS needs a connector of its own."""
        socks = used.proxy if proxies.is_socks(used.proxy) else None
        if socks not in self._sessions:
            # No connection limit: watches hold theirs for good, and callers bound their own concurrency.
            connector = self._through(socks) if socks else aiohttp.TCPConnector(limit=0)
            headers, no_cookies = {"User-Agent": self._user_agent}, aiohttp.DummyCookieJar()
            self._sessions[socks] = aiohttp.ClientSession(connector=connector, headers=headers, cookie_jar=no_cookies)
        return self._sessions[socks]

    def _through(self, proxy: str) -> aiohttp.TCPConnector:
        import aiohttp_socks as socks  # a pod never needs it

        self._failures += (socks.ProxyError, socks.ProxyConnectionError, socks.ProxyTimeoutError, EOFError)
        return socks.ProxyConnector.from_url(proxy, rdns=True, limit=0)

    async def _open(self, call: Call, timeout: aiohttp.ClientTimeout) -> aiohttp.ClientResponse:
        await self._unexpired()
        retries, renewed = 0, False
        while True:
            call.guard()
            used = self.credentials
            response = await self._request(used, call, timeout)
            self._answered(call, response.status)
            if response.status < 300:
                return response
            async with response:
                error = ApiError.from_body(response.status, await response.read())
            if error.code == 401 and not renewed:
                renewed = True
                await self._renew(used)
            elif error.code == 401:
                raise CredentialsError(f"{used.server} refused our credentials. Log in again, or renew the token")
            elif call.is_patient and (pause := _retry_after(response)) is not None and retries < MAX_RETRIES:
                retries += 1
                await asyncio.sleep(pause)
            else:
                raise error

    async def _request(
        self, used: credentials.Credentials, call: Call, timeout: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse:
        return await self._session(used).request(
            call.method,
            _url(used, call),
            data=call.data,
            headers=(*call.headers.items(), *used.headers),
            timeout=timeout,
            ssl=used.tls,
            server_hostname=used.server_name,
            proxy=None if proxies.is_socks(used.proxy) else used.proxy,
            allow_redirects=False,
        )

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except self._failures as error:
            route = self.credentials.server
            fix = "Check that the cluster is running and that the kubeconfig points to it"
            if proxy := self.credentials.proxy:
                route += f" through the proxy {proxies.shown(proxy)}"
                fix = "Check the proxy, and the kubeconfig's proxy-url or the variables HTTPS_PROXY and NO_PROXY"
            # A proxy's error quotes its URL, with the password.
            cause = None if proxy else error
            raise UnreachableError(f"cannot reach the API server at {route}: {_describe(error)}. {fix}") from cause

    async def _unexpired(self) -> credentials.Credentials:
        if datetime.now(UTC) >= self.credentials.expires:
            await self._renew(self.credentials)
        return self.credentials

    async def _renew(self, stale: credentials.Credentials) -> None:
        async with self._renewing:
            if self.credentials is stale:  # of many requests that find out at once, only the first reloads
                self.credentials = await self._load()


def _url(used: credentials.Credentials, call: Call) -> URL:
    return URL(used.server + call.path + _query(*call.params.items()), encoded=True)


@functools.lru_cache(maxsize=32)  # most writes have the same
def _query(*params: tuple[str, str]) -> str:
    return str(URL().with_query([(key, value) for key, value in params if value]))


def _retry_after(response: aiohttp.ClientResponse) -> int | None:
    seconds = response.headers.get("Retry-After", "")
    if seconds.isdecimal() and (response.status == 429 or response.status >= 500):
        return min(int(seconds), 60)
    return 1 if response.status == 429 else None


def _describe(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status} {error.message}"
    if isinstance(error, aiohttp.ClientResponseError):  # whose text has the URL, which may be the proxy's
        return "the answer is not HTTP"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"its certificate is not trusted ({error.certificate_error})"
    if isinstance(error, aiohttp.ClientConnectorError):
        return "connection refused" if isinstance(error.os_error, ConnectionRefusedError) else str(error.os_error)
    return str(error) or type(error).__name__


@contextlib.asynccontextmanager
async def opened(kubeconfig: Path | None, context: str | None, user_agent: str) -> AsyncIterator[Transport]:
    load = credentials.find(kubeconfig, context)
    transport = Transport(user_agent, load, await load())
    try:
        yield transport
    finally:
        await transport.close()
