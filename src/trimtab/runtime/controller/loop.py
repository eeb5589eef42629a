"""Running one controller: from a change in a cache, through the queue and one pass, to the status."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime

import structlog

from trimtab import waiting
from trimtab.kube import objects
from trimtab.kube.client import Client, Query
from trimtab.kube.discovery import Discovery
from trimtab.kube.errors import ApiError, KubeError
from trimtab.kube.kinds import Kind
from trimtab.kube.objects import Key, Object
from trimtab.runtime import marks, status
from trimtab.runtime.cache.caches import Caches
from trimtab.runtime.cache.informer import Cache, Notification
from trimtab.runtime.cache.references import References
from trimtab.runtime.controller.context import Context, Services
from trimtab.runtime.controller.definition import Controller
from trimtab.runtime.controller.meter import Meter
from trimtab.runtime.controller.queue import Queue
from trimtab.runtime.controller.subjects import Subjects
from trimtab.runtime.controller.turns import Turn
from trimtab.runtime.failures import OutdatedError, StepError, step
from trimtab.runtime.settings import Settings
from trimtab.runtime.status import Outcome, State
from trimtab.runtime.status.events import Recorder

log = structlog.get_logger()


class ControlLoop:
    def __init__(
        self,
        controller: Controller,
        client: Client,
        settings: Settings,
        recorder: Recorder,
        caches: Caches,
    ) -> None:
        def marked(kinds: tuple[Kind, ...]) -> dict[Kind, Cache]:
            return {kind: caches.declare(Query(kind, settings.namespace, marks.MANAGED_SELECTOR)) for kind in kinds}

        def whole(kinds: Iterable[Kind]) -> dict[Kind, Cache]:
            return {kind: caches.declare(Query(kind, settings.namespace)) for kind in kinds}

        self._controller = controller
        self._client = client
        self._meter = Meter(controller, settings.workers)
        self._queue: Queue[Key] = Queue(self._meter.queued, self._meter.began, lambda key: key.namespace)
        self._passes: set[asyncio.Task[str]] = set()
        self._heard: dict[Key, set[tuple[Key, str]]] = {}
        self._prepared: dict[Key, list[object]] = {}
        self._caches = caches
        selector, is_foreign = controller.selector(settings), controller.concerns is not None
        query = Query(controller.kind, settings.namespace, selector, metadata_only=is_foreign)
        self._cache = caches.declare(query, controller.concerns and functools.partial(controller.concerns, settings))
        self.subjects = Subjects(controller.admission, self._cache) if controller.admission else None
        self.references = References(client, settings.namespace, self._queue.add)
        self._services = Services(
            client=client,
            settings=settings,
            recorder=recorder,
            references=self.references,
            kind=controller.kind,
            event_parent=controller.event_parent,
            child_caches=marked(controller.owns),
            observed_caches=marked(controller.observes) | whole(controller.attached),
            read_caches=whole(controller.reads),
            own=self._own,
            discovery=Discovery(client),
            shared={},
        )
        services = self._services
        self._needed = (
            *services.child_caches.values(),
            *services.observed_caches.values(),
            *services.read_caches.values(),
        )
        self._cache.listeners.append(self._hear)
        for cache in (*self._services.child_caches.values(), *self._services.observed_caches.values()):
            self._listen_to(cache)
        for kind, target_of in controller.attached.items():
            self._services.observed_caches[kind].owner_of = target_of
        for cache in self._services.read_caches.values():
            self.references.hear_from(cache)

    async def synced(self) -> None:
        """Raises KubeError. The kinds that passes need are watched only once there is an object to pass over."""
        await self._caches.synced([self._cache])
        if self._cache.keys():
            await self._caches.synced(self._needed)

    async def dispatch(self) -> None:
        """Start passes until cancelled. Those under way go on until `stop`."""
        slots = asyncio.Semaphore(self._services.settings.workers)
        while True:
            await slots.acquire()
            key = await self._queue.take()
            turn = Turn(key.namespace, slots.release)

            def finished(task: asyncio.Task[str], key: Key = key, turn: Turn = turn) -> None:
                self._passes.discard(task)
                self._meter.ended(key, "requeue" if task.cancelled() else task.result())
                if task.cancelled():
                    self._queue.add(key)
                self._queue.done(key)
                turn.end()

            task = asyncio.create_task(self._process(key, turn))
            task.add_done_callback(finished)
            self._passes.add(task)

    async def stop(self, grace: float) -> None:
        """Give the passes under way `grace` seconds, then cancel them."""
        if self._passes and grace:
            await asyncio.wait(self._passes, timeout=grace)
        for task in self._passes:
            task.cancel()
        await asyncio.gather(*self._passes, return_exceptions=True)

    async def step_down(self) -> None:
        """Should this copy lead again, it looks at everything, since the next leader may leave work half done."""
        await self.stop(grace=0)
        self._meter.forget_objects()
        self._wake_all()

    async def close(self) -> None:
        await self.stop(grace=0)
        self._meter.close()
        await self.references.close()
        await asyncio.gather(*(value.close() for value in self._services.shared.values() if hasattr(value, "close")))

    def _hear(self, change: Notification) -> None:
        self._caches.start(self._needed)  # in a standby too, which is to take over at once
        self._wake(change.key, change)

    def _listen_to(self, cache: Cache) -> None:
        cache.listeners.append(self._wake_owner)
        cache.on_served_change.append(self._wake_all)

    async def _own(self, kind: Kind) -> bool:
        cache = self._caches.of(Query(kind, self._services.settings.namespace, marks.MANAGED_SELECTOR))
        await self._caches.synced([cache])
        if kind not in self._services.child_caches:
            self._services.child_caches[kind] = cache
            self._listen_to(cache)
        return cache.is_served

    def _wake_all(self) -> None:
        for key in self._cache.keys():  # noqa: SIM118 (it is no mapping)
            self._queue.add(key, urgent=False)

    def _wake_owner(self, change: Notification) -> None:
        kind, _, name = (change.owner or "").partition("/")
        if kind == self._controller.kind.name:
            self._wake(Key(change.key.namespace, name), change)

    def _wake(self, key: Key, change: Notification) -> None:
        """The echo of a write can come before its answer. So what comes during a pass is judged when that ends."""
        if key in self._heard:
            self._heard[key].add((change.key, change.version))
        else:
            self._queue.add(key, urgent=not change.initial)

    async def _process(self, key: Key, turn: Turn) -> str:
        """Returns the result, in controller-runtime's words."""
        structlog.contextvars.bind_contextvars(kind=self._controller.kind.name, object=str(key))
        obj = self._cache.get(key)
        context = Context(self._services, obj) if obj else None
        self._heard[key] = set()
        prepared = self._prepared.pop(key, [])
        waiting.TURN.set(turn)
        try:
            async with turn.deadline:
                if context is None:
                    self._services.recorder.forget(self._controller.kind, key)
                elif unready := await self._pass_unless_unready(context):
                    # Held until a pass ends, or many large files would each push out what the others wait for.
                    self._prepared[key] = [*prepared, await waiting.in_thread(unready)]
                    self._queue.add(key)
                    return "requeue"
        except OutdatedError:
            log.debug("acted on an outdated view", retry_in=self._queue.retry(key))
            return "requeue"
        except (StepError, KubeError) as error:
            log.warning("reconcile failed", error=str(error), retry_in=self._queue.retry(key))
        except Exception:
            log.exception("reconcile crashed", retry_in=self._queue.retry(key))
        else:
            self._queue.reset_backoff(key)
            self.references.retain(key, context.topics if context else set())
            return "success"
        finally:
            if self._heard.pop(key) - (context.written if context else set()):
                self._queue.add(key)
            self._meter.saw(key, obj, context.obj if context else None)
        return "error"

    async def _pass_unless_unready(self, context: Context) -> Callable[[], object] | None:
        """Returns the work that has to come first, if any."""
        try:
            await (self._pass_over_foreign if self._controller.concerns else self._pass)(context)
        except waiting.Unready as unready:
            return unready.work
        return None

    async def _pass(self, context: Context) -> None:
        """Returns if the object needs no retry."""
        if objects.is_terminating(context.obj):
            if {marks.FINALIZER, *self._controller.foreign_finalizers} & set(
                context.obj["metadata"].get("finalizers", ())
            ):
                await self._finalize(context)
            await self._write_finalizers(context, ours=False)
            return
        if marks.is_set(context.obj, marks.SUSPEND):
            await self._write_status(context, status.while_suspended(context.obj, context.now))
            return
        guarded = self._controller.finalize is not None and self._controller.needs_finalizer(context.obj)
        await self._write_finalizers(context, ours=guarded)

        try:
            with step("cannot reconcile"):
                await self._caches.synced(self._needed)
                outcome = await self._controller.reconcile(context)
        except OutdatedError:
            raise
        except Exception as error:
            await self._conclude(context, _outcome_of(error))
            if not isinstance(error, StepError) or error.retry:
                raise
        else:
            await self._conclude(context, outcome)

    async def _pass_over_foreign(self, context: Context) -> None:
        """The object's status is not ours to write, so a failure can only be told by an Event."""
        if objects.is_terminating(context.obj):
            return
        try:
            with step("cannot reconcile"):
                await self._caches.synced(self._needed)
                self._recheck(context, await self._controller.reconcile(context))
        except StepError as error:
            context.report(error.reason, str(error), warning=True)
            if error.retry:
                raise

    async def _finalize(self, context: Context) -> None:
        try:
            if self._controller.finalize:
                with step("cannot clean up"):
                    await self._caches.synced(self._needed)
                    await self._controller.finalize(context)
        except StepError as error:
            await self._conclude(context, _outcome_of(error))
            raise

    async def _conclude(self, context: Context, outcome: Outcome) -> None:
        before = objects.condition(context.obj, "Ready").get("reason"), bool(objects.condition(context.obj, "Stalled"))
        outcome = self._controller.amend(context, outcome)
        await self._write_status(context, status.after(context.obj, outcome, context.now))

        stalled = outcome.state is State.STALLED
        if before != (outcome.reason, stalled) and outcome.reason != status.PROGRESSING and not outcome.is_routine:
            reason = outcome.failed_step or outcome.reason
            context.report(reason, outcome.message, warning=outcome.state is not State.READY)
        self._recheck(context, outcome)

    def _recheck(self, context: Context, outcome: Outcome) -> None:
        if outcome.recheck_at:
            self._queue.add_after(Key.of(context.obj), (outcome.recheck_at - datetime.now(UTC)).total_seconds())

    async def _write_status(self, context: Context, new: Object) -> None:
        if new != context.obj.get("status"):
            await self._write(context, status.write(self._client, self._controller.kind, context.obj, new))

    async def _write_finalizers(self, context: Context, *, ours: bool) -> None:
        present = context.obj["metadata"].get("finalizers", [])
        others = [name for name in present if name not in (marks.FINALIZER, *self._controller.foreign_finalizers)]
        wanted = [*others, marks.FINALIZER] if ours else others
        if sorted(wanted) == sorted(present):
            return
        change = {"metadata": {"finalizers": wanted}}
        await self._write(context, self._client.patch_if_unchanged(self._controller.kind, context.obj, change))

    async def _write(self, context: Context, request: Awaitable[Object]) -> None:
        try:
            context.obj = await request
        except ApiError as error:
            if error.code in (404, 409):
                raise OutdatedError from error
            raise
        self._cache.remember(context.obj)
        context.written.add((Key.of(context.obj), context.obj["metadata"]["resourceVersion"]))


def _outcome_of(error: Exception) -> Outcome:
    if isinstance(error, StepError):
        return status.of_failure(error)
    # Only the type: the text of an unforeseen error could hold anything.
    message = f"cannot reconcile: Trimtab failed with {type(error).__name__}. This is a bug; its log has the details"
    return Outcome(State.RECONCILING, "InternalError", message, failed_step="cannot reconcile")
