"""What a running Redis has against files that it would start with: its data, its replicas and its clients."""

from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass

from trimtab.formats import spelling
from trimtab.profiles.base import RECONNECT, UNTOLD, Objection, Profile, Proposal

_OUR_COMMANDS = ("config", "info", "client", "echo", "auth", "exists")
_OWN_FILES = 32

PARAMETERS = (
    *("appendonly", "save", "maxmemory", "maxmemory-policy", "maxclients", "min-replicas-to-write", "databases"),
    *("requirepass", "masterauth", "masteruser", "cluster-enabled", "shutdown-on-sigterm", "port", "bind"),
)


@dataclass(frozen=True, slots=True)
class Case:
    profile: type[Profile]
    proposal: Proposal
    live: Mapping[str, str]  # of PARAMETERS
    info: Mapping[str, str]
    address: str
    hears_the_stop: bool  # false if a shell is the container's first process, which passes no signal on
    starts_as_replica: bool
    open_files: int  # the most that its process may have

    @property
    def title(self) -> str:
        return self.profile.title

    def coming(self, name: str) -> str:
        """A restart also drops what was only set in the running server."""
        if self.proposal.restarts or self.proposal.changes(name):
            return self.proposal.after.value(name, self.profile.parameters()[name].rule.get("default", ""))
        return self.live.get(name, "")

    def moves(self, name: str) -> bool:
        return self.coming(name).lower() != self.live.get(name, "").lower()

    def number(self, name: str) -> int:
        return int(spelling.number(self.coming(name), "redis") or 0)

    @property
    def databases(self) -> dict[int, int]:
        """The number of keys in each."""
        used = {name: row for name, row in self.info.items() if name[:2] == "db" and name[2:].isdecimal()}
        return {int(name[2:]): int(row.removeprefix("keys=").partition(",")[0]) for name, row in used.items()}

    @property
    def keys(self) -> int:
        return sum(self.databases.values())


async def of(case: Case) -> list[Objection]:
    found = [*_memory(case), *_clients(case), *(_persistence(case) if case.keys else ())]
    return [*found, *[objection async for objection in _replication(case)]]


def _memory(case: Case) -> Iterator[Objection]:
    limit, old = case.number("maxmemory"), int(case.live["maxmemory"])
    used = int(case.info["used_memory"]) - int(case.info.get("mem_not_counted_for_evict", 0))
    policy = case.coming("maxmemory-policy").lower()
    was_safe = not old or limit < old or (case.live["maxmemory-policy"] == "noeviction") != (policy == "noeviction")
    if limit and limit < used and was_safe:
        result = "every write would fail" if policy == "noeviction" else "it would evict keys until the rest fit"
        text = f"{case.title} uses {used / 2**20:.1f} MiB for {case.keys:,} keys"
        yield Objection(f"{text}, and maxmemory would be {limit / 2**20:.1f} MiB, so {result}", "maxmemory")


def _persistence(case: Case) -> Iterator[Objection]:
    proposal, keys = case.proposal, f"{case.keys:,} keys"
    logs, will_log = (value.lower() == "yes" for value in (case.live["appendonly"], case.coming("appendonly")))
    if not proposal.restarts:
        if (logs or case.live["save"]) and not (will_log or case.coming("save")):
            yield Objection(
                f"With no persistence left, {case.title}'s next restart would lose its {keys}", "no persistence"
            )
        return
    if case.number("databases") <= max(case.databases):
        yield Objection(
            f"database {max(case.databases)} holds keys, so {case.title} would not start with fewer; move them"
        )
    if case.moves("cluster-enabled") or proposal.changes("replicaof"):
        yield Objection(f"In its new role {case.title} may drop its {keys}, or refuse to serve them", "role")
    if proposal.member.is_replica:  # it copies the data from its primary again
        return
    saves = case.live["save"] or "save" in case.live.get("shutdown-on-sigterm", "").split()
    if logs != will_log:
        lost = "come up empty, having no log yet" if will_log else "ignore its log, which has the latest data"
        text = f"restarted with appendonly={case.coming('appendonly')}, {case.title} would {lost}"
        if (will_log or not saves) and "appendonly" in proposal.before.settings | proposal.after.settings:
            yield Objection(
                f"{text}. First change appendonly{'' if will_log else ' and save'} alone, which needs no restart"
            )
            return
        if not saves:  # it was set by hand, or by an argument that we cannot see
            yield Objection(f"No file says appendonly=yes. If {text}; so first set it alone", "log", is_blind=True)
            return
    if not (logs and will_log):
        if not saves:
            text = f"{case.title} has no persistence, so the restart loses its {keys}, on its replicas too"
            yield Objection(f"{text}. To keep them, first set appendonly=yes alone", "restart")
        elif "nosave" in case.live.get("shutdown-on-sigterm", "") or not case.hears_the_stop:
            lost = "the writes since its last snapshot"
            text = f"{case.title} would not save as its pod stops, so the restart loses {lost}"
            yield Objection(f"{text}. To keep them, first set appendonly=yes alone", "restart")


