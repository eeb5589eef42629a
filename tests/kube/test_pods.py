import asyncio
import contextlib

import pytest

from tests.support import build
from trimtab.kube import pods, shells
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


async def running(space):
    await space.apply(build.manifest(POD, "app", spec={"containers": [build.container()]}), POD)
    pod = await space.until(POD, lambda live: dig(live, "status", "phase") == "Running")
    return pod, pod["spec"]["containers"][0]["name"]


@pytest.mark.real_node
async def test_a_kept_shell_answers_as_a_command_of_its_own_does(idle_node):
    client, (pod, name) = idle_node.client, await running(idle_node)
    awkward = 'it\'s $(touch /tmp/ran) `x` "%s" \\n {mark} ü\n\n'
    cases = [
        (["cat"], awkward),
        (["cat"], ""),
        (["cat"], "a\0b"),
        (["cat"], "x" * 100_000),
        (["printf", "%s|", awkward, "", "-n"], ""),
        (["sh", "-c", "echo out; printf err >&2; exit 7"], "unread"),
        (["sh", "-c", "yes | head -c 3000000"], ""),
        (["no-such-program"], ""),
        (["test", "-e", "/tmp/ran"], ""),
    ]
    for command, stdin in cases:
        assert await shells.run(client, pod, name, command, stdin) == await pods.execute(
            client, pod, name, command, stdin
        )
    assert len(client.transport.shells) == 1


@pytest.mark.real_node
async def test_a_shell_that_hangs_or_dies_is_not_used_again(idle_node):
    client, (pod, name) = idle_node.client, await running(idle_node)
    late = await shells.run(client, pod, name, ["sh", "-c", "sleep 2; echo late"], timeout=1)
    assert late.code == pods.TIMED_OUT
    assert await shells.run(client, pod, name, ["echo", "next"]) == pods.Result(0, "next\n")
    with pytest.raises(pods.ExecError, match="the connection broke"):
        await shells.run(client, pod, name, ["sh", "-c", "kill -9 $PPID"])
    assert await shells.run(client, pod, name, ["echo", "again"]) == pods.Result(0, "again\n")
