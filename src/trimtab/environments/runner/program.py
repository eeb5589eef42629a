"""Claim a request, do the work, and report. Only the operator starts this, so its arguments are no public API."""

import argparse
import asyncio
import contextlib
import fcntl
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import msgspec

from trimtab import collector
from trimtab.environments import processes
from trimtab.environments.runner import work
from trimtab.environments.runner.reporter import Reporter
from trimtab.environments.runner.workdir import OUTPUT, Workdir
from trimtab.errors import TrimtabError
from trimtab.kube.client import connect


def main() -> None:
    """A Job has its arguments. A local runner starts with none, and waits for them and a kubeconfig on its input."""
    collector.relax()
    given, config = sys.argv[1:], None
    if not given:
        if not (order := sys.stdin.buffer.read()):  # it was not needed after all
            return
        given, config = msgspec.json.decode(order, type=tuple[list[str], msgspec.Raw])
    parser = argparse.ArgumentParser()
    for name in ("namespace", "secret", "uid"):
        parser.add_argument(name)
    parser.add_argument("workdir", type=Path)
    arguments = parser.parse_args(given)
    os.umask(0o077)
    try:
        with _folder(arguments.workdir / arguments.secret) as folder:
            if config:
                (folder / "kubeconfig").write_bytes(config)
            asyncio.run(_serve(arguments, folder, folder / "kubeconfig" if config else None))
    except (TrimtabError, OSError) as error:
        sys.exit(str(error))


async def _serve(arguments: argparse.Namespace, folder: Path, kubeconfig: Path | None) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with connect(kubeconfig, user_agent="trimtab-runner") as client:
        reporter = await Reporter.claim(client, arguments.namespace, arguments.secret, arguments.uid)
        if reporter is None:
            return
        reporting = asyncio.create_task(reporter.keep_reporting(on_withdrawal=stop.set))
        # Providers listen on sockets in the temporary folder, whose paths must be short.
        with tempfile.TemporaryDirectory(prefix="tf-", ignore_cleanup_errors=True) as scratch:
            workdir = Workdir(arguments.namespace, folder, Path(scratch), arguments.workdir, client.credentials)
            result = await work.carry_out(reporter, workdir, stop)
        reporting.cancel()
        await asyncio.gather(reporting, return_exceptions=True)
        await reporter.conclude(result)


@contextlib.contextmanager
def _folder(path: Path) -> Iterator[Path]:
    """Empty before and after. Its path is the same for every run, because Terraform code can put it in a plan."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with path.with_name(f".{path.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        processes.await_end(path / OUTPUT)  # an apply can outlive a runner that was killed
        shutil.rmtree(path, ignore_errors=True)
        path.mkdir()
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)
