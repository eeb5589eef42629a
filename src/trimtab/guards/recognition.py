"""Which of the programs that Trimtab knows run in a workload."""

import contextlib

from trimtab import profiles
from trimtab.changes import lifecycle, targets
from trimtab.changes.api import Recognition
from trimtab.changes.containers import Container
from trimtab.changes.reader import Reader
from trimtab.health import pods
from trimtab.kube.objects import Object
from trimtab.kube.pods import ExecError
from trimtab.profiles.errors import UnavailableError
from trimtab.runtime import names


async def recognise(reader: Reader, workload: Object, known: Recognition | None = None) -> Recognition:
    """By the processes in a ready pod. With none, its spec decides, and `images` stays empty so that we look again."""
    template = workload["spec"]["template"]
    images = names.digest(lifecycle.images(template), 10)
    if known and known.images == images:
        return known
    running = sorted(filter(lifecycle.is_running, await targets.pods_of(reader, workload)), key=pods.is_ready)
    pod = running[-1] if running else None
    is_certain = bool(pod and pods.is_ready(pod) and set(lifecycle.images(template)) <= set(lifecycle.images(pod)))
    earlier = known.profiles if known and not is_certain else ()
    seen, named = set[str](), set[str]()
    for spec in (pod or template)["spec"]["containers"]:
        if pod is None or not pods.is_ready(pod):
            named |= {profile.name for profile in profiles.named_by(spec)}
        try:
            with contextlib.suppress(UnavailableError):  # a sidecar may have no shell
                shell = Container(reader.client, pod, spec).for_profile.shell if pod else None
                seen |= {profile.name for profile in await profiles.running_in(shell)} if shell else set()
        except ExecError:
            is_certain = False
    found = profiles.likeliest(seen, earlier, named)
    return Recognition(images if is_certain else "", tuple(sorted(found)))
