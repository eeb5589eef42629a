"""A quick share of the sweep, and proof that it can fail. `make faults` runs all of it."""

import random
import weakref

import pytest

from tests.faults import sweep
from tests.faults.faults import Fault, Injection, Point, Trigger
from tests.faults.support import shortened, struck
from trimtab.kube import objects
from trimtab.kube.errors import ApiError
from trimtab.runtime.cache import Cache
from trimtab.runtime.converge import Children

SEED = 9
SOON = 2  # seconds, to give up on a play that is meant to diverge


@pytest.mark.parametrize(
    ("scenario", "fault"),
    [
        (shortened("application", "create"), Fault.LOST_REPLY),
        (shortened("workflow", "create", "go to gitops"), Fault.STALE_WATCH),
        (shortened("statefulset", "opt in", "reload"), Fault.KILL_AFTER),
        (shortened("environment", "create"), Fault.KILL_BEFORE),
    ],
    ids=lambda each: getattr(each, "name", None),
)
async def test_faults_change_nothing(place, tofu, scenario, fault):
    def one(plans):
        return [random.Random(SEED).choice([plan for plan in plans if plan[-1] and plan[-1][0].fault is fault])]

    sweeping = sweep.Sweep(*place)
    await sweeping.run(scenario, one)
    assert sweeping.tally.divergences == []
    assert sweeping.tally.fired


async def test_it_catches_an_operator_that_prunes_only_what_it_remembers_making(place, monkeypatch):
    made, apply, delete = weakref.WeakKeyDictionary(), Children.apply, Children.delete

    async def remembering(self, manifests):
        applied = await apply(self, manifests)
        made.setdefault(self.client, set()).update(map(objects.uid, applied))
        return applied

    async def only_the_remembered(self, child):
        if objects.uid(child) in made[self.client]:
            await delete(self, child)

    monkeypatch.setattr(Children, "apply", remembering)
    monkeypatch.setattr(Children, "delete", only_the_remembered)
    scenario = shortened("workload", "create", "change type")
    tally = await struck(place, scenario, Fault.KILL_BEFORE, "DELETE services/app", patience=SOON)
    assert "leaked: Service/app" in tally.divergences[0]


async def test_it_catches_an_operator_that_re_creates_a_child_when_an_update_fails(place, monkeypatch):
    """The end is the same, so only the harm on the way shows this one."""
    update = Children._update

    async def or_else_delete(self, kind, manifest, live):
        try:
            return await update(self, kind, manifest, live)
        except ApiError as error:
            if error.code == 500:
                await self.delete(live)
            raise

    monkeypatch.setattr(Children, "_update", or_else_delete)
    tally = await struck(
        place, shortened("workload", "create", "edit a file"), Fault.SERVER_ERROR, "PATCH deployments/app"
    )
    assert "harmed: deleted Deployment/app" in tally.divergences[0]


async def test_it_catches_a_cache_that_keeps_what_a_new_list_lacks(place, monkeypatch):
    swap_in = Cache._swap_in
    monkeypatch.setattr(Cache, "_swap_in", lambda self, snapshot: swap_in(self, self._entries | snapshot))
    tally = await struck(place, shortened("workload", "create", "repair"), Fault.GONE, "services", patience=SOON)
    assert "lost: Service/app" in tally.divergences[0]


def test_the_plans_have_each_fault_at_each_write_once():
    writes = [Point("operator", "PATCH a", nth) for nth in range(1, 10)]
    scenario = shortened("rollback", "create", "fail")
    plans = list(sweep.plans(scenario, [sweep.Ending(writes, {}, {}), sweep.Ending(writes[:2], {}, {})]))
    faults = [f for f in Fault if f not in (Fault.REPLACED, Fault.STALE_WATCH, Fault.DROPPED_EVENT, Fault.GONE)]
    for step, points in enumerate((writes, writes[:2])):
        planned = [(each.fault, each.point) for plan in plans for each in plan[step]]
        assert sorted(planned) == sorted((fault, point) for fault in faults for point in points)


def test_a_refused_write_does_not_shift_the_points_after_it():
    trigger = Trigger([Injection(Fault.CONFLICT, Point("operator", "PATCH a", nth)) for nth in (1, 3, 9)])
    assert [trigger.passing("operator", "PATCH a") for _ in range(5)] == [
        Fault.CONFLICT,
        None,
        None,
        Fault.CONFLICT,
        None,
    ]
    assert len(trigger.fired) == 2
