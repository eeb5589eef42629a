from trimtab.runtime.controller import queue
from trimtab.runtime.controller.queue import Queue


async def drain(work):
    return [await work.take() for _ in range(len(work))]


async def test_duplicates_merge_and_order_is_kept():
    work = Queue()
    for key in "abab":
        work.add(key)
    assert await drain(work) == ["a", "b"]


async def test_a_key_is_never_out_twice_and_comes_back_if_added_meanwhile():
    work = Queue()
    work.add("a")
    await work.take()
    work.add("a")
    work.add("a")
    assert len(work) == 0
    work.done("a")
    assert await drain(work) == ["a"]
    work.done("a")
    assert len(work) == 0


async def test_fresh_changes_overtake_routine_work():
    work = Queue()
    for key in "abc":
        work.add(key, urgent=False)
    work.add("d")
    work.add("c")
    work.add("d", urgent=False)
    assert await drain(work) == ["d", "c", "a", "b"]


async def test_groups_take_turns():
    work = Queue(group_of=lambda key: key[0])
    for key in ("a1", "a2", "a3", "b1", "c1", "b2"):
        work.add(key)
    assert await drain(work) == ["a1", "b1", "c1", "a2", "b2", "a3"]


async def test_the_earlier_of_two_timers_stands():
    work = Queue()
    for key, first, second in (("a", 3600, 0), ("b", 0, 3600)):
        work.add_after(key, first)
        work.add_after(key, second)
    assert {await work.take(), await work.take()} == {"a", "b"}


async def test_taking_a_key_cancels_its_timer():
    work = Queue()
    work.add_after("a", 0)
    work.add("a")
    work.done(await work.take())
    work.add_after("later", 0.001)
    assert await work.take() == "later"


async def test_backoff_doubles_up_to_a_limit_for_each_key_and_resets():
    work = Queue()
    pauses = [work.retry("a") for _ in range(30)]
    assert pauses[:3] == [queue.FIRST_BACKOFF * factor for factor in (1, 2, 4)]
    assert pauses[-1] == queue.LONGEST_BACKOFF
    assert work.retry("b") == queue.FIRST_BACKOFF
    work.reset_backoff("a")
    assert work.retry("a") == queue.FIRST_BACKOFF
