"""The addresses, and listening on loopback."""

import contextlib
import functools
import os
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from trimtab.errors import TrimtabError
from trimtab.kube.client import Client
from trimtab.web import access, acting, pages, responses
from trimtab.web.rendering import Site

_STATIC = Path(__file__).parent / "static"
_OBJECT = "{namespace}/{kind}/{name}"
_PAGES = {
    "/": pages.overview,
    "/timeline": pages.timeline,
    f"/history/{_OBJECT}": pages.entry,
    f"/objects/{_OBJECT}": pages.an_object,
    "/plans/{namespace}/{name}": pages.plan,
}


@dataclass(frozen=True, slots=True)
class Addresses:
    for_the_user: str
    for_a_command_line: str  # which other users can read, so it works only once


@contextlib.asynccontextmanager
async def serving(client: Client, port: int, namespace: str | None) -> AsyncIterator[Addresses]:
    gate = access.Gate()
    app = _application(Site(client, gate.token, namespace), gate)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, access.LOOPBACK, port).start()
        except OSError as error:
            why = os.strerror(error.errno or 0).lower()
            raise TrimtabError(f"--port: cannot listen on {port}: {why}. Name another, or leave it out") from None
        gate.port = runner.addresses[0][1]
        home = URL(f"http://{access.LOOPBACK}:{gate.port}/").with_query({"namespace": namespace} if namespace else {})
        yield Addresses(str(home.update_query(token=gate.token)), str(home.update_query(ticket=gate.ticket)))
    finally:
        await runner.cleanup()


def _application(site: Site, gate: access.Gate) -> web.Application:
    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        gate.admit(request)
        return await handler(request)

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(access.HEADERS)

    app = web.Application(middlewares=[guarded])
    app.on_response_prepare.append(add_headers)
    app.router.add_static("/static", _STATIC)
    confirm = f"/{{action:approve|undo|suspend|resume}}/{_OBJECT}"
    app.router.add_post(confirm, functools.partial(acting.carry_out, site))
    for path, page in (_PAGES | {confirm: acting.ask, "/{rest:.*}": pages.missing}).items():
        app.router.add_get(path, functools.partial(responses.answer, site, page), allow_head=False)
    return app
