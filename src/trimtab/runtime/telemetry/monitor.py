"""/healthz, /readyz and /metrics. They are served from a thread, so that they answer when the event loop does not."""

import asyncio
import contextlib
import socket
import threading
import time
from collections.abc import AsyncIterator, Callable
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer

import prometheus_client

from trimtab.errors import TrimtabError
from trimtab.kube.client import Client

LOOP_PATIENCE = 30.0
WATCH_PATIENCE = 180.0  # a healthy watch ends, and begins again, at least once a minute
_BEAT = 5.0


class Monitor:
    def __init__(self, client: Client, is_ready: Callable[[], bool]) -> None:
        self._watches = client.transport.watches
        self._is_ready = is_ready
        self._beat_at = time.monotonic()

    @contextlib.asynccontextmanager
    async def serving(self, host: str, port: int) -> AsyncIterator[int]:
        """Yields the port, which for 0 is a free one."""
        try:
            server = _Server(self, host, port)
        except OSError as error:
            raise TrimtabError(f"--metrics-addr: cannot listen on {host}:{port}: {error.strerror}") from error
        beating = asyncio.create_task(self._beat())
        threading.Thread(target=server.serve_forever, args=(0.25,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            beating.cancel()
            await asyncio.to_thread(server.shutdown)
            server.server_close()

    def answer(self, path: str) -> tuple[int, bytes]:
        match path.partition("?")[0]:
            case "/metrics":
                return 200, prometheus_client.generate_latest()
            case "/healthz":
                return (500, f"{problem}\n".encode()) if (problem := self._problem()) else (200, b"ok\n")
            case "/readyz":
                return (200, b"ok\n") if self._is_ready() else (503, b"the caches are not synced\n")
        return 404, b"there are /healthz, /readyz and /metrics\n"

    def _problem(self) -> str:
        now = time.monotonic()
        if (silence := now - self._beat_at - _BEAT) > LOOP_PATIENCE:
            return f"the event loop has been stuck for {silence:.0f} s"
        stuck = sorted({pulse.resource for pulse in list(self._watches) if now - pulse.at > WATCH_PATIENCE})
        return f"the watch of {', '.join(stuck)} is stuck" if stuck else ""

    async def _beat(self) -> None:
        while True:
            self._beat_at = time.monotonic()
            await asyncio.sleep(_BEAT)


class _Server(ThreadingHTTPServer):
    def __init__(self, monitor: Monitor, host: str, port: int) -> None:
        self.monitor = monitor
        is_ipv6 = ":" in host or (not host and socket.has_dualstack_ipv6())
        self.address_family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
        super().__init__((host, port), _Handler)

    def server_bind(self) -> None:
        """Without HTTPServer's look-up of our own name, which can take seconds."""
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super(HTTPServer, self).server_bind()


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        code, body = self.server.monitor.answer(self.path)
        with contextlib.suppress(ConnectionError):
            self.send_response(code)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Probes are no news."""
