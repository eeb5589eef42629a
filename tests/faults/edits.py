"""After any series of edits, the children must be those of a fresh object with the final spec."""

import asyncio
import functools
import math
import sys
import threading
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import hypothesis
from hypothesis import strategies as st

from tests.faults import history, scenarios, state, subjects
from tests.faults.world import DivergedError, World
from tests.support.space import PATIENCE
from trimtab.changes.api import CHANGE
from trimtab.kube import objects
from trimtab.runtime import status

_LONGEST = 5
_AT_REST = 5  # ticks


@dataclass(frozen=True)
class Edit:
    knobs: dict
    mistake: str | None = None  # it lasts until the next edit
    is_awaited: bool = True  # or else the next edit follows at once


@dataclass
class Tally:
    sequences: Counter = field(default_factory=Counter)
    edits: int = 0
    mistakes: int = 0
    divergences: list[str] = field(default_factory=list)

    def __str__(self):
        head = (
            f"edits: {self.sequences.total()} sequences with {self.edits} edits, {self.mistakes} of them invalid; "
            f"{len(self.divergences)} divergences"
        )
        by_subject = ", ".join(f"{name} {count}" for name, count in sorted(self.sequences.items()))
        return "\n".join([head, f"  by subject: {by_subject}", *self.divergences])


def sequences(subject):
    turn = st.one_of(*(st.tuples(st.just(name), st.sampled_from(values)) for name, values in subject.knobs.items()))
    knobs = st.lists(turn, min_size=1, max_size=4).map(dict)
    edit = st.builds(Edit, knobs, st.none() | st.sampled_from(subject.mistakes), st.booleans())
    return st.builds(
        lambda most, last: [*most, last], st.lists(edit, min_size=1, max_size=_LONGEST), st.builds(Edit, knobs)
    )


class Edits:
    def __init__(self, cluster, client, folder, *, patience=PATIENCE):
        self._place = cluster, client, folder
        self._patience = patience
        self.tally = Tally()

    async def run(self, name, examples, seed, *, shrink=True):
        loop, subject, is_over = asyncio.get_running_loop(), subjects.ALL[name], threading.Event()

        @hypothesis.seed(seed)
        @hypothesis.settings(
            max_examples=math.ceil(examples * subject.share),
            phases=[hypothesis.Phase.generate, *[hypothesis.Phase.shrink] * shrink],
            database=None,
            deadline=None,
            report_multiple_bugs=False,
            suppress_health_check=[hypothesis.HealthCheck.too_slow],
        )
        @hypothesis.given(sequences(subject))
        def holds(edits):
            if not is_over.is_set():
                asyncio.run_coroutine_threadsafe(self.check(name, edits), loop).result()

        # It is the operators, in another thread, that draw their pauses from `random`.
        warnings.filterwarnings("ignore", "Do not use the `random` module")
        thread = ThreadPoolExecutor(1)  # not the loop's own few, which the operators need
        try:
            await loop.run_in_executor(thread, holds)
        except* DivergedError as errors:
            self.tally.divergences.append(f"{name}: {errors.exceptions[0]}")
        finally:
            is_over.set()
            thread.shutdown(wait=False)  # after Ctrl-C it still waits for this loop

    async def check(self, name, edits):
        subject = subjects.ALL[name]
        scenario, start = scenarios.NAMED[subject.scenario], {knob: values[0] for knob, values in subject.knobs.items()}
        final = Edit(start | {knob: value for edit in edits for knob, value in edit.knobs.items()})
        self.tally.sequences[name] += 1
        self.tally.edits += len(edits)
        self.tally.mistakes += sum(edit.mistake is not None for edit in edits)
        # Any edit that crashes may be recorded as a Change, which the scenario itself need not cause.
        kinds = tuple(dict.fromkeys((*scenario.kinds, *subject.more_kinds, CHANGE)))
        made = functools.partial(World.made, *self._place, kinds, has_webhook=scenario.has_webhook)
        async with made() as edited, made() as fresh:
            for world in (edited, fresh):
                await world.operate(scenario.feature)
            await asyncio.gather(
                self._play(edited, subject, start, edits), self._play(fresh, subject, final.knobs, [final])
            )
            have_run_out = [world.patience(self._patience) for world in (edited, fresh)]
            while found := await self._differences(subject, fresh, edited):
                if all(has_run_out() for has_run_out in have_run_out):
                    print(f"{name}: {'; '.join(found)}", file=sys.stderr)  # at once, as shrinking can take very long
                    raise DivergedError(f"{'; '.join(found)}, after {edits}")

    async def _play(self, world, subject, knobs, edits):
        applied = []
        if subject.begin:
            async with asyncio.timeout(PATIENCE):
                await subject.begin(world, applied := subject.render(world, None, **knobs))
        for edit in edits:
            knobs = knobs | edit.knobs
            manifests = subject.render(world, edit.mistake, **knobs)
            world.exposure.note_commit(applied, manifests)
            await world.put(*(manifest for manifest in manifests if manifest not in applied))
            applied = manifests
            if edit.is_awaited:
                async with asyncio.timeout(PATIENCE):
                    await world.mirror.until(lambda: status.is_current(world.mirror.get(*subject.root)))
                await world.quiet(_AT_REST, limit=200)

    async def _differences(self, subject, fresh, edited):
        await asyncio.gather(*(world.quiet(_AT_REST, limit=200) for world in (fresh, edited)))
        kind, name = subject.root
        for world in (fresh, edited):
            if world.exposure.breach:
                return [world.exposure.breach]
            if not scenarios.says(kind, name=name)(world.mirror):
                return [f"{world.space.name} says {objects.condition(world.mirror.get(kind, name), 'Ready')}"]
        return state.differences(*history.forgotten(state.of(fresh), state.of(edited)))
