"""References such as `vault NAME FIELD`, and the stores outside Kubernetes that answer them."""

import os
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import quote, urlsplit

import msgspec

from trimtab import waiting
from trimtab.environments.azure import Login, key_vault
from trimtab.environments.errors import RunError
from trimtab.errors import TrimtabError, UsageError
from trimtab.kube.objects import dig
from trimtab.runtime.failures import InvalidError

CACHE_SECONDS = 300

_NAMESPACE = "{namespace}"
_TIMEOUT_SECONDS = 15
_SEGMENT = re.compile(r"(?!\.\.?$)[\w.@:+=,~-]+")

_Secret = str | Mapping[str, Any]  # Key Vault holds a text, and HashiCorp Vault fields


class UnresolvedError(TrimtabError):
    """A reference has no value. The message says what is missing, and never quotes a value."""


@dataclass(frozen=True, slots=True)
class Reference:
    name: str
    field: str = ""  # empty for the whole secret


class Vault(Protocol):
    async def read(self, namespace: str, reference: Reference) -> str:
        """The value, for an Environment in that namespace. Raises UnresolvedError."""


def parse(text: str, field: str) -> Reference | None:
    """None if the text is a plain value."""
    if not text.startswith("vault "):
        return None
    match text.split():
        case [_, name] | [_, name, "."]:
            return Reference(name)
        case [_, name, key]:
            return Reference(name, key)
    # Not quoted: it may be a password that happens to start in this way.
    raise InvalidError(field, "is not a whole vault reference; write `vault NAME` or `vault NAME FIELD`")


def external(location: str, azure: Login | None, *, clock: Callable[[], float] = time.monotonic) -> Vault:
    """The store that the flag --vault names. Nothing is asked of it before the first read."""
    if "://" in location:
        server, prefix = _split(location)
        return _Cached(prefix, lambda path: waiting.in_thread(_read_hashicorp, server, path), clock)
    if not key_vault.VAULT_NAME.fullmatch(location):
        raise UsageError("--vault: give https://HOST/MOUNT for HashiCorp Vault, or the name of an Azure Key Vault")
    if azure is None:
        raise UsageError(f"--vault: the Azure Key Vault {location} needs a login; pass --credentials-file too")
    return _Cached("", lambda name: _read_azure(azure, location, name), clock)


class _Cached:
    def __init__(self, prefix: str, fetch: Callable[[str], Awaitable[_Secret]], clock: Callable[[], float]) -> None:
        self._prefix, self._fetch, self._clock = prefix, fetch, clock
        self._kept: dict[str, tuple[float, _Secret]] = {}

    async def read(self, namespace: str, reference: Reference) -> str:
        if not _is_plain(reference.name):
            raise UnresolvedError(f"{reference.name!r} is not a secret's name; give one such as git, or team/git")
        path = self._prefix.replace(_NAMESPACE, namespace) + reference.name
        now = self._clock()
        self._kept = {key: entry for key, entry in self._kept.items() if now - entry[0] < CACHE_SECONDS}
        # Put back only if it answers, so that a field is seen as soon as it is added.
        read_at, secret = self._kept.pop(path) if path in self._kept else (now, await self._fetch(path))
        value = _selected(secret, reference.field, path)
        self._kept[path] = (read_at, secret)
        return value


def _is_plain(path: str) -> bool:
    """Whether it stays below where it starts, however a server decodes it."""
    return all(map(_SEGMENT.fullmatch, path.split("/")))


def _selected(secret: _Secret, field: str, path: str) -> str:
    if isinstance(secret, str):
        if not field:
            return secret
        try:
            secret = msgspec.json.decode(secret, type=dict[str, Any])
        except msgspec.DecodeError:
            raise UnresolvedError(f"the secret {path} is not a JSON object; leave out the field {field}") from None
    known = ", ".join(sorted(secret)) or "(none)"
    if not field and len(secret) != 1:
        raise UnresolvedError(f"the secret {path} is not a single value; name one of its fields: {known}")
    field = field or next(iter(secret))
    if field not in secret:
        raise UnresolvedError(f"the secret {path} has no field {field}; add it, or name one of: {known}")
    if not isinstance(value := secret[field], str) or not value:
        raise UnresolvedError(f"the field {field} of the secret {path} is empty or not a string; store a text in it")
    return value


