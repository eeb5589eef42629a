"""Asking a workload's database servers about a change, before anything is written. It changes nothing.

Every server is asked, since each has files, arguments, data and clients of its own.
"""

import asyncio
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from trimtab.changes import contents
from trimtab.changes.checks import outsiders
from trimtab.changes.checks.instance import Instance, texts_of
from trimtab.changes.containers import without_secrets
from trimtab.changes.contents import Files
from trimtab.changes.files import differences
from trimtab.changes.files.differences import Difference
from trimtab.changes.planning import readers
from trimtab.changes.planning.inspection import Findings
from trimtab.changes.programs import Program
from trimtab.changes.targets.base import Target
from trimtab.changes.targets.mounts import Place
from trimtab.formats import Setting, spelling
from trimtab.health import pods as health
from trimtab.kube import objects, quantities
from trimtab.kube.client import Client
from trimtab.kube.objects import Object, dig
from trimtab.kube.pods import ExecError
from trimtab.profiles import container
from trimtab.profiles.base import UNTOLD, Member, Objection, Profile, Proposal, Survey
from trimtab.profiles.errors import UnavailableError
from trimtab.profiles.reading import COMMAND_LINE, Reading
from trimtab.runtime import marks, tasks

_PASSING_VOLUMES = ("emptyDir", "ephemeral")


@dataclass(slots=True)
class Server:
    """One that has answered."""

    instance: Instance
    profile: Profile
    member: Member
    before: Reading
    after: Reading
    paths: dict[str, str]  # of the files in its container, by their keys
    survey: Survey = field(default_factory=lambda: Survey({}))
    new_errors: list[str] = field(default_factory=list)
    unknown: Collection[str] = ()  # the names that its check has refused
    old_errors: list[str] = field(default_factory=list)

    @property
    def pod(self) -> str:
        return objects.name(self.instance.pod)

    def reads(self, key: str) -> bool:
        return self.paths.get(key) in self.before.opened | self.after.opened


