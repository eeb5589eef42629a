"""asEnvFrom: a second ConfigMap with the parameters of a Cluster's files, for containers to take as variables."""

import contextlib
import re
from collections.abc import Mapping, Sequence

import msgspec

from trimtab import formats
from trimtab.changes.errors import RefusedError
from trimtab.changes.programs import Program
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.kinds import CONFIG_MAP
from trimtab.kube.objects import Object
from trimtab.runtime import marks, names

# How to read the files. It is on their ConfigMap, so that whatever writes that can keep the variables in step.
_ANNOTATION = marks.PREFIX + "as-env-from"


class _Reading(msgspec.Struct):
    format: str = "dotenv"
    section: str = ""
    files: Sequence[str] = ()  # empty for all


def name_for(config_map: str) -> str:
    return f"{config_map}-envfrom"


def annotation(constraint: Program | None, files: Sequence[str]) -> dict[str, str]:
    reading = _Reading(constraint.format_name, constraint.section, files) if constraint else _Reading(files=files)
    return {_ANNOTATION: msgspec.json.encode(reading).decode()}


def variables(config_map: Object, data: Mapping[str, str]) -> dict[str, str]:
    """Raises RefusedError. A name that cannot be a ConfigMap's key is left out, as one of another section is."""
    reading = msgspec.json.decode(objects.annotations(config_map)[_ANNOTATION], type=_Reading)
    found: dict[str, str] = {}
    for file in sorted(data.keys() & (reading.files or data.keys())):
        if reading.format == "dotenv" and file.isidentifier() and not re.search(r"[=\n]", data[file].strip()):
            found[file] = data[file]  # no file, but one variable
            continue
        try:
            settings = formats.named(reading.format, reading.section).read(data[file])
        except formats.FormatError as error:
            raise RefusedError(f"{file} in the ConfigMap {objects.name(config_map)}: {error}") from None
        found |= {s.name: s.value for key, s in settings.items() if key[0] != "[" and names.is_key(s.name)}
    return found


async def keep_in_step(client: Client, config_map: Object, data: Mapping[str, str]) -> None:
    owner = objects.annotations(config_map).get(marks.OWNER)
    if _ANNOTATION not in objects.annotations(config_map) or not owner:
        return
    live = await client.get(CONFIG_MAP, objects.namespace(config_map), name_for(objects.name(config_map)))
    if live and objects.annotations(live).get(marks.OWNER) == owner:
        with contextlib.suppress(RefusedError):  # a broken file that somebody else wrote; the last variables stand
            if change := objects.difference(live.get("data", {}), variables(config_map, data)):
                await client.patch_if_unchanged(CONFIG_MAP, live, {"data": change})
