"""Which of the programs that Trimtab knows run in a workload."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from trimtab import profiles
from trimtab.changes import lifecycle, targets
from trimtab.changes.api import Recognition
from trimtab.changes.containers import Container
from trimtab.changes.reader import Reader
from trimtab.health import pods
from trimtab.kube.errors import ApiError
from trimtab.kube.objects import Object
from trimtab.kube.pods import ExecError
from trimtab.profiles import container
from trimtab.profiles.errors import UnavailableError
from trimtab.profiles.plain.server import Plain
from trimtab.runtime import names


@dataclass(slots=True)
class _Seen:
    """In one container."""

    databases: set[str] = field(default_factory=set)
    processes: set[str] = field(default_factory=set)
    closed: str = ""
    is_forbidden: bool = False
    is_certain: bool = True


async def recognise(
    reader: Reader, workload: Object, plain: Sequence[Plain], known: Recognition | None, *, is_named: bool = False
) -> Recognition:
    """By the processes in a ready pod. With none, its spec decides, and `images` stays empty so that we look again.

    `is_named` says that the Guard names the one Profile, which then holds for the first container at least.
    """
    template = workload["spec"]["template"]
    sought = [[each.name, *each.spec.processes, *each.spec.images] for each in plain]
    images = names.digest([lifecycle.images(template), [c["name"] for c in template["spec"]["containers"]], sought], 10)
    if known and known.images == images:
        return known
    running = sorted(filter(lifecycle.is_running, await targets.pods_of(reader, workload)), key=pods.is_ready)
    pod = running[-1] if running else None
    is_ready, specs = pod is not None and pods.is_ready(pod), (pod or template)["spec"]["containers"]
    seen = {spec["name"]: await _look(Container(reader.client, pod, spec), plain) if pod else _Seen() for spec in specs}
    is_current = pod is not None and set(lifecycle.images(template)) <= set(lifecycle.images(pod))
    is_certain = is_ready and is_current and all(each.is_certain for each in seen.values())
    earlier = known if known and not is_certain else Recognition("")

    unseen = (spec for spec in specs if not is_ready or seen[spec["name"]].is_forbidden)
    named = {profile.name for spec in unseen for profile in profiles.named_by(spec)}
    databases = profiles.likeliest({name for each in seen.values() for name in each.databases}, earlier.profiles, named)
    found = {
        spec["name"]: each.name for spec in specs for each in reversed(plain) if _runs(each, spec, seen[spec["name"]])
    }
    found = earlier.containers | found or ({specs[0]["name"]: plain[0].name} if is_named else {})
    closed = {name: each.closed for name, each in seen.items() if each.closed}
    return Recognition(images if is_certain else "", tuple(sorted(databases)), found, closed)


async def _look(place: Container, plain: Sequence[Plain]) -> _Seen:
    shell, wanted = place.for_profile.shell, [name for each in plain for name in each.spec.processes]
    try:
        if databases := await profiles.running_in(shell):
            return _Seen({profile.name for profile in databases})
        return _Seen(processes={process.name for process in await container.processes(shell, wanted)})
    except UnavailableError:
        return _Seen(closed="it has no shell")
    except ExecError:
        return _Seen(is_certain=False)
    except ApiError as error:
        if error.code != 403:
            raise
        return _Seen(closed="the operator may not use pods/exec here", is_forbidden=True, is_certain=False)


def _runs(profile: Plain, spec: Object, seen: _Seen) -> bool:
    is_its_image = profile.spec.reload.by_itself and profiles.image_name(spec) in profile.spec.images
    return is_its_image or any(name[:15] in seen.processes for name in profile.spec.processes)
