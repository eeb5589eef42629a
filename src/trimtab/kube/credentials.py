"""Where the API server is and how we prove who we are: from a kubeconfig, or from the pod we run in."""

import contextlib
import functools
import json
import logging
import os
import ssl
import sys
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from logging.handlers import BufferingHandler
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote

import msgspec

from trimtab.kube.errors import CredentialsError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
REREAD_AFTER = timedelta(minutes=1)  # projected tokens rotate on disk
_NEVER = datetime.max.replace(tzinfo=UTC)

Headers = tuple[tuple[str, str], ...]  # a name can come several times


@dataclass(frozen=True, slots=True)
class Credentials:
    server: str
    tls: ssl.SSLContext
    expires: datetime
    authorization: str | None = field(default=None, repr=False)
    namespace: str = "default"
    in_cluster: bool = False
    server_name: str | None = None
    proxy: str | None = None
    kubeconfig: dict[str, Any] = field(default_factory=dict, repr=False)  # the same, for another program to use
    impersonation: Headers = ()

    @property
    def headers(self) -> Headers:
        """What every request says about who makes it."""
        return (
            (("Authorization", self.authorization), *self.impersonation) if self.authorization else self.impersonation
        )


Loader = Callable[[], Awaitable[Credentials]]


def find(kubeconfig: Path | None = None, context: str | None = None) -> Loader:
    """Choose a source as kubectl does: the argument, $KUBECONFIG, ~/.kube/config, then the pod's account."""
    named = [kubeconfig] if kubeconfig else [Path(p) for p in os.environ.get("KUBECONFIG", "").split(os.pathsep) if p]
    candidates = named or [Path.home() / ".kube" / "config"]
    if files := [path for path in candidates if path.is_file() and path.stat().st_size]:
        return _as_an_account(files, context) or functools.partial(_from_kubeconfig, files, context)
    if not named and not context and "KUBERNETES_SERVICE_HOST" in os.environ:
        return functools.partial(from_service_account, SERVICE_ACCOUNT)
    raise CredentialsError(
        f"no cluster: there is no kubeconfig at {', '.join(map(str, candidates))}. "
        "Pass --kubeconfig, or start a local cluster with `trimtab cluster up --dir DIR`"
    )


async def from_service_account(folder: Path) -> Credentials:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    return await _of_an_account(server, folder, in_cluster=True)


