import asyncio

import pytest

from tests.support import build
from trimtab.kube.kinds import CONFIG_MAP, EVENT, SECRET
from trimtab.kube.objects import Key
from trimtab.runtime.status import events


@pytest.fixture
async def recorder(idle):
    recorder = events.Recorder(idle.client, clock=lambda: recorder.seconds)
    recorder.seconds = 0
    task = asyncio.create_task(recorder.run())
    yield recorder
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


@pytest.fixture
async def obj(idle):
    return await idle.apply(build.manifest(CONFIG_MAP, "app"), CONFIG_MAP)


async def test_a_burst_is_cut_off_and_then_refills_but_warnings_still_pass(idle, recorder, obj):
    for number in range(events.BURST + 10):
        recorder.record(obj, "Burst", str(number))
    recorder.record(obj, "Trouble", "x", warning=True)
    recorder.seconds += events.REFILL_SECONDS
    recorder.record(obj, "Later", "x")
    recorder.record(obj, "TooSoon", "x")
    await recorder.flush()
    assert sorted(e["reason"] for e in await idle.all(EVENT)) == ["Burst"] * events.BURST + ["Later", "Trouble"]


async def test_an_object_that_is_made_again_starts_afresh(idle, recorder, obj):
    for number in range(events.BURST):
        recorder.record(obj, "Burst", str(number))
    recorder.record(obj | {"metadata": obj["metadata"] | {"uid": "another"}}, "Anew", "x")
    await recorder.flush()
    assert "Anew" in [event["reason"] for event in await idle.all(EVENT)]


async def test_nothing_is_remembered_of_a_deleted_object(idle, recorder, obj):
    for _ in range(2):
        recorder.record(obj, "Made", "x")
        recorder.record(obj, "Trouble", "x", warning=True)
        await recorder.flush()
        recorder.forget(CONFIG_MAP, Key.of(obj))
    assert [event["count"] for event in await idle.all(EVENT)] == [1] * 4


async def test_a_repeat_is_counted_and_an_expired_event_is_made_again(idle, recorder, obj):
    async def counts_after_one_more():
        recorder.record(obj, "Again", "é" * 2000)
        await recorder.flush()
        return [event["count"] for event in await idle.all(EVENT)]

    assert [await counts_after_one_more(), await counts_after_one_more()] == [[1], [2]]
    (event,) = await idle.all(EVENT)
    assert len(event["message"].encode()) <= events.MAX_MESSAGE_BYTES
    await idle.client.delete(EVENT, event)
    assert await counts_after_one_more() == [1]


@pytest.mark.parametrize("parent_exists", [True, False])
async def test_an_event_goes_on_the_parent_if_that_can_be_read(idle, recorder, parent_exists):
    parent = await idle.apply(build.manifest(SECRET, "parent"), SECRET)
    child = await idle.apply(build.manifest(CONFIG_MAP, "child", build.owned_by(parent)), CONFIG_MAP)
    if not parent_exists:
        await idle.delete(SECRET, "parent")
    recorder.record(child, "Made", "x", parent_kind=SECRET)
    event = await idle.event("Made")
    assert event["involvedObject"]["uid"] == (parent if parent_exists else child)["metadata"]["uid"]