@dataclass(slots=True)
class Database:
    """One program, in the containers that run it."""

    client: Client
    target: Target
    key: str  # of its main file
    program: Program
    profile: type[Profile]
    places: Sequence[Place]
    servers: list[Server] = field(default_factory=list)
    unavailable: str = ""
    is_examined: bool = False

    def concerns(self, key: str) -> bool:
        own = {place.container["name"] for place in self.places}
        places = self.target.places(key)
        if (program := places[0].program) and program.profile is not self.profile:
            return False
        return any(place.container["name"] in own for place in places) and bool(program or places[0].path)

    async def examine(
        self, pods: Sequence[Object], old: Files, new: Files, found: Sequence[Difference]
    ) -> list[Difference]:
        """Returns the changes to parameters that follow from those to whole files and to includes."""
        self.is_examined, texts = True, texts_of(self.target, self.key, old, self.target.files)
        instances = [Instance(self.client, pod, place, texts) for pod in pods for place in self.places]
        try:
            answers = await tasks.limited(self._meet(instance, old, new, found) for instance in instances)
            self.servers = [server for server in answers if server]
            following = self._following(found)
            names = [change.name for change in (*found, *following) if change.is_parameter]
            await tasks.limited(self._judge(server, names) for server in self.servers)
        except (UnavailableError, ExecError) as error:
            self.servers, self.unavailable = [], str(error)
            return []
        return following

    def findings(self, key: str, found: Sequence[Difference]) -> Findings:
        own = {place.container["name"] for place in self.places}
        findings = Findings([p for p in self.target.places(key) if p.container["name"] in own], self.unavailable)
        if not self.servers:
            return findings
        first = self.servers[0]
        findings.facts, findings.similar = first.survey.facts, first.survey.similar
        findings.live = {name: fact.value for name, fact in first.survey.facts.items() if fact.value is not None}
        if self.profile.has_unlisted_options:  # a component's, which have a dot, are not checked
            findings.options = {c.name for c in found if "." not in c.name and c.name not in first.unknown}
        findings.is_uneven = len({server.reads(key) for server in self.servers}) > 1 or not self._agree()
        findings.is_read = first.reads(key) and not findings.is_uneven
        findings.is_copied = any(server.paths.get(key) in server.after.copied for server in self.servers)
        findings.rejection = "; ".join(dict.fromkeys(error for s in self.servers for error in s.new_errors))
        for server in self.servers:
            shadows = ((c.name, _shadow(server, c)) for c in found if c.key == key and c.is_parameter)
            findings.shadows |= {name: shadow for name, shadow in shadows if shadow}
        return findings

    async def objections(self, pods: Sequence[Object], *, restarts: bool) -> list[tuple[Server, Objection]]:
        peers = [server.member for server in self.servers]
        is_at_stake = restarts or any(self.profile.link_credentials & _moved(server).keys() for server in self.servers)
        found = (
            await outsiders.find(self.client, self.servers[0].instance, peers, pods) if peers and is_at_stake else {}
        )

        async def of(server: Server) -> list[tuple[Server, Objection]]:
            is_followed = server.member.followers or not server.member.is_replica
            elsewhere = found.get(server.member.lineage, ()) if is_followed else ()
            proposal = Proposal(server.before, server.after, restarts, server.member, peers, elsewhere)
            own = [*await server.profile.objections(proposal), *await _beyond_its_memory(server, proposal)]
            if objects.annotations(self.target.workload).get(marks.REPLACED) == marks.BY_ROLE:
                own = [each for each in own if each.risk != UNTOLD]  # its scripts are told who leads
            return [
                (server, objection)
                for objection in (*own, *(_against_a_restart(server, self.target.workload) if restarts else ()))
            ]

        return [pair for pairs in await tasks.limited(map(of, self.servers)) for pair in pairs]

    async def _meet(self, instance: Instance, old: Files, new: Files, found: Sequence[Difference]) -> Server | None:
        assert instance.server
        paths, texts = {}, [contents.texts(files) for files in (old, new)]
        for key in texts[0] | texts[1]:
            own = [place for place in self.target.places(key) if place.container == instance.place.container]
            if own and (own[0].path or own[0].program):  # one that an init container copies has no path
                paths[key] = own[0].path or own[0].file
        versions = ({path: files[key] for key, path in paths.items() if key in files} for files in texts)
        edited = [paths[change.key] for change in found if change.name and change.key in paths]
        try:
            member = await instance.server.member()
            return Server(
                instance, instance.server, member, *await instance.server.read(*versions, edited=edited), paths
            )
        except (UnavailableError, ExecError):
            if health.is_ready(instance.pod):
                raise
            return None

    async def _judge(self, server: Server, names: Sequence[str]) -> None:
        server.survey, errors = await asyncio.gather(server.profile.survey(names), server.profile.errors(server.after))
        is_same = server.before.mounted == server.after.mounted
        known = errors if is_same or not errors else await server.profile.errors(server.before)
        server.unknown = {error.unknown for error in errors}
        for error in (error for error in errors if error not in known or error.is_fatal):
            said = await without_secrets(self.client, server.instance.pod, str(error))
            (server.old_errors if error in known else server.new_errors).append(said)

    def _agree(self) -> bool:
        """Whether the new files mean the same change to every server."""
        return all(_moved(server) == _moved(self.servers[0]) for server in self.servers)

    def _following(self, found: Sequence[Difference]) -> list[Difference]:
        causes = [change.key for change in found if not change.is_parameter]
        if not causes or not self.servers or not self._agree():
            return []
        first, direct = self.servers[0], {self.profile.identity(change.name) for change in found}
        keys, following = {path: key for key, path in first.paths.items()}, []
        for identity in _moved(first).keys() - direct:
            entries = [files.settings.get(identity) for files in (first.before, first.after)]
            last = next(filter(None, reversed(entries)))
            key = keys[last.line.path] if keys.get(last.line.path) in causes else causes[0]
            old, new = (Setting(last.name, (last.name,), e.value, e.line.number) if e else None for e in entries)
            if (change := differences.of(self.program, key, last.name, old, new)).is_parameter:
                following.append(replace(change, via=self.key))
        return sorted(following, key=lambda change: change.name)


