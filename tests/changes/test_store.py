"""The store of contents and the timeline, against a real API server."""

import random
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from tests.support import backups, build
from tests.support.space import Space, check_conditions, message
from trimtab.changes.api import CHANGE, ChangeStatus, Subject
from trimtab.changes.history import store, timeline
from trimtab.changes.history.store import Store
from trimtab.changes.history.timeline import Entry
from trimtab.kube import objects
from trimtab.kube.client import Query, connect
from trimtab.kube.kinds import CONFIG_MAP, SECRET
from trimtab.runtime import marks
from trimtab.runtime.apply.converge import Children
from trimtab.runtime.cache.informer import Cache

NOW = datetime(2030, 1, 1, tzinfo=UTC)
WEB = Subject("Deployment", "web")


async def children_in(space, client):
    """Of a ConfigMap, as a pass that begins now sees them."""
    owner = await space.apply(build.manifest(CONFIG_MAP, "owner"), CONFIG_MAP)
    caches = {kind: Cache(Query(kind, space.name, marks.MANAGED_SELECTOR)) for kind in (SECRET, CHANGE)}
    for cache in caches.values():
        for obj in await client.select(cache.query):
            cache.remember_anyway(obj)

    async def read(kind, name):
        return await space.get(kind, name)

    return Children(client, CONFIG_MAP, owner, caches, lambda reason, text: None, read, set())


@pytest.fixture
async def operator(idle):
    """A client whose requests count as the operator's."""
    async with connect(idle.cluster.kubeconfig) as client:
        yield client


def store_in(space, name="web"):
    return Store(space.client, space.name, "Deployment", name)


@pytest.mark.parametrize(
    ("content", "parts"),
    [(b"", 1), (b"a = 1\n", 1), (b"\0" * 3 * 2**20, 1), (random.Random(0).randbytes(2**20), 2)],
    ids=["empty", "small", "large and compressible", "1 MiB of random bytes"],
)
async def test_a_content_is_stored_once_and_read_back(idle, operator, content, parts):
    kept = store_in(idle)
    content_id = await kept.put(await children_in(idle, operator), content)
    assert len(await idle.names(SECRET)) == parts
    assert await kept.get(content_id) == content

    children, mark = await children_in(idle, operator), idle.audit_mark()
    assert await kept.put(children, content) == content_id
    assert await replace(kept, client=operator).get(content_id, children) == content
    assert idle.requests_since(mark) == []


@pytest.mark.parametrize("damage", [None, "", "e30=", "eJwDAAAAAAE="], ids=["gone", "empty", "no zlib", "other"])
@pytest.mark.parametrize("part", [0, 1])
async def test_a_damaged_content_is_never_given_out_and_is_mended_by_storing_it(idle, operator, damage, part):
    kept, content = store_in(idle), random.Random(1).randbytes(2**20)
    content_id = await kept.put(await children_in(idle, operator), content)
    name = sorted(await idle.names(SECRET))[part]
    await (idle.delete(SECRET, name) if damage is None else idle.edit(SECRET, {"data": {"content": damage}}, name))
    assert await kept.get(content_id) is None
    await kept.put(await children_in(idle, operator), content)
    assert await kept.get(content_id) == content


async def test_an_empty_content_that_was_never_stored_is_not_found(idle):
    assert await store_in(idle).get(store.id_of(b"")) is None


async def test_workloads_with_the_longest_names_keep_their_contents_apart(idle, operator):
    one, other = (store_in(idle, "a" * 252 + last) for last in "bc")
    content_id = await one.put(await children_in(idle, operator), b"mine")
    assert (await one.get(content_id), await other.get(content_id)) == (b"mine", None)


async def test_unwanted_contents_go_but_restored_ones_wait_for_their_revision(idle, operator):
    children = await children_in(idle, operator)
    first, second, third = [await store_in(idle).put(children, text) for text in (b"1", b"2", b"3")]
    await store.keep_only(await children_in(idle, operator), [first, second])
    assert [await store_in(idle).get(each) for each in (first, second, third)] == [b"1", b"2", None]

    elsewhere = await Space.new(idle.cluster, idle.client)
    await backups.restore(elsewhere, await backups.backup(idle, [SECRET]))
    await store.keep_only(await children_in(elsewhere, operator), [first])
    owned = {store.content_in(secret): bool(objects.controller(secret)) for secret in await elsewhere.all(SECRET)}
    assert owned == {first: True, second: False}


def entry(number, phase, **fields):
    return Entry(
        f"web-{number}", ChangeStatus(phase=phase, revision=number, started_at=NOW, **fields), f"it is {phase}"
    )


async def publish(space, client, *entries):
    children = await children_in(space, client)
    await timeline.publish(SimpleNamespace(children=children, obj=children.owner, now=NOW), WEB, entries)


async def test_the_timeline_shows_its_entries_quietly_and_drops_the_rest(idle, operator):
    await publish(idle, operator, entry(1, "Succeeded"), entry(2, "Trying", summary="a.conf"))
    assert await idle.client.select(Query(CHANGE, idle.name, f"{timeline.WORKLOAD}=deployment.web")) != []
    assert timeline.ended(await idle.get(CHANGE, "web-2")) is None

    later = entry(2, "RolledBack"), entry(3, "Trying")
    await publish(idle, operator, *later)
    assert await idle.names(CHANGE) == ["web-2", "web-3"]
    for change, wanted in zip(await idle.all(CHANGE), later, strict=True):
        check_conditions(change)
        assert (change["status"]["phase"], message(change)) == (wanted.status.phase, wanted.message)
        assert "summary" not in change["status"]
    mark = idle.audit_mark()
    await publish(idle, operator, *later)
    assert idle.writes_since(mark) == []


async def test_a_restored_change_tells_its_result_and_gets_its_status_back(idle, operator):
    done = entry(1, "RolledBack", ended_at=NOW)
    await publish(idle, operator, done)
    elsewhere = await Space.new(idle.cluster, idle.client)
    (saved,) = await backups.backup(idle, [CHANGE])
    await backups.restore(elsewhere, [saved])
    assert timeline.ended(await elsewhere.get(CHANGE, "web-1")) == done
    assert timeline.ended(saved | {"metadata": saved["metadata"] | {"name": "a-copy"}}) is None

    await publish(elsewhere, operator, done)
    restored = await elsewhere.get(CHANGE, "web-1")
    assert objects.controller(restored)
    assert restored["status"] == (await idle.get(CHANGE, "web-1"))["status"]


async def test_a_change_that_a_user_asked_for_keeps_its_spec_and_is_never_made_again(idle, operator):
    spec = {"workloadRef": {"kind": WEB.kind, "name": WEB.name}, "request": {"restart": True}}
    asked = await idle.create(build.manifest(CHANGE, "web-1", spec=spec), CHANGE)
    await (await children_in(idle, operator)).claim(asked)
    done = replace(entry(1, "Succeeded"), request=objects.uid(asked))
    await publish(idle, operator, done)
    shown = await idle.get(CHANGE, "web-1")
    assert (shown["spec"], timeline.ended(shown)) == (asked["spec"], entry(1, "Succeeded"))

    await idle.delete(CHANGE, "web-1")
    await publish(idle, operator, done)
    assert await idle.names(CHANGE) == []
