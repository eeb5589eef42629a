"""A proxy on loopback in front of the real API server, for making the network misbehave."""

import asyncio
import json

import aiohttp
from aiohttp import web


def write_kubeconfig(path, server, user=None, **cluster):
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": server} | cluster}],
        "users": [{"name": "test", "user": user or {}}],
    }
    path.write_text(json.dumps(config))
    return path


class Proxy:
    def __init__(self, client, kubeconfig):
        self._upstream = client.credentials
        self._silenced = set()
        self._open = set()
        self.kubeconfig = kubeconfig
        self.requests = []
        self.intercept = lambda request: None  # may return a response to give in the server's place

    async def __aenter__(self):
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        self._runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        write_kubeconfig(self.kubeconfig, f"http://127.0.0.1:{self._runner.addresses[0][1]}")
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        await self._session.close()

    @property
    def open_watches(self):
        return len(self._open)

    def silence_watches(self):
        """The watches that are open now stay open, and never say another word."""
        self._silenced |= self._open

    async def _handle(self, request):
        self.requests.append(request)
        if (answer := self.intercept(request)) is not None:
            return answer
        token = object()
        async with self._upstream_of(request, await request.read()) as upstream:
            response = web.StreamResponse(status=upstream.status)
            await response.prepare(request)
            if "watch" in request.query:
                self._open.add(token)
            try:
                async for chunk in upstream.content.iter_any():
                    if token not in self._silenced:
                        await response.write(chunk)
                if token in self._silenced:
                    await asyncio.Event().wait()
            finally:
                self._open.discard(token)
            return response

    def _upstream_of(self, request, body):
        headers = {
            name: request.headers[name] for name in ("Accept", "Content-Type", "User-Agent") if name in request.headers
        }
        headers["Authorization"] = request.headers.get("Authorization", self._upstream.authorization)
        url = self._upstream.server + request.raw_path
        return self._session.request(request.method, url, data=body, headers=headers, ssl=self._upstream.tls)
