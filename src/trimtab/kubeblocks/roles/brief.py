"""What a Cluster tells the roles' controller, in an annotation of the StatefulSet. All of this is pure."""

from typing import Self

import msgspec

from trimtab.kube import objects
from trimtab.kube.objects import Object
from trimtab.kubeblocks.api import cluster as api
from trimtab.profiles import PROFILES, roles
from trimtab.runtime import marks
from trimtab.runtime.failures import InvalidError

LABEL = "kubeblocks.io/role"
REPLICAS = "apps.kubeblocks.io/component-replicas"  # annotation of a pod, which scripts read

_ANNOTATION = marks.PREFIX + "roles"
_HANDLERS = {"postgres": "postgresql", "wesql": "mysql", "apecloud-postgresql": "postgresql"}


class Brief(msgspec.Struct, frozen=True, omit_defaults=True):
    """A stored format: fields may only be added, with defaults."""

    replicas: int  # even while it is stopped
    handler: str = ""
    actions: tuple[str, ...] = ()
    period: int = 1
    leader: str = "primary"
    followers: tuple[str, ...] = ("secondary",)
    learner: str = ""
    is_declared: bool = False  # otherwise it is a plain database, which is watched for a second primary
    is_elected: bool = False  # its members elect the leader, so no pod is told to begin as one
    tells_replicas: bool = False

    @classmethod
    def on(cls, workload: Object | None) -> Self | None:
        return objects.json_annotation(workload, _ANNOTATION, cls)

    @property
    def annotation(self) -> dict[str, str]:
        return {_ANNOTATION: msgspec.json.encode(self).decode()}

    @property
    def has_probe(self) -> bool:
        return bool(self.handler or self.actions)

    def named(self, answer: str) -> str:
        """The definition's name for what a probe has said. Empty if it has none."""
        own = {name.lower(): name for name in (self.leader, *self.followers, self.learner)}
        follower = next(iter(self.followers), "follower")
        usual = {"leader": self.leader, "follower": follower, "learner": self.learner or follower}
        return (own | usual if not self.actions else usual | own).get(answer, "")


def of(definition: api.ComponentDef, replicas: int, at: str) -> Brief | None:
    """None for a component that needs no watching. Raises InvalidError."""
    rsm, consensus = definition.rsm_spec, definition.consensus_spec
    probe = rsm.role_probe or definition.probes.role_probe or api.RoleProbe()
    is_declared = definition.workload_type in ("Consensus", "Replication") or bool(rsm.roles)
    if definition.workload_type == "Stateless":
        if is_declared:
            raise InvalidError(f"{at}.rsmSpec.roles", "a Stateless component has no roles; make it Stateful")
        return None
    hints = [
        probe.builtin_handler_name,
        definition.character_type,
        *(c.constraint_ref for c in definition.config_specs),
    ]
    known = roles.HANDLERS if is_declared else PROFILES
    handler = next((name for hint in hints if (name := _HANDLERS.get(hint, hint)) in known), "")
    actions = tuple(" ".join(action.command) for action in probe.custom_handler if is_declared)
    if is_declared and not (handler or actions):
        fix = f"give a customHandler here, or one of these as characterType: {', '.join(roles.HANDLERS)}"
        raise InvalidError(f"{at}.rsmSpec.roleProbe", f"nothing tells the role of a pod of {definition.name}; {fix}")

    is_elected = definition.workload_type == "Consensus"
    leader, followers, learner = ("leader", ["follower"], "") if is_elected else ("primary", ["secondary"], "")
    if rsm.roles:
        if len(leaders := [role.name for role in rsm.roles if role.is_leader]) != 1:
            raise InvalidError(f"{at}.rsmSpec.roles", f"has {len(leaders)} roles with isLeader; give it to one")
        leader, followers = leaders[0], [role.name for role in rsm.roles if role.can_vote and not role.is_leader]
        learner = next((role.name for role in rsm.roles if not (role.can_vote or role.is_leader)), "")
    elif consensus:
        leader, followers = consensus.leader.name, [each.name for each in consensus.followers]
        learner = consensus.learner.name if consensus.learner else ""
    tells_replicas = is_declared or REPLICAS in msgspec.json.encode(definition.pod_spec).decode()
    if not (handler or actions or tells_replicas):
        return None
    period = probe.period_seconds if is_declared else 5
    return Brief(
        replicas, handler, actions, period, leader, tuple(followers), learner, is_declared, is_elected, tells_replicas
    )
