"""The tour from its first stop to its last."""

import json

from trimtab.changes.specs.revisions import ROLLED_BACK
from trimtab.cli.config import change, show
from trimtab.cli.env import actions
from trimtab.cli.env import show as show_env
from trimtab.cli.tour import commits
from trimtab.cli.tour.guide import Guide, reason_of
from trimtab.environments.api import ENVIRONMENT
from trimtab.errors import TrimtabError
from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.kube.kinds import CONFIG_MAP, SECRET, SERVICE, STATEFUL_SET
from trimtab.kube.objects import Object
from trimtab.runtime.status import is_current
from trimtab.views.config.subjects import Hints
from trimtab.workflows.kinds import WORKFLOW
from trimtab.workloads.kinds import WORKLOAD

_NAME = "hello"
_WORKFLOW = "greeting"
_ENVIRONMENT = "staging"
_DATABASE = "pg"


class Tour:
    def __init__(self, guide: Guide, *, has_webhook: bool) -> None:
        self._guide, self._has_webhook = guide, has_webhook

    async def run(self) -> None:
        if self._guide.pods_run:
            await commits.show(self._guide, has_webhook=self._has_webhook)
        await self._apply("Deploy a workload", "hello.yaml")
        await self._await_reason("Ready")
        await self._guide.show_status(f"cw/{_NAME}")
        await self._guide.show_page(f"{_NAME}:http")

        self._guide.heading("Delete its Service by hand", f"kubectl delete service {_NAME}")
        old = await self._guide.until(SERVICE, lambda service: True, _NAME)
        await self._guide.client.delete(SERVICE, old)
        await self._guide.until(SERVICE, lambda service: objects.uid(service) != objects.uid(old), _NAME)
        self._guide.say(f"Trimtab made it again after {self._guide.seconds:.2f} s.")

        if self._guide.pods_run:
            await self._apply("Break it: a revision that crashes", "hello-crashing.yaml")
            await self._await_reason("CrashLoop", ROLLED_BACK)
            await self._guide.show_why(f"cw/{_NAME}")
            self._guide.heading("Wait: Trimtab goes back to the last revision that was Ready")
            await self._await_reason(ROLLED_BACK)
            await self._guide.until(
                WORKLOAD, lambda obj: "and is ready" in objects.condition(obj, "Ready")["message"], _NAME
            )
            await self._guide.show_why(f"cw/{_NAME}")
            await self._guide.show_page(f"{_NAME}:http")
        else:
            await self._apply("Break it: a revision that fits on no node", "hello-too-big.yaml")
            await self._await_reason("Unschedulable")
            await self._guide.show_why(f"cw/{_NAME}")

        await self._apply("Heal it: a revision that works", "hello-v2.yaml")
        await self._await_reason("Ready")
        await self._guide.show_status(f"cw/{_NAME}")
        await self._guide.show_page(f"{_NAME}:http")

        await self._run_a_workflow()
        await self._provision()
        if self._guide.pods_run:
            await self._reconfigure_a_database()
        else:
            self._guide.say("\nThe rest of the tour reconfigures a live database, which takes pods that really run.")

    async def _run_a_workflow(self) -> None:
        self._guide.heading("Run a workflow whose resources are missing", "kubectl apply -f examples/greeting.yaml")
        self._guide.say("Its engine is a stand-in, which only serves the health paths and the mounted definition.")
        (workflow,), (files,) = self._guide.example("greeting.yaml"), self._guide.example("greeting-resources.yaml")
        await self._guide.client.apply(WORKFLOW, workflow, manager="trimtab-demo")
        await self._guide.until(WORKFLOW, is_current, _WORKFLOW)
        await self._guide.show_why(f"sf/{_WORKFLOW}")

        self._guide.heading("Supply them", "kubectl apply -f examples/greeting-resources.yaml")
        await self._guide.client.apply(CONFIG_MAP, files, manager="trimtab-demo")
        await self._guide.until(WORKFLOW, lambda obj: reason_of(obj) == "Ready", _WORKFLOW)
        self._guide.say(f"Running after {self._guide.seconds:.1f} s.")
        await self._guide.show_status(f"sf/{_WORKFLOW}")
        await self._guide.show_page(f"{_WORKFLOW}:web", _WORKFLOW)

    async def _provision(self) -> None:
        self._guide.heading("Provision with OpenTofu, within the budget", "kubectl apply -f examples/staging.yaml")
        (environment,) = self._guide.example("staging.yaml")
        await self._guide.client.apply(ENVIRONMENT, environment, manager="trimtab-demo")
        await self._await_environment("Ready")

        change = {"spec": {"infra": {"vars": {"queues": ["orders", "refunds"]}}}}
        patch = f"kubectl patch env {_ENVIRONMENT} --type merge -p '{json.dumps(change)}'"
        self._guide.heading("Make a change that deletes something", patch)
        await self._guide.client.patch(ENVIRONMENT, environment, change)
        waiting = await self._await_environment("AwaitingApproval")
        self._guide.command(f"trimtab env plan {_ENVIRONMENT}")
        await show_env.waiting_plan(self._guide.client, waiting, None)

        self._guide.heading("Approve that plan", f"trimtab env approve {_ENVIRONMENT}")
        await actions.approve(self._guide.client, waiting, None)
        done = await self._await_environment("Ready")
        self._guide.command(f"trimtab env outputs {_ENVIRONMENT}")
        await show_env.outputs(self._guide.client, done, None, None, with_sensitive=False)

    async def _await_environment(self, reason: str) -> Object:
        found = await self._guide.until(
            ENVIRONMENT, lambda obj: is_current(obj) and reason_of(obj) == reason, _ENVIRONMENT
        )
        said = found["status"]["steps"]["Infra"]["message"] if reason == "Ready" else "nothing was applied"
        self._guide.say(f"{reason} after {self._guide.seconds:.1f} s: {said}.")
        return found

    async def _reconfigure_a_database(self) -> None:
        self._guide.heading("Start three PostgreSQL servers", "kubectl apply -f examples/postgres.yaml")
        for obj in self._guide.example("postgres.yaml"):
            kind = next(kind for kind in (SECRET, CONFIG_MAP, STATEFUL_SET) if kind.name == obj["kind"])
            await self._guide.client.apply(kind, obj, manager="trimtab-demo")
        await self._guide.until(STATEFUL_SET, rollout.is_complete, _DATABASE)
        self._guide.say(f"Ready after {self._guide.seconds:.1f} s.")
        await self._configure("Change a setting, live", "work_mem=64MB", works=True)
        self._guide.command(f"trimtab config get sts/{_DATABASE} work_mem")
        await show.values(self._guide.client, self._guide.namespace, f"sts/{_DATABASE}", ["work_mem"], None)
        await self._configure("Try one that PostgreSQL cannot start with", "shared_preload_libraries=nope", works=False)
        self._guide.command(f"trimtab config history sts/{_DATABASE}")
        await show.history(self._guide.client, self._guide.namespace, f"sts/{_DATABASE}", None)

    async def _configure(self, heading: str, assignment: str, *, works: bool) -> None:
        self._guide.heading(heading, f"trimtab config set sts/{_DATABASE} {assignment}")
        session, asked = change.Session(self._guide.client, self._guide.namespace), change.asked([assignment], [])
        try:
            has_worked = await session.set(f"sts/{_DATABASE}", asked, Hints())
        except TrimtabError as error:
            has_worked = False
            self._guide.say(str(error))
        if has_worked != works:
            raise TrimtabError(f"step {self._guide.step} did not end as the tour expects; the outcome is above")
        self._guide.say(f"That took {self._guide.seconds:.1f} s.")

    async def _apply(self, heading: str, example: str) -> None:
        self._guide.heading(heading, f"kubectl apply -f examples/{example}")
        (workload,) = self._guide.example(example)
        await self._guide.client.apply(WORKLOAD, workload, manager="trimtab-demo")

    async def _await_reason(self, *reasons: str) -> None:
        found = await self._guide.until(WORKLOAD, lambda obj: is_current(obj) and reason_of(obj) in reasons, _NAME)
        self._guide.say(f"{reason_of(found)} after {self._guide.seconds:.1f} s.")
