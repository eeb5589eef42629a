"""What Trimtab knows about programs. Each has a package behind the one interface in `base`."""

import posixpath
import re
from collections.abc import Iterable

from trimtab.kube.objects import Object
from trimtab.profiles import container
from trimtab.profiles.base import Profile
from trimtab.profiles.mariadb.profile import Mariadb
from trimtab.profiles.mysql.profile import Mysql
from trimtab.profiles.postgresql.profile import Postgresql
from trimtab.profiles.redis.profile import Redis
from trimtab.profiles.valkey.profile import Valkey

PROFILES: dict[str, type[Profile]] = {profile.name: profile for profile in (Postgresql, Mysql, Mariadb, Redis, Valkey)}


async def running_in(shell: container.Shell) -> list[type[Profile]]:
    """The profiles whose program runs in the container. Raises UnavailableError if it has no shell to tell."""
    names = [name for profile in PROFILES.values() for name in profile.programs]
    running = {await _owner(shell, process) for process in await container.processes(shell, names)}
    return [profile for profile in PROFILES.values() if profile in running]


def named_by(spec: Object) -> list[type[Profile]]:
    """For a container that does not run: the profiles whose program or image it names exactly."""
    words = {posixpath.basename(word) for word in container.words([*spec.get("command", ()), *spec.get("args", ())])}
    words.add(image_name(spec))
    named = [profile for profile in PROFILES.values() if words & {profile.name, profile.programs[0]}]
    forks = [profile.name for profile in named if profile.banner]  # the image mariadb may be told to run mysqld
    return [PROFILES[name] for name in likeliest(forks, (profile.name for profile in named))]


def likeliest(*findings: Iterable[str]) -> list[str]:
    """Profiles' names, by falling certainty. Of a fork and its origin, only the one that is found first stays."""
    programs = {name: profile.programs for name, profile in PROFILES.items()}
    found: list[str] = []
    for names in findings:
        taken = {program for name in found for program in programs.get(name, ())}
        found += [name for name in names if name not in found and taken.isdisjoint(programs.get(name, ()))]
    return found


def image_name(spec: Object) -> str:
    """A container's image without its registry, its folders, its tag and its digest."""
    return re.split("[:@]", str(spec["image"]).rpartition("/")[2])[0]


async def _owner(shell: container.Shell, process: container.Process) -> type[Profile] | None:
    """A name that a fork shares with its origin is the origin's, unless the program says otherwise."""
    claims = [profile for profile in PROFILES.values() if process.name in profile.programs]
    if len(claims) > 1:
        version = await container.Container(shell).version(process)
        forks = [profile for profile in claims if profile.banner and re.search(profile.banner, version)]
        claims = forks or [profile for profile in claims if not profile.banner]
    return claims[0] if claims else None
