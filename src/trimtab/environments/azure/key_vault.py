"""Reading secrets from Azure Key Vault."""

import asyncio
import functools
import re
from collections.abc import Callable
from pathlib import Path

from trimtab.environments.azure import cli
from trimtab.environments.azure.logins import LOGIN, Login
from trimtab.environments.code import paths
from trimtab.environments.errors import PassingError, RunError
from trimtab.environments.transcript import Transcript

VAULT_NAME = re.compile(r"[A-Za-z][A-Za-z0-9-]{1,22}[A-Za-z0-9]")

_URL = re.compile(rf"https://({VAULT_NAME.pattern})\.vault\.azure\.net(?::443)?/?", re.IGNORECASE)
_SECRET_NAME = re.compile(r"[A-Za-z0-9-]{1,127}")
_CREDENTIAL_FILES = ("AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET", "AZURE_TENANT_ID")
_TIMEOUT_SECONDS = 120


async def read(login: Login, vault: str, name: str) -> str:
    failed = f"cannot read the secret {name} from the Key Vault {vault}"
    if not _SECRET_NAME.fullmatch(name):
        raise RunError(f"{failed}: a name there has only letters, digits and hyphens")
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS), cli.logged_in(login) as az:
            return await az.ask("keyvault secret show", str, name=name, vault_name=vault, query="value")
    except TimeoutError:
        raise PassingError(f"{failed}: no answer in time") from None
    except PassingError as error:
        raise PassingError(f"{failed}: {error}") from None


async def vault_of_addons(folder: Path, transcript: Transcript) -> Callable[[str], str]:
    """The vault that an mkv folder describes, from a secret's name to its value. Call the function in a thread."""
    # Only a name is taken from it, so that the source cannot have a token sent to a host of its choice.
    url = _URL.fullmatch(_setting(folder, "URL"))
    if not url:
        raise RunError("addons.mkv: the file URL must hold https://NAME.vault.azure.net")
    login = _login(folder)
    transcript.hide(login.client_secret)

    @functools.cache
    def secret(name: str) -> str:
        value = asyncio.run(read(login, url[1], name))
        transcript.hide(value)
        return value

    return secret


def _login(folder: Path) -> Login:
    if _setting(folder, "cli") == "true":
        if login := LOGIN.get():
            return login
        raise RunError("addons.mkv: the file cli asks for the operator's login; start it with --credentials-file")
    given = {name: _setting(folder, name) for name in _CREDENTIAL_FILES}
    if missing := [name for name, value in given.items() if not value]:
        raise RunError(f"addons.mkv: there is no login; add {', '.join(missing)}, or a file cli that holds true")
    return Login(*given.values())


def _setting(folder: Path, name: str) -> str:
    try:
        return paths.within(folder, name, "addons.mkv").read_text(encoding="utf-8-sig").strip()
    except FileNotFoundError:
        return ""
    except (OSError, UnicodeError):
        raise RunError(f"addons.mkv: cannot read {name}; make it a UTF-8 text file") from None
