"""The parameters in a workload's files and in its pods, and its history."""

import contextlib

import msgspec

from trimtab.changes import contents
from trimtab.changes.checks.instance import Instance, texts_of
from trimtab.changes.files import differences, overrides
from trimtab.changes.guard import Guard
from trimtab.changes.history import observation
from trimtab.changes.planning import readers
from trimtab.errors import TrimtabError
from trimtab.formats import spelling
from trimtab.health import pods
from trimtab.kube import objects
from trimtab.kube.errors import KubeError
from trimtab.kubeblocks import history as words
from trimtab.kubeblocks.api.configuration import ConfigurationStatus, Revision
from trimtab.kubeblocks.configuration import Configuration
from trimtab.profiles.errors import UnavailableError
from trimtab.runtime import status
from trimtab.views import lookup


class Row(msgspec.Struct, omit_defaults=True):
    """Also the format of `get -o json`."""

    file: str
    name: str
    value: str | None
    override: bool
    live: dict[str, str] = {}  # by pod


async def rows(reader: lookup.Reader, guard: Guard, names: list[str]) -> tuple[list[Row], int]:
    """With the number of pods, if any were asked."""
    target = await guard.target(reader, opted_in=True)
    pinned = {overrides.slot(target, override) for override in guard.overrides(target)}
    homes = [(overrides.home_of(target, target.files, name), name) for name in names]
    everyone = await target.pods(reader) if names else []
    ready = [pod for pod in everyone if pods.is_ready(pod)]

    found = []
    for key, text in contents.texts(target.files).items():
        place = target.place(key)
        if (program := place.program) is None:
            continue
        settings = differences.read(program, key, text)
        asked = [program.format.canonical(name) for home, name in homes if home == (place.mount, place.file)]
        place = (await readers.of(reader.client, target, key, next(iter(ready), None)))[0]
        instances = [Instance(reader.client, pod, place, texts_of(target, key, target.files)) for pod in ready]
        live = {objects.name(instance.pod): await _live(instance, asked) for instance in instances if asked}
        for name in asked if names else [*settings, *(n for k, n in sorted(pinned) if k == key and n not in settings)]:
            change = differences.of(program, key, name, None, settings.get(name), settings.values())
            answers = {pod: change.shown(values[name]) for pod, values in live.items() if name in values}
            if change.new is None and not answers and (key, name) not in pinned:
                raise TrimtabError(f"{name} is not in {place.file}, and no pod knows it; {program.did_you_mean(name)}")
            value = None if change.new is None else change.shown(change.new)
            found.append(Row(place.file, name, value, (key, name) in pinned, answers))
    return found, len(everyone)


async def history(reader: lookup.Reader, guard: Guard) -> tuple[tuple[Revision, ...], int]:
    """Newest first, with the number of the live one. Either kind of guard gives the same format."""
    if isinstance(guard, Configuration):  # which takes no right to read Secrets
        stored = status.stored(guard.obj, ConfigurationStatus)
        return stored.revisions, stored.live_revision
    found = (await observation.record_of(reader, guard)).history
    return words.revisions(found), found.live


async def _live(instance: Instance, names: list[str]) -> dict[str, str]:
    program = instance.place.program
    with contextlib.suppress(UnavailableError, KubeError):  # the files are still worth showing
        if program and program.read_back_command:
            return {name: await instance.live(name) for name in names}
        if instance.server:
            facts = (await instance.server.survey(names)).facts
            return {name: spelling.with_unit(f.value, f.rule) for name, f in facts.items() if f.value is not None}
    return {}