async def _read_azure(login: Login, vault: str, name: str) -> str:
    try:
        return await key_vault.read(login, vault, name)
    except RunError as error:
        raise UnresolvedError(str(error)) from None


def _split(location: str) -> tuple[str, str]:
    """A HashiCorp Vault's address, and what goes before each name."""
    # Not quoted: it may hold a password.
    wrong = UsageError("--vault: write http(s)://HOST[:PORT]/MOUNT[/PREFIX], such as https://vault:8200/kv/{namespace}")
    try:
        url = urlsplit(location)
        is_reachable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        raise wrong from None
    path = url.path.strip("/")
    if not is_reachable or "@" in url.netloc or url.query or url.fragment:
        raise wrong
    if not _is_plain(path.replace(_NAMESPACE, "namespace")):
        raise wrong
    return f"{url.scheme}://{url.netloc}", f"{path}/"


def _read_hashicorp(server: str, path: str) -> Mapping[str, Any]:
    import hvac  # imported late: with requests it is slow, and most operators never need it

    verify = os.environ.get("VAULT_CACERT") or True
    http = hvac.Client(server, _token(), verify=verify, timeout=_TIMEOUT_SECONDS).adapter
    failed = f"cannot read the secret {path} from {server}"
    try:
        # As Vault's own command line does: any token with a right in a mount may ask which version it has.
        mount = dig(http.get(f"/v1/sys/internal/ui/mounts/{quote(path)}"), "data")
        if dig(mount, "type") not in ("kv", "generic"):  # reading from another engine can make credentials
            raise UnresolvedError(f"{failed}: that is not a KV engine; correct the operator's --vault")
        if dig(mount, "options", "version") == "2":
            versioned = f"{mount['path']}data/{path.removeprefix(mount['path'])}"
            return dict(dig(http.get(f"/v1/{quote(versioned)}"), "data", "data", default={}))
        return dict(dig(http.get(f"/v1/{quote(path)}"), "data", default={}))
    except (hvac.exceptions.VaultError, OSError, ValueError) as error:
        raise UnresolvedError(f"{failed}: {_explained(error)}") from None
    finally:
        http.close()


def _token() -> str:
    """Read each time, since an agent renews the file."""
    token = os.environ.get("VAULT_TOKEN", "")
    if not token and (file := os.environ.get("VAULT_TOKEN_FILE")):
        try:
            token = Path(file).read_text(errors="replace")
        except OSError as error:
            raise UnresolvedError(f"cannot read the operator's VAULT_TOKEN_FILE {file}: {error.strerror}") from None
    if not re.fullmatch(r"[!-~]+", token.strip()):
        raise UnresolvedError("the operator has no usable Vault token; set its VAULT_TOKEN or VAULT_TOKEN_FILE")
    return token.strip()


def _explained(error: Exception) -> str:
    """In our own words, since the library's can quote a header or an answer."""
    from hvac import exceptions

    match error:
        case exceptions.InvalidPath():
            return "it does not exist; create it, or correct the name"
        case exceptions.Forbidden() | exceptions.Unauthorized():
            return "permission denied; check the mount, and that the operator's token is valid and may read it"
        case exceptions.VaultDown():
            return "Vault is sealed or down"
        case exceptions.VaultError():
            return f"the server failed ({type(error).__name__}); see its log"
    if "certificate" in str(error).lower():
        return "its certificate cannot be verified; point the operator's VAULT_CACERT to its authority's PEM file"
    return "no answer; check that Vault is running, and the operator's --vault"
