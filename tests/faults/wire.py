"""The proxy between one operator and the API server. It is where every fault is injected."""

import asyncio
import contextlib
import json
import re

import aiohttp
from aiohttp import web

from tests.faults import faults, kubelet, state
from tests.faults.faults import Fault
from tests.support.proxy import Proxy
from tests.support.space import ready
from trimtab.environments.execution.runs import Report
from trimtab.kube.errors import KubeError
from trimtab.kube.objects import dig
from trimtab.runtime.packing import unpack

_AUTHORS = {"trimtab": faults.OPERATOR, "trimtab-runner": faults.RUNNER}  # OpenTofu's own requests only pass through
_GONE = json.dumps({"type": "ERROR", "object": {"kind": "Status", "code": 410, "reason": "Expired"}}).encode()
_UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")  # in a name, it differs from play to play
_PASSED_BACK = ("Content-Type", "Retry-After")
_EXEC = "v5.channel.k8s.io"
_STDOUT, _STATUS = b"\x01", b"\x03"


class Wire(Proxy):
    """`world` chooses the faults, and does what takes more than the network: see tests.faults.world.

    If `is_frugal`, a watch of a kind that the world has no use for is not passed on. It would cost a TLS handshake.
    """

    def __init__(self, world, kubeconfig, *, is_frugal):
        super().__init__(world.space.client, kubeconfig)
        self._world, self._is_frugal = world, is_frugal
        self._resources = {kind.plural for kind in world.mirror.kinds.values()}
        self._flowing = asyncio.Event()
        self._flowing.set()
        self.admits_runners = True
        self._hindered = {}  # by resource: a watch fault, and its end. It strikes every watch of that resource alike

    def cut(self):
        """From now on the operator hears nothing, and nothing that it says arrives. Its runners are not affected."""
        self._flowing.clear()

    def mend(self):
        self._flowing.set()

    async def _handle(self, request):
        author = _AUTHORS.get(request.headers.get("User-Agent"))
        if author == faults.OPERATOR:
            await self._flowing.wait()
        try:
            if "watch" in request.query:
                return await self._watch(request)
            # A request that has left the operator arrives, whatever becomes of the operator.
            response = await asyncio.shield(self._world.start(self._exchange(request, await request.read(), author)))
        except (aiohttp.ClientError, ConnectionError):  # the API server is restarting
            response = None
        if author == faults.OPERATOR:
            await self._flowing.wait()
        if isinstance(response, _Output):
            return await response.send(request)
        return _hang_up(request) if response is None else response

    async def _exchange(self, request, body, author):
        """None for no reply."""
        if request.method != "GET" and re.search(r"/events(/|$)", request.path):
            return web.Response(body=body)  # nothing depends on an Event, and they are a third of all writes
        what = author and self._write_in(request, body)
        if author == faults.OPERATOR and not self._flowing.is_set():
            what = None  # another write has just been this operator's last
        if what and what.endswith("(claim)") and not self.admits_runners:
            return _refusal(404)
        fault = self._world.trigger.passing(author, what) if what else None
        if fault in faults.ANSWERS:
            return _refusal(int(fault))
        if fault is Fault.KILL_BEFORE:
            return self._world.kill()
        if fault is Fault.PAUSED_LEADER:
            await self._world.pause(self._flowing.wait)
        if fault is Fault.REPLACED:
            await self._world.replace_root()
        response = await self._answer(request, body)
        if fault is Fault.KILL_AFTER:
            return self._world.kill()
        if fault is Fault.RESTORED:
            return self._world.lose()
        return None if fault is Fault.LOST_REPLY else response

    def _write_in(self, request, body):
        _, is_ours, path = request.path.partition(f"/namespaces/{self._world.space.name}/")
        if not is_ours or path.startswith("leases"):
            return None
        if path.endswith("/exec"):
            return f"signal {path}" if kubelet.is_signal(request.query.getall("command")) else None
        if request.method == "GET":
            return None
        assert path.partition("/")[0] in self._resources, (
            f"add the kind of {path} to the scenario, or it is not compared"
        )
        return f"{request.method} {state.without_chance(_UID.sub('UID', path))}{_gist(path, body)}"

    async def _answer(self, request, body):
        with contextlib.suppress(aiohttp.ClientError, KubeError):
            if request.path.endswith("/exec"):
                pod, command = request.path.split("/")[-2], request.query.getall("command")
                return _Output(await self._world.kubelet.execute(pod, command))
            async with self._upstream_of(request, body) as upstream:
                kept = {name: upstream.headers[name] for name in _PASSED_BACK if name in upstream.headers}
                return web.Response(status=upstream.status, body=await upstream.read(), headers=kept)
        return None

    async def _watch(self, request):
        _, is_ours, resource = request.path.partition(f"/namespaces/{self._world.space.name}/")
        if self._is_frugal and resource not in self._resources:
            await web.StreamResponse().prepare(request)
            await asyncio.Future()
        async with self._upstream_of(request, b"") as upstream:
            response, partial = web.StreamResponse(status=upstream.status), b""
            await response.prepare(request)
            async for chunk in upstream.content.iter_any():
                *lines, partial = (partial + chunk).split(b"\n")
                for line in lines:
                    fault = await self._hindrance(resource) if is_ours and b"BOOKMARK" not in line[:20] else None
                    await self._flowing.wait()
                    if fault is Fault.DROPPED_EVENT:
                        return _hang_up(request)
                    await response.write((_GONE if fault is Fault.GONE else line) + b"\n")
                    if fault is Fault.GONE:
                        return response
            return response

    async def _hindrance(self, resource):
        """Hold an event back until the operator has done all that it would do without it."""
        self._world.stir()
        if fault := self._world.trigger.passing(faults.WATCH, resource):
            self._hindered[resource] = fault, self._world.start(self._world.outwait(fault))
        fault, ending = self._hindered.get(resource, (None, None))
        if ending is None or ending.done():
            return None
        await asyncio.shield(ending)
        return fault


