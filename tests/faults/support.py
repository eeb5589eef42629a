"""Small parts of the sweep, for tests."""

import dataclasses

from tests.faults import scenarios, sweep
from tests.faults.faults import Injection


def shortened(name, *steps):
    scenario = scenarios.NAMED[name]
    return dataclasses.replace(scenario, steps=tuple(step for step in scenario.steps if step.name in steps))


async def struck(place, scenario, fault, what, nth=1, **options):
    """The tally of one play, with the fault at that point of each step that has it."""
    sweeping = sweep.Sweep(*place, **options)
    clean = await sweep.Sweep(*place).clean(scenario)
    plan = [[Injection(fault, point) for point in ending.points if point[1:] == (what, nth)] for ending in clean]
    await sweeping.play(scenario, clean, plan)
    assert sweeping.tally.fired
    return sweeping.tally
