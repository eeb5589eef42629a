"""The jobs' own vault, which `addons.mkv` describes and the template function `vault` reads."""

import asyncio
import functools
import re
from collections.abc import Callable
from pathlib import Path

import msgspec

from trimtab.environments.addons import files, functions
from trimtab.environments.addons.failures import at
from trimtab.environments.code import paths
from trimtab.environments.errors import RunError
from trimtab.environments.transcript import Transcript

Lookup = Callable[[str, str], str]  # a secret's name and field to its value; it blocks


async def opened(tree: Path, folder: str, transcript: Transcript) -> Lookup:
    if not folder:
        return _absent
    whole = functools.cache(await _reader(tree, folder, transcript))
    with at("addons.mkv"):
        answer = await asyncio.to_thread(whole, "ping-check")
    if answer != "pong":
        # Secrets are taken as they are, so an editor that added a newline here has probably spoilt them too.
        fix = "remove the white space around it" if answer.strip() == "pong" else "check that it is the right vault"
        raise RunError(f"addons.mkv: the secret ping-check in {folder} is not exactly pong; {fix}")

    def lookup(name: str, field: str = "") -> str:
        value = whole(name)
        is_text = not re.search("[\udc80-\udcff]", value)
        transcript.hide(value if is_text else functions.b64enc(value))  # only so can a binary one be printed
        if field not in ("", "."):
            transcript.hide(value := _field(value, name, field))
        return value

    return lookup


async def _reader(tree: Path, folder: str, transcript: Transcript) -> Callable[[str], str]:
    match files.read(tree, Path(folder, "type"), "addons.mkv").decode("utf-8-sig", errors="replace").strip():
        case "file":
            return lambda name: functions.as_text(files.read(tree, Path(folder, name), f"vault secret {name}"))
        case "azure-key-vault":
            from trimtab.environments import azure

            return await azure.vault_of_addons(paths.within(tree, folder, "addons.mkv"), transcript)
        case _:
            raise RunError(f"addons.mkv: {folder}/type must hold file or azure-key-vault")


def _field(secret: str, name: str, field: str) -> str:
    try:
        value = msgspec.json.decode(secret.removeprefix("\ufeff"), type=dict[str, object]).get(field)
    except (msgspec.DecodeError, UnicodeError):
        raise RunError(f'vault secret {name} is not a JSON object; give "" as the field to get all of it') from None
    if not isinstance(value, str):
        raise RunError(f"vault secret {name} has no field {field} that holds a string; add it, or correct the name")
    return value


def _absent(name: str, field: str = "") -> str:
    raise RunError(f"vault secret {name}: there is no vault; set addons.mkv to the folder that describes one")
