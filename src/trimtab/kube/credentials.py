"""Where the API server is and how we prove who we are: from a kubeconfig, or from the pod we run in."""

import base64
import contextlib
import functools
import os
import ssl
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from trimtab.kube import oidc, plugins, proxies, tls
from trimtab.kube.errors import CredentialsError
from trimtab.kube.kubeconfig import Choice, Cluster, Entry, User, choose, standalone

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
REREAD_AFTER = timedelta(minutes=1)  # projected tokens rotate on disk
_NEVER = datetime.max.replace(tzinfo=UTC)

Headers = tuple[tuple[str, str], ...]  # a name can come several times


@dataclass(frozen=True, slots=True)
class Credentials:
    server: str
    tls: ssl.SSLContext
    tls_for_http2: Callable[[], ssl.SSLContext] = field(repr=False)  # the same, but it offers that protocol too
    expires: datetime
    authorization: str | None = field(default=None, repr=False)
    namespace: str = "default"
    in_cluster: bool = False
    server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)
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
        return _kubeconfig_loader(files, context)
    if not named and not context and "KUBERNETES_SERVICE_HOST" in os.environ:
        return functools.partial(from_service_account, SERVICE_ACCOUNT)
    raise CredentialsError(
        f"no cluster: there is no kubeconfig at {', '.join(map(str, candidates))}. "
        "Pass --kubeconfig, or start a local cluster with `trimtab cluster up --dir DIR`"
    )


async def from_service_account(folder: Path) -> Credentials:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    try:
        authority, token, namespace = ((folder / name).read_text().strip() for name in ("ca.crt", "token", "namespace"))
    except OSError as error:
        raise CredentialsError(
            f"cannot read the pod's service account: {error}. Set automountServiceAccountToken to true"
        ) from error
    try:
        trusting = tls.context(authority)
    except tls.AuthorityError:
        raise CredentialsError(f"{folder / 'ca.crt'} holds no certificate; check ConfigMap/kube-root-ca.crt") from None
    cluster = {"server": server, "certificate-authority": str(folder / "ca.crt")}
    return Credentials(
        server=server,
        tls=trusting,
        tls_for_http2=functools.partial(tls.context, authority, http2=True),
        expires=datetime.now(UTC) + REREAD_AFTER,
        authorization=f"Bearer {token}",
        namespace=namespace,
        in_cluster=True,
        kubeconfig=standalone(cluster, {"tokenFile": str(folder / "token")}),
    )


def _kubeconfig_loader(files: list[Path], context: str | None) -> Loader:
    async def load() -> Credentials:
        nonlocal context
        choice = choose(files, context)
        context = choice.context  # or `kubectl config use-context` would move a running operator to another cluster
        return await _from_kubeconfig(files, choice)

    return load


async def _from_kubeconfig(files: list[Path], choice: Choice) -> Credentials:
    cluster, user = choice.cluster.typed(Cluster), choice.user.typed(User)
    server = _server(cluster, choice.cluster)
    proxy = _proxy(cluster, choice.cluster) or proxies.from_environment(server, os.environ)
    impersonation = _impersonation(user, choice.user)
    if urlsplit(server).scheme == "http":
        user = User()  # anyone on the way could read a credential

    expires = datetime.now(UTC) + REREAD_AFTER
    authorization = _written_authorization(user, choice.user)
    pair = choice.user.content("client-certificate"), choice.user.content("client-key")
    if user.auth_provider and not authorization:
        authorization = f"Bearer {await oidc.token(files, choice)}"
    elif user.plugin and not authorization and not pair[0]:
        login = await plugins.log_in(user.plugin, choice)
        authorization = f"Bearer {login.token.strip()}" if login.token else None
        pair, expires = (login.client_certificate_data, login.client_key_data), login.expiration_timestamp or _NEVER
    if authorization and not authorization.isprintable():
        raise choice.user.error("its token has a line break or another control character; remove it")

    # The connector for SOCKS ignores the name that a request asks for.
    name = cluster.tls_server_name if proxies.is_socks(proxy) else ""
    authority, verify = choice.cluster.content("certificate-authority"), not cluster.insecure_skip_tls_verify
    trusting = functools.partial(tls.context, authority, *pair, verify, name)
    return Credentials(
        server=server,
        tls=_checked(trusting, choice),
        tls_for_http2=functools.partial(trusting, http2=True),
        expires=expires,
        authorization=authorization,
        namespace=choice.namespace,
        server_name=cluster.tls_server_name or None,
        proxy=proxy,
        kubeconfig=standalone(choice.cluster.fields, choice.user.fields),
        impersonation=impersonation,
    )


def _server(cluster: Cluster, entry: Entry) -> str:
    server = cluster.server.strip()
    server = server if "://" in server else f"https://{server}"
    with contextlib.suppress(ValueError):
        url = urlsplit(server)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and url.username is None:
            return server.rstrip("/")
    raise entry.error("server is no URL of an API server; write it as https://HOST:PORT")


def _proxy(cluster: Cluster, entry: Entry) -> str | None:
    try:
        return proxies.checked(cluster.proxy_url) if cluster.proxy_url else None
    except ValueError as error:
        raise entry.error(f"proxy-url {error}") from None


def _written_authorization(user: User, entry: Entry) -> str | None:
    token = user.token.strip()
    # The file is the fresher of the two, and the token stands in while that cannot be read.
    with contextlib.suppress(CredentialsError) if token else contextlib.nullcontext():
        token = (user.token_file and entry.content("tokenFile")) or token
    if token:
        return f"Bearer {token}"
    return f"Basic {base64.b64encode(f'{user.username}:{user.password}'.encode()).decode()}" if user.username else None


def _checked(trusting: Callable[[], ssl.SSLContext], choice: Choice) -> ssl.SSLContext:
    try:
        return trusting()
    except tls.AuthorityError:
        raise choice.cluster.error("its certificate-authority holds no certificate; give one in PEM") from None
    except ssl.SSLError:
        fix = "give both in PEM, with the key not encrypted"
        raise choice.user.error(f"its client-certificate and client-key are no pair; {fix}") from None


def _impersonation(user: User, entry: Entry) -> Headers:
    """To carry on without it would be to act with more rights than the user meant to."""
    headers = [("Impersonate-User", user.as_user)] if user.as_user else []
    headers += [("Impersonate-Uid", user.as_uid)] if user.as_uid else []
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if headers and not user.as_user:
        raise entry.error("it has as-groups, as-uid or as-user-extra without as; add as, with a user's name")
    if not all(value.isprintable() for _, value in headers):
        raise entry.error("whom it impersonates has a line break or another control character; remove it")
    return tuple(headers)
