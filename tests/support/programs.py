"""Running the operator and the command line."""

import asyncio
import contextlib
import os
import sys
from dataclasses import dataclass

from tests.support import forked
from tests.support.space import PATIENCE
from trimtab import features
from trimtab.kube import manifests
from trimtab.kube.client import connect
from trimtab.runtime import operator
from trimtab.runtime.settings import Settings

# Never the developer's own cluster.
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith("KUBERNETES_")} | {"KUBECONFIG": os.devnull}


@contextlib.asynccontextmanager
async def operating(space, *, kubeconfig=None, chosen=features.ALL, namespaces=(), **settings):
    """The operator, in this process and for one namespace."""
    async with connect(kubeconfig or space.cluster.kubeconfig) as client:
        stop = asyncio.Event()
        settings = Settings(space.name, **{"leader_election": False} | settings)
        task = asyncio.create_task(operator.run(client, chosen, settings, stop, namespaces))
        try:
            yield
        finally:
            stop.set()
            await task


@dataclass
class Result:
    code: int
    out: str
    err: str


async def start(*arguments, program=(sys.executable, "-m", "trimtab"), **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    return await asyncio.create_subprocess_exec(*program, *map(str, arguments), env=ENVIRONMENT, **pipes | options)


async def trimtab(*arguments, stdin=b"", **options):
    """With options, such as another `program`, it is started afresh, and so also shows that its imports work."""
    if options:
        async with killed_after(await start(*arguments, **options)) as process:
            out, err = await process.communicate(stdin)
        code = process.returncode
    else:
        code, out, err = await asyncio.to_thread(forked.run, list(map(str, arguments)), ENVIRONMENT, stdin)
    assert b"Traceback" not in err, err.decode()
    return Result(code, out.decode(), err.decode())


def within(space):
    return "--kubeconfig", space.cluster.kubeconfig, "-n", space.name


async def given(space, documents, *command):
    """Run a command that takes -f."""
    return await trimtab(*command, "-f", "-", *within(space), stdin=manifests.as_yaml(documents).encode())


@contextlib.asynccontextmanager
async def killed_after(process):
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
            await process.communicate()


async def logged(process, event):
    """Read the operator's log up to that event."""
    async with asyncio.timeout(PATIENCE):
        async for line in process.stderr:
            if f'"event": "{event}"' in line.decode():
                return line
    raise AssertionError(f"the operator ended with {await process.wait()} before it logged {event!r}")
