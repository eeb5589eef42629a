"""A database's replicas that are no pods of its workload.

Their addresses tell little, since a Service or a proxy can put its own in their place. So they are counted, and
looked for among the namespace's pods.
"""

from collections import defaultdict
from collections.abc import Sequence

from trimtab import profiles
from trimtab.changes import lifecycle
from trimtab.changes.checks.instance import Instance
from trimtab.changes.containers import Container
from trimtab.kube import objects
from trimtab.kube.client import Client, Query
from trimtab.kube.kinds import POD
from trimtab.kube.objects import Object, dig
from trimtab.kube.pods import ExecError
from trimtab.profiles.base import Member, Outsider
from trimtab.profiles.errors import UnavailableError
from trimtab.runtime import tasks


def count(members: Sequence[Member], own: Sequence[Object]) -> int:
    """How many stream from these servers, beside each other. `own` are the workload's pods."""
    followers = [address for member in members for address in member.followers]
    lineages = {member.lineage for member in members if member.followers}
    streaming = sum(member.is_replica and not member.broken and member.lineage in lineages for member in members)
    # Addresses count too, since a follower that waits for its copy of the data still says that its link is down.
    ours = {dig(pod, "status", "podIP") for pod in own if not dig(pod, "spec", "hostNetwork")}
    behind_a_proxy = max(streaming - len(ours.intersection(followers)), 0)
    return max(sum(address not in ours for address in followers) - behind_a_proxy, 0)


async def find(
    client: Client, model: Instance, members: Sequence[Member], own: Sequence[Object]
) -> dict[str, list[Outsider]]:
    """By lineage. `model` is one of the workload's servers, and only a container that looks like it is asked."""
    assert model.server
    profile, ours = type(model.server), set(map(objects.uid, own))
    image = profiles.image_name(model.place.container)
    addresses = sorted({address for member in members for address in member.followers})

    def is_likely(pod: Object, spec: Object) -> bool:
        is_alike = profiles.image_name(spec) == image or profile in profiles.named_by(spec)
        return is_alike or dig(pod, "status", "podIP") in addresses

    async def ask(pod: Object, spec: Object) -> tuple[Member, Outsider] | None:
        server = profile(Container(client, pod, spec).for_profile, model.texts)
        try:
            return await server.member(), Outsider(f"pod {objects.name(pod)}", server)
        except (UnavailableError, ExecError):
            return None

    everyone = await client.select(Query(POD, objects.namespace(model.pod)))
    others = [pod for pod in everyone if objects.uid(pod) not in ours and lifecycle.is_running(pod)]
    answers = await tasks.limited(
        ask(pod, spec) for pod in others for spec in pod["spec"]["containers"] if is_likely(pod, spec)
    )
    found: dict[str, list[Outsider]] = defaultdict(list)
    missing, lineages = count(members, own), {member.lineage for member in members}
    for member, outsider in filter(None, answers):
        if member.is_replica and member.lineage in lineages:
            found[member.lineage].append(outsider)
            missing -= not member.broken
    for lineage in {member.lineage for member in members if member.followers and missing > 0}:
        found[lineage].append(Outsider(f"{missing} of those that connect from {', '.join(addresses)}"))
    return found
