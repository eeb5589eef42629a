"""The one way into a real node's network: relay the host's loopback port to the API server.

A socket stays in the network namespace it was made in. This process runs inside, and inherits one from outside.
"""

import asyncio
import contextlib
import socket
import sys


async def forward(listener: socket.socket) -> None:
    address = listener.getsockname()  # the API server has the same address on the inside

    async def relay(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        with contextlib.closing(to_client), contextlib.suppress(OSError):
            from_server, to_server = await asyncio.open_connection(*address)
            await asyncio.gather(copy(from_client, to_server), copy(from_server, to_client))

    server = await asyncio.start_server(relay, sock=listener, backlog=socket.SOMAXCONN)
    await server.serve_forever()


async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with contextlib.closing(sink), contextlib.suppress(OSError):
        while data := await source.read(1 << 16):
            sink.write(data)
            await sink.drain()


if __name__ == "__main__":
    asyncio.run(forward(socket.socket(fileno=int(sys.argv[1]))))
