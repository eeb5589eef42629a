"""A quick share of the sweep, and proof that it can fail. `make faults` runs all of it."""

import random
import weakref

import pytest

from tests.faults import sweep
from tests.faults.faults import OF_WATCHES, Fault, Injection, Point, Trigger
from tests.faults.support import shortened, struck
from tests.faults.world import DivergedError
from trimtab.changes.controller.edits import Edits
from trimtab.changes.copies import allotment
from trimtab.kube import objects
from trimtab.kube.errors import ApiError
from trimtab.runtime.apply.converge import Children
from trimtab.runtime.cache.informer import Cache

SEED = 9
SOON = 2  # seconds, to give up on a play that is meant to diverge


@pytest.mark.parametrize(
    ("scenario", "fault"),
    [
        (shortened("application", "create"), Fault.LOST_REPLY),
        (shortened("workflow", "create", "go to gitops"), Fault.STALE_WATCH),
        (shortened("statefulset", "opt in", "reload"), Fault.KILL_AFTER),
        (shortened("isolated-statefulset", "opt in", "take over", "isolate", "edit"), Fault.KILL_BEFORE),
        (shortened("cluster", "create", "resize"), Fault.RESTORED),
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


async def test_it_catches_an_engine_that_takes_an_edit_out_before_that_is_on_record(place, monkeypatch):
    in_place = Edits._in_place

    async def and_at_once_out(self, held, edit):
        has_acted = await in_place(self, held, edit)
        return await self._take_out(held, (edit,)) or has_acted

    monkeypatch.setattr(Edits, "_in_place", and_at_once_out)
    scenario = shortened("guard", "opt in", "refuse")
    tally = await struck(place, scenario, Fault.KILL_AFTER, "PATCH configmaps/conf", patience=SOON)
    assert '- "reason": "Refused"' in tally.divergences[0]


async def test_it_catches_an_engine_that_gives_every_pod_a_file_on_trial(place, monkeypatch):
    """It is taken back before any pod reads it, so only the invariant shows this one."""
    monkeypatch.setattr(allotment, "_has", lambda change, pod: change.run.written)
    with pytest.raises(DivergedError, match=r"exposed: .* have had the unproven .*mode = crash"):
        await sweep.Sweep(*place).clean(shortened("isolated-deployment", "opt in", "isolate", "crash"))


def test_the_plans_have_each_fault_at_each_write_once_and_a_restore_at_three():
    writes = [Point("operator", "PATCH a", nth) for nth in range(1, 10)]
    scenario = shortened("rollback", "create", "fail")
    plans = list(sweep.plans(scenario, [sweep.Ending(writes, {}, {}), sweep.Ending(writes[:2], {}, {})]))
    faults = [f for f in Fault if f not in (Fault.REPLACED, Fault.RESTORED, *OF_WATCHES)]
    for step, (points, restores) in enumerate([(writes, writes[::4]), (writes[:2], writes[:2])]):
        planned = [(each.fault, each.point) for plan in plans for each in plan[step]]
        expected = [(fault, point) for fault in faults for point in points]
        assert sorted(planned) == sorted(expected + [(Fault.RESTORED, point) for point in restores])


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
