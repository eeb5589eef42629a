"""The one way out of a real node's network: relay the API server's calls of webhooks to the host's loopback address.

The API server asks by HTTP CONNECT, on a socket in the private folder. This process runs in the host's network.
"""

import asyncio
import contextlib
import ipaddress
from urllib.parse import urlsplit

from trimtab.local import forwarder

SOCKET = "egress.sock"
CONFIGURATION = {
    "apiVersion": "apiserver.k8s.io/v1beta1",
    "kind": "EgressSelectorConfiguration",
    "egressSelections": [
        # Webhooks with a URL count as the control plane. Those with a Service, and kubelets, are the cluster.
        {
            "name": "controlplane",
            "connection": {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": SOCKET}}},
        },
        {"name": "cluster", "connection": {"proxyProtocol": "Direct"}},
    ],
}


def target(request: bytes) -> tuple[str, int] | None:
    """None unless it asks for a port of a loopback address. No name is looked up."""
    with contextlib.suppress(ValueError):
        method, authority, _ = request.decode().split(" ", 2)
        url = urlsplit(f"//{authority}")
        address = ipaddress.ip_address("127.0.0.1" if url.hostname == "localhost" else url.hostname or "")
        if method == "CONNECT" and address.is_loopback and url.port:
            return str(address), url.port
    return None


async def _relay(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
    with contextlib.closing(to_client), contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError):
        address = target(await from_client.readuntil(b"\r\n\r\n"))
        if address is None:
            to_client.write(b"HTTP/1.1 403 A webhook's URL must name a loopback address\r\n\r\n")
            return
        try:
            from_server, to_server = await asyncio.open_connection(*address)
        except OSError:
            to_client.write(b"HTTP/1.1 502 Nothing listens there on the host\r\n\r\n")
            return
        to_client.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(forwarder.copy(from_client, to_server), forwarder.copy(from_server, to_client))


async def _serve() -> None:
    server = await asyncio.start_unix_server(_relay, SOCKET)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve())
