"""Notification targets on the loopback address, for Apprise's `json://`."""

import asyncio
import base64
import contextlib
from collections import defaultdict

from aiohttp import web

from tests.support import build
from tests.support.space import PATIENCE
from trimtab.kube.kinds import SECRET

TOKEN = "t0ken-in-the-url"


class Inbox:
    """Each path is a target. One named `hanging` never answers, and one named `broken` fails."""

    def __init__(self, space):
        self._space, self._port = space, 0
        self._received = defaultdict(asyncio.Queue)
        self.secret = (space.name, "targets")

    def url(self, target):
        return f"json://127.0.0.1:{self._port}/{target}/{TOKEN}?rto=3600"

    async def name(self, *targets, **others):
        """Make these the Secret's targets."""
        urls = {each: self.url(each) for each in targets} | others
        data = {name: base64.b64encode(f"{url}\n".encode()).decode() for name, url in urls.items()}
        await self._space.apply(build.manifest(SECRET, "targets", data=data), SECRET)

    async def next(self, target="chat"):
        """A title and a body. Messages come in order, so the next one shows that there was none in between."""
        async with asyncio.timeout(PATIENCE):
            return await self._received[target].get()

    async def _receive(self, request):
        sent, target = await request.json(), request.match_info["target"]
        self._received[target].put_nowait((sent["title"], sent["message"]))
        if target == "hanging":
            await asyncio.Event().wait()
        return web.Response(status=500 if target == "broken" else 200, text=request.path)


@contextlib.asynccontextmanager
async def listening(space):
    inbox, app = Inbox(space), web.Application()
    app.router.add_post("/{target}/{token}", inbox._receive)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        inbox._port = runner.addresses[0][1]
        yield inbox
    finally:
        await runner.cleanup()
