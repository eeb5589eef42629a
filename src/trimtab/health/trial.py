"""Rollback as a controller uses it: which spec to run in this pass, and what to record afterwards."""

from dataclasses import replace

from trimtab.health import rollback
from trimtab.health.causes import Clock
from trimtab.health.rollback import Revisions
from trimtab.health.verdict import Health
from trimtab.kube import objects
from trimtab.kube.kinds import POD, SECRET
from trimtab.kube.objects import Object, dig
from trimtab.runtime import marks, models
from trimtab.runtime.context import Context
from trimtab.runtime.failures import StepError, step
from trimtab.runtime.status import Outcome, State


async def replace_stuck_pods(context: Context, workload: Object, pods: list[Object]) -> None:
    with step("cannot replace a stuck pod"):
        for pod in rollback.stuck_pods(workload, pods, context.now):
            if await context.client.delete(POD, pod):
                context.report("Pod deleted", f"deleted {objects.title(pod)}, which was stuck on an earlier revision")


class Trial:
    """For one pass. The controller must own Secrets, and have `revisions` in its status.

    A rejection is only recorded in the pass that makes it. The next one acts on it, so no crash can forget it.
    """

    def __init__(self, context: Context, spec: Object | None = None, *, allowed: bool = True) -> None:
        """`spec` is the part of the object's spec that makes a revision, if that is not all of it."""
        self._context = context
        self._enabled = allowed and marks.is_set(context.obj, marks.ROLLBACK)
        self.spec: Object = spec or context.obj.get("spec") or {}
        self._wanted = rollback.revision_id(self.spec)

        stored = dig(context.obj, "status", "revisions", default={}) if self._enabled else {}
        recorded = models.decode(stored, Revisions, "status.revisions")
        specs = {self._wanted: self.spec}
        for revision in recorded.ready:
            secret = context.children.get(SECRET, rollback.secret_name(context.obj, revision.id))
            if kept := rollback.stored_spec(secret, revision.id):
                specs[revision.id] = kept
        self._revisions = Revisions(tuple(r for r in recorded.ready if r.id in specs), recorded.rejected)
        self._running = self._revisions.running(self._wanted)
        if recorded.running(self._wanted) != self._wanted == self._running:
            cause = "this spec failed, and the Secret with the last Ready revision is gone. Change the spec"
            raise StepError("cannot repair the children", cause, reason=rollback.ROLLED_BACK, stalled=True, retry=False)
        self.spec = specs[self._running]
        self.fallback = next((specs[r.id] for r in self._revisions.ready if r.id != self._running), None)

    @property
    def is_rolled_back(self) -> bool:
        return self._running != self._wanted

    @property
    def secrets_to_store(self) -> list[Object]:
        return [rollback.secret(self._context.obj, self.spec)] if self._enabled else []

    def keeps(self, secret: Object) -> bool:
        return any(objects.name(secret) == rollback.secret_name(self._context.obj, r.id) for r in self._revisions.ready)

    def conclude(self, health: Health, *, blameless: bool = False) -> Outcome:
        """The outcome of the pass, given the health of the revision that runs."""
        if not self._enabled:
            return replace(health.as_outcome(), fields={"revisions": None})
        clock = Clock(self._context.now)
        revisions = rollback.advance(self._revisions, self._wanted, health, clock, blameless=blameless)
        if revisions.rejected and not self._context.settings.log_excerpts:
            revisions.rejected.excerpt = ""  # an earlier run, with other settings, may have stored one

        outcome = health.as_outcome()
        if self.is_rolled_back and revisions.rejected:
            outcome = rollback.outcome(revisions.rejected, self._running, health)
        elif health.state is State.STALLED and not revisions.ready:
            outcome = replace(outcome, message=f"{outcome.message} There is no Ready revision to roll back to.")
        recheck_at = min(filter(None, (health.recheck_at, clock.next_change)), default=None)
        if revisions != self._revisions:
            recheck_at = clock.now  # to act on what is now on record
        return replace(outcome, fields={"revisions": models.encode(revisions)}, recheck_at=recheck_at)

    def after_refusal(self, error: StepError) -> Outcome | None:
        """The outcome that starts a rollback if a new spec cannot be applied: some children may have changed."""
        was_ready = any(revision.id == self._running for revision in self._revisions.ready[:1])
        if not (error.stalled and error.is_own_fault) or not self._enabled or was_ready:
            return None
        outcome = self.conclude(Health(State.STALLED, error.reason, str(error)))
        return replace(outcome, failed_step=error.step) if "rejected" in outcome.fields["revisions"] else None
