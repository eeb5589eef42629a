"""Running the command line in a fork of a process that has imported it, which saves a second of CPU each time."""

import multiprocessing
import os
import runpy
import sys
import tempfile
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["trimtab.cli.main", "trimtab.views.lookup", "trimtab.kube.transport", "trimtab.kube.manifests"]
)


def run(arguments, environment, stdin):
    """Returns the exit code, and what was written to standard output and error."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("in", "out", "err")]
        for file, content in zip(files, (stdin, b"", b""), strict=True):
            file.write_bytes(content)
        process = _CONTEXT.Process(target=_child, args=(arguments, environment, files), daemon=True)
        process.start()
        process.join(timeout=280)  # a test's own limit cannot stop this thread
        process.kill()
        return process.exitcode, files[1].read_bytes(), files[2].read_bytes()


def _child(arguments, environment, files):
    for number, file in enumerate(files):
        os.dup2(os.open(file, os.O_RDWR), number)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115 (multiprocessing has closed it)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["trimtab", *arguments]
    runpy.run_module("trimtab", run_name="__main__")
