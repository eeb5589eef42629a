"""The guided tour. Everything that it prints is read back from the cluster."""

import asyncio
import json
import time
from collections.abc import Callable
from pathlib import Path

from rich.text import Text

from trimtab.cli import findings, status, why
from trimtab.cli.config import change, show
from trimtab.cli.env import actions
from trimtab.cli.env import show as show_env
from trimtab.environments.api import ENVIRONMENT
from trimtab.errors import TrimtabError
from trimtab.health import rollout
from trimtab.health.rollback import ROLLED_BACK
from trimtab.kube import manifests, objects, watch
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import CONFIG_MAP, SECRET, SERVICE, STATEFUL_SET, Kind
from trimtab.kube.objects import Object
from trimtab.runtime.status import is_current
from trimtab.workflows.kinds import WORKFLOW
from trimtab.workloads.kinds import WORKLOAD

EXAMPLES = Path(__file__).parents[1] / "examples"

_NAME = "hello"
_WORKFLOW = "greeting"
_ENVIRONMENT = "staging"
_DATABASE = "pg"
_PATIENCE = 240  # seconds for one step; a cluster of the user's may have to pull the image


class Tour:
    def __init__(self, client: Client, namespace: str, *, pods_run: bool) -> None:
        self._client = client
        self._namespace = namespace
        self._pods_run = pods_run
        self._console = findings.console()
        self._steps = 0
        self._step_began = time.monotonic()

    async def run(self) -> None:
        await self._apply("Deploy a workload", "hello.yaml")
        await self._await_reason("Ready")
        await self._show_status()
        await self._show_page()

        self.heading("Delete its Service by hand", f"kubectl delete service {_NAME}")
        old = await self._until(SERVICE, lambda service: True)
        await self._client.delete(SERVICE, old)
        await self._until(SERVICE, lambda service: objects.uid(service) != objects.uid(old))
        self._say(f"Trimtab made it again after {time.monotonic() - self._step_began:.2f} s.")

        if self._pods_run:
            await self._apply("Break it: a revision that crashes", "hello-crashing.yaml")
            await self._await_reason("CrashLoop", ROLLED_BACK)
            await self._show_why()
            self.heading("Wait: Trimtab goes back to the last revision that was Ready")
            await self._await_reason(ROLLED_BACK)
            await self._until(WORKLOAD, lambda obj: "and is ready" in objects.condition(obj, "Ready")["message"])
            await self._show_why()
            await self._show_page()
        else:
            await self._apply("Break it: a revision that fits on no node", "hello-too-big.yaml")
            await self._await_reason("Unschedulable")
            await self._show_why()

        await self._apply("Heal it: a revision that works", "hello-v2.yaml")
        await self._await_reason("Ready")
        await self._show_status()
        await self._show_page()

        await self._run_a_workflow()
        await self._provision()
        if self._pods_run:
            await self._reconfigure_a_database()
        else:
            self._say("\nThe rest of the tour reconfigures a live database, which takes pods that really run.")

    async def _run_a_workflow(self) -> None:
        self.heading("Run a workflow whose resources are missing", "kubectl apply -f examples/greeting.yaml")
        self._say("Its engine is a stand-in, which only serves the health paths and the mounted definition.")
        (workflow,), (files,) = self._example("greeting.yaml"), self._example("greeting-resources.yaml")
        await self._client.apply(WORKFLOW, workflow, manager="trimtab-demo")
        await self._until(WORKFLOW, is_current, _WORKFLOW)
        await self._show_why(f"sf/{_WORKFLOW}")

        self.heading("Supply them", "kubectl apply -f examples/greeting-resources.yaml")
        await self._client.apply(CONFIG_MAP, files, manager="trimtab-demo")
        await self._until(WORKFLOW, lambda obj: _reason(obj) == "Ready", _WORKFLOW)
        self._say(f"Running after {time.monotonic() - self._step_began:.1f} s.")
        await self._show_status(f"sf/{_WORKFLOW}")
        await self._show_page(f"{_WORKFLOW}:web", _WORKFLOW)

    async def _provision(self) -> None:
        self.heading("Provision with OpenTofu, within the budget", "kubectl apply -f examples/staging.yaml")
        (environment,) = self._example("staging.yaml")
        await self._client.apply(ENVIRONMENT, environment, manager="trimtab-demo")
        await self._await_environment("Ready")

        change = {"spec": {"infra": {"vars": {"queues": ["orders", "refunds"]}}}}
        patch = f"kubectl patch env {_ENVIRONMENT} --type merge -p '{json.dumps(change)}'"
        self.heading("Make a change that deletes something", patch)
        await self._client.patch(ENVIRONMENT, environment, change)
        waiting = await self._await_environment("AwaitingApproval")
        self._command(f"trimtab env plan {_ENVIRONMENT}")
        show_env.plan(waiting, None)

        self.heading("Approve that plan", f"trimtab env approve {_ENVIRONMENT}")
        await actions.approve(self._client, waiting, None)
        done = await self._await_environment("Ready")
        self._command(f"trimtab env outputs {_ENVIRONMENT}")
        await show_env.outputs(self._client, done, None, None, with_sensitive=False)

    async def _await_environment(self, reason: str) -> Object:
        found = await self._until(ENVIRONMENT, lambda obj: is_current(obj) and _reason(obj) == reason, _ENVIRONMENT)
        said = found["status"]["steps"]["Infra"]["message"] if reason == "Ready" else "nothing was applied"
        self._say(f"{reason} after {time.monotonic() - self._step_began:.1f} s: {said}.")
        return found

    async def _reconfigure_a_database(self) -> None:
        self.heading("Start three PostgreSQL servers", "kubectl apply -f examples/postgres.yaml")
        for obj in self._example("postgres.yaml"):
            kind = next(kind for kind in (SECRET, CONFIG_MAP, STATEFUL_SET) if kind.name == obj["kind"])
            await self._client.apply(kind, obj, manager="trimtab-demo")
        await self._until(STATEFUL_SET, rollout.is_complete, _DATABASE)
        self._say(f"Ready after {time.monotonic() - self._step_began:.1f} s.")
        await self._configure("Change a setting, live", "work_mem=64MB", works=True)
        self._command(f"trimtab config get sts/{_DATABASE} work_mem")
        await show.values(self._client, self._namespace, f"sts/{_DATABASE}", ["work_mem"], None)
        await self._configure("Try one that PostgreSQL cannot start with", "shared_preload_libraries=nope", works=False)
        self._command(f"trimtab config history sts/{_DATABASE}")
        await show.history(self._client, self._namespace, f"sts/{_DATABASE}", None)

    async def _configure(self, heading: str, assignment: str, *, works: bool) -> None:
        self.heading(heading, f"trimtab config set sts/{_DATABASE} {assignment}")
        session, asked = change.Session(self._client, self._namespace), change.parameters([assignment], [], None)
        if await session.set(f"sts/{_DATABASE}", asked, engine=None, file=None, policy=None) != works:
            raise TrimtabError(f"step {self._steps} did not end as the tour expects; the outcome is above")
        self._say(f"That took {time.monotonic() - self._step_began:.1f} s.")

    def _example(self, name: str) -> list[Object]:
        found = manifests.parse((EXAMPLES / name).read_bytes(), name)
        return [obj | {"metadata": obj["metadata"] | {"namespace": self._namespace}} for obj in found]

    def heading(self, text: str, command: str = "") -> None:
        self._steps += 1
        self._step_began = time.monotonic()
        self._console.print(Text(f"\n{self._steps}. {text}", "bold cyan"))
        if command:
            self._command(command)

    async def _apply(self, heading: str, example: str) -> None:
        self.heading(heading, f"kubectl apply -f examples/{example}")
        (workload,) = self._example(example)
        await self._client.apply(WORKLOAD, workload, manager="trimtab-demo")

    async def _await_reason(self, *reasons: str) -> None:
        found = await self._until(WORKLOAD, lambda obj: is_current(obj) and _reason(obj) in reasons)
        self._say(f"{_reason(found)} after {time.monotonic() - self._step_began:.1f} s.")

    async def _until(self, kind: Kind, holds: Callable[[Object], bool], name: str = _NAME) -> Object:
        try:
            async with asyncio.timeout(_PATIENCE):
                return await watch.until(self._client, kind, self._namespace, name, holds)
        except TimeoutError:
            await self._show_why(f"{(WORKLOAD if kind == SERVICE else kind).short_names[0]}/{name}")
            raise TrimtabError(f"step {self._steps} did not finish within {_PATIENCE} s; the cause is above") from None

    async def _show_status(self, target: str | None = None) -> None:
        self._command(f"trimtab status {target or ''}".rstrip())
        for tree in await status.gather(self._client, target, self._namespace):
            self._console.print(Text("\n").join(status.lines(tree)))

    async def _show_why(self, target: str = f"cw/{_NAME}") -> None:
        self._command(f"trimtab why {target}")
        self._console.print(Text("\n").join(why.lines(await why.explain(self._client, target, self._namespace))))

    async def _show_page(self, port: str = f"{_NAME}:http", page: str = "") -> None:
        if not self._pods_run:
            self._say("The node is simulated: the pod is only marked ready, so there is no page to fetch.")
            return None
        path = SERVICE.path(self._namespace, port, f"proxy/{page}")
        self._command(f"kubectl get --raw {path}")
        deadline = time.monotonic() + 30
        while True:
            try:
                return self._say((await self._client.request("GET", path)).decode().strip())
            except ApiError:  # the Service's endpoints follow the pods with a short lag
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(0.2)

    def _command(self, command: str) -> None:
        self._console.print(Text(f"$ {command}", "dim"))

    def _say(self, text: str) -> None:
        self._console.print(text)


def _reason(obj: Object) -> str:
    return str(objects.condition(obj, "Ready").get("reason", ""))