def _clients(case: Case) -> Iterator[Objection]:
    changes, connected = case.proposal.changes, int(case.info["connected_clients"])
    if changes("maxclients") and case.number("maxclients") <= (used := connected + len(case.proposal.member.followers)):
        yield Objection(f"maxclients would let nobody else in, since {used} connections are in use; end some first")
    # Asked for far more, Redis stops serving for minutes while it searches for a number that it may have.
    if changes("maxclients") and case.number("maxclients") > (most := case.open_files - _OWN_FILES):
        yield Objection(f"maxclients can be {most} at most, by the container's limit on open files")
    for name in changes(*(f"rename-command {command}" for command in _OUR_COMMANDS)):
        if name in case.proposal.after.settings:
            yield Objection(
                f"Trimtab needs {name.split()[1].upper()} to check and confirm changes; limit it by ACL instead"
            )
    if changes("port") and not case.number("port"):
        yield Objection("with port 0 no client could connect without TLS, nor could Trimtab; keep a port")
    replicas, needed = len(case.proposal.member.followers), case.number("min-replicas-to-write")
    if changes("min-replicas-to-write") and not case.proposal.member.is_replica and needed > replicas:
        yield Objection(
            f"every write would fail: min-replicas-to-write would be {needed}, and {replicas} are connected"
        )


async def _replication(case: Case) -> AsyncIterator[Objection]:
    proposal, member, password = case.proposal, case.proposal.member, case.coming("requirepass")
    touched = proposal.changes("requirepass", "masterauth")
    if member.is_replica and proposal.has_own_primary and touched and not case.coming("masteruser"):
        if case.coming("masterauth") != password:
            yield Objection("the replicas could not connect again; give masterauth the same value as requirepass")
        elif proposal.restarts and password != case.live["requirepass"]:
            yield Objection("a restarted replica could not reach a primary with the old password; change that alone")
    elif member.is_replica and not proposal.has_own_primary and proposal.changes("masterauth", "masteruser"):
        text = "Its primary is no pod of this workload. Until it takes these credentials, replicas cannot connect again"
        yield Objection(text, "masterauth", (RECONNECT,))
    if member.is_replica and proposal.restarts and not case.starts_as_replica:
        yield Objection("Nothing in its configuration makes this replica one again after the restart", UNTOLD)

    for outsider in proposal.outsiders if password != case.live["requirepass"] else ():
        if (theirs := await outsider.value("masterauth")) is None:
            text = f"Replicas need the new password as their masterauth, and these cannot be asked: {outsider.title}"
            yield Objection(text, "replicas' masterauth", is_blind=True)
        elif theirs != password and not await outsider.value("masteruser"):
            yield Objection(f"the replica in {outsider.title} could not connect again; first set masterauth there")
    bound = {word.lstrip("-") for word in case.coming("bind").split()} or {"*"}
    cutting = [] if bound & {"*", "0.0.0.0", "::*", case.address} else proposal.changes("bind")
    cutting += proposal.changes("port") if case.number("port") != member.port else []
    if cutting and member.followers:
        yield Objection(f"its replicas could not reach the server after that change of {cutting[0]}; remove them first")
