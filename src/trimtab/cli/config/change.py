"""`trimtab config set` and `rollback`: plan, show, ask, hand the change to the operator, and follow it."""

import asyncio
import time
from dataclasses import dataclass

import typer

from trimtab.changes.errors import NotYetError, RefusedError, UnansweredError
from trimtab.changes.history.observation import Observation
from trimtab.changes.planning import consequences, planner
from trimtab.changes.planning.plan import Plan
from trimtab.changes.requests import Request
from trimtab.cli import asking, printing
from trimtab.cli.config import edit, following
from trimtab.errors import TrimtabError, UsageError
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kubeblocks import policies
from trimtab.views import lookup
from trimtab.views.actions import config
from trimtab.views.actions.config import Asked
from trimtab.views.config import preview, subjects
from trimtab.views.config.subjects import Hints


def asked(assignments: list[str], removals: list[str], file: str | None = None, policy: str | None = None) -> Asked:
    if not assignments and not removals:
        raise UsageError("there is nothing to change. Give NAME=VALUE, or --unset NAME")
    if policy and policy not in policies.STRATEGIES:
        raise UsageError(f"--policy: {policy!r} is not one of {', '.join(policies.STRATEGIES)}")
    values = [*((name, None) for name in removals), *map(edit.parse_assignment, assignments)]
    if not all(name.strip() for name, _ in values):
        raise UsageError("--unset needs a parameter's name")
    return Asked(values, file, policy)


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

    async def set(self, subject: str, wanted: Asked, hints: Hints) -> bool:
        guard = await subjects.stored_or_drafted(self._reader, subject, self.component, hints)
        observed = await Observation.of(self._reader, guard, opted_in=True)
        programs = [program for key in observed.files if (program := observed.target.place(key).program)]
        for option, given, used in (
            ("engine", hints.engine, sorted({program.name for program in programs})),
            ("format", hints.format, sorted({program.format_name for program in programs})),
        ):
            if given and given not in used:
                title, fix = objects.title(guard.obj), "leave the option out" if used else "add the file to its spec"
                raise UsageError(f"--{option}: {title} uses {', '.join(used) or 'none'}; {fix}")
        return await self._carry_out(observed, wanted)

    async def roll_back(self, subject: str, number: int | None) -> bool:
        observed = await Observation.of(self._reader, await subjects.stored(self._reader, subject, self.component))
        wanted = await config.going_back(observed, number)
        if wanted.force and (running := observed.history.running):
            typer.echo(f"Calling off revision {running.number}, which is under way.", err=True)
        else:
            typer.echo(f"Going back to revision {wanted.revision}.", err=True)
        return await self._carry_out(observed, wanted)

    async def restart(self, observed: Observation) -> bool:
        return await self._carry_out(observed, Asked(restart=True))

    async def _carry_out(self, observed: Observation, wanted: Asked) -> bool:
        request = config.drafted(observed, wanted)
        observed, plan = await self._planned(observed, request)
        console = printing.console()
        for heading, lines in preview.diff(observed, plan):
            for line in printing.diff(lines, heading=heading):
                console.print(line)
        for warning in plan.warnings:
            typer.echo(f"warning: {warning}", err=True)
        console.print(consequences.of(observed, plan))
        asking.agree(consequences.risks(observed, plan), is_given=self.yes or self.dry_run)
        if not self.dry_run:
            async for done in config.opt_in(self.client, observed):
                typer.echo(done, err=True)
            agreed = [risk for risk in plan.risks if not (risk.is_blind and self.yes)]
            if not await following.to_its_end(self.client, await config.submit(self.client, observed, request, agreed)):
                return False
        for advice in preview.for_git(observed, plan):
            console.print(advice)
        return True

    async def _planned(self, observed: Observation, request: Request) -> tuple[Observation, Plan]:
        """A server that is starting, maybe for somebody else's change, can soon be asked."""
        said, deadline = "", time.monotonic() + observed.guard.rules.deadline_seconds
        while True:
            try:
                return observed, await planner.for_request(observed, request)
            except (NotYetError, RefusedError) as error:
                is_busy = isinstance(error, UnansweredError) and observed.history.running
                if not (is_busy or isinstance(error, NotYetError)) or time.monotonic() > deadline:
                    raise TrimtabError(f"refused: {RefusedError(error).followed_by('Nothing was changed')}") from None
                if said != (said := str(error) if isinstance(error, NotYetError) else "waiting for another change"):
                    typer.echo(f"  {said}", err=True)
            await asyncio.sleep(1)  # no watch tells when a server answers
            guard = await subjects.again(self._reader, observed.guard)
            observed = await Observation.of(self._reader, guard, opted_in=True)
