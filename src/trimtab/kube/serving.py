"""An HTTPS server for the API server to call."""

import asyncio
import contextlib
import logging
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable

from aiohttp import web

MAX_BYTES = 4 * 2**20  # the API server takes no object of more than 3 MiB
READ_SECONDS = 2.0

_KEEP_ALIVE = 120.0  # longer than the API server keeps an idle connection, so that it never finds one closed
_QUIET = logging.Logger(__name__, logging.CRITICAL)  # aiohttp would log a traceback for whatever is not HTTP


@contextlib.asynccontextmanager
async def serving(
    host: str, port: int, tls: ssl.SSLContext, answer: Callable[[bytes], Awaitable[bytes | None]]
) -> AsyncIterator[int]:
    """Yields the port, which for 0 is a free one. Raises OSError if it cannot listen.

    `answer` goes from a body to JSON, or to None for a bad request. A body that is too large or too slow is empty.
    """

    async def handle(request: web.BaseRequest) -> web.Response:
        if (body := await answer(await _body(request))) is not None:
            return web.Response(body=body, content_type="application/json")
        refusal = web.Response(status=400, text=f"send an AdmissionReview of at most {MAX_BYTES} bytes\n")
        refusal.force_close()
        return refusal

    server = web.Server(handle, access_log=None, logger=_QUIET, keepalive_timeout=_KEEP_ALIVE, auto_decompress=False)
    runner = web.ServerRunner(server, shutdown_timeout=0.2)
    await runner.setup()
    try:
        await web.TCPSite(runner, host or None, port, ssl_context=tls).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


async def _body(request: web.BaseRequest) -> bytes:
    if (request.content_length or 0) > MAX_BYTES:
        return b""
    with contextlib.suppress(TimeoutError, ConnectionError, web.HTTPRequestEntityTooLarge, web.RequestPayloadError):
        async with asyncio.timeout(READ_SECONDS):
            return await request.clone(client_max_size=MAX_BYTES).read()
    return b""
