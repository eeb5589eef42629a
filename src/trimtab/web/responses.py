"""Sending a page, and keeping it up to date."""

import asyncio
import contextlib
import time
from collections.abc import Callable

import msgspec
from aiohttp import web

from trimtab.errors import TrimtabError
from trimtab.views import watches
from trimtab.web.rendering import Page, Problem, Site

_AT_ONCE = 0.5  # a page that takes longer is sent in two parts, of which the first says that it is loading
_CONTENT = "<!-- content -->"
_EVENTS = "text/event-stream"
_LOOK_EVERY = 5.0


async def answer(site: Site, make: Callable[[Site, web.Request], Page], request: web.Request) -> web.StreamResponse:
    page = make(site, request)
    if request.headers.get("Accept") == _EVENTS:
        return await _follow(site, page, request)
    loading = asyncio.create_task(_content(site, page))
    try:
        if (await asyncio.wait([loading], timeout=_AT_ONCE))[0]:
            return whole(site, page, *loading.result())
        start, _, end = site.render("frame", page=page).partition(_CONTENT)
        response = web.StreamResponse(headers={"Content-Type": "text/html; charset=utf-8"})
        await response.prepare(request)
        with contextlib.suppress(ConnectionError):
            await response.write(start.encode())
            await response.write(f"{(await loading)[0]}{end}".encode())
        return response
    finally:
        loading.cancel()


def whole(site: Site, page: Page, content: str, problem: Problem | None) -> web.Response:
    text = site.render("frame", page=page).replace(_CONTENT, content)
    return web.Response(text=text, content_type="text/html", status=problem.status if problem else 200)


async def _content(site: Site, page: Page) -> tuple[str, Problem | None]:
    try:
        return site.render(page.template, page=page, **await page.load()), None
    except TrimtabError as error:
        problem = Problem.of(error)
        return site.render("problem", page=page, problem=problem), problem


async def _follow(site: Site, page: Page, request: web.Request) -> web.StreamResponse:
    """Server-sent events with the page's content. When the cluster is lost they end, and the browser asks again."""
    response, last = web.StreamResponse(headers={"Content-Type": _EVENTS}), ""
    await response.prepare(request)

    async def send(event: str, text: str) -> None:
        await response.write(b"retry: 1000\nevent: %b\ndata: %b\n\n" % (event.encode(), msgspec.json.encode(text)))

    async with contextlib.aclosing(watches.on_change(site.client, page.watched, at_least_every=_LOOK_EVERY)) as looks:
        with contextlib.suppress(ConnectionError):
            async for _ in looks:
                began = time.monotonic()
                content, problem = await _content(site, page)
                if problem and problem.status >= web.HTTPInternalServerError.status_code:
                    await send("lost", problem.message)
                    break
                await send("content", content if content != last else "")
                last = content
                await asyncio.sleep(2 * (time.monotonic() - began))  # a busy cluster must not be listed without pause
    return response
