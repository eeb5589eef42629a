"""An operator as a process of its own, and what that process uses."""

import asyncio
import contextlib
import itertools
import json
import os
import re
import sys
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.findings import InvalidRunError
from benchmarks.site import Site
from tests.support.programs import ENVIRONMENT

_ROOT = Path(__file__).parent.parent
_QUIET_SECONDS, _QUIET_SHARE = 1.0, 0.025
# kopf imports the official client if it finds it. Its own image would not have that, which saves it 50 MB.
_KOPF = "import sys; sys.modules['kubernetes'] = None; from kopf.cli import main; main()"
_numbers = itertools.count(1)


@dataclass(frozen=True)
class Operator:
    process: asyncio.subprocess.Process
    began: float
    log: Path

    @property
    def cpu_seconds(self) -> float:
        self._check_alive()
        return cpu_seconds(self.process.pid)

    @property
    def cpu_seconds_with_children(self) -> float:
        """Those that have ended."""
        return self.cpu_seconds + sum(map(int, _stat(self.process.pid)[13:15])) / os.sysconf("SC_CLK_TCK")

    @property
    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024 / 1e6

    def has_had_children(self) -> bool:
        """Those that have ended leave their page faults behind."""
        self._check_alive()
        running = (path.read_text() for path in Path(f"/proc/{self.process.pid}/task").glob("*/children"))
        return int(_stat(self.process.pid)[8]) > 0 or any(running)

    async def quiet(self) -> None:
        """Wait until it has had nothing to do for a moment."""
        readings = [self.cpu_seconds]
        while len(readings) < 5 or readings[-1] - readings[-5] > _QUIET_SECONDS * _QUIET_SHARE:
            await asyncio.sleep(_QUIET_SECONDS / 4)
            readings.append(self.cpu_seconds)

    async def logged(self, event: str) -> float:
        """Wait for Trimtab to log that event, and return the time that it gives."""
        async with asyncio.timeout(300):
            while not (line := re.search(rf'^.*"event": ?"{event}".*\n', self.log.read_text(), re.MULTILINE)):
                self._check_alive()
                await asyncio.sleep(0.01)
        return datetime.fromisoformat(json.loads(line[0])["timestamp"]).timestamp()

    def _check_alive(self) -> None:
        if self.process.returncode is not None:
            raise InvalidRunError(f"the operator ended with {self.process.returncode}: {self.log.read_text()[-2000:]}")


def cpu_seconds(pid: int) -> float:
    """Of all a process's threads, since its start."""
    return sum(map(int, _stat(pid)[11:13])) / os.sysconf("SC_CLK_TCK")


def _stat(pid: int) -> list[str]:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()


def trimtab(site: Site, label: str, *flags: str | Path, **env: str) -> contextlib.AbstractAsyncContextManager[Operator]:
    """With all controllers and the Lease, as users run it. `label` names its profile."""
    if folder := site.options.profiles:
        env["PROFILE"] = str(folder / f"{label}-{next(_numbers)}.prof")
    quietly = () if site.options.events else ("--no-events",)
    return _running(site, ["-m", "benchmarks.in_pod", "run", *quietly, *flags], env)


def kopf(site: Site, label: str) -> contextlib.AbstractAsyncContextManager[Operator]:
    command = ["-c", _KOPF, "run", "--standalone", "--all-namespaces", "-m", "benchmarks.baselines.kopf_operator"]
    return _running(site, command, {"EVENTS": "on" if site.options.events else ""})


@contextlib.asynccontextmanager
async def _running(site: Site, arguments: Sequence[str | Path], env: dict[str, str]) -> AsyncIterator[Operator]:
    server = urlsplit(site.client.credentials.server)
    pod = {
        "KUBERNETES_SERVICE_HOST": server.hostname,
        "KUBERNETES_SERVICE_PORT": str(server.port),
        "ACCOUNT": str(site.account),
        "KUBECONFIG": "",
        "HOME": str(site.folder),  # which has no kubeconfig
    }
    log, began = site.folder / f"operator-{next(_numbers)}.log", time.time()
    with log.open("wb") as output:
        process = await asyncio.create_subprocess_exec(
            sys.executable, *arguments, cwd=_ROOT, env=ENVIRONMENT | pod | env, stdout=output, stderr=output
        )
    try:
        yield Operator(process, began, log)
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.terminate()  # so that it gives up the Lease, and writes its profile
            try:
                async with asyncio.timeout(30):
                    await process.wait()
            except TimeoutError:
                process.kill()
                await process.wait()
