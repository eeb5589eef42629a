"""Requests to the API server, with credential renewal and polite retries."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from trimtab.kube import credentials, objects
from trimtab.kube.errors import ApiError, CredentialsError, UnreachableError
from trimtab.kube.kinds import POD, Kind
from trimtab.kube.objects import Object

FIELD_MANAGER = "trimtab"
PAGE_SIZE = 500
MAX_RETRIES = 10

_JSON = "application/json"
_METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_TIMEOUT = aiohttp.ClientTimeout(total=65, sock_connect=10)  # the server gives up after 60 s


@dataclass(frozen=True, slots=True)
class Query:
    """A set of objects to list or watch. Without a namespace it spans all of them."""

    kind: Kind
    namespace: str | None = None
    labels: str = ""
    fields: str = ""
    metadata_only: bool = False

    @property
    def params(self) -> dict[str, str]:
        return {"labelSelector": self.labels, "fieldSelector": self.fields}


class _ListMetadata(msgspec.Struct, rename={"version": "resourceVersion", "next": "continue"}):
    version: str = ""
    next: str = ""


class Page(msgspec.Struct):
    metadata: _ListMetadata
    items: list[msgspec.Raw] | None = None  # decoded one by one, so that a page never sits in memory as dictionaries

    def objects(self, kind: Kind) -> Iterator[Object]:
        return (with_kind(msgspec.json.decode(item), kind) for item in self.items or ())


def with_kind(obj: Object, kind: Kind) -> Object:
    """List items and metadata-only answers do not say what they are."""
    obj["apiVersion"], obj["kind"] = kind.api_version, kind.name
    return obj


class Client:
    """Every method raises a KubeError when it fails."""

    def __init__(self, session: aiohttp.ClientSession, load: credentials.Loader, first: credentials.Credentials):
        self._session = session
        self._load = load
        self._renewing = asyncio.Lock()
        self.credentials = first

    async def get(self, kind: Kind, namespace: str | None, name: str, *, metadata_only: bool = False) -> Object | None:
        if name in ("", ".", ".."):  # no object has such a name, and as a path it means something else
            return None
        try:
            body = await self.request("GET", kind.path(namespace, name), accept=_METADATA if metadata_only else _JSON)
        except ApiError as error:
            if error.code == 404:
                return None
            raise
        return with_kind(msgspec.json.decode(body), kind)

    async def page(self, query: Query, *, limit: int = PAGE_SIZE, after: str = "") -> Page:
        params = query.params | {"limit": str(limit), "continue": after}
        accept = _METADATA_LIST if query.metadata_only else _JSON
        body = await self.request("GET", query.kind.path(query.namespace), params=params, accept=accept)
        return msgspec.json.decode(body, type=Page)

    async def pages(self, query: Query) -> AsyncIterator[Page]:
        """One consistent snapshot. Only an empty continue token ends it: a page can be short, or empty."""
        page = await self.page(query)
        yield page
        while page.metadata.next:
            page = await self.page(query, after=page.metadata.next)
            yield page

    async def select(self, query: Query) -> list[Object]:
        return [obj async for page in self.pages(query) for obj in page.objects(query.kind)]

    async def create(self, kind: Kind, obj: Object) -> Object:
        return await self._write("POST", kind.path(objects.namespace(obj)), obj, _JSON)

    async def apply(self, kind: Kind, obj: Object, *, manager: str = FIELD_MANAGER, dry_run: bool = False) -> Object:
        """Forced server-side apply. The caller must have checked that the object is its to write."""
        path = kind.path(objects.namespace(obj), objects.name(obj))
        params = {"force": "true", "fieldManager": manager, "dryRun": "All" if dry_run else ""}
        return await self._write("PATCH", path, obj, "application/apply-patch+yaml", params)

    async def patch(
        self,
        kind: Kind,
        obj: Object,
        change: Object | list[Object],
        *,
        subresource: str | None = None,
        manager: str = FIELD_MANAGER,
    ) -> Object:
        """Send a merge patch or, given a list, a JSON patch."""
        path = kind.path(objects.namespace(obj), objects.name(obj), subresource)
        form = "json" if isinstance(change, list) else "merge"
        return await self._write("PATCH", path, change, f"application/{form}-patch+json", {"fieldManager": manager})

    async def patch_if_unchanged(self, kind: Kind, obj: Object, change: Object) -> Object:
        """A merge patch that fails with 409 if the object has changed since `obj` was read."""
        metadata = change.get("metadata", {}) | {"resourceVersion": obj["metadata"]["resourceVersion"]}
        return await self.patch(kind, obj, change | {"metadata": metadata})

    async def delete(self, kind: Kind, obj: Object) -> bool:
        """Delete this very object, never a later one of the same name. False if it was gone already."""
        options = {"preconditions": {"uid": objects.uid(obj)}, "propagationPolicy": "Background"}
        try:
            await self.request("DELETE", kind.path(objects.namespace(obj), objects.name(obj)), body=options)
        except ApiError as error:
            if error.code in (404, 409):
                return False
            raise
        return True

    async def logs(self, pod: Object, container: str, *, previous: bool, lines: int, max_bytes: int) -> str:
        params = {
            "container": container,
            "previous": "true" if previous else "",
            "tailLines": str(lines),
            "limitBytes": str(max_bytes),
        }
        body = await self.request("GET", POD.path(objects.namespace(pod), objects.name(pod), "log"), params=params)
        return body.decode(errors="replace")

    async def watch(self, query: Query, version: str, *, seconds: int, grace: float) -> AsyncGenerator[Object]:
        """One connection's worth of watch events. The server ends it after `seconds`; we do, `grace` later."""
        params = query.params | {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
        }
        headers = {"Accept": _METADATA if query.metadata_only else _JSON}
        timeout = aiohttp.ClientTimeout(sock_read=seconds + grace, connect=10)
        async with self._open("GET", query.kind.path(query.namespace), params, headers, None, timeout) as response:
            partial = b""
            async for chunk in response.content.iter_any():  # aiohttp's own line reader refuses long lines
                *lines, partial = (partial + chunk).split(b"\n")
                for line in filter(None, lines):
                    yield msgspec.json.decode(line)

    async def request(
        self,
        method: str,
        path: str,
        *,
        params: dict[str, str] | None = None,
        body: Any = None,
        content_type: str = _JSON,
        accept: str = _JSON,
        patient: bool = True,
    ) -> bytes:
        """Unless `patient`, an answer that says to come back later is raised like any other."""
        headers = {"Accept": accept, "Content-Type": content_type}
        data = None if body is None else _encode(body)
        async with self._open(method, path, params or {}, headers, data, _TIMEOUT, patient) as response:
            return await response.read()

    @contextlib.asynccontextmanager
    async def websocket(
        self, path: str, query: list[tuple[str, str]], protocol: str
    ) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        used = await self._unexpired()
        with self._reaching():
            try:
                socket = await self._session.ws_connect(
                    URL(used.server + path, encoded=True).with_query(query),
                    protocols=[protocol],
                    headers={"Authorization": used.authorization} if used.authorization else {},
                    ssl=used.tls,
                    server_hostname=used.server_name,
                    proxy=used.proxy,
                    timeout=aiohttp.ClientWSTimeout(ws_close=1),
                )
            except aiohttp.WSServerHandshakeError as error:  # which has the code, but not the server's words
                if error.status == 401:
                    await self._renew(used)
                verb = "forbidden: this account cannot open" if error.status == 403 else f"error {error.status} from"
                raise ApiError(error.status, {"message": f"{verb} {path}"}) from None
            async with socket:
                yield socket

    async def _write(
        self, method: str, path: str, body: Any, content_type: str, params: dict[str, str] | None = None
    ) -> Object:
        params = {"fieldManager": FIELD_MANAGER} | (params or {})
        answer = await self.request(method, path, params=params, body=body, content_type=content_type)
        return msgspec.json.decode(answer, type=Object)

    @contextlib.asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        params: dict[str, str],
        headers: dict[str, str],
        data: bytes | None,
        timeout: aiohttp.ClientTimeout,
        patient: bool = True,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        await self._unexpired()
        retries, renewed = 0, False
        with self._reaching():
            while True:
                used = self.credentials
                async with self._session.request(
                    method,
                    URL(used.server + path, encoded=True).with_query({k: v for k, v in params.items() if v}),
                    data=data,
                    headers=headers | {"Authorization": used.authorization} if used.authorization else headers,
                    timeout=timeout,
                    ssl=used.tls,
                    server_hostname=used.server_name,
                    proxy=used.proxy,
                    allow_redirects=False,
                ) as response:
                    if response.status < 300:
                        yield response
                        return
                    error = ApiError.from_body(response.status, await response.read())
                if error.code == 401 and not renewed:
                    renewed = True
                    await self._renew(used)
                elif error.code == 401:
                    raise CredentialsError(f"{used.server} refused our credentials. Log in again, or renew the token")
                elif patient and (pause := _retry_after(response)) is not None and retries < MAX_RETRIES:
                    retries += 1
                    await asyncio.sleep(pause)
                else:
                    raise error

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (aiohttp.ClientError, OSError) as error:  # timeouts included
            raise UnreachableError(
                f"cannot reach the API server at {self.credentials.server}: {_describe(error)}. "
                "Check that the cluster is running and that the kubeconfig points to it"
            ) from error

    async def _unexpired(self) -> credentials.Credentials:
        if datetime.now(UTC) >= self.credentials.expires:
            await self._renew(self.credentials)
        return self.credentials

    async def _renew(self, stale: credentials.Credentials) -> None:
        async with self._renewing:
            if self.credentials is stale:  # of many requests that find out at once, only the first reloads
                self.credentials = await self._load()


