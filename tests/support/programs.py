"""Running the operator and the command line."""

import asyncio
import contextlib
import os
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass

from prometheus_client import REGISTRY

from tests.support import forked
from tests.support.space import PATIENCE, eventually
from trimtab import features
from trimtab.kube import manifests
from trimtab.kube.client import connect
from trimtab.kube.errors import ApiError
from trimtab.kube.kinds import POD
from trimtab.runtime import operator, tasks
from trimtab.runtime.settings import Settings, Webhook

# Never the developer's own cluster.
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith("KUBERNETES_")} | {"KUBECONFIG": os.devnull}

_webhooks = Counter()  # those that run in this process, by namespace


@contextlib.asynccontextmanager
async def operating(space, *of_features, kubeconfig=None, chosen=features.ALL, namespaces=(), **settings):
    """The operator, in this process and for one namespace.

    With `webhook=True` it serves one on a free port, and the block begins once that has a say in new pods.
    """
    if is_called := settings.get("webhook") is True:
        settings["webhook"] = Webhook(("127.0.0.1", 0), frozenset(namespaces or [space.name]))
    settings["webhook"] = settings.get("webhook") or None
    async with connect(kubeconfig or space.cluster.kubeconfig) as client:
        stop = asyncio.Event()
        settings = Settings(space.name, features=of_features, **{"leader_election": False} | settings)
        task = asyncio.create_task(operator.run(client, chosen, settings, stop, namespaces))
        _webhooks[space.name] += is_called
        try:
            if is_called:
                await tasks.race(admitting(space, _webhooks[space.name]), asyncio.wait([task]))
                assert not task.done()
            yield
        finally:
            _webhooks[space.name] -= is_called
            stop.set()
            await task


def admissions(*results):
    """How many requests the webhooks of this process have answered in these ways."""
    return sum(REGISTRY.get_sample_value("trimtab_admissions_total", {"result": each}) or 0 for each in results)


async def admitting(space, webhooks=1):
    """Wait until the API server asks that many webhooks of this process about a new pod, and each looks at it."""
    spec = {"containers": [{"name": "probe", "image": "probe"}]}
    pod = {"metadata": {"namespace": space.name, "generateName": "probe-"}, "spec": spec}

    async def is_asked():
        before = admissions("unchanged", "mutated")
        with contextlib.suppress(ApiError):  # a quota, say, refuses it after the webhooks have seen it
            await space.client.create(POD, pod, dry_run=True)
        return admissions("unchanged", "mutated") - before >= webhooks

    await eventually(is_asked)


@dataclass
class Result:
    code: int
    out: str
    err: str


async def start(*arguments, program=(sys.executable, "-m", "trimtab"), **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    return await asyncio.create_subprocess_exec(*program, *map(str, arguments), env=ENVIRONMENT, **pipes | options)


@contextlib.contextmanager
def as_input(data):
    """A file, since uvloop raises on a write to the pipe of a process that has ended without reading it."""
    with tempfile.TemporaryFile() as file:
        file.write(data)
        file.seek(0)
        yield file


async def trimtab(*arguments, stdin=b"", **options):
    """With options, such as another `program`, it is started afresh, and so also shows that its imports work."""
    if options:
        with as_input(stdin) as file:
            async with killed_after(await start(*arguments, stdin=file, **options)) as process:
                out, err = await process.communicate()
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
