"""The pages that only look: what each loads, and what makes it load again."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from aiohttp import web

from trimtab.changes.api import CHANGE
from trimtab.environments.api import ENVIRONMENT
from trimtab.errors import UsageError
from trimtab.kube.client import Query
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import POD, SECRET
from trimtab.runtime import durations, marks, names
from trimtab.views import environment, guarded, lookup, plans, status, why
from trimtab.views import overview as overviews
from trimtab.views.history import details, entries
from trimtab.web import lanes
from trimtab.web.rendering import Page, Site

T = TypeVar("T")

_MAX_ENTRIES = 300


def overview(site: Site, request: web.Request) -> Page:
    filters = _filters(request, "namespace", "name")

    async def load() -> dict[str, Any]:
        found, notes = await _within(site, filters, lambda where: overviews.of(site.client, where, filters["name"]))
        return {"found": found, "gaps": [*notes, *found.gaps]}

    return Page("Overview", "overview", load, _ours(filters["namespace"]), filters)


def timeline(site: Site, request: web.Request) -> Page:
    filters = _filters(request, "namespace", "name", "since")

    async def load() -> dict[str, Any]:
        if (seconds := durations.seconds(filters["since"] or "0")) is None:
            raise UsageError("since: write a duration such as 30s, 10m or 1h30m")
        now = datetime.now(UTC).replace(microsecond=0)
        since = now - timedelta(seconds=seconds) if seconds else None
        listing, notes = await _within(site, filters, lambda where: entries.listing(site.client, where, None, since))
        found = [entry for entry in listing.entries if filters["name"].lower() in entry.subject.lower()]
        if len(found) > _MAX_ENTRIES:
            notes.append(f"These are the latest {_MAX_ENTRIES} of {len(found):,}. Filter them to see the others.")
        found = found[-_MAX_ENTRIES:]
        return {"entries": found, "chart": lanes.chart(found, since, now), "gaps": [*notes, *listing.gaps]}

    watched = [Query(kind, filters["namespace"] or None, metadata_only=True) for kind in (CHANGE, ENVIRONMENT)]
    return Page("Timeline", "timeline", load, watched, filters)


def entry(site: Site, request: web.Request) -> Page:
    namespace, target = named(request)

    async def load() -> dict[str, Any]:
        if not details.is_entry(target):
            raise lookup.MissingError(f"{target} is neither a change nor a run")
        return {"found": await details.of(site.client, namespace, target)}

    watched = [Query(kind, namespace, metadata_only=True) for kind in (CHANGE, ENVIRONMENT, *guarded.KINDS)]
    return Page(target, "entry", load, [*watched, Query(SECRET, namespace, marks.MANAGED_SELECTOR, metadata_only=True)])


def an_object(site: Site, request: web.Request) -> Page:
    namespace, target = named(request)

    async def load() -> dict[str, Any]:
        trees = await status.gather(site.client, target, namespace)
        row, gaps = await overviews.of_one(site.client, trees[0])
        return {"row": row, "gaps": gaps, "why": await why.explain(site.client, target, namespace)}

    return Page(target, "object", load, [*_ours(namespace), Query(POD, namespace, metadata_only=True)])


def plan(site: Site, request: web.Request) -> Page:
    namespace, name = request.match_info["namespace"], request.match_info["name"]

    async def load() -> dict[str, Any]:
        obj = await environment.find(site.client, namespace, name)
        reading, runs = await plans.waiting(site.client, obj), entries.of_environment(obj)
        return {"reading": reading, "namespace": namespace, "name": name, "entries": runs}

    return Page(f"The plan of {name}", "plan", load, [Query(ENVIRONMENT, namespace, metadata_only=True)])


def missing(site: Site, request: web.Request) -> Page:
    async def load() -> dict[str, Any]:
        raise lookup.MissingError("no page has this address")

    return Page("Not found", "problem", load)


def named(request: web.Request) -> tuple[str, str]:
    """The namespace, and `KIND/NAME`."""
    return request.match_info["namespace"], "{kind}/{name}".format_map(request.match_info)


def _filters(request: web.Request, *keys: str) -> dict[str, str]:
    return {key: request.query.get(key, "").strip() for key in keys}


def _ours(namespace: str) -> list[Query]:
    return [Query(kind, namespace or None, metadata_only=True) for kind in lookup.OUR_KINDS if kind.namespaced]


async def _within(
    site: Site, filters: dict[str, str], look: Callable[[str | None], Awaitable[T]]
) -> tuple[T, list[str]]:
    """Somebody who may not see every namespace gets their own, and is told so."""
    if (namespace := filters["namespace"]) and not names.is_dns_label(namespace):
        raise UsageError("a namespace's name has only lower-case letters, digits and '-'")
    try:
        return await look(namespace or None), []
    except ApiError as error:
        if namespace or error.code != 403:
            raise
    return await look(site.home), [f"You may not list every namespace, so this is {site.home}. Name another above."]
