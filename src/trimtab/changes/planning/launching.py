"""What a new pod template changes about the start of a database server. All of this is pure.

No check of the files sees it, and it can bring the server up empty.
"""

import re
from collections.abc import Iterator, Sequence

from trimtab.changes.planning.approval import Risk
from trimtab.changes.planning.databases import Server
from trimtab.kube.objects import Object
from trimtab.profiles import container


def risks(servers: Sequence[Server], live: Object | None, new: Object) -> list[Risk]:
    """`live` is the pod template that they run. Where Kubernetes no longer has it, their pods stand in."""
    for server in (server for server in servers if not server.member.is_empty):
        old, name, profile = live or server.instance.pod, server.instance.place.container["name"], server.profile
        if what := " and ".join(
            differences(old["spec"], new["spec"], name, server.member.data, profile.launch_variables)
        ):
            loss = f"{profile.title} may come up without the data that pod {server.pod} has"
            return [Risk("launch", f"It changes {what}, so {loss}.")]
    return []


def differences(old: Object, new: Object, name: str, data: str, variables: str) -> Iterator[str]:
    """Between two pod specs, for the container of that name. `data` is its folder, and `variables` a pattern."""
    before, after = (next((c for c in spec["containers"] if c["name"] == name), None) for spec in (old, new))
    if before is None or after is None:
        yield from ["its container"] if before else []
        return
    if any(before.get(field) != after.get(field) for field in ("command", "args")):
        yield "its command or arguments"
    first, second = ({each["name"]: each for each in spec.get("env", ())} for spec in (before, after))
    moved = (each for each in sorted(first | second) if first.get(each) != second.get(each))
    yield from (f"the variable {each}" for each in moved if re.search(variables, each))
    if _place(old, before, data) != _place(new, after, data):
        yield f"what is mounted at {data}"


def _place(pod_spec: Object, spec: Object, data: str) -> object:
    mounts = {mount["mountPath"]: mount for mount in spec.get("volumeMounts", ())}
    mount = mounts.get(container.innermost(data, mounts), {})
    volume = next((each for each in pod_spec.get("volumes", ()) if each["name"] == mount.get("name")), None)
    return [mount.get(field) for field in ("mountPath", "name", "subPath", "subPathExpr")], volume
