"""A stand-in for the kubelet, and for the toy program of tests.support.component in its pods. No container runs.

A pod crashes if its image is named so, or if its file says `mode = crash`. It reads the file at start and on a signal.
"""

import hashlib
import re
from dataclasses import dataclass
from datetime import UTC, datetime

from tests.support.component import FILE, READ_BACK
from trimtab.kube import objects, pods
from trimtab.kube.kinds import CONFIG_MAP, POD
from trimtab.local.simulated_node import ready_status
from trimtab.runtime import marks

CRASHING = "app:crashing"
_SOCKETS = "sl local_address\n 0: 00000000:1F90 00000000:0000 0A 0\n"  # the toy listens at port 8080


@dataclass
class _Program:
    mounted: str
    live: str
    refresh: str | None = None


class Kubelet:
    def __init__(self, mirror):
        self._mirror, self._space = mirror, mirror.space
        self._programs = {}  # by the pod's UID
        self.proven = set()  # the texts with which a program has started well

    def live(self, pod):
        """The text that the pod's program runs with."""
        program = self._programs.get(objects.uid(pod))
        return program and program.live

    def can_start(self, pod):
        return (name := _config_map(pod)) is None or self._mirror.get(CONFIG_MAP, name) is not None

    async def start(self, pod):
        text, status = await self._file(pod), ready_status(pod, datetime.now(UTC))
        self._programs[objects.uid(pod)] = _Program(text, text)
        if _value(text, "mode") == "crash" or any(each["image"] == CRASHING for each in pod["spec"]["containers"]):
            _crash(status)
        else:
            self.proven.add(text)
        own = {condition["type"] for condition in status["conditions"]}
        status["conditions"] += [each for each in pod["status"].get("conditions", ()) if each["type"] not in own]
        await self._write(pod, status | _gated(pod | {"status": status}))

    def is_out_of_date(self, pod):
        """Whether a readiness gate has moved."""
        return pod["status"]["phase"] == "Running" and _gated(pod)["conditions"] != pod["status"]["conditions"]

    async def update(self, pod):
        await self._write(pod, _gated(pod))

    async def _write(self, pod, status):
        change = {"metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]}, "status": status}
        self._mirror.remember(
            await self._space.client.patch(POD, pod, change, subresource="status", manager="stand-in")
        )

    async def execute(self, name, command):
        """The command's output, or None if the pod does not run."""
        pod = await self._space.get(POD, name)
        program = pod and self._programs.get(objects.uid(pod))
        if not program or objects.condition(pod, "ContainersReady").get("status") != "True":
            return None
        if (token := objects.annotations(pod).get(marks.REFRESH)) != program.refresh:
            program.mounted, program.refresh = await self._file(pod), token
        if command == ["sh"]:  # it ends at once, so each command comes by itself, and can meet a fault
            return ""
        if command[0] == "sha256sum":
            return hashlib.sha256(program.mounted.encode()).hexdigest()
        if command[0] == "cat":
            return _SOCKETS
        if {"postgres", "nginx"}.intersection(command):  # a search for the programs that Trimtab knows
            return ""
        if command[:-1] == READ_BACK:
            return _value(program.live, command[-1])
        assert is_signal(command), f"the stand-in cannot run {command}"
        program.live = program.mounted
        return ""

    async def _file(self, pod):
        config_map = (name := _config_map(pod)) and await self._space.get(CONFIG_MAP, name)
        return objects.dig(config_map, "data", FILE, default="")


class RealKubelet:
    """Where pods do run, commands are passed on to them."""

    def __init__(self, space):
        self._space = space

    async def execute(self, name, command):
        pod = await self._space.get(POD, name)
        result = pod and await pods.execute(self._space.client, pod, pod["spec"]["containers"][0]["name"], command)
        return result.out if result and not result.code else None


def is_signal(command):
    return any("kill -s" in word for word in command)


def _config_map(pod):
    return next((each["configMap"]["name"] for each in pod["spec"].get("volumes", ()) if each["name"] == "conf"), None)


def _gated(pod):
    """Its conditions, with a Ready that follows its readiness gates."""
    needed = ("ContainersReady", *(gate["conditionType"] for gate in pod["spec"].get("readinessGates", ())))
    ready = {"status": str(all(objects.condition(pod, each).get("status") == "True" for each in needed))}
    return {"conditions": [each | ready if each["type"] == "Ready" else each for each in pod["status"]["conditions"]]}


def _value(text, name):
    found = re.search(rf"^{name} *= *(.*)$", text, re.MULTILINE)
    return found[1] if found else ""


def _crash(status):
    at = status["startTime"]
    for condition in status["conditions"]:
        condition["status"] = str(not condition["type"].endswith("Ready"))
    for container in status["containerStatuses"]:
        ended = {"exitCode": 3, "reason": "Error", "startedAt": at, "finishedAt": at}
        container |= {"ready": False, "started": False, "restartCount": 3, "lastState": {"terminated": ended}}
        container["state"] = {"waiting": {"reason": "CrashLoopBackOff"}}
