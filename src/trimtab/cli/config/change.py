"""`trimtab config set` and `rollback`: plan, show, ask, hand the change to the operator, and follow it."""

import sys
import typing
from dataclasses import dataclass

import typer

from trimtab.cli import findings, lookup
from trimtab.cli.config import edit, following, preview, subjects
from trimtab.errors import TrimtabError, UsageError
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.objects import Object
from trimtab.reconfigure import consequences, planning, requests
from trimtab.reconfigure import target as targets
from trimtab.reconfigure.api import CONFIGURATION, REQUEST
from trimtab.reconfigure.api.request import Policy
from trimtab.reconfigure.errors import RefusedError
from trimtab.reconfigure.situation import Situation
from trimtab.runtime import marks, names

_KEPT_SECONDS = 24 * 3600  # a request holds its values in the clear, and the history does not need it


def parameters(assignments: list[str], removals: list[str], policy: str | None) -> list[Object]:
    if not assignments and not removals:
        raise UsageError("there is nothing to change. Give NAME=VALUE, or --unset NAME")
    if policy and policy not in typing.get_args(Policy):
        raise UsageError(f"--policy: {policy!r} is not one of {', '.join(typing.get_args(Policy))}")
    pairs = map(edit.parse_assignment, assignments)
    asked = [*({"key": name} for name in removals), *({"key": name, "value": value} for name, value in pairs)]
    if not all(parameter["key"].strip() for parameter in asked):
        raise UsageError("--unset needs a parameter's name")
    return asked


@dataclass(frozen=True, slots=True)
class Session:
    """Its methods return whether the change went through."""

    client: Client
    namespace: str
    dry_run: bool = False
    yes: bool = False
    component: str | None = None

    @property
    def _reader(self) -> lookup.Reader:
        return lookup.Reader(self.client, self.namespace)

    async def set(
        self, subject: str, asked: list[Object], *, engine: str | None, file: str | None, policy: str | None
    ) -> bool:
        configuration = await subjects.find(self._reader, subject, self.component)
        if configuration["kind"] != CONFIGURATION.name:
            configuration = await subjects.drafted(self._reader, configuration, engine, file)
        situation = await Situation.of(self._reader, configuration, opted_in=True)
        used = [source.constraint.name for source in situation.target.sources if source.constraint]
        if engine and engine not in used:
            raise UsageError(f"--engine: {objects.title(configuration)} uses {', '.join(used)}; leave the option out")

        files: dict[tuple[str, str], list[Object]] = {}
        for parameter in asked:
            home = requests.home_of(situation.target, situation.files, parameter["key"], file)
            files.setdefault(home, []).append(parameter)
        items = [
            {"name": item, "keys": [{"key": name, "parameters": own}]} | ({"policy": policy} if policy else {})
            for (item, name), own in files.items()
        ]
        return await self._carry_out(situation, {"configurations": items})

    async def roll_back(self, subject: str, number: int | None) -> bool:
        situation = await Situation.of(self._reader, await subjects.stored(self._reader, subject, self.component))
        state = situation.status
        if number is None:
            good = [r.number for r in state.revisions if r.result == "Succeed" and r.has_content]
            # After an outside edit that failed, the way back is the live revision itself.
            is_astray = situation.is_edited or state.written_revision != state.live_revision
            number = next((n for n in good if is_astray or n < state.live_revision), None)
        if number is None:
            raise TrimtabError(f"{objects.title(situation.configuration)} has no earlier revision to go back to")
        typer.echo(f"Going back to revision {number}.", err=True)
        return await self._carry_out(situation, {"revision": number})

    async def _carry_out(self, situation: Situation, change: Object) -> bool:
        request = self._request(situation, change)
        try:
            plan = await planning.for_request(situation, requests.Request.of(request))
        except RefusedError as error:
            raise TrimtabError(f"refused: {error.followed_by('Nothing was changed')}") from None
        console = findings.console()
        for line in preview.diff(situation, plan):
            console.print(line)
        for warning in plan.warnings:
            typer.echo(f"warning: {warning}", err=True)
        console.print(consequences.of(situation, plan))
        self._agree(consequences.risks(situation, plan))
        if not self.dry_run:
            await self._opt_in(situation)
            if not await following.to_its_end(self.client, await self.client.create(REQUEST, request)):
                return False
        for advice in preview.for_git(situation, plan):
            console.print(advice)
        return True

    def _request(self, situation: Situation, change: Object) -> Object:
        spec = situation.target.spec
        prefix = names.shortened(objects.name(situation.configuration), 50)
        return {
            "apiVersion": REQUEST.api_version,
            "kind": REQUEST.name,
            "metadata": {"namespace": self.namespace, "generateName": f"{prefix}-"},
            "spec": {
                "type": requests.RECONFIGURING,
                "clusterName": spec.cluster_ref,
                "reconfigure": {"componentName": spec.component_name} | change,
                "ttlSecondsAfterSucceed": _KEPT_SECONDS,
                "ttlSecondsAfterUnsuccessfulCompletion": _KEPT_SECONDS,
            },
        }

    def _agree(self, risks: list[str]) -> None:
        for risk in risks:
            typer.echo(risk, err=True)
        if not risks or self.yes or self.dry_run:
            return
        if not sys.stdin.isatty():
            raise TrimtabError("nothing was changed. To agree to that restart, pass --yes")
        if not typer.confirm("Restart anyway?", err=True):
            raise TrimtabError("nothing was changed")

    async def _opt_in(self, situation: Situation) -> None:
        workload, configuration = situation.target.workload, situation.configuration
        if not marks.is_set(workload, marks.RECONFIGURE):
            change = {"metadata": {"annotations": {marks.RECONFIGURE: "true"}}}
            await self.client.patch(targets.KINDS[workload["kind"]], workload, change)
            typer.echo(f"Opted {objects.title(workload)} in, with the annotation {marks.RECONFIGURE}.", err=True)
        if not objects.uid(configuration):
            await self.client.create(CONFIGURATION, configuration)
            typer.echo(f"Created {objects.title(configuration)}.", err=True)
