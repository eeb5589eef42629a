import asyncio
import gc

import pytest

from tests.support import build
from trimtab.kube.client import Query
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import CONFIG_MAP, Kind
from trimtab.kube.objects import Key
from trimtab.runtime import marks
from trimtab.runtime.cache.informer import Cache
from trimtab.runtime.cache.references import References, Topic


@pytest.fixture
async def cache(idle):
    cache = Cache(Query(CONFIG_MAP, idle.name))
    cache.changes = asyncio.Queue()
    cache.listeners.append(cache.changes.put_nowait)
    task = asyncio.create_task(cache.run(idle.client))
    await cache.synced.wait()
    yield cache
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


async def test_it_keeps_no_other_managers_fields_and_no_last_applied_copy(idle, cache):
    await idle.apply(
        build.manifest(CONFIG_MAP, "app", {"annotations": {marks.LAST_APPLIED: "{}", "a": "b"}}), CONFIG_MAP
    )
    metadata = cache.get((await cache.changes.get()).key)["metadata"]
    assert (metadata["managedFields"], metadata["annotations"]) == ([], {"a": "b"})


async def test_a_late_answer_to_a_write_does_not_undo_a_deletion(idle, cache):
    answer = await idle.apply(build.manifest(CONFIG_MAP, "app"), CONFIG_MAP)
    await idle.delete(CONFIG_MAP)
    await cache.changes.get(), await cache.changes.get()
    cache.remember(answer)
    assert cache.get(Key.of(answer)) is None


async def test_a_change_of_owner_wakes_both_and_moves_the_index(idle, cache):
    owners = [build.manifest(CONFIG_MAP, name, {"namespace": idle.name}) for name in "ab"]
    for owner in owners:
        await idle.apply(build.manifest(CONFIG_MAP, "app", marks.marked({}, owner)), CONFIG_MAP)
    woken = [(await cache.changes.get()).owner for _ in range(3)]
    assert sorted(woken) == ["ConfigMap/a", "ConfigMap/a", "ConfigMap/b"]
    assert [len(cache.marked_for(owner)) for owner in owners] == [0, 1]


async def test_a_watch_that_fails_once_its_subscriber_has_left_logs_no_traceback(idle, caplog):
    references = References(idle.client, idle.name, lambda subscriber: None)
    topic = Topic(Kind("nowhere.example/v1", "Absent", "absents"), Key(idle.name, "a"))
    others = asyncio.all_tasks()
    subscribing = asyncio.create_task(references.subscribe("first", topic))
    await asyncio.sleep(0)  # one turn of the loop, in which it starts the watch
    watching = asyncio.all_tasks() - others - {subscribing}
    subscribing.cancel()
    await asyncio.wait(watching)
    del subscribing, watching

    with pytest.raises(ApiError, match="404"):
        await references.subscribe("second", topic)
    gc.collect()
    assert "never retrieved" not in caplog.text
