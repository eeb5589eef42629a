"""Approve, undo, suspend and resume: a page that states the cost, and the answer to it."""

from typing import Any

from aiohttp import web

from trimtab.errors import TrimtabError, UsageError
from trimtab.kube import objects
from trimtab.views.actions import confirmations
from trimtab.views.actions.confirmations import Confirmation
from trimtab.web import pages, responses
from trimtab.web.rendering import Page, Problem, Site


def ask(site: Site, request: web.Request) -> Page:
    """It does not update, so that nothing changes under the reader's finger."""

    async def load() -> dict[str, Any]:
        return {"found": await _confirmation(site, request), "back": _back(site, request), **request.match_info}

    return Page(f"{request.match_info['action'].capitalize()} {pages.named(request)[1]}", "confirm", load)


async def carry_out(site: Site, request: web.Request) -> web.Response:
    """The cost is worked out again, and must be the one that was read."""
    try:
        found = await _confirmation(site, request)
        if (await request.post()).get("agreed") != found.fingerprint:
            raise TrimtabError("it has changed since you read it, so nothing was done. Read it again")
        made = await found.carry_out()
    except TrimtabError as error:
        page, problem = ask(site, request), Problem.of(error)
        content = site.render("problem", page=page, problem=problem, again=str(request.rel_url))
        return responses.whole(site, page, content, problem)
    if isinstance(made, dict) and made["kind"] == "Change":
        raise web.HTTPSeeOther(site.url("history", objects.namespace(made), "change", objects.name(made)))
    raise web.HTTPSeeOther(_back(site, request))


async def _confirmation(site: Site, request: web.Request) -> Confirmation:
    client, (namespace, target), to = site.client, pages.named(request), request.query.get("to")
    match request.match_info["action"]:
        case "approve":
            return await confirmations.approve(client, namespace, target, request.query.get("plan"))
        case "undo":
            if to is not None and not (to.isdecimal() and len(to) < 10):
                raise UsageError("to: give the number of a revision")
            return await confirmations.undo(client, namespace, target, None if to is None else int(to))
        case "suspend":
            return await confirmations.suspend(client, namespace, target)
    return await confirmations.resume(client, namespace, target)


def _back(site: Site, request: web.Request) -> str:
    namespace, target = pages.named(request)
    return site.url("history" if target.lower().startswith("change/") else "objects", namespace, target.lower())
