"""The Infra and Destroy steps: plan, judge the plan, and apply that very plan or nothing."""

import asyncio
import contextlib
import os
import shutil
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from trimtab.environments import api, azure, processes
from trimtab.environments.code import paths
from trimtab.environments.errors import RunError
from trimtab.environments.execution import plans
from trimtab.environments.execution.runs import Output, Request, Result
from trimtab.environments.results import outputs
from trimtab.environments.runner import backend, code
from trimtab.environments.runner.tofu import LockedError, Tofu
from trimtab.environments.runner.workdir import OUTPUT, Workdir
from trimtab.environments.spec import templating
from trimtab.environments.transcript import Transcript
from trimtab.kube.objects import Object
from trimtab.runtime.crd import models

_UNSAVED_STATE = "errored.tfstate"
_TRIES_TO_SAVE = 12
# What Kubernetes and the clouds' webhooks give a pod for its ServiceAccount.
_WORKLOAD_IDENTITY = ("KUBERNETES_SERVICE_", "AWS_", "AZURE_")


class _State(msgspec.Struct):
    lineage: str = ""
    outputs: dict[str, Output] = {}
    resources: list[msgspec.Raw] = []

    @property
    def lineage_to_guard(self) -> str:
        return self.lineage if self.resources else ""


class Infrastructure:
    def __init__(self, request: Request, workdir: Workdir, transcript: Transcript) -> None:
        self._request = request
        self._workdir = workdir
        self._transcript = transcript
        self._is_destroy = request.type == "Destroy"
        self._tofu: Tofu
        self.state_secret: str | None = None
        self.has_applied = False  # set as the apply begins

    async def converge(self) -> Result:
        request, say = self._request, self._transcript.say
        self._tofu = tofu = await asyncio.to_thread(self._prepare)
        variables = f"-var-file={self._workdir.folder / 'variables.tfvars.json'}"
        say("tofu init")
        self.state_secret = await backend.initialize(tofu, self._workdir, request.labels, variables)
        inputs = [await asyncio.to_thread(code.fingerprints, self._workdir.tree.resolve(), tofu.folder)]

        say("tofu plan")
        saved = str(self._workdir.folder / "plan")
        has_changes = await self._plan(saved, variables)
        before = await self._state() if request.state_lineage or not has_changes else _State()
        is_state_lost = request.state_lineage not in ("", before.lineage) and (has_changes or not before.resources)
        # Upstream may have kept the state on its own disk. Then nothing to destroy does not mean that nothing is left.
        is_state_lost |= request.inherited and self._is_destroy and not has_changes and not before.resources
        if not has_changes and not is_state_lost:
            return self._done("terraform plan: nothing to do", before)

        planned = msgspec.json.decode(await tofu.read("show", "-json", variables, saved), type=Object)
        inputs += [planned.get("variables", {}), request.env, {"step": request.type}]
        plan = plans.summarize(planned, inputs, request.key, self._transcript.redact)
        objections = plans.objections(
            plan,
            request.infra.budget,
            is_destroy=self._is_destroy,
            is_inherited=request.inherited,
            is_restored=request.restored,
            is_state_lost=is_state_lost,
            is_drift=request.needs_approval,
        )
        if request.only_check or (objections and plan.id != request.approval):
            return self._held(replace(plan, held_because=objections))

        say(f"terraform apply adds={plan.add} changes={plan.change} deletes={plan.delete}")
        self.has_applied = True
        async with azure.around_apply(request.azure_login, planned, self._transcript):
            await tofu.stream("apply", saved, failure=RunError)
        verb = "destroy" if self._is_destroy else "apply"
        counts = f"added={plan.add} changed={plan.change} deleted={plan.delete}"
        return self._done(f"terraform {verb} errors=0 {counts}", await self._state())

    async def after_a_broken_apply(self, result: Result) -> Result:
        """Save a state that OpenTofu could not, and note that there now is a state to lose."""
        if (self._tofu.folder / _UNSAVED_STATE).exists() and not await self._save_state():
            return replace(result, ending="failed", message=f"{self._rescue_state()}. Before that: {result.message}")
        with contextlib.suppress(RunError):
            return replace(result, state_lineage=(await self._state()).lineage_to_guard or None)
        return result

    def _prepare(self) -> Tofu:
        request, workdir = self._request, self._workdir
        tree = workdir.tree.resolve()
        main = paths.within(tree, request.infra.main.lstrip("/"), "spec.infra.main")
        if not main.is_dir():
            raise RunError(f"spec.infra.main: the source has no folder {request.infra.main}; name the root module's")
        templating.render_all(main, tree, request.infra, request.clusters, request.env)
        if not code.configuration(main):  # a plan would delete everything
            raise RunError(
                f"spec.infra.main: {request.infra.main or '.'} has no .tf file; name the root module's folder"
            )
        (workdir.folder / "variables.tfvars.json").write_bytes(msgspec.json.encode(request.variables))
        (providers := workdir.shared / ".providers").mkdir(exist_ok=True)

        env = processes.minimal_environment(workdir.scratch)
        if workdir.credentials.in_cluster:  # the Job's own account is there for providers to use
            env |= {name: value for name, value in os.environ.items() if name.startswith(_WORKLOAD_IDENTITY)}
        env |= azure.variables(request.azure_login) if request.azure_login else {}
        env |= request.env | {
            "TF_IN_AUTOMATION": "1",
            "TF_PLUGIN_CACHE_DIR": str(providers),
            "TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE": "1",  # or code with no lock file would never use it
        }
        program = shutil.which("tofu")
        if program is None:
            raise RunError("the runner has no tofu on its PATH; give --runner-image an image that has")
        return Tofu(
            Path(program),
            request.environment,
            main,
            str(main.relative_to(tree)),
            env,
            self._transcript,
            workdir.folder / OUTPUT,
        )

    async def _plan(self, saved: str, variables: str) -> bool:
        arguments = ["-detailed-exitcode", f"-out={saved}", variables, *(["-destroy"] if self._is_destroy else [])]
        try:
            return await self._tofu.stream("plan", *arguments) == 2
        except LockedError as error:
            if error.lock.id != self._request.unlock:
                raise
            self._transcript.say(f"removing the lock {error.lock.id}, as asked")
            await self._tofu.read("force-unlock", "-force", "--", error.lock.id)
            return await self._tofu.stream("plan", *arguments) == 2

    async def _state(self) -> _State:
        return msgspec.json.decode((await self._tofu.read("state", "pull")).strip() or "{}", type=_State)

    def _held(self, plan: api.Plan) -> Result:
        message = f"plan {plan.id}: {plans.counts(plan)}"
        if self._request.approval:
            message += f". It is not the plan that was approved, {self._request.approval}"
        return Result(ending="planned", message="; ".join([message, *plan.held_because]), plan=plan)

    def _done(self, message: str, state: _State) -> Result:
        known = {
            name: Output(output.value, output.sensitive or name == "clusters" or self._holds_a_secret(output.value))
            for name, output in state.outputs.items()
        }
        result = Result(ending="done", message=message, outputs=known, state_lineage=state.lineage_to_guard)
        try:
            for cluster in () if self._is_destroy else self._request.clusters:
                outputs.kubeconfig(known, cluster.name)
        except RunError as error:
            return replace(result, ending="failed", message=str(error))
        return result

    def _holds_a_secret(self, value: Any) -> bool:
        """Whether the code passes on a secret of ours without marking it sensitive."""
        return self._transcript.redact(text := models.as_text(value)) != text

    async def _save_state(self) -> bool:
        for _ in range(_TRIES_TO_SAVE):
            self._transcript.say("saving the state")
            with contextlib.suppress(RunError):
                await self._tofu.read("state", "push", "-lock=false", _UNSAVED_STATE)  # the lock is still our own
                return True
            await asyncio.sleep(5)
        return False

    def _rescue_state(self) -> str:
        if self._workdir.credentials.in_cluster:
            return "the state could not be saved, and what this apply made is not in it; import that"
        kept = self._workdir.shared / f"{self._request.environment}-{datetime.now(UTC):%Y%m%dT%H%M%S}.tfstate"
        shutil.copy(self._tofu.folder / _UNSAVED_STATE, kept)
        return f"the state could not be saved; run `tofu state push {kept}`"
