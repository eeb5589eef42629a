"""What a plan does to the pods, in words."""

from trimtab.health import rollout
from trimtab.kube import objects
from trimtab.reconfigure import fleet
from trimtab.reconfigure.choosing import Plan
from trimtab.reconfigure.situation import Situation


def of(situation: Situation, plan: Plan) -> str:
    count = rollout.desired(situation.target.workload)
    pods = f"{count} pods, one first" if count > 1 else "the pod"
    if plan.unwell and not plan.restarts:
        others = ", and reloads the others" if plan.action == "Reload" and len(plan.unwell) < count else ""
        return f"This replaces the failing {', '.join(map(objects.title, plan.unwell))}{others}."
    if plan.restarts:
        return f"This restarts {pods}: {plan.why_restart}."
    return f"This reloads {pods}, with no restart." if plan.action == "Reload" else "The pods need no change."


def risks(situation: Situation, plan: Plan) -> list[str]:
    """What a person must agree to."""
    workload, found = situation.target.workload, []
    if plan.restarts and rollout.desired(workload) == 1:
        found.append(f"{objects.title(workload)} has a single replica, so the restart can interrupt service.")
    if (plan.restarts or plan.unwell) and fleet.has_empty_dir(workload["spec"]["template"]["spec"]):
        found.append("Its pods have emptyDir volumes, whose data the restart deletes.")
    return found
