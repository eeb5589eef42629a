"""Bringing one pod up to date, forwards or back: its files, its reload, and reading the values back."""

import asyncio
import functools
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field

from trimtab import waiting
from trimtab.changes import isolation
from trimtab.changes.checks.base import Check, Fail, Finding, Note, Wait, gravest
from trimtab.changes.checks.instance import Instance, texts_of
from trimtab.changes.checks.probes import Probes
from trimtab.changes.checks.prometheus import Prometheus
from trimtab.changes.checks.requests import Requests
from trimtab.changes.checks.servers import Servers
from trimtab.changes.containers import without_secrets
from trimtab.changes.contents import Files
from trimtab.changes.files import differences
from trimtab.changes.files.differences import Difference
from trimtab.changes.guard import Rules
from trimtab.changes.history.change import Change, Rollout
from trimtab.changes.history.revisions import Revision
from trimtab.changes.rollout import reloading
from trimtab.changes.rollout.steps import Confirm
from trimtab.changes.targets.base import Target
from trimtab.health import pods as health
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.objects import Object
from trimtab.kube.pods import ExecError
from trimtab.profiles.errors import BusyError, DeniedError, RejectedError, UnavailableError
from trimtab.runtime import tasks

_READ_BACK_SECONDS = 3  # a signal, or a program that watches its file, takes a moment


def old_value(change: Difference) -> str | None:
    """What a rollback sets in a pod that has no values of its own on record. The file's may never have been live."""
    return change.old if change.was_live is None else change.was_live