class _Output:
    """Of a command in a pod; None if the pod does not run."""

    def __init__(self, text):
        self._text = text

    async def send(self, request):
        if self._text is None:
            return web.Response(status=400)
        socket = web.WebSocketResponse(protocols=[_EXEC])
        await socket.prepare(request)
        await socket.send_bytes(_STDOUT + self._text.encode())
        await socket.send_bytes(_STATUS + b'{"status": "Success"}')
        await socket.close()
        return socket


def _gist(path, body):
    """What sets a write apart from the reports of progress around it, whose number varies."""
    if path.startswith("environments/") and path.endswith("/status"):
        status = json.loads(body)[-1]["value"]
        return f" ({ready({'status': status})['reason']} after run {status.get('lastRun', 0)}){faults.REPORT}"
    if path.startswith(("opsrequests/", "changes/")) and path.endswith("/status"):
        return f" ({json.loads(body)[-1]['value'].get('phase')}){faults.REPORT}"
    if path.startswith(("configurations/", "guards/")) and path.endswith("/status"):
        return f" ({ready({'status': json.loads(body)[-1]['value']})['reason']}){faults.REPORT}"
    if path.endswith("-trimtab-log") or (path.startswith("environments/") and b"/checkpoint" in body):
        return faults.REPORT
    if path.endswith("-trimtab-run") and (report := dig(change := json.loads(body), "data", "report")):
        is_claim = "resourceVersion" in change["metadata"]
        return " (result)" if unpack(report, Report).result else " (claim)" if is_claim else faults.REPORT
    return " (outputs)" if path.endswith("-trimtab") and b'"outputs"' in body else ""


def _refusal(code):
    if code == 429:
        return web.Response(
            status=code, text="Too many requests, please try again later.", headers={"Retry-After": "0"}
        )
    return web.json_response({"kind": "Status", "code": code, "message": f"an injected {code}"}, status=code)


def _hang_up(request):
    if request.transport:
        request.transport.abort()
    return web.Response()
