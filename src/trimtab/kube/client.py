"""Requests to the API server."""

import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from trimtab import waiting
from trimtab.kube import objects
from trimtab.kube.calls import Call, allow
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import POD, Kind
from trimtab.kube.objects import Object

if TYPE_CHECKING:
    from trimtab.kube.credentials import Credentials
    from trimtab.kube.transport import Socket, Transport

FIELD_MANAGER = "trimtab"
PAGE_SIZE = 500

_JSON = "application/json"
_METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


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

    def __init__(self, transport: "Transport", guard: Callable[[], None] = allow) -> None:
        """`guard` is called just before each write, and raises if there may be none."""
        self.transport = transport
        self.check_may_write = guard

    @property
    def credentials(self) -> "Credentials":
        return self.transport.credentials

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

    async def create(self, kind: Kind, obj: Object, *, manager: str = FIELD_MANAGER, dry_run: bool = False) -> Object:
        params = {"fieldManager": manager, "dryRun": "All" if dry_run else ""}
        return await self._write("POST", kind.path(objects.namespace(obj)), obj, _JSON, params)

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
        dry_run: bool = False,
    ) -> Object:
        """Send a merge patch or, given a list, a JSON patch."""
        path = kind.path(objects.namespace(obj), objects.name(obj), subresource)
        form = "json" if isinstance(change, list) else "merge"
        params = {"fieldManager": manager, "dryRun": "All" if dry_run else ""}
        return await self._write("PATCH", path, change, f"application/{form}-patch+json", params)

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
            if error.code == 404 or (error.code == 409 and await self.is_gone(kind, obj)):
                return False
            raise
        return True

    async def is_gone(self, kind: Kind, obj: Object) -> bool:
        """A 409 does not prove it: admission and contention in the server's storage give that code too."""
        live = await self.get(kind, objects.namespace(obj), objects.name(obj), metadata_only=True)
        return live is None or objects.uid(live) != objects.uid(obj)

    async def logs(self, pod: Object, container: str, *, previous: bool, lines: int, max_bytes: int) -> str:
        params = {
            "container": container,
            "previous": "true" if previous else "",
            "tailLines": str(lines),
            "limitBytes": str(max_bytes),
        }
        await waiting.begin()
        body = await self.request("GET", POD.path(objects.namespace(pod), objects.name(pod), "log"), params=params)
        return body.decode(errors="replace")

    async def recent_logs(self, pod: Object, container: str, seconds: int | None) -> str:
        """Of so many past seconds, or the last line. Each begins with its time."""
        span = {"sinceSeconds": str(seconds)} if seconds else {"tailLines": "1"}
        params = {"container": container, "timestamps": "true", "limitBytes": str(4 * 2**20)} | span
        await waiting.begin()
        body = await self.request("GET", POD.path(objects.namespace(pod), objects.name(pod), "log"), params=params)
        return body.decode(errors="replace")

    def log_lines(self, pod: Object, params: dict[str, str]) -> AsyncGenerator[bytes]:
        path = POD.path(objects.namespace(pod), objects.name(pod), "log")
        return self.transport.lines(Call("GET", path, params, {}), silence=None)

    async def watch(self, query: Query, version: str, *, seconds: int, grace: float) -> AsyncGenerator[Object]:
        """One connection's worth of watch events. The server ends it after `seconds`; we do, `grace` later."""
        params = query.params | {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
        }
        call = Call(
            "GET", query.kind.path(query.namespace), params, {"Accept": _METADATA if query.metadata_only else _JSON}
        )
        async with contextlib.aclosing(self.transport.lines(call, silence=seconds + grace)) as lines:
            async for line in lines:
                if line:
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
        guard = allow if method == "GET" or (params or {}).get("dryRun") else self.check_may_write
        return await self.transport.send(Call(method, path, params or {}, headers, data, patient, guard))

    def websocket(
        self, path: str, query: list[tuple[str, str]], protocol: str
    ) -> "AbstractAsyncContextManager[Socket]":
        self.check_may_write()
        return self.transport.websocket(path, query, protocol)

    async def _write(self, method: str, path: str, body: Any, content_type: str, params: dict[str, str]) -> Object:
        answer = await self.request(method, path, params=params, body=body, content_type=content_type)
        return msgspec.json.decode(answer, type=Object)


def _encode(body: Any) -> bytes:
    """JSON that is also YAML with the same meaning, since an apply is parsed as YAML."""
    data = msgspec.json.encode(body)
    if data.isascii() and b"\x7f" not in data:
        return data
    return data.decode().translate(_YAML_ESCAPES).encode()


# Characters that JSON may hold as they are, but that YAML refuses or takes for a line break.
_YAML_ESCAPES = {code: f"\\u{code:04x}" for code in (*range(0x7F, 0xA0), 0x2028, 0x2029, 0xFEFF, 0xFFFE, 0xFFFF)}


@contextlib.asynccontextmanager
async def connect(
    kubeconfig: Path | None = None, context: str | None = None, *, user_agent: str = "trimtab"
) -> AsyncIterator[Client]:
    from trimtab.kube import transport

    async with transport.opened(kubeconfig, context, user_agent) as opened:
        yield Client(opened)
