"""Play a scenario once cleanly, then again with each fault at each point, and compare.

A play has one kind of fault. It strikes once in each step, and in a costly scenario again after every few writes.
"""

import asyncio
import itertools
from collections import Counter
from dataclasses import dataclass, field

from tests.faults import faults, restoring, state
from tests.faults.faults import Fault, Injection, Trigger
from tests.faults.harms import Harms
from tests.faults.world import DivergedError, World
from tests.support.space import PATIENCE

RESTORES = 3  # in each step: after its first write, its last, and those evenly between
_UNSEEN = (Fault.THROTTLED, Fault.DROPPED_EVENT)  # the client gets over these by itself, so one cannot hide another
_AT_REST, _SURELY_AT_REST = 5, 30  # ticks
_EVENTS_OF_A_KIND = {Fault.STALE_WATCH: 2, Fault.DROPPED_EVENT: 1, Fault.GONE: 1}  # struck in each step


@dataclass
class Ending:
    """Of a step. The harms are those of all steps so far."""

    points: list
    state: dict
    harms: Counter


@dataclass
class Tally:
    fired: Counter = field(default_factory=Counter)  # by scenario and fault
    missed: int = 0  # its point did not come up in that play, or the play had diverged before
    divergences: list[str] = field(default_factory=list)

    def __str__(self):
        def by(index):
            totals = Counter()
            for key, count in sorted(self.fired.items()):
                totals[key[index]] += count
            return ", ".join(f"{name} {count}" for name, count in totals.items())

        head = f"sweep: {self.fired.total()} faults injected, {len(self.divergences)} divergences"
        more = [f"  by scenario: {by(0)}", f"  by fault: {by(1)}", f"  planned, but never fired: {self.missed}"]
        return "\n".join([head, *more, *self.divergences])


def plans(scenario, clean, spacing=None, restores=RESTORES):
    """Each plan has the injections for each step. Together they have every fault at every point, but few restores."""
    for fault in Fault:
        choices = []
        for step, ending in zip(scenario.steps, clean, strict=True):
            every = [Injection(fault, point) for point in ending.points if _can_strike(fault, point, step)]
            if fault is Fault.RESTORED:
                start = [each.point for each in every].index(step.restorable_from) if step.restorable_from else 0
                choices.append([[each] for each in _spread(every[start:], restores) if step.is_restorable])
                continue
            apart = 1 if fault in _UNSEEN else spacing or scenario.spacing or len(every)
            choices.append([every[first::apart] for first in range(min(apart, len(every)))])
        yield from itertools.zip_longest(*choices, fillvalue=())


def _spread(items, count):
    if len(items) <= count:
        return items
    return [items[index * (len(items) - 1) // max(1, count - 1)] for index in range(count)]


def _can_strike(fault, point, step):
    if point.who == faults.WATCH:
        return fault in faults.OF_WATCHES and point.nth <= _EVENTS_OF_A_KIND[fault]
    if point.what.endswith(faults.REPORT) and point.nth > 1:
        return False
    if point.who == faults.RUNNER:
        return fault in faults.OF_ANY_WRITE
    return step.root is not None if fault is Fault.REPLACED else fault not in faults.OF_WATCHES


class Sweep:
    def __init__(self, cluster, client, folder, *, at_once=8, patience=PATIENCE, seed=1):
        self._place = cluster, client, folder
        self._slots = asyncio.Semaphore(at_once)
        self._patience, self._seed = patience, seed
        self.tally = Tally()

    async def run(self, scenario, choose=list, spacing=None, restores=RESTORES):
        """`choose` picks from all the plans."""
        clean = await self.clean(scenario)
        chosen = choose(list(plans(scenario, clean, spacing, restores)))
        await asyncio.gather(*(self.play(scenario, clean, plan) for plan in chosen))

    async def clean(self, scenario):
        endings = []
        async with self._slots, self._world(scenario) as world:
            harms = Harms(world)
            await world.operate(scenario.feature)
            for step in scenario.steps:
                world.trigger = Trigger()
                await self._act(world, step)
                await self._ended(world, step, list, _SURELY_AT_REST)
                endings.append(Ending(world.trigger.points, state.of(world), harms.so_far()))
                harms.settle()
        return endings

    async def play(self, scenario, clean, plan):
        planned = list(itertools.chain(*plan))
        last = max(index for index, injections in enumerate(plan) if injections)
        is_paused = planned[0].fault is Fault.PAUSED_LEADER
        steps = list(zip(scenario.steps, clean, plan, strict=True))[: last + 1 + is_paused]
        triggers = []
        async with self._slots, self._world(scenario) as world:
            harms = Harms(world)
            await world.operate(scenario.feature, leader_election=is_paused)
            world.attend = scenario.attend if planned[0].fault is Fault.RESTORED else None
            try:
                for step, ending, injections in steps:
                    triggers.append(Trigger(injections))
                    world.trigger, world.root = triggers[-1], step.root
                    world.seed = f"{self._seed} {step.name} {injections}"
                    await self._compare(world, harms, step, ending, planned[0].fault, is_last=step is steps[-1][0])
            except DivergedError as error:
                fired = [str(each) for trigger in triggers[-1 - is_paused :] for each in trigger.fired] or ["no fault"]
                self.tally.divergences.append(f"{scenario.name}, {step.name}, after {', then '.join(fired)}: {error}")
        fired = [each.fault for trigger in triggers for each in trigger.fired]
        self.tally.fired.update((scenario.name, str(fault)) for fault in fired)
        self.tally.missed += len(planned) - len(fired)

    def _world(self, scenario):
        return World.made(*self._place, scenario.kinds, has_webhook=scenario.has_webhook)

    async def _compare(self, world, harms, step, clean, fault, *, is_last):
        def differences():
            # A re-created owner takes its children with it. Only its data must come to no harm.
            extra = [harm for harm in harms.so_far() - clean.harms if fault is not Fault.REPLACED or "Claim" in harm]
            if extra := [harm for harm in extra if fault is not Fault.RESTORED or restoring.is_harm(harm)]:
                raise DivergedError(f"harmed: {', '.join(extra)}")
            states = clean.state, state.of(world)
            return state.differences(*(map(restoring.what_counts, states) if fault is Fault.RESTORED else states))

        earlier = len(world.sleepers)
        await self._act(world, step)
        await self._ended(world, step, differences, _SURELY_AT_REST if is_last else _AT_REST)
        # A leader sleeps through the rest of its step and all of the next, so that what it then writes is out of date.
        for _ in range(len(world.sleepers) if is_last else earlier):
            await world.wake()
            await self._ended(world, step, differences, _AT_REST)
        harms.settle()

    async def _act(self, world, step):
        try:
            async with asyncio.timeout(PATIENCE), world.acting:
                await step.act(world)
        except TimeoutError:
            world.check()
            raise DivergedError("stuck: a deletion never ended") from None

    async def _ended(self, world, step, differences, ticks):
        has_run_out = world.patience(self._patience)
        while True:
            has_ended = await world.quiet(ticks, limit=200) and step.has_ended(world.mirror)
            is_late = has_run_out()
            if world.exposure.breach:
                raise DivergedError(world.exposure.breach)
            if world.attend and not world.acting.locked():
                await world.attend(world)
            if has_ended or is_late:
                found = differences() or ([] if has_ended else [f"{step.name} never ended: {state.said(world)}"])
                if not found:
                    return
                if is_late:
                    raise DivergedError("; ".join(found))