@dataclass(frozen=True, slots=True)
class Confirmer:
    client: Client
    target: Target
    revision: Revision
    live: Files  # what the pods had before
    change: Change
    pods: list[Object]
    rules: Rules
    note: Note
    _known: dict[tuple[str, str], list[Instance]] = field(default_factory=dict)  # each remembers how it logged in

    @property
    def run(self) -> Rollout:
        return self.change.run

    async def confirm(self, pod: Object, step: Confirm) -> Finding:
        return await self._told(self._confirm(pod, step), pod)

    async def after_trial(self, pod: Object) -> Finding:
        """A step is judged by all the pods that have the change."""
        changed = [pod, *(p for p in self.pods if self.run.is_confirmed(p) and objects.uid(p) != objects.uid(pod))]

        async def one(each: Object) -> Finding:
            return await self._checked(lambda check: check.after_trial(each), each)

        if finding := gravest(await tasks.limited(map(one, changed if self.run.limit else [pod]))):
            return finding
        if self.run.roll and self.change.phase == "Trying":  # it has had no traffic yet
            return None
        others = [p for p in self.pods if health.is_ready(p) and not (self.run.is_exposed(p) or p in changed)]
        queries = Prometheus(self.rules, self.note)
        return await self._told(queries.judge(changed, others, self.run.baseline.failing), None)

    async def before_eviction(self) -> Finding:
        return await self._checked(lambda check: check.before_eviction(), None)

    async def verify(self) -> Finding:
        """The last look at every pod, now that all have the change."""

        async def one(pod: Object) -> Finding:
            return await self._checked(lambda check: check.at_the_end(pod), pod)

        finding = gravest(await tasks.limited(map(one, self.pods)))
        return finding or await self._checked(lambda check: check.overall(), None)

    @property
    def _is_undo(self) -> bool:
        return self.change.phase == "RollingBack"

    async def _checked(self, look: Callable[[Check], Awaitable[Finding]], pod: Object | None) -> Finding:
        baseline = self.run.baseline
        servers = [
            Servers(self.change, self.pods, functools.partial(self._instances, key=k)) for k in baseline.databases
        ]
        for check in (
            Requests(self.client, self.rules.checks, self.run, self.note),
            Probes(self.client, baseline, self.note),
            *servers,
        ):
            if finding := await self._told(look(check), pod):
                return finding
        return None

    async def _told(self, look: Awaitable[Finding], pod: Object | None) -> Finding:
        """With an error as a finding, and no secret value in it."""
        name = f"pod {objects.name(pod)}" if pod else "a pod"
        try:
            finding = await look
        except RejectedError as error:
            finding = Fail(f"the reload of {name} failed: {error}", pod)
        except (UnavailableError, ExecError) as error:  # it may be starting
            is_final = isinstance(error, DeniedError) and not self._is_undo
            finding = Fail(f"{name}: {error}", pod) if is_final else Wait(f"{name}: {error}", pod=pod, is_suspect=True)
        if finding is None:
            return None
        why = await without_secrets(self.client, finding.pod, finding.why)
        if isinstance(finding, Fail):
            versions = self.revision.before, self.revision.files
            why = (await waiting.in_thread(differences.redactor_for, self.target, *versions)).text(why)
        return finding.saying(differences.scrubbed(self.revision.differences, why))

    async def _confirm(self, pod: Object, step: Confirm) -> Finding:
        files = self._due(pod)
        # A reload reads all the files, so they all come first.
        for key in dict.fromkeys(change.key for change in self.revision.differences):
            instance = self._instances(pod, key)[0]
            is_fixed = not instance.place.is_refreshed and objects.uid(pod) in self.run.outdated
            if self.run.written and files is not None and not is_fixed and not await instance.has_file(files.get(key)):
                why = f"waiting for {instance.place.file} to reach pod {objects.name(pod)}"
                return Wait(why, pod=pod, is_suspect=True)
        if step.reload and (finding := await reloading.reload(self.client, self.target, self.change, pod)):
            return finding
        by_file: dict[str, list[Difference]] = defaultdict(list)
        for change in self.revision.differences:
            by_file[change.home].append(change)
        for key, own in by_file.items():
            for instance in self._instances(pod, key):
                if finding := await self._apply(instance, key, own, step):
                    return finding
        if self._is_undo or self.run.action == "Nothing" or step.is_repair:
            return None
        return await self._checked(lambda check: check.after_change(pod, was_reloaded=step.reload), pod)

    def _due(self, pod: Object) -> Files | None:
        """The files that the pod should see. None if it reads a source that is not ours to write."""
        if isolation.shares(pod, self.target.sources):
            return self.target.files if self.target.overlay is None else None
        return self.live if self._is_undo else self.revision.files

    def _instances(self, pod: Object, key: str) -> list[Instance]:
        if known := self._known.get((objects.uid(pod), key)):
            return known
        order = (self.live, self.revision.before, self.revision.files)
        has_new = self.run.action == "Restart" or objects.uid(pod) in self.run.confirmed
        texts = texts_of(self.target, key, *(order[::-1] if has_new and not self._is_undo else order))
        places = self.target.places(key)
        readers = [place for place in places if place.container["name"] in self.run.method.readers.get(key, ())]
        found = [Instance(self.client, pod, place, texts) for place in readers or places[:1]]
        return self._known.setdefault((objects.uid(pod), key), found)

    async def _apply(self, instance: Instance, key: str, own: list[Difference], step: Confirm) -> Finding:
        program, parameters = instance.place.program, [change for change in own if change.name]
        earlier = self.revision.earlier.get(f"{instance.key}/{key}", {}) if self._is_undo and step.read_back else {}
        if step.reload and any(change.reloads for change in own):
            values = (
                self._values(c for c in parameters if c.reloads and (c.is_parameter or not instance.server)) | earlier
            )
            if values or (program and program.rereads_file):
                try:
                    await instance.reload(values, is_undo=self._is_undo)
                except UnavailableError as error:
                    if self._is_undo:
                        raise
                    raise RejectedError(str(error)) from None  # it answered a moment ago
        elif earlier and instance.server:  # it has restarted, and so lost what was set only in the running server
            await instance.server.reload(earlier, is_undo=True)
        if not step.read_back:
            return None

        is_restarted = self.run.action == "Restart" and not step.reload
        wanted = self._values(c for c in parameters if c.is_readable and (is_restarted or not c.is_static))
        wanted |= earlier if step.reload or instance.server else {}
        deadline = time.monotonic() + _READ_BACK_SECONDS
        while (problem := await self._wrong(instance, own, wanted, step)) and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.2)
        return Fail(f"pod {objects.name(instance.pod)} {problem}", instance.pod) if problem else None

    async def _wrong(
        self, instance: Instance, own: list[Difference], wanted: dict[str, str], step: Confirm
    ) -> str | None:
        try:
            differing = await instance.differing(wanted)
            if instance.server and not wanted:  # a server that no longer answers must not pass unseen
                await instance.server.member()
        except UnavailableError as error:
            if not step.reload or self._is_undo or isinstance(error, BusyError):
                raise
            return f"stopped answering after the reload: {error}"
        for name, live in differing.items():
            change = next((change for change in own if change.name == name), Difference("", name, None, None))
            return f"has {name}={change.shown(live)}, and not {change.shown(wanted[name])}"
        return None

    def _values(self, own: Iterable[Difference]) -> dict[str, str]:
        found = {}
        for change in own:
            program = self.target.place(change.home).program
            # What comes from the file is known only by the file's line.
            from_file = self.run.action == "Restart" or change.is_static or bool(program and program.rereads_file)
            found[change.name] = change.new if not self._is_undo else change.old if from_file else old_value(change)
        return {name: value for name, value in found.items() if value is not None}
