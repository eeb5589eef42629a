"""The Infra and Destroy steps: plan, judge the plan, and apply that very plan or nothing."""

import asyncio
import contextlib

import msgspec
from msgspec.structs import replace

from trimtab.environments import api, azure
from trimtab.environments.code.commits import Log
from trimtab.environments.errors import RunError
from trimtab.environments.execution import creations, plans, reviews
from trimtab.environments.execution.creations import Creations
from trimtab.environments.execution.reviews import Review
from trimtab.environments.execution.runs import Result
from trimtab.environments.execution.stored import Stored
from trimtab.environments.results import outputs
from trimtab.environments.runner import backend, code, preparing
from trimtab.environments.runner.reporter import Reporter
from trimtab.environments.runner.rescue import Rescue
from trimtab.environments.runner.state import State
from trimtab.environments.runner.tofu import KilledError, Tofu
from trimtab.environments.runner.workdir import Workdir
from trimtab.kube.errors import KubeError
from trimtab.kube.kinds import SECRET
from trimtab.kube.objects import Object
from trimtab.redaction import HIDDEN, Redactor

_NOTHING_TO_DO = "terraform plan: nothing to do"


class Infrastructure:
    def __init__(self, reporter: Reporter, workdir: Workdir) -> None:
        self._reporter, self._workdir = reporter, workdir
        self._request = request = reporter.request
        self._transcript = reporter.transcript
        self._is_destroy = request.type == "Destroy"
        self._saved = str(workdir.folder / "plan")
        current = reviews.to_hide(request.secrets, request.variables, request.env)
        self._secrets = (*current, *request.earlier_secrets)
        self._transcript.hide(*set(request.earlier_secrets).difference(current))  # an id or an address may hold one
        self._tofu: Tofu
        self._rescue: Rescue
        self._creations: Creations | None = None  # set as the apply begins
        self._was_killed = False
        self.state_secret: str | None = None
        self.review: Review | None = None

    @property
    def has_applied(self) -> bool:
        return self._creations is not None

    async def converge(self, log: Log) -> Result:
        request = self._request
        await self._initialize()
        if request.is_errand and request.unlock:
            return await self._unlock()
        await self._rescue.push_what_was_kept()
        files = await asyncio.to_thread(code.fingerprints, self._workdir.tree.resolve(), self._tofu.folder)

        self._transcript.say("tofu plan")
        flags = ["-destroy"] * self._is_destroy + ["-lock=false"] * bool(request.preview)
        has_changes = await self._tofu.stream("plan", "-detailed-exitcode", f"-out={self._saved}", *flags) == 2
        before = await self._state() if request.state_lineage or not has_changes else State.of()
        is_empty = not before.file.resources
        is_state_lost = request.state_lineage not in ("", before.file.lineage) and (has_changes or is_empty)
        # Upstream may have kept the state on its own disk. Then nothing to destroy does not mean that nothing is left.
        is_state_lost |= request.inherited and self._is_destroy and not has_changes and is_empty
        is_plain = not has_changes and not is_state_lost
        if is_plain and not request.killed_apply and not request.preview:
            return self._done(_NOTHING_TO_DO, before)

        shown, text = await asyncio.gather(
            self._tofu.read("show", "-json", self._saved), self._tofu.read("show", self._saved)
        )
        planned = msgspec.json.decode(shown, type=Object)
        plan = replace(await self._judged(planned, files, is_state_lost), commit=log.head.id if log.head else "")
        if is_plain and not plan.unrecorded and not request.preview:
            return self._done(_NOTHING_TO_DO, before)
        hidden = Redactor([*self._secrets, *reviews.sensitive_values(planned)], mask=HIDDEN)
        self.review = reviews.of(plan, self._transcript.redact(hidden.text(text)), log)
        if request.only_check or (plan.held_because and plan.id != request.approval):
            return self._held(plan)
        return await self._apply(plan, planned)

    async def after_a_broken_apply(self, result: Result) -> Result:
        """Keep a state that OpenTofu could not save, or else say what it lacks. There now is a state to lose."""
        assert self._creations
        is_unrecorded = self._was_killed or self._creations.is_any_open
        if is_unrecorded:
            result = replace(result, ending="interrupted")
        if self._rescue.is_needed:
            try:
                result = replace(result, ending="passing", message=f"{await self._rescue.keep()}. {result.message}")
            except RunError as error:
                result, is_unrecorded = replace(result, ending="failed", message=f"{error}. {result.message}"), True
        if is_unrecorded:
            result = replace(result, killed_apply=self._creations.known(may_lack_some=False))
        with contextlib.suppress(RunError, KubeError):
            result = replace(result, lock=await self._tofu.lock())
            result = replace(result, state_lineage=(await self._state()).lineage_to_guard or None)
        return result

    async def _initialize(self) -> None:
        self._tofu = await preparing.prepare(self._request, self._workdir, self._transcript)
        self._rescue = Rescue(self._reporter.client, self._request, self._workdir, self._tofu)
        self._transcript.say("tofu init")
        self.state_secret = await backend.initialize(self._tofu, self._workdir, self._request.labels)
        self._reporter.know(state_secret=self.state_secret)

    async def _unlock(self) -> Result:
        """Not every backend compares the id."""
        wanted, lock = self._request.unlock, await self._tofu.lock()
        if lock is None:
            return Result(ending="done", message="the state is not locked")
        if lock.id != wanted:
            return Result(ending="failed", message=f"the lock is now {lock.id}, not {wanted}, and it stays", lock=lock)
        self._transcript.say(f"removing the lock {lock.id}, as asked")
        await self._tofu.read("force-unlock", "-force", "--", lock.id)
        return Result(ending="done", message=f"removed the lock {lock.id} of {lock.holder or 'somebody'}")

    async def _judged(self, planned: Object, files: dict[str, str], is_state_lost: bool) -> api.Plan:
        request, redact = self._request, self._transcript.redact
        inputs: list[object] = [files, planned.get("variables", {}), request.env, {"step": request.type}]
        inputs += filter(None, [request.last_apply])  # so that an approval that was used can never match again
        plan = plans.summarize(planned, inputs, request.key, redact)
        objections = plans.objections(
            plan,
            request.infra.budget,
            is_destroy=self._is_destroy,
            is_inherited=request.inherited,
            is_restored=request.restored,
            is_state_lost=is_state_lost,
            is_drift=request.needs_approval,
        )
        if request.killed_apply:
            lacking = creations.unrecorded(request.killed_apply, planned, redact)
            objections = (creations.objection(request.killed_apply, lacking), *objections)
            plan = replace(plan, unrecorded=tuple(lacking))
        if (stored := await self._stored()) and (problem := stored.overflow(planned)):
            objections += (problem,)
        return replace(plan, id="" if request.preview else plan.id, run=request.number, held_because=objections)

    async def _apply(self, plan: api.Plan, planned: Object) -> Result:
        self._transcript.say(f"terraform apply adds={plan.add} changes={plan.change} deletes={plan.delete}")
        made = Creations(planned, self._transcript.redact)

        def hear(event: Object) -> None:
            if made.hear(event):
                self._reporter.know(is_urgent=True, creations=made.known(may_lack_some=True))

        # The intent comes first, so that even a runner that dies at once leaves a sign of its apply.
        self._reporter.know(plan=replace(plan, changes=(), unrecorded=()), creations=made.known(may_lack_some=True))
        await self._reporter.flush()
        self._rescue.expect(planned)
        self._creations = made
        async with azure.around_apply(self._request.azure_login, planned, self._transcript):
            try:
                await self._tofu.stream("apply", self._saved, failure=RunError, on_event=hear)
            except KilledError:
                self._was_killed = True
                raise
        verb = "destroy" if self._is_destroy else "apply"
        counts = f"added={plan.add} changed={plan.change} deleted={plan.delete}"
        return self._done(f"terraform {verb} errors=0 {counts}", await self._state())

    async def _state(self) -> State:
        """Reading our own Secret saves a start of OpenTofu. Only that can decrypt a state."""
        stored = await self._stored()
        return State.of(stored.text if stored and not stored.is_encrypted else await self._tofu.read("state pull"))

    async def _stored(self) -> Stored | None:
        if not self.state_secret or "TF_WORKSPACE" in self._request.env:  # another workspace has another Secret
            return None
        return Stored.of(await self._reporter.client.get(SECRET, self._workdir.namespace, self.state_secret))

    def _held(self, plan: api.Plan) -> Result:
        message = f"plan {plan.id or 'of ' + self._request.source_ref}: {plans.counts(plan)}"
        if self._request.approval:
            message += f". It is not the plan that was approved, {self._request.approval}"
        return Result(ending="planned", message="; ".join([message, *plan.held_because]), plan=plan)

    def _done(self, message: str, state: State) -> Result:
        known = state.outputs(self._transcript.redact)
        result = Result(
            ending="done",
            message=message,
            outputs=known,
            state_lineage=state.lineage_to_guard,
            state_secrets=state.held(self._secrets),
        )
        try:
            for cluster in () if self._is_destroy else self._request.clusters:
                outputs.kubeconfig(known, cluster.name)
        except RunError as error:
            return replace(result, ending="failed", message=str(error))
        return result