def _as_an_account(files: list[Path], context: str | None) -> Loader | None:
    """A pod hands its account to a local runner as a kubeconfig, which is not worth importing the loader for."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, RecursionError):  # it is some other file
        (file,) = files
        config = json.loads(file.read_bytes())
        server = str(config["clusters"][0]["cluster"]["server"])
        folder = Path(config["users"][0]["user"]["tokenFile"]).parent
        if not context and folder.is_absolute() and config == _account_as_kubeconfig(server, folder):
            return functools.partial(_of_an_account, server, folder, in_cluster=False)
    return None


async def _of_an_account(server: str, folder: Path, *, in_cluster: bool) -> Credentials:
    try:
        return Credentials(
            server=server,
            tls=_tls(_read(folder / "ca.crt")),
            expires=datetime.now(UTC) + REREAD_AFTER,
            authorization=f"Bearer {_read(folder / 'token')}",
            namespace=_read(folder / "namespace") if in_cluster else "default",
            in_cluster=in_cluster,
            kubeconfig=_account_as_kubeconfig(server, folder),
        )
    except OSError as error:
        raise CredentialsError(
            f"cannot read the pod's service account: {error}. Set automountServiceAccountToken to true"
        ) from error


def _account_as_kubeconfig(server: str, folder: Path) -> dict[str, Any]:
    cluster = {"server": server, "certificate-authority": str(folder / "ca.crt")}
    return _standalone(cluster, {"tokenFile": str(folder / "token")})


async def _from_kubeconfig(files: list[Path], context: str | None) -> Credentials:
    where = os.pathsep.join(map(str, files))
    try:
        return await _load(where, context)
    except CredentialsError:
        raise
    except Exception as error:  # the loader lets any kind out: YAML, type and key errors among them
        # A YAML error quotes the offending line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        problem = f"line {mark.line + 1} is not valid YAML" if mark else " ".join(str(error).split())
        raise CredentialsError(f"cannot use the kubeconfig {where}: {problem}") from error


async def _load(where: str, context: str | None) -> Credentials:
    # Imported late: it weighs 20 MB, and a pod never needs it.
    from kubernetes.aio.config import kube_config

    merged = kube_config.KubeConfigMerger(where)
    # Of several files, kubectl takes the first that sets a current context. The loader would take the last.
    context = context or next(filter(None, (f.get("current-context") for f in merged.config_files.values())), None)
    known = [entry["name"] for entry in merged.config.value["contexts"]]
    if context not in known:
        problem = f"has no context {context!r}" if context else "sets no current context"
        raise CredentialsError(f"{where} {problem}. Pass --context with one of: {', '.join(known) or '(none)'}")

    loader = kube_config.KubeConfigLoader(merged.config, active_context=context, config_base_path=None)
    user = loader._user = loader._user or kube_config.ConfigNode("user", {})  # it fails on a context with no user
    plugin = user.value.get("exec")
    if plugin:
        _prepare_plugin(plugin, Path(user.path).parent)
    found: Any = SimpleNamespace(
        api_key={}, ssl_ca_cert=None, cert_file=None, key_file=None, verify_ssl=True, tls_server_name=None, proxy=None
    )
    with _errors_logged_by(kube_config.__name__) as logged:
        await loader.load_and_set(found)
    if plugin and logged:  # the loader logs a plugin's failure and carries on without credentials
        raise CredentialsError(f"the credential plugin {plugin['command']} in {where} failed: {logged[0].getMessage()}")

    tls = _tls(_read(found.ssl_ca_cert), _read(found.cert_file), found.cert_file, found.key_file, found.verify_ssl)
    return Credentials(
        server=found.host,
        tls=tls,
        expires=getattr(loader, "exec_plugin_expiry", _NEVER) if plugin else datetime.now(UTC) + REREAD_AFTER,
        authorization=found.api_key.get("BearerToken", "").strip() or None,
        namespace=loader.current_context["context"].get("namespace") or "default",
        server_name=found.tls_server_name,
        proxy=found.proxy,
        kubeconfig=_standalone(_anchored(loader._cluster), _anchored(user)),
        impersonation=_impersonation(user.value),
    )


class _Impersonated(msgspec.Struct, rename="kebab"):
    user: str | None = msgspec.field(default=None, name="as")
    as_uid: str | None = None
    as_groups: list[str] | None = None
    as_user_extra: dict[str, list[str]] | None = None


def _impersonation(user: dict[str, Any]) -> Headers:
    """Raises ValueError. To carry on without it would be to act with more rights than the user meant to."""
    wanted = msgspec.convert(user, _Impersonated)
    headers = [("Impersonate-User", wanted.user)] if wanted.user else []
    headers += [("Impersonate-Uid", wanted.as_uid)] if wanted.as_uid else []
    headers += [("Impersonate-Group", group) for group in wanted.as_groups or ()]
    for key, values in (wanted.as_user_extra or {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if headers and not wanted.user:
        raise ValueError("its user has as-groups, as-uid or as-user-extra without as; add as, with a user's name")
    if not all(value.isprintable() for _, value in headers):
        raise ValueError("whom its user impersonates has a line break or another control character; remove it")
    return tuple(headers)


def _standalone(cluster: dict[str, Any], user: dict[str, Any]) -> dict[str, Any]:
    if plugin := user.get("exec"):  # it keeps its logins in the home folder, which the other program may not share
        user = user | {
            "exec": plugin | {"env": [{"name": "HOME", "value": str(Path.home())}, *(plugin.get("env") or ())]}
        }
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "default", "cluster": cluster}],
        "users": [{"name": "default", "user": user}],
        "contexts": [{"name": "default", "context": {"cluster": "default", "user": "default"}}],
        "current-context": "default",
    }


def _anchored(entry: Any) -> dict[str, Any]:
    """A kubeconfig's cluster or user, with absolute paths."""
    files = entry.value.keys() & {"certificate-authority", "client-certificate", "client-key", "tokenFile"}
    return dict(entry.value) | {
        key: str(Path(entry.path).parent.absolute() / entry.value[key]) for key in files if entry.value[key]
    }


def _prepare_plugin(plugin: dict[str, Any], folder: Path) -> None:
    """Apply two rules of kubectl's that the loader lacks."""
    if plugin.get("interactiveMode") == "Always" and not sys.stdin.isatty():
        raise CredentialsError(f"the credential plugin {plugin['command']} needs a terminal (interactiveMode: Always)")
    if os.sep in plugin["command"]:
        plugin["command"] = str(folder.absolute() / plugin["command"])


@contextlib.contextmanager
def _errors_logged_by(name: str) -> Iterator[list[logging.LogRecord]]:
    handler = BufferingHandler(capacity=100)
    handler.setLevel(logging.ERROR)
    logging.getLogger(name).addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logging.getLogger(name).removeHandler(handler)


def _read(path: Path | str | None) -> str:
    return Path(path).read_text().strip() if path else ""


@functools.lru_cache(maxsize=4)
def _tls(
    authority: str,
    certificate: str = "",
    cert_file: str | None = None,
    key_file: str | None = None,
    verify: bool = True,
) -> ssl.SSLContext:
    """Cached by content: connections are pooled per context, so a reload that changes nothing keeps them."""
    tls = ssl.create_default_context(cadata=authority or None)
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # on from Python 3.13, and many clusters' authorities fail it
    if not verify:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    if certificate and cert_file:
        tls.load_cert_chain(cert_file, key_file)
    return tls
