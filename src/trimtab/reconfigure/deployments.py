"""Restarting a Deployment: by a stamp on its pod template, so that new pods surge. All of this is pure.

For the trial the Deployment is slowed to one new pod, which does not count as available until we let go.
"""

from trimtab.kube import objects
from trimtab.kube.objects import Object, dig
from trimtab.reconfigure.api.configuration import Run

_LONGEST_HOLD = 3600


def own_settings(deployment: Object, run: Run) -> Object:
    (key,) = run.stamp
    return {"pace": _pace(deployment), "stamp": _template_annotations(deployment).get(key, "")}


def is_stamped(deployment: Object, run: Run) -> bool:
    return bool(run.stamp) and run.stamp.items() <= _template_annotations(deployment).items()


def has_stamp(pod: Object, run: Run) -> bool:
    return bool(run.stamp) and run.stamp.items() <= objects.annotations(pod).items()


def rolling(deployment: Object, run: Run, own: Object) -> Object:
    """The patch that starts the restart."""
    pace = {} if run.trial_passed else _slowed(deployment, own["pace"])
    return {"spec": pace | {"template": {"metadata": {"annotations": run.stamp}}}}


def released(deployment: Object, run: Run, *, unstamp: bool = False) -> Object | None:
    """The patch that gives back the Deployment's own pace, if one is needed. `unstamp` brings back its old pods."""
    if run.own_settings is None:
        return None
    own = run.own_settings["pace"]
    spec: Object = {}
    if _pace(deployment) == _slowed(deployment, own) != own:  # otherwise it is not ours, or no longer
        spec |= own
    if unstamp and is_stamped(deployment, run):
        spec["template"] = {"metadata": {"annotations": dict.fromkeys(run.stamp, run.own_settings["stamp"] or None)}}
    return {"spec": spec} if spec else None


def _pace(deployment: Object) -> Object:
    return {"strategy": deployment["spec"]["strategy"], "minReadySeconds": deployment["spec"].get("minReadySeconds", 0)}


def _slowed(deployment: Object, own: Object) -> Object:
    if own["strategy"]["type"] != "RollingUpdate":  # Recreate: its pods must never run side by side
        return own
    may_surge = own["strategy"]["rollingUpdate"]["maxSurge"] not in (0, "0%")
    steps = {"maxSurge": int(may_surge), "maxUnavailable": int(not may_surge)}
    hold = min(deployment["spec"]["progressDeadlineSeconds"] - 1, _LONGEST_HOLD)
    return {"strategy": {"type": "RollingUpdate", "rollingUpdate": steps}, "minReadySeconds": hold}


def _template_annotations(deployment: Object) -> dict[str, str]:
    notes: dict[str, str] = dig(deployment, "spec", "template", "metadata", "annotations", default={})
    return notes
