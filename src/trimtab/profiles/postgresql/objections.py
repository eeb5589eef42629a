"""What a running PostgreSQL has against files that it would start with: its standbys, its slots and its clients."""

import re
from collections.abc import AsyncIterator, Iterator, Sequence

import msgspec

from trimtab.formats import spelling
from trimtab.kube.objects import Object
from trimtab.profiles import catalog
from trimtab.profiles.base import Objection, Proposal
from trimtab.profiles.postgresql import hba
from trimtab.profiles.postgresql.client import Client, Login, reason
from trimtab.profiles.reading import Reading

# A standby stops replaying, and does not start, with any of these below its primary's.
STANDBY_LIMITS = (
    "max_connections",
    "max_locks_per_transaction",
    "max_prepared_transactions",
    "max_wal_senders",
    "max_worker_processes",
)

_USE = """
SELECT json_build_object(
  'limits', (SELECT json_object_agg(name, setting) FROM pg_settings WHERE name LIKE 'max\\_%'),
  'conninfo', current_setting('primary_conninfo'),
  'prepared', (SELECT count(*) FROM pg_prepared_xacts),
  'slots', (SELECT coalesce(json_agg(s), '[]') FROM (SELECT slot_name, slot_type, active FROM pg_replication_slots) s),
  'senders', (SELECT coalesce(json_agg(application_name), '[]') FROM pg_stat_replication),
  'clients', (SELECT coalesce(json_agg(c), '[]') FROM (
    SELECT usename AS user, datname AS database, host(client_addr) AS address, ssl AS is_encrypted,
      backend_type = 'walsender' AS is_replica, count(*) AS sessions,
      CASE WHEN rolpassword IS NULL THEN 'none' WHEN rolpassword LIKE 'md5%' THEN 'md5' ELSE 'scram' END AS password,
      ARRAY(SELECT rolname FROM pg_roles r WHERE pg_has_role(usesysid, r.oid, 'member')) AS roles
    FROM pg_stat_activity JOIN pg_stat_ssl USING (pid) JOIN pg_authid a ON a.oid = usesysid
    WHERE backend_type IN ('client backend', 'walsender') AND application_name != 'trimtab' AND rolcanlogin
    GROUP BY usename, usesysid, datname, client_addr, ssl, backend_type, rolpassword) c));
"""
_RECOVERY_TARGETS = tuple(f"recovery_target{ending}" for ending in ("", "_lsn", "_name", "_time", "_xid"))
_BY_PASSWORD = {"md5", "scram-sha-256", "password"}
_SYNCHRONOUS = re.compile(r"\s*(?:(?:FIRST|ANY)\s+)?(\d+)\s*\((.*)\)\s*", re.IGNORECASE | re.DOTALL)


def number(name: str, text: str | None) -> int:
    """Of a limit. None stands for its default."""
    given = catalog.of("postgresql").parameters[name].rule["default"] if text is None else text
    return int(spelling.number(given.strip("'"), "postgresql") or 0)


async def of(client: Client, proposal: Proposal) -> list[Objection]:
    use = await client.json(_USE)
    found = [*_too_small(proposal, use), *_out_of_role(proposal), *_cut_off(proposal, use, client.container.address)]
    found += [objection async for objection in _standby_limits(client, proposal, use)]
    if [line.text for line in proposal.before.rules["hba_file"]] != [s.text for s in proposal.after.rules["hba_file"]]:
        found += _shut_out(proposal, use, await client.log_in(proposal.member.port), client.container.address)
    return found


def _limit(files: Reading, name: str) -> int:
    return number(name, files.value(name) or None)


def _too_small(proposal: Proposal, use: Object) -> Iterator[Objection]:
    sessions = sum(client["sessions"] for client in use["clients"] if not client["is_replica"])
    in_use = {
        "max_connections": (sessions, "clients are connected; disconnect some first"),
        "max_wal_senders": (len(use["senders"]), "replicas stream from this server; remove some first"),
        "max_replication_slots": (len(use["slots"]), "slots exist, and the server would not start; drop some first"),
        "max_prepared_transactions": (use["prepared"], "are prepared, and the server would not start; end them first"),
    }
    for name in proposal.changes(*in_use):
        count, words = in_use[name]
        if (limit := _limit(proposal.after, name)) < count:
            yield Objection(f"{name} would be {limit}, but {count} {words}")
    level = proposal.after.value("wal_level", "replica").lower()
    stuck = [s["slot_name"] for s in use["slots"] if level == "minimal" or s["slot_type"] == "logical" != level]
    if stuck and proposal.changes("wal_level"):
        yield Objection(f"with wal_level={level} the server would not start; first drop the slots {', '.join(stuck)}")


