"""What Trimtab knows about programs. Each has a package behind the one interface in `base`."""

import posixpath
import re

from trimtab.kube.objects import Object
from trimtab.profiles import container
from trimtab.profiles.base import Profile
from trimtab.profiles.mysql.profile import Mysql
from trimtab.profiles.postgresql.profile import Postgresql
from trimtab.profiles.redis.profile import Redis

PROFILES: dict[str, type[Profile]] = {profile.name: profile for profile in (Postgresql, Mysql, Redis)}


async def running_in(shell: container.Shell) -> list[type[Profile]]:
    """The profiles whose program runs in the container. Raises UnavailableError if it has no shell to tell."""
    names = [name for profile in PROFILES.values() for name in profile.programs]
    running = {process.name for process in await container.processes(shell, names)}
    return [profile for profile in PROFILES.values() if running & set(profile.programs)]


def named_by(spec: Object) -> list[type[Profile]]:
    """For a container that does not run: the profiles whose program or image it names exactly."""
    words = {posixpath.basename(word) for word in container.words([*spec.get("command", ()), *spec.get("args", ())])}
    words.add(image_name(spec))
    return [profile for profile in PROFILES.values() if words & {profile.name, *profile.programs}]


def image_name(spec: Object) -> str:
    """A container's image without its registry, its folders, its tag and its digest."""
    return re.split("[:@]", str(spec["image"]).rpartition("/")[2])[0]
