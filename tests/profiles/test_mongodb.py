"""MongoDB's role probe, against the last release whose package has a shell."""

import asyncio
import os
import socket
import subprocess

import pytest

from tests.support.space import eventually
from trimtab import programs
from trimtab.kube.pods import Result
from trimtab.profiles import roles
from trimtab.profiles.container import Container
from trimtab.profiles.errors import UnavailableError

pytestmark = [pytest.mark.long, pytest.mark.skipif(not programs.fetchable(), reason="needs x86-64 Linux")]


async def test_a_member_tells_no_role_until_its_set_has_elected_it(tmp_path):
    folder = await asyncio.to_thread(programs.conda_prefix, "mongodb==4.2.11") / "bin"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    (tmp_path / "mongo").write_text(f'#!/bin/sh\nexec {folder}/mongo --port {port} "$@"\n')
    (tmp_path / "mongo").chmod(0o755)
    env = {"PATH": os.pathsep.join([str(tmp_path), "/usr/bin", "/bin"]), "HOME": str(tmp_path)}

    async def shell(command, stdin=""):
        done = await asyncio.to_thread(subprocess.run, command, input=stdin, env=env, capture_output=True, text=True)
        return Result(done.returncode, done.stdout, done.stderr)

    async def tells(role):
        return (await roles.ask(Container(shell), "mongodb", (), ())).role == role

    flags = ["--port", str(port), "--dbpath", tmp_path, "--replSet", "shop", "--nounixsocket", "--bind_ip", "127.0.0.1"]
    server = await asyncio.create_subprocess_exec(folder / "mongod", *flags, stdout=subprocess.DEVNULL)
    try:
        await eventually(lambda: tells(""), ignoring=UnavailableError)
        await shell([tmp_path / "mongo", "--eval", "rs.initiate()"])
        await eventually(lambda: tells("leader"))
    finally:
        server.kill()
        await server.wait()
