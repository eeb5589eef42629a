import contextlib
import json

import pytest
from aiohttp import web

from tests.support import build
from trimtab.kube import objects, watch
from trimtab.kube.client import Query, connect
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import CONFIG_MAP

EXPIRED = {"kind": "Status", "code": 410, "reason": "Expired", "message": "too old resource version"}


@pytest.fixture
async def events(idle, proxy):
    async with (
        connect(proxy.kubeconfig) as client,
        contextlib.aclosing(watch.follow(client, Query(CONFIG_MAP, idle.name))) as following,
    ):
        yield following


async def snapshot(events):
    assert await anext(events) == watch.ListStarted()
    names = []
    while isinstance(event := await anext(events), watch.Listed):
        names += map(objects.name, event.objects)
    assert isinstance(event, watch.ListFinished)
    return names


def answer_next_watch(proxy, response):
    answers = [response]
    proxy.intercept = lambda request: answers.pop() if answers and "watch" in request.query else None


def stream(type_, obj):
    return web.Response(text=json.dumps({"type": type_, "object": obj}) + "\n")


async def test_it_lists_and_then_watches_from_there(idle, events):
    await idle.apply(build.manifest(CONFIG_MAP, "before"), CONFIG_MAP)
    assert await snapshot(events) == ["before"]
    large = await idle.apply(build.manifest(CONFIG_MAP, "large", data={"key": "x" * 900_000}), CONFIG_MAP)
    await idle.delete(CONFIG_MAP, "before")
    assert await anext(events) == watch.Changed(large)
    assert isinstance(deleted := await anext(events), watch.Deleted)
    assert objects.name(deleted.obj) == "before"


@pytest.mark.parametrize("gone", [lambda: stream("ERROR", EXPIRED), lambda: web.json_response(EXPIRED, status=410)])
async def test_a_410_in_either_form_leads_to_a_new_list(idle, proxy, events, gone):
    assert await snapshot(events) == []
    answer_next_watch(proxy, gone())
    await idle.apply(build.manifest(CONFIG_MAP, "meanwhile"), CONFIG_MAP)
    assert await snapshot(events) == ["meanwhile"]


@pytest.mark.parametrize(
    "failure",
    [lambda: stream("ERROR", {"code": 500}), lambda: web.Response(status=503), lambda: web.Response(text="<html>\n")],
)
async def test_other_failures_resume_without_a_list(idle, proxy, events, failure):
    await snapshot(events)
    answer_next_watch(proxy, failure())
    made = await idle.apply(build.manifest(CONFIG_MAP, "app"), CONFIG_MAP)
    assert await anext(events) == watch.Changed(made)


async def test_a_bookmark_moves_the_point_to_resume_from(idle, proxy, events):
    await snapshot(events)
    skipped = await idle.apply(build.manifest(CONFIG_MAP, "skipped"), CONFIG_MAP)
    answer_next_watch(
        proxy, stream("BOOKMARK", {"metadata": {"resourceVersion": skipped["metadata"]["resourceVersion"]}})
    )
    later = await idle.apply(build.manifest(CONFIG_MAP, "later"), CONFIG_MAP)
    assert await anext(events) == watch.Changed(later)
    assert proxy.requests[-1].query["allowWatchBookmarks"] == "true"


async def test_an_expired_continue_token_starts_the_list_again(idle, proxy, events):
    await idle.apply(build.manifest(CONFIG_MAP, "app"), CONFIG_MAP)
    first_page = {"metadata": {"resourceVersion": "1", "continue": "token"}, "items": []}
    answers = [web.json_response(first_page), web.json_response(EXPIRED, status=410)]
    proxy.intercept = lambda request: answers.pop(0) if answers else None
    assert [type(await anext(events)) for _ in range(2)] == [watch.ListStarted, watch.Listed]
    assert await snapshot(events) == ["app"]


async def test_a_failure_of_the_first_list_is_raised(proxy, events):
    proxy.intercept = lambda request: web.json_response({"message": "forbidden"}, status=403)
    with pytest.raises(ApiError, match="forbidden"):
        await snapshot(events)