def _out_of_role(proposal: Proposal) -> Iterator[Objection]:
    after, switch = proposal.after, "default_transaction_read_only"
    if not proposal.member.is_replica:
        if proposal.changes(switch) and spelling.truth(after.value(switch, "off")):
            yield Objection(f"With {switch}, clients' writes to the primary fail", "read only", is_meant=True)
        return
    if proposal.changes("hot_standby") and not spelling.truth(after.value("hot_standby", "on")):
        yield Objection(
            "without hot_standby a standby lets nobody log in, so Trimtab could not confirm it; leave it on"
        )
    for name in (name for name in proposal.changes(*_RECOVERY_TARGETS) if after.value(name)):
        yield Objection(f"at {name} a standby stops following its primary, and may become one itself; leave it out")


def _cut_off(proposal: Proposal, use: Object, address: str) -> Iterator[Objection]:
    after, member = proposal.after, proposal.member
    listens = {word.strip() for word in after.value("listen_addresses", "localhost").split(",")}
    cutting = proposal.changes("port") if number("port", after.value("port") or None) != member.port else []
    cutting += [] if listens & {"*", "0.0.0.0", "::", address} else proposal.changes("listen_addresses")
    if cutting and member.followers:
        yield Objection(f"its replicas could not reach the server after that change of {cutting[0]}; remove them first")

    wanted = after.value("synchronous_standby_names").strip()
    if wanted and not member.is_replica and proposal.changes("synchronous_standby_names"):
        counted = _SYNCHRONOUS.fullmatch(wanted)
        needed, listed = (int(counted[1]), counted[2]) if counted else (1, wanted)
        names = {name.strip().strip('"').lower() for name in listed.split(",")}
        if (present := sum("*" in names or sender.lower() in names for sender in use["senders"])) < needed:
            yield Objection(
                f"every commit would hang: synchronous_standby_names needs {needed} of its standbys, and {present} are "
                f"connected. The connected ones are named {', '.join(use['senders']) or '(none)'}",
                is_harmful=True,
            )


async def _standby_limits(client: Client, proposal: Proposal, use: Object) -> AsyncIterator[Objection]:
    """Within the workload the order of the restarts sees to these."""
    for name in STANDBY_LIMITS if proposal.restarts else ():
        old, new = int(use["limits"][name]), _limit(proposal.after, name)
        if name not in proposal.before.settings | proposal.after.settings:
            continue
        if new > old and not proposal.member.is_replica:
            has_standbys = any(c["is_replica"] and c["database"] is None for c in use["clients"])
            theirs = {o.title: await o.value(name) for o in proposal.outsiders if o.server or has_standbys}
            if low := [title for title, value in theirs.items() if value is not None and int(value) < new]:
                yield Objection(
                    f"{name}={new} would stop the standbys in {', '.join(low)}, which have less. Raise it there first"
                )
            unknown = [title for title, value in theirs.items() if value is None]
            unknown += [
                f"slot {s['slot_name']}" for s in use["slots"] if s["slot_type"] == "physical" and not s["active"]
            ]
            if unknown:
                text = (
                    f"A standby stops unless it has {name}={new} first, and these cannot be asked: {', '.join(unknown)}"
                )
                yield Objection(text, f"standbys' {name}", is_blind=True)
        elif new < old and proposal.member.is_replica and not proposal.has_own_primary:
            result = await client.as_standby(use["conninfo"], f"SHOW {name}")
            if result.code:
                text = f"A standby does not start with less {name} than its primary, which cannot be asked"
                yield Objection(f"{text}: {reason(result.err)}", f"primary's {name}", is_blind=True)
            elif int(result.out) > new:
                yield Objection(
                    f"a standby does not start with {name}={new} while its primary has {int(result.out)}. "
                    "Lower it on the primary first"
                )


def _shut_out(proposal: Proposal, use: Object, logins: Sequence[Login], address: str) -> Iterator[Objection]:
    """Those that are connected must stay able to. An account that nobody is seen to use may be shut out on purpose."""
    is_encrypted = None if spelling.truth(proposal.after.value("ssl", "off")) else False
    clients: dict[hba.Client, str] = {
        hba.Client(login.user, login.database, address, is_encrypted): login.label
        for login in logins
        if not login.failure
    }
    for row in use["clients"]:
        seen = msgspec.convert(row | {"is_encrypted": row["is_encrypted"] or is_encrypted}, hba.Client)
        clients[seen] = ""
    rejected, challenged = [], []
    for client, label in clients.items():
        old, new = (hba.methods(files.rules["hba_file"], client) for files in (proposal.before, proposal.after))
        if new == {hba.REJECT} != old and label:
            text = f"pg_hba.conf would no longer let {client.user} log in from the pods' network"
            yield Objection(text, f"login of {client.user}", (label,))
        elif new == {hba.REJECT} != old:
            rejected.append(str(client))
        elif not (label or "trust" in new or new & old or (new & _BY_PASSWORD and old & _BY_PASSWORD)):
            challenged.append(f"{client} by {' or '.join(sorted(new - {hba.REJECT}))}")
    if rejected:
        yield Objection(
            f"pg_hba.conf would shut out {_some(rejected)}. Keep a line for each, or disconnect them first",
            is_harmful=True,
        )
    if challenged:
        yield Objection(
            f"These would have to log in another way, and fail if they cannot: {_some(challenged)}", "logins"
        )


def _some(names: list[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
