"""Watches that share HTTP/2 connections, against the real API server through a relay of bytes."""

import asyncio
import contextlib

import pytest
from yarl import URL

from tests.support import build
from tests.support.proxy import write_kubeconfig
from tests.support.space import eventually
from trimtab.kube import objects, transport, watch
from trimtab.kube.client import Query, connect
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import CONFIG_MAP, Kind


class Relay:
    def __init__(self, server):
        self.server, self.open, self.silenced = URL(server), set(), set()

    async def carry(self, reader, writer):
        far_reader, far_writer = await asyncio.open_connection(self.server.host, self.server.port)

        async def copy(source, sink):
            with contextlib.suppress(OSError), contextlib.closing(sink):
                while data := await source.read(2**16):
                    if writer not in self.silenced:
                        sink.write(data)

        self.open.add(writer)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
        self.open.discard(writer)


@pytest.fixture
async def relayed(idle, tmp_path, monkeypatch):
    monkeypatch.setattr(transport, "FEW_WATCHES", 0)
    relay, own = Relay(idle.client.credentials.server), idle.client.credentials.kubeconfig
    async with await asyncio.start_server(relay.carry, "127.0.0.1", 0) as server:
        cluster = own["clusters"][0]["cluster"] | {"server": f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"}
        async with connect(write_kubeconfig(tmp_path / "config", user=own["users"][0]["user"], **cluster)) as client:
            yield relay, client


@contextlib.asynccontextmanager
async def following(client, space, count):
    """The names that each of so many watches has seen."""
    seen = [[] for _ in range(count)]

    async def follow(names, listed):
        async for event in watch.follow(client, Query(CONFIG_MAP, space.name)):
            if isinstance(event, watch.ListFinished):
                listed.set()
            elif isinstance(event, watch.Changed):
                names.append(objects.name(event.obj))

    async def all_see(name, **fields):
        await space.apply(build.manifest(CONFIG_MAP, name, **fields), CONFIG_MAP)

        async def have_seen():
            return all(name in names for names in seen)

        await eventually(have_seen)
        return seen

    async with asyncio.TaskGroup() as group:
        tasks = []
        for names in seen:
            tasks.append(group.create_task(follow(names, listed := asyncio.Event())))
            await listed.wait()
        yield all_see
        for task in tasks:
            task.cancel()


async def test_more_watches_than_one_connection_takes_share_a_few_and_leave_none_open(idle, relayed):
    relay, client = relayed
    async with following(client, idle, 300) as all_see:
        await all_see("a")
        assert 3 <= len(relay.open) <= 5  # one of them is for the lists

    async def one_is_left():
        return len(relay.open) <= 1

    await eventually(one_is_left)


async def test_a_reader_that_has_stopped_holds_up_no_other_watch_and_loses_nothing(idle, relayed):
    _, client = relayed
    names = [f"large-{number}" for number in range(5)]
    async with (
        following(client, idle, 2) as all_see,
        contextlib.aclosing(watch.follow(client, Query(CONFIG_MAP, idle.name))) as slow,
    ):
        while not isinstance(await anext(slow), watch.ListFinished):
            pass
        await all_see("first")
        await anext(slow)
        for name in names:
            await all_see(name, data={"key": "x" * 900_000})
        assert [objects.name((await anext(slow)).obj) for _ in names] == names


@pytest.mark.parametrize("fault", ["cut", "silent"])
async def test_every_watch_goes_on_where_it_was_after_its_connection_has_failed(idle, relayed, monkeypatch, fault):
    relay, client = relayed
    monkeypatch.setattr(watch, "WATCH_SECONDS", (1, 1))
    monkeypatch.setattr(watch, "GRACE_SECONDS", 1)
    async with following(client, idle, 5) as all_see:
        await all_see("before")
        relay.silenced |= relay.open
        for writer in relay.open if fault == "cut" else ():
            writer.transport.abort()
        assert await all_see("after") == [["before", "after"]] * 5


async def test_a_refused_watch_raises_the_servers_own_error(idle, relayed):
    _, client = relayed
    async with following(client, idle, 1):
        with pytest.raises(ApiError) as raised:
            await anext(client.watch(Query(Kind("v1", "None", "nones")), "1", seconds=5, grace=5))
    assert raised.value.code == 404