async def of(client: Client, target: Target, pod: Object | None) -> list[Database]:
    """`pod` shows in which containers they run."""
    found: list[Database] = []
    for key in target.database_keys:
        program = target.place(key).program
        if program and program.profile and not any(each.concerns(key) for each in found):
            places = await readers.of(client, target, key, pod)
            found.append(Database(client, target, key, program, program.profile, places))
    return found


def is_passing(pod: Object, spec: Object, folder: str) -> bool:
    """Whether a folder of the container ends with its pod."""
    mounts = {mount["mountPath"]: mount["name"] for mount in spec.get("volumeMounts", ())}
    volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", ())}
    mount = container.innermost(folder, mounts)
    return mount is None or any(kind in volumes.get(mounts[mount], ()) for kind in _PASSING_VOLUMES)


def loses_data(server: Server) -> bool:
    """Whether replacing its pod would."""
    member, instance = server.member, server.instance
    is_lost = member.is_in_memory or is_passing(instance.pod, instance.place.container, member.data)
    return is_lost and not member.is_empty and not member.is_replica


def _against_a_restart(server: Server, workload: Object) -> Iterator[Objection]:
    is_kept = not is_passing(server.instance.pod, server.instance.place.container, server.member.data)
    if is_kept and dig(workload, "spec", "strategy", "type") == "RollingUpdate":  # only a Deployment has a strategy
        yield Objection(
            f"a restart would start a second server on the data in {server.member.data} while this one runs, "
            f"and corrupt it. Set the strategy of {objects.title(workload)} to Recreate"
        )
    if loses_data(server) and not server.member.is_in_memory:
        where = f"{server.member.data}, which is on no persistent volume"
        yield Objection(f"{server.profile.title} keeps its data in {where}, so the restart deletes it", "volume")
    for error in server.old_errors:
        yield Objection(f"It may not start again, with this change or without: {error}", "start", is_blind=True)


async def _beyond_its_memory(server: Server, proposal: Proposal) -> list[Objection]:
    """The server would start, or take the value, and be killed once it uses that memory."""
    name = server.profile.memory_parameter
    if not proposal.changes(name) or name not in server.after.settings or name not in server.survey.facts:
        return []
    rule, value = server.survey.facts[name].rule, server.after.value(name)
    unit = spelling.number(rule.get(spelling.UNIT, "1"), server.profile.format, "B") or 1
    wanted = (spelling.number(value, server.profile.format, rule.get(spelling.UNIT, "")) or 0) * unit
    node = re.search(r"MemTotal: +(\d+) kB", (await server.instance.container.shell(["cat", "/proc/meminfo"])).out)
    if node is None:
        raise UnavailableError("cannot read /proc/meminfo")
    limit = quantities.parse(str(dig(server.instance.place.container, "resources", "limits", "memory", default="")))
    most, whose = (limit, "the container's limit") if limit else (int(node[1]) * 1024, "the node's memory")
    return [Objection(f"{name}={value} does not fit in {whose} of {most / 2**20:,.0f} MiB")] if wanted >= most else []


def _moved(server: Server) -> dict[str, str | None]:
    old, new = ({name: entry.value for name, entry in r.settings.items()} for r in (server.before, server.after))
    return {name: new.get(name) for name in old | new if old.get(name) != new.get(name)}


def _shadow(server: Server, change: Difference) -> str | None:
    """What would keep the file's value from counting at the next start."""
    if (fact := server.survey.facts.get(change.name)) and fact.shadowed_by:
        return f"in pod {server.pod}, {fact.shadowed_by}"
    identity, own = server.profile.identity(change.name), server.paths.get(change.key)
    entry = (server.before if change.new is None else server.after).settings.get(identity)
    if entry is None or change.via or not server.reads(change.key):
        return None
    if entry.line.path == COMMAND_LINE:
        return f"an argument of container {server.instance.place.container['name']} sets it too, and wins. Remove that"
    if entry.line.path != own or entry.name != change.name:
        how = "" if entry.name == change.name else f", as {entry.name}"
        return f"{entry.line.place} sets it too{how}, and wins. Change it there"
    if fact and change.new is not None and entry.value != change.new:
        return "another file sets it too, and the server adds up the two. Keep it in one"
    return None
