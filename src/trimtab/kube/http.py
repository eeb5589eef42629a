"""An HTTP request to a pod's own port, through the API server."""

from collections.abc import Mapping

from trimtab.kube import pods
from trimtab.kube.client import Client
from trimtab.kube.objects import Object


async def status_of(
    client: Client, pod: Object, scheme: str, port: int, path: str, headers: Mapping[str, str], timeout: float
) -> int:
    """The status of a GET. It follows no redirect, and raises ExecError if there is no answer."""
    import aiohttp  # slow to import

    async with pods.forward(client, pod, port) as tunnel:
        url = f"{scheme.lower()}://127.0.0.1:{tunnel.port}/{path.removeprefix('/')}"
        try:
            # Like the kubelet, it does not verify the certificate, which is for another name than this address.
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=timeout)) as session,
                session.get(url, headers=headers, ssl=False, allow_redirects=False) as response,
            ):
                return response.status
        except (aiohttp.ClientError, TimeoutError) as error:
            raise pods.ExecError(tunnel.problem or f"no answer at port {port}") from error
