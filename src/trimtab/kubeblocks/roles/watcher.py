"""Listening to pods' roles beside the passes. What it holds only saves work: a new operator asks again."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

import structlog

from trimtab.changes import lifecycle
from trimtab.changes.containers import Container, without_secrets
from trimtab.errors import TrimtabError
from trimtab.health import pods as health
from trimtab.kube import objects, references, shells
from trimtab.kube.client import Client
from trimtab.kube.errors import KubeError
from trimtab.kube.kinds import CONFIG_MAP, POD
from trimtab.kube.objects import Key, Object
from trimtab.kubeblocks.roles.brief import Brief
from trimtab.profiles import PROFILES, roles
from trimtab.profiles.roles import Answer
from trimtab.runtime import names
from trimtab.runtime.controller.context import Context
from trimtab.runtime.settings import Settings

log = structlog.get_logger()

_IN_A_HURRY, _PATIENTLY = 2.5, 20.0  # seconds for an answer
_LONGEST_PAUSE = 30.0


@dataclass(slots=True)
class Heard:
    pod: Object
    role: str | None = None  # None until it is asked, and empty if it tells none
    problem: str = ""
    task: asyncio.Task[None] | None = None

    def stop(self) -> None:
        if self.task:
            self.task.cancel()


@dataclass(slots=True)
class _Component:
    client: Client
    brief: Brief
    wake: Callable[[], None]
    forget: Callable[[], object]
    heard: dict[str, Heard] = field(default_factory=dict)  # by the UID of each running pod

    def follow(self, pods: list[Object]) -> None:
        running = {objects.uid(pod): pod for pod in pods if _life(pod)[0]}
        for uid in self.heard.keys() - running.keys():
            self.heard.pop(uid).stop()
        for uid, pod in running.items():
            known = self.heard.get(uid)
            if known is None or _life(known.pod)[0] != _life(pod)[0]:
                self._start(uid, Heard(pod))
            elif not known.role and _life(known.pod) != _life(pod):  # it may be in a long pause
                self._start(uid, Heard(pod, known.role, known.problem))

    def _start(self, uid: str, heard: Heard) -> None:
        if known := self.heard.get(uid):
            known.stop()
        self.heard[uid], heard.task = heard, asyncio.create_task(self._listen(heard))

    async def _listen(self, heard: Heard) -> None:
        pause, seconds = float(self.brief.period), _IN_A_HURRY if heard.role is None else _PATIENTLY
        while True:
            answer, problem = await self._ask(heard.pod, seconds)
            if answer.role == self.brief.leader != heard.role:
                await asyncio.gather(*map(self._doubt, [h for h in self.heard.values() if h.role == answer.role]))
            if (answer.role, problem) != (heard.role, heard.problem):
                heard.role, heard.problem = answer.role, problem
                self.wake()
            seconds, began = _PATIENTLY, asyncio.get_running_loop().time()
            if answer.role:
                await self._until_it_differs(heard.pod, answer)
                pause = self.brief.period
            elif await self._is_gone(heard.pod):
                break
            else:
                pause = min(pause * 1.2, _LONGEST_PAUSE) if problem or not self.brief.is_declared else self.brief.period
            await asyncio.sleep(began + pause - asyncio.get_running_loop().time())  # with no shell, no loop has waited
        del self.heard[objects.uid(heard.pod)]
        if not self.heard:  # no pass tells us that its StatefulSet has gone
            self.forget()

    async def _doubt(self, other: Heard) -> None:
        """A leader that hangs never says that it has stopped being one."""
        answer, problem = await self._ask(other.pod, _IN_A_HURRY)
        if answer.role != other.role and self.heard.get(uid := objects.uid(other.pod)) is other:
            self._start(uid, Heard(other.pod, answer.role, problem))

    async def _ask(self, pod: Object, seconds: float) -> tuple[Answer, str]:
        """With the role by the definition's name, and why there is none."""
        brief, place = self.brief, Container(self.client, pod, pod["spec"]["containers"][0]).for_profile
        try:
            async with asyncio.timeout(seconds):
                answer = await roles.ask(place, brief.handler, brief.actions, await self._texts(pod))
        except TimeoutError:
            return Answer(""), "its role probe gives no answer"
        except TrimtabError as error:
            return Answer(""), names.clipped(await without_secrets(self.client, pod, str(error)), 300)
        except Exception:  # one odd answer must not end the listening
            log.exception("cannot read a role", pod=objects.name(pod))
            return Answer(""), "Trimtab cannot read the answer of its role probe"
        if answer.role and not brief.named(answer.role):
            return Answer(""), "its role probe prints a word that is not among the definition's roles"
        return Answer(brief.named(answer.role), answer.command, answer.stdin, answer.pattern, answer.telling), ""

    async def _texts(self, pod: Object) -> list[str]:
        """Its configuration files, which may have the port and the password."""
        profile, texts = PROFILES.get(self.brief.handler), []
        for _, reference in references.in_volumes(CONFIG_MAP, pod["spec"]):
            found = profile and await self.client.get(CONFIG_MAP, objects.namespace(pod), reference.get("name", ""))
            files = objects.dig(found, "data", default={})
            texts += [text for name, text in files.items() if profile and profile.is_named_so(name)]
        return texts

    async def _until_it_differs(self, pod: Object, answer: Answer) -> None:
        command, stdin = answer.until_it_differs(self.brief.period)
        name, seconds = pod["spec"]["containers"][0]["name"], roles.REPEATS * (self.brief.period + 1)
        try:
            while not (await shells.run(self.client, pod, name, command, stdin, timeout=seconds)).code:
                pass
        except TrimtabError:  # the next question meets it again
            pass

    async def _is_gone(self, pod: Object) -> bool:
        try:
            return await self.client.is_gone(POD, pod)
        except KubeError:
            return False


class Watcher:
    def __init__(self, settings: Settings) -> None:
        self._components: dict[Key, _Component] = {}

    def roles(self, context: Context, brief: Brief, pods: list[Object]) -> list[Heard]:
        """What is known now. The StatefulSet gets another pass whenever that changes."""
        key = Key.of(context.obj)
        component = self._components.get(key)
        if component and (component.brief.handler, component.brief.actions) != (brief.handler, brief.actions):
            component.follow([])
        if component is None:
            component = _Component(context.client, brief, context.waker(), lambda: self._components.pop(key, None))
        self._components[key], component.brief = component, brief
        component.follow(pods if brief.has_probe else [])
        if not component.heard:
            component.forget()
        return list(component.heard.values())

    async def close(self) -> None:
        tasks = [heard.task for each in self._components.values() for heard in each.heard.values() if heard.task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _life(pod: Object) -> tuple[str, bool]:
    """The id of its first container if that runs, and whether the pod is ready."""
    status = next((s for s in lifecycle.statuses(pod) if s["name"] == pod["spec"]["containers"][0]["name"]), {})
    return status.get("containerID", "") if "running" in status.get("state", {}) else "", health.is_ready(pod)
