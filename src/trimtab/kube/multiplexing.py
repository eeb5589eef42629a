"""Many watches on a few HTTP/2 connections. aiohttp speaks only HTTP/1.1, where each costs a handshake and 40 kB.

Only a watch that the server accepts is carried here. For any other answer the caller asks again through aiohttp,
so that errors, retries and the renewal of credentials have one home.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from typing import Any, cast

import hpack
from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import H2Error
from h2.settings import SettingCodes
from yarl import URL

from trimtab.kube.credentials import Credentials

_MOST_STREAMS = 250
_STREAM_WINDOW = 2**20
_CONNECT_SECONDS, _PAUSE_SECONDS = 10, 1

_Arrival = events.ResponseReceived | events.DataReceived | events.StreamEnded | OSError


class Multiplexer:
    def __init__(self) -> None:
        self._connections: list[_Connection] = []
        self._connecting = asyncio.Lock()
        self._not_before = 0.0  # after a failure, so that the watches do not each try in turn

    @contextlib.asynccontextmanager
    async def get(
        self, used: Credentials, url: URL, headers: Iterable[tuple[str, str]], silence: float | None
    ) -> AsyncIterator[AsyncGenerator[bytes] | None]:
        """The body of the answer as it comes, or None if it has to be asked for in the usual way. Raises OSError."""
        if (connection := await self._with_room(used, url)) is None:
            yield None
            return
        stream = connection.open(url, headers)
        try:
            first = await connection.next(stream, silence)
            is_accepted = isinstance(first, events.ResponseReceived) and (b":status", b"200") in first.headers
            yield connection.body(stream, silence) if is_accepted else None
        finally:
            connection.leave(stream)

    async def _with_room(self, used: Credentials, url: URL) -> "_Connection | None":
        if used.proxy or url.scheme != "https":
            return None
        route = (used.server, used.server_name, used.tls)  # a renewed client certificate needs a new connection
        if found := self._open_on(route):
            return found
        async with self._connecting:
            return self._open_on(route) or await self._connect(route, used, url)

    def _open_on(self, route: object) -> "_Connection | None":
        return next((each for each in self._connections if each.route == route and each.has_room), None)

    async def _connect(self, route: object, used: Credentials, url: URL) -> "_Connection | None":
        if time.monotonic() < self._not_before:
            return None
        connection, host = _Connection(route), url.raw_host or ""
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                await asyncio.get_running_loop().create_connection(
                    lambda: connection,
                    host,
                    url.port or 443,
                    ssl=used.tls_for_http2(),
                    server_hostname=used.server_name or host,
                )
                await connection.settled.wait()
        except BaseException as error:
            connection.close("it could not connect")
            if not isinstance(error, OSError):
                raise
        if not connection.has_room:  # the server is away, or a load balancer before it speaks only HTTP/1.1
            self._not_before = time.monotonic() + _PAUSE_SECONDS
            return None
        self._connections = [connection, *(each for each in self._connections if not each.is_closed)]
        return connection


class _Encoder(hpack.Encoder):
    def encode(self, headers: Any, huffman: bool = True) -> bytes:
        return super().encode(headers, huffman=False)  # in Python it would take longer than the rest of a watch's start


class _Connection(asyncio.Protocol):
    def __init__(self, route: object) -> None:
        self.route = route
        self.settled = asyncio.Event()  # the server has stated its limits, or the connection is closed
        self.is_closed = False
        self._state = H2Connection(H2Configuration(validate_outbound_headers=False, validate_inbound_headers=False))
        self._state.encoder = _Encoder()
        self._streams: dict[int, asyncio.Queue[_Arrival]] = {}
        self._socket: asyncio.Transport | None = None

    @property
    def has_room(self) -> bool:
        most = min(self._state.remote_settings.max_concurrent_streams, _MOST_STREAMS)
        return not self.is_closed and len(self._streams) < most

    def open(self, url: URL, headers: Iterable[tuple[str, str]]) -> int:
        stream = self._state.get_next_available_stream_id()
        self._streams[stream] = asyncio.Queue()
        head = (":method", "GET"), (":scheme", "https"), (":authority", url.raw_authority)
        path = hpack.NeverIndexedHeaderTuple(":path", url.raw_path_qs)  # it never recurs, and would push the token out
        self._state.send_headers(stream, [*head, path, *headers], end_stream=True)
        self._flush()
        return stream

    async def next(self, stream: int, silence: float | None) -> _Arrival:
        try:
            async with asyncio.timeout(silence):
                arrival = await self._streams[stream].get()
        except TimeoutError:
            self.close("the server has fallen silent")  # or the next watch would take the same dead connection
            raise
        if isinstance(arrival, OSError):
            raise arrival
        return arrival

    async def body(self, stream: int, silence: float | None) -> AsyncGenerator[bytes]:
        while isinstance(arrival := await self.next(stream, silence), events.DataReceived):
            # Only now, so that a slow reader holds back its own stream and fills no memory.
            self._state.acknowledge_received_data(arrival.flow_controlled_length, stream)
            self._flush()
            yield arrival.data

    def leave(self, stream: int) -> None:
        unread = self._streams.pop(stream)
        if not self._streams:
            self.close("it is idle")
            return
        with contextlib.suppress(H2Error):  # it may have ended
            self._state.reset_stream(stream, ErrorCodes.CANCEL)
        while not unread.empty():
            if isinstance(arrival := unread.get_nowait(), events.DataReceived):
                self._state.acknowledge_received_data(arrival.flow_controlled_length, stream)
        self._flush()

    def close(self, why: str) -> None:
        if not self.is_closed:
            self.is_closed = True
            for arrivals in self._streams.values():
                arrivals.put_nowait(ConnectionError(why))
            if self._socket:
                self._socket.abort()
            self.settled.set()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = cast(asyncio.Transport, transport)
        if transport.get_extra_info("ssl_object").selected_alpn_protocol() != "h2":
            self.close("the server does not speak HTTP/2")
            return
        self._state.initiate_connection()
        self._state.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: _STREAM_WINDOW})
        # Twice what all streams may leave unread, since it is reopened only once half is used.
        self._state.increment_flow_control_window(2 * _MOST_STREAMS * _STREAM_WINDOW)
        self._flush()

    def connection_lost(self, exc: Exception | None) -> None:
        self.close("the server closed the connection")

    def data_received(self, data: bytes) -> None:
        try:
            received = self._state.receive_data(data)
        except H2Error:
            self.close("the server closed the connection")  # h2 takes no frame after a GOAWAY
            return
        for event in received:
            match event:
                case events.DataReceived() | events.ResponseReceived() | events.StreamEnded():
                    self._streams[event.stream_id].put_nowait(event)
                case events.StreamReset() if event.stream_id in self._streams:
                    self._streams[event.stream_id].put_nowait(ConnectionResetError("the server reset the watch"))
                case events.RemoteSettingsChanged():
                    self.settled.set()
                case events.ConnectionTerminated():
                    self.close("the server closed the connection")
        self._flush()

    def _flush(self) -> None:
        if (data := self._state.data_to_send()) and self._socket and not self.is_closed:
            self._socket.write(data)
