"""What a running MySQL has against files that it would start with. All of this is pure."""

from collections.abc import Iterator, Mapping

from trimtab.formats import spelling
from trimtab.kube.objects import Object
from trimtab.profiles.base import Objection, Proposal
from trimtab.profiles.mysql import variables
from trimtab.profiles.mysql.dialect import Dialect
from trimtab.profiles.reading import Reading


def of(
    dialect: Dialect, proposal: Proposal, live: Mapping[str, Object], use: Object, address: str
) -> Iterator[Objection]:
    """`live` has the variables that change, and `use` counts the server's connections."""
    after = proposal.after
    for name, variable in live.items():
        value = after.value(variables.identity(name))
        if variable["value"] in ("ON", "OFF") and spelling.truth(value) is not None and not variables.switch(value):
            yield Objection(f"{name}: {dialect.title} does not know the word {value} when it starts; write ON or OFF")
    if proposal.changes("read_only") and _is_on(after, "super_read_only") and _is_on(after, "read_only") is False:
        yield Objection("read_only would be on again after a restart, since super_read_only is on; change both")
    yield from _shutting_out(proposal, use)
    if proposal.member.followers and (cause := _cutting(dialect, proposal, address)):
        yield Objection(f"its replicas would stop after that change of {cause}; detach them first")
    if proposal.changes("server_id") and any(peer.is_replica for peer in proposal.peers) and len(proposal.peers) > 1:
        yield Objection("every pod would get the same server_id, and replicas would skip writes; set it for each pod")


def _shutting_out(proposal: Proposal, use: Object) -> Iterator[Objection]:
    """Our own account would not notice these."""
    after = proposal.after
    limit = spelling.number(after.value("max_connections", "151"), "ini") or 0
    if proposal.changes("max_connections") and limit < use["connected"]:
        yield Objection(f"max_connections would be {limit}, but {use['connected']} are in use; end some first")
    for name in proposal.changes("read_only", "super_read_only", "transaction_read_only"):
        if _is_on(after, name) and not proposal.member.is_replica:
            yield Objection(f"With {name}, clients' writes to the primary fail", "read only", is_meant=True)
    if proposal.changes("offline_mode") and _is_on(after, "offline_mode"):
        yield Objection("offline_mode disconnects every client and replica that is no administrator", "offline")
    if proposal.changes("require_secure_transport") and _is_on(after, "require_secure_transport") and use["plain"]:
        yield Objection(
            f"require_secure_transport would shut out {use['plain']}, connected without TLS. Have them use TLS first"
        )


def _cutting(dialect: Dialect, proposal: Proposal, address: str) -> str | None:
    after = proposal.after
    bound = {word.strip() for word in after.value("bind_address", "*").split(",")}
    logs = [files.settings.get("log_bin") for files in (proposal.before, after)]
    usual = "log_bin" if dialect.logs_by_default else "skip_log_bin"
    logs_to = [(entry.name, entry.value) if entry else (usual, "") for entry in logs]
    cuts = {
        "port": proposal.changes("port") and after.value("port", "3306") != str(proposal.member.port),
        "bind_address": proposal.changes("bind_address") and not bound & {"*", "0.0.0.0", "::", address},
        "skip_networking": proposal.changes("networking") and _is_on(after, "networking"),
        "log_bin": logs_to[0] != logs_to[1],
        "gtid_mode": proposal.changes("gtid_mode") and proposal.restarts and proposal.outsiders,
    }
    return next((name for name, does in cuts.items() if does), None)


def _is_on(files: Reading, name: str) -> bool | None:
    return variables.switch(files.value(name)) == "ON" if name in files.settings else None
