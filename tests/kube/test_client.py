import pytest
from aiohttp import web

from tests.support import build
from tests.support.proxy import Proxy
from trimtab.kube import client as client_module
from trimtab.kube import transport
from trimtab.kube.client import Query, connect
from trimtab.kube.errors import ApiError, UnreachableError
from trimtab.kube.kinds import CONFIG_MAP


def overloaded(seconds="0"):
    return web.Response(status=429, text="Too many requests, please try again later.", headers={"Retry-After": seconds})


async def test_a_429_is_retried_after_the_pause_that_it_asks_for(idle, proxy, monkeypatch):
    await idle.apply(build.manifest(CONFIG_MAP, "app"), CONFIG_MAP)
    answers, pauses = [overloaded("7"), overloaded("3")], []
    proxy.intercept = lambda request: answers.pop(0) if answers else None

    async def pause(seconds):
        pauses.append(seconds)

    async with connect(proxy.kubeconfig) as client:
        with monkeypatch.context() as patch:
            patch.setattr(transport.asyncio, "sleep", pause)
            assert await client.get(CONFIG_MAP, idle.name, "app")
    assert pauses == [7, 3]


async def test_endless_429s_end_in_an_error_with_the_plain_text(idle, proxy):
    proxy.intercept = lambda request: overloaded()
    async with connect(proxy.kubeconfig) as client:
        with pytest.raises(ApiError, match="429: Too many requests"):
            await client.get(CONFIG_MAP, idle.name, "app")
    assert len(proxy.requests) == 1 + transport.MAX_RETRIES


async def test_a_500_without_retry_after_is_left_to_the_caller(idle, proxy):
    proxy.intercept = lambda request: web.Response(status=500, text="oops")
    async with connect(proxy.kubeconfig) as client:
        with pytest.raises(ApiError, match="oops"):
            await client.get(CONFIG_MAP, idle.name, "app")
    assert len(proxy.requests) == 1


async def test_a_list_is_read_in_pages(idle, proxy):
    count = client_module.PAGE_SIZE + 3
    for number in range(count):
        await idle.create(build.manifest(CONFIG_MAP, f"c{number}"), CONFIG_MAP)
    async with connect(proxy.kubeconfig) as client:
        assert len({obj["metadata"]["name"] for obj in await client.select(Query(CONFIG_MAP, idle.name))}) == count
    assert ["continue" in request.query for request in proxy.requests] == [False, True]


async def test_a_delete_spares_a_successor_of_the_same_name(idle):
    first = await idle.apply(build.manifest(CONFIG_MAP, "app"), CONFIG_MAP)
    await idle.delete(CONFIG_MAP)
    await idle.apply(build.manifest(CONFIG_MAP, "app"), CONFIG_MAP)
    assert not await idle.client.delete(CONFIG_MAP, first)
    assert await idle.get(CONFIG_MAP)


@pytest.mark.parametrize("text", ["del\x7f", "nel\x85x", "a\u2028 b", "\ufeffbom", "é😀\t\r\n\0", "on", "a/b: #c"])
async def test_any_text_survives_an_apply(idle, text):
    applied = await idle.apply(build.manifest(CONFIG_MAP, "app", data={"key": text}), CONFIG_MAP)
    assert applied["data"] == {"key": text}


def test_a_name_cannot_reach_another_path():
    assert CONFIG_MAP.path("a", "../../b?x") == "/api/v1/namespaces/a/configmaps/..%2F..%2Fb%3Fx"


async def test_a_server_that_is_gone_is_named(idle, tmp_path):
    async with Proxy(idle.client, tmp_path / "gone") as gone:
        pass
    async with connect(gone.kubeconfig) as client:
        with pytest.raises(UnreachableError, match=r"http://127\.0\.0\.1:\d+: connection refused"):
            await client.get(CONFIG_MAP, idle.name, "app")
