"""Running a kubeconfig's credential plugin, as client-go does."""

import asyncio
import base64
import contextlib
import os
from datetime import datetime
from typing import Annotated, Literal

import msgspec

from trimtab.kube.errors import CredentialsError
from trimtab.kube.kubeconfig import Choice, Cluster, Plugin
from trimtab.kube.objects import Object

_EXTENSION = "client.authentication.k8s.io/exec"


class Login(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _Answer(msgspec.Struct, rename="camel"):
    api_version: str
    kind: Literal["ExecCredential"]
    status: Login


async def log_in(plugin: Plugin, choice: Choice) -> Login:
    def failure(problem: str) -> CredentialsError:
        return CredentialsError(f"the credential plugin {plugin.command} in {choice.user.file} {problem}")

    is_interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not is_interactive:
        raise failure("needs a terminal (interactiveMode: Always)")
    spec: Object = {"interactive": is_interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(choice)
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    env = os.environ | {variable.name: variable.value for variable in plugin.env}
    env["KUBERNETES_EXEC_INFO"] = msgspec.json.encode(request).decode()
    try:
        code, printed = await output_of([plugin.command, *plugin.args], env, is_interactive=is_interactive)
    except FileNotFoundError:
        raise failure(f"is not installed. {' '.join(plugin.install_hint.split()) or 'Install it'}") from None
    except (OSError, ValueError) as error:
        raise failure(f"cannot be run: {getattr(error, 'strerror', None) or error}") from None
    if code:
        raise failure(f"failed: it returned {code}. Its own message went to standard error")
    try:
        answer = msgspec.json.decode(printed, type=_Answer)
    except ValueError as error:  # which names the field, and quotes no token
        raise failure(f"printed no valid ExecCredential: {error}") from None
    if answer.api_version != plugin.api_version:
        raise failure(f"answered in {answer.api_version}, not {plugin.api_version}; change exec.apiVersion")
    login = answer.status
    if bool(login.client_certificate_data) != bool(login.client_key_data) or not (login.token or login.client_key_data):
        raise failure("must give a token, or both a certificate and its key")
    return login


async def output_of(command: list[str], env: dict[str, str], *, is_interactive: bool) -> tuple[int, bytes]:
    """It shares our standard error, since that is where it asks questions and shows the address to log in at."""
    stdin = None if is_interactive else asyncio.subprocess.DEVNULL
    process = await asyncio.create_subprocess_exec(*command, env=env, stdin=stdin, stdout=asyncio.subprocess.PIPE)
    try:
        assert process.stdout
        printed = await process.stdout.read()
        return await process.wait(), printed
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()
        raise


def _cluster_info(choice: Choice) -> Object:
    cluster = choice.cluster.typed(Cluster)
    authority = choice.cluster.content("certificate-authority")
    optional = {
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": authority and base64.b64encode(f"{authority}\n".encode()).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    config = next((each.extension for each in cluster.extensions if each.name == _EXTENSION), None)
    return {"server": cluster.server, "config": config} | {key: value for key, value in optional.items() if value}
