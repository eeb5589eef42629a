"""What a plan does to the pods, in words."""

from trimtab.changes import lifecycle
from trimtab.changes.history.observation import Observation
from trimtab.changes.planning import approval
from trimtab.changes.planning.approval import Risk
from trimtab.changes.planning.plan import Plan
from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.kube.kinds import DAEMON_SET


def of(observed: Observation, plan: Plan) -> str:
    count = rollout.desired(observed.target.workload)
    pods = f"{count} pods, one first" if count > 1 else "the pod"
    if plan.unwell and not plan.restarts:
        others = ", and reloads the others" if plan.action == "Reload" and len(plan.unwell) < len(plan.pods) else ""
        return f"This replaces the failing {', '.join(map(objects.title, plan.unwell))}{others}."
    if plan.then_reload:
        first = "starts an extra pod" if plan.replacement == "Surge" else "restarts one pod"
        return f"This {first}, since {plan.why_restart}. The others reload."
    if plan.restarts and plan.replacement == "Surge":
        return f"This tries an extra pod, and then restarts {count} pod{'s' * (count > 1)}: {plan.why_restart}."
    if plan.restarts:
        return f"This restarts {pods}: {plan.why_restart}."
    return f"This reloads {pods}, with no restart." if plan.action == "Reload" else "The pods need no change."


def to_approve(observed: Observation, plan: Plan, *, has_waited: bool) -> list[Risk]:
    """One that has waited does not get through because the server that objected is away."""
    wanted = rollout.desired(observed.target.workload)
    is_partial = any(each.is_examined and len({s.pod for s in each.servers}) < wanted for each in plan.databases)
    found = plan.risks or ([approval.UNASKED] if has_waited and is_partial else [])
    return approval.required(observed.guard.rules.approval, found)


def stops_service(observed: Observation, plan: Plan) -> bool:
    """Whether the only pod stops with nothing in its place."""
    is_sole = rollout.desired(observed.target.workload) == 1 and observed.target.kind != DAEMON_SET
    return plan.restarts and plan.replacement != "Surge" and is_sole


def risks(observed: Observation, plan: Plan) -> list[str]:
    """What a person must agree to."""
    workload, found = observed.target.workload, [*(risk.text for risk in plan.risks), *plan.cautions]
    if stops_service(observed, plan):
        found.append(f"{objects.title(workload)} has a single replica, so the restart can interrupt service.")
    is_known = bool(plan.servers) and not plan.unwell  # where they keep their data
    if (
        (plan.restarts or plan.unwell)
        and not is_known
        and lifecycle.has_empty_dir(workload["spec"]["template"]["spec"])
    ):
        found.append("Its pods have emptyDir volumes, whose data the restart deletes.")
    return found