def _encode(body: Any) -> bytes:
    """JSON that is also YAML with the same meaning, since an apply is parsed as YAML."""
    data = msgspec.json.encode(body)
    if data.isascii() and b"\x7f" not in data:
        return data
    return data.decode().translate(_YAML_ESCAPES).encode()


# Characters that JSON may hold as they are, but that YAML refuses or takes for a line break.
_YAML_ESCAPES = {code: f"\\u{code:04x}" for code in (*range(0x7F, 0xA0), 0x2028, 0x2029, 0xFEFF, 0xFFFE, 0xFFFF)}


def _retry_after(response: aiohttp.ClientResponse) -> int | None:
    seconds = response.headers.get("Retry-After", "")
    if seconds.isdecimal() and (response.status == 429 or response.status >= 500):
        return min(int(seconds), 60)
    return 1 if response.status == 429 else None


def _describe(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"its certificate is not trusted ({error.certificate_error})"
    if isinstance(error, aiohttp.ClientConnectorError):
        return "connection refused" if isinstance(error.os_error, ConnectionRefusedError) else str(error.os_error)
    return str(error) or type(error).__name__


@contextlib.asynccontextmanager
async def connect(
    kubeconfig: Path | None = None, context: str | None = None, *, user_agent: str = "trimtab"
) -> AsyncIterator[Client]:
    load = credentials.find(kubeconfig, context)
    first = await load()
    # No connection limit: watches hold theirs for good, and callers bound their own concurrency.
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(connector=connector, headers={"User-Agent": user_agent}) as session:
        yield Client(session, load, first)
