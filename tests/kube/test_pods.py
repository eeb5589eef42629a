import asyncio
import contextlib

import pytest

from tests.support import build
from trimtab.kube import pods
from trimtab.kube.kinds import POD
from trimtab.kube.objects import dig


async def problem_of(space, pod, port, request):
    async with pods.forward(space.client, pod, port) as tunnel:
        reader, writer = await asyncio.open_connection("127.0.0.1", tunnel.port)
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            writer.write(request)
            await reader.read()
        return tunnel.problem


@pytest.mark.real_node
async def test_a_closed_port_is_named_even_when_a_reset_swallows_the_nodes_words(idle_node):
    pod = await idle_node.apply(build.manifest(POD, "app", spec={"containers": [build.container()]}), POD)
    await idle_node.until(POD, lambda live: dig(live, "status", "phase") == "Running")
    assert "connection refused" in await problem_of(idle_node, pod, 81, b"")
    for _ in range(40):  # only some connections are reset
        assert "port 81 of pod app broke" in await problem_of(idle_node, pod, 81, b"x" * 200_000)
