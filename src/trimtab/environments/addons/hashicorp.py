"""The action `setVault`, which writes to a HashiCorp Vault."""

import asyncio
import contextlib
import ssl
import tempfile
import warnings
from collections.abc import Iterator
from typing import Any

import hvac
from hvac import exceptions
from yarl import URL

from trimtab.environments.addons import forwarding
from trimtab.environments.addons.actions import SetVault, Write
from trimtab.environments.addons.forwarding import Forward
from trimtab.environments.addons.target import Target
from trimtab.environments.errors import PassingError, RunError
from trimtab.environments.transcript import Transcript
from trimtab.kube import pods
from trimtab.kube.objects import dig


def hide(action: SetVault, transcript: Transcript) -> None:
    transcript.hide(action.token, *_strings([entry.data for entry in action.config.kv]))


def check(action: SetVault, forward: Forward | None) -> None:
    try:
        url = URL(action.url)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise RunError("url must be like https://localhost:8200")
    if forward and (url.host not in ("localhost", "127.0.0.1") or url.port not in forward.ports):
        raise RunError(f"url does not use the step's portForward; point it to localhost:{min(forward.ports)}")
    token = action.token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise RunError("token is empty, or is not plain text")
    try:
        if action.ca:
            ssl.create_default_context(cadata=action.ca)
    except (ssl.SSLError, TypeError):
        raise RunError("ca is not a certificate in PEM; if it comes from a Secret, pass it through b64dec") from None


async def write(action: SetVault, forward: Forward | None, target: Target, transcript: Transcript) -> None:
    url = URL(action.url)
    if forward is None:
        await asyncio.to_thread(_write, action, url, transcript)
        return
    # Any free port serves as the local one, so that runs for several clusters do not clash.
    async with pods.forward(target.client, *await forwarding.destination(forward, url.port or 0, target)) as tunnel:
        try:
            await asyncio.to_thread(_write, action, url.with_port(tunnel.port), transcript)
        except PassingError as error:
            if not tunnel.problem:
                raise
            raise PassingError(f"portForward: {tunnel.problem}") from error


def _write(action: SetVault, url: URL, transcript: Transcript) -> None:
    with _connected(action, url) as vault:
        for policy in action.config.policies:
            with _writing(f"policy {policy.name}", transcript):
                vault.sys.create_or_update_policy(policy.name, policy.rule)
        for entry in action.config.logicals:
            with _writing(entry.path, transcript):
                _write_logical(vault, entry)
        for entry in action.config.kv:
            with _writing(entry.path, transcript):
                _write_kv(vault, entry)


def _write_logical(vault: hvac.Client, entry: Write) -> None:
    try:
        vault.write_data(entry.path.strip("/"), data=entry.data)
    except exceptions.InvalidRequest as error:
        if "path is already in use" not in str(error):  # an earlier run has made this mount
            raise


def _write_kv(vault: hvac.Client, entry: Write) -> None:
    """Version 2 of the engine wants `data` in the path and around the fields. A job may spell them out or not."""
    path, body = entry.path.strip("/"), entry.data
    mount = dig(vault.read(f"sys/internal/ui/mounts/{path}"), "data")
    if dig(mount, "options", "version") == "2":
        name = path.removeprefix(mount["path"])
        if not (name.startswith("data/") and isinstance(body.get("data"), dict)):
            body = {"data": body}
        path = f"{mount['path']}data/{name.removeprefix('data/')}"
        with contextlib.suppress(exceptions.Forbidden):  # a token may be allowed to write only
            if dig(vault.read(path), "data", "data") == body["data"]:
                return  # each write makes a version, and pushes an old one out
    vault.write_data(path, data=body)


@contextlib.contextmanager
def _connected(action: SetVault, url: URL) -> Iterator[hvac.Client]:
    with tempfile.NamedTemporaryFile("w") as authority, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Unverified HTTPS request")
        authority.write(action.ca)
        authority.flush()
        verify = False if action.tls_skip_verify in (True, "true") else authority.name if action.ca else True
        vault = hvac.Client(str(url), action.token.strip(), verify=verify)
        with contextlib.closing(vault.adapter):
            vault.session.trust_env = url.host not in ("localhost", "127.0.0.1")  # no proxy can reach our tunnel
            yield vault


@contextlib.contextmanager
def _writing(what: str, transcript: Transcript) -> Iterator[None]:
    try:
        yield
    except exceptions.VaultError as error:
        is_final = isinstance(error, exceptions.InvalidRequest | exceptions.InvalidPath)
        reason = " ".join(" ".join(error.errors or [str(error)]).split())
        fix = "; check the token and its policies" if isinstance(error, exceptions.Forbidden) else ""
        raise (RunError if is_final else PassingError)(f"Vault refuses {what}: {reason}{fix}") from error
    except OSError as error:
        cause: BaseException = error
        while cause.__context__:  # the HTTP libraries wrap the telling error several times
            cause = cause.__context__
        raise PassingError(f"cannot reach Vault: {cause}; check url and ca") from error
    transcript.note(f"Vault has {what}")


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
