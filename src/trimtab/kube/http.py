"""HTTP requests: to a pod's own port through the API server, and to a service beside the cluster."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING

from trimtab import waiting
from trimtab.kube import pods
from trimtab.kube.client import Client
from trimtab.kube.errors import KubeError
from trimtab.kube.objects import Object

if TYPE_CHECKING:
    from aiohttp import ClientResponse


async def status_of(
    client: Client, pod: Object, scheme: str, port: int, path: str, headers: Mapping[str, str], timeout: float
) -> int:
    """The status of a GET. It follows no redirect, and raises ExecError if there is no answer."""
    async with _get(client, pod, scheme, port, path, headers, timeout) as response:
        return response.status


async def page_of(client: Client, pod: Object, port: int, path: str, max_bytes: int) -> tuple[int, str]:
    """As `status_of`, with the start of the body. The caller limits the time."""
    async with _get(client, pod, "http", port, path, {}, None) as response:
        return response.status, (await _body(response, max_bytes)).decode(errors="replace")


@contextlib.asynccontextmanager
async def _get(
    client: Client, pod: Object, scheme: str, port: int, path: str, headers: Mapping[str, str], timeout: float | None
) -> "AsyncIterator[ClientResponse]":
    import aiohttp  # slow to import

    async with pods.forward(client, pod, port) as tunnel:
        url = f"{scheme.lower()}://127.0.0.1:{tunnel.port}/{path.removeprefix('/')}"
        try:
            # Like the kubelet, it does not verify the certificate, which is for another name than this address.
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=timeout)) as session,
                session.get(url, headers=headers, ssl=False, allow_redirects=False) as response,
            ):
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            raise pods.ExecError(tunnel.problem or f"no answer at port {port}") from error


async def post_form(url: str, form: Mapping[str, str], timeout: float) -> tuple[int, bytes]:
    """To an address of the administrator's. Raises KubeError, whose text lacks that: it may have a password."""
    import aiohttp

    await waiting.begin()
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=timeout)) as session,
            session.post(url, data=form, allow_redirects=False) as response,
        ):
            return response.status, await _body(response, pods.MAX_OUTPUT_BYTES)
    except TimeoutError:
        raise KubeError(f"no answer within {timeout:.0f} s") from None
    except aiohttp.ClientError as error:
        raise KubeError(getattr(error, "strerror", None) or type(error).__name__) from None


async def _body(response: "ClientResponse", max_bytes: int) -> bytes:
    body = bytearray()
    while len(body) < max_bytes and (chunk := await response.content.readany()):
        body += chunk
    return bytes(body)
