"""Acting on pods: running a command in one, reaching a port of one, and evicting one."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from trimtab import waiting
from trimtab.kube import objects
from trimtab.kube.client import Client
from trimtab.kube.errors import ApiError, KubeError
from trimtab.kube.kinds import POD
from trimtab.kube.objects import Object, dig

if TYPE_CHECKING:
    from trimtab.kube.transport import Socket

NOT_FOUND = 127  # as a shell says it
TIMED_OUT = 124  # as timeout(1) says it
MAX_OUTPUT_BYTES = 2 * 2**20

_PROTOCOL = "v5.channel.k8s.io"  # since Kubernetes 1.30; the first that can close standard input
STDIN, STDOUT, STDERR, STATUS, _CLOSE = 0, 1, 2, 3, 255

_FORWARD_PROTOCOL = "v4.channel.k8s.io"
_DATA, _PROBLEM = 0, 1
_CHUNK_BYTES = 2**16


class ExecError(KubeError):
    """The command did not run to its end, through no fault of its own: the container may be restarting."""


@dataclass(frozen=True, slots=True)
class Result:
    code: int
    out: str = ""
    err: str = ""


async def execute(
    client: Client, pod: Object, container: str, command: Sequence[str], stdin: str = "", *, timeout: float = 30
) -> Result:
    """No shell reads `command`, but it travels in the URL and so reaches audit logs. Secrets go in `stdin`."""
    received: dict[int, bytearray] = defaultdict(bytearray)
    await waiting.begin()
    try:
        async with asyncio.timeout(timeout), attached(client, pod, container, command, has_input=bool(stdin)) as socket:
            if stdin:
                with contextlib.suppress(ConnectionError):  # a command can end without reading
                    await socket.send(STDIN, stdin.encode())
                    await socket.send(_CLOSE, bytes([STDIN]))
            async for channel, data in socket:
                received[channel] += data[: MAX_OUTPUT_BYTES - len(received[channel])]
                if channel == STATUS:
                    break
    except TimeoutError:
        return Result(TIMED_OUT, err=f"no answer within {timeout:.0f} s")
    except ApiError as error:
        if error.code == 403:
            raise
        raise ExecError(f"cannot run a command in pod {objects.name(pod)}: {error}") from error
    out, err = (received[channel].decode(errors="replace") for channel in (STDOUT, STDERR))
    return _concluded(pod, command[0], bytes(received[STATUS]), out, err)


def attached(
    client: Client, pod: Object, container: str, command: Sequence[str], *, has_input: bool
) -> "contextlib.AbstractAsyncContextManager[Socket]":
    """Start a command, and give its streams."""
    query = [("container", container), ("stdout", "true"), ("stderr", "true"), ("stdin", str(has_input).lower())]
    query += [("command", word) for word in command]
    return client.websocket(POD.path(objects.namespace(pod), objects.name(pod), "exec"), query, _PROTOCOL)


def not_found(program: str) -> Result:
    return Result(NOT_FOUND, err=f"the container has no program {program} that can be run")


def _concluded(pod: Object, program: str, report: bytes, out: str, err: str) -> Result:
    status: Object = msgspec.json.decode(report) if report else {"message": "the connection broke"}
    if status.get("status") == "Success":
        return Result(0, out, err)
    for cause in dig(status, "details", "causes", default=()):
        if cause.get("reason") == "ExitCode":
            return Result(int(cause["message"]), out, err)
    if f'exec: "{program}"' in status.get("message", ""):
        return not_found(program)
    raise ExecError(f"cannot run a command in pod {objects.name(pod)}: {status.get('message')}")


@dataclass(slots=True)
class Tunnel:
    port: int = 0  # on 127.0.0.1
    problem: str = ""  # why a connection failed; its client only sees it close


@contextlib.asynccontextmanager
async def forward(client: Client, pod: Object, port: int) -> AsyncIterator[Tunnel]:
    """Make a port of the pod reachable on a free port of our own loopback address."""
    await waiting.begin()
    tunnel = Tunnel()
    path = POD.path(objects.namespace(pod), objects.name(pod), "portforward")
    relays: list[asyncio.Task[None]] = []

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer):
            try:
                async with client.websocket(path, [("ports", str(port))], _FORWARD_PROTOCOL) as socket:
                    sending = asyncio.create_task(_send(reader, socket))
                    try:
                        if (why := await _receive(socket, writer)) is not None:
                            tunnel.problem = _broken(pod, port, why)
                    finally:
                        sending.cancel()
            except KubeError as error:
                tunnel.problem = str(error)

    server = await asyncio.start_server(lambda *ends: relays.append(asyncio.create_task(relay(*ends))), "127.0.0.1", 0)
    tunnel.port = server.sockets[0].getsockname()[1]
    try:
        yield tunnel
    finally:
        server.close()
        for task in relays:
            task.cancel()
        await asyncio.gather(*relays, return_exceptions=True)


def _broken(pod: Object, port: int, why: str) -> str:
    detail = f" ({why.strip()})" if why else ""
    return f"the connection to port {port} of pod {objects.name(pod)} broke{detail}; check that it listens there"


async def _send(reader: asyncio.StreamReader, socket: "Socket") -> None:
    with contextlib.suppress(ConnectionError):
        while data := await reader.read(_CHUNK_BYTES):
            await socket.send(_DATA, data)
    await socket.close()  # the protocol cannot close one direction alone


async def _receive(socket: "Socket", writer: asyncio.StreamWriter) -> str | None:
    """Pass the answer on. If it fails, return why, which is empty when a reset has swallowed the node's words."""
    opened: set[int] = set()
    why: str | None = ""
    async for channel, data in socket:
        if channel not in opened:
            opened.add(channel)  # its first message only repeats the port
        elif channel == _PROBLEM:
            return data.decode(errors="replace")
        else:
            why = None
            writer.write(data)
            await writer.drain()
    return why


async def evict(client: Client, pod: Object) -> str | None:
    """Evict this very pod. If a PodDisruptionBudget forbids that for now, return why."""
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": objects.name(pod)},
        "deleteOptions": {"preconditions": {"uid": objects.uid(pod)}},
    }
    try:
        path = POD.path(objects.namespace(pod), objects.name(pod), "eviction")
        await client.request("POST", path, body=eviction, patient=False)
    except ApiError as error:
        if error.code == 429:
            return next((str(cause["message"]) for cause in error.causes), str(error))
        if error.code not in (404, 409):
            raise
    return None
