"""Real database servers as plain processes, on loopback. The engines' tests and the catalog generator use them."""

import asyncio
import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.support.space import eventually
from trimtab import programs
from trimtab.kube.pods import Result
from trimtab.reconfigure.engines import ENGINES
from trimtab.reconfigure.engines.base import UnavailableError

PINNED = {
    "postgresql": programs.CONDA["postgres"],
    "mysql": programs.CONDA["mysqld"],
    "redis": programs.CONDA["redis-server"],
}
OLDER = {"postgresql": "postgresql==14.23", "mysql": "mysql-server==8.0.33", "redis": "redis-server==6.2.6"}


class Server:
    def __init__(self, engine, package, folder):
        self.prefix = programs.conda_prefix(package)
        self.folder = folder
        self.file = folder / "server.conf"
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = port = str(listener.getsockname()[1])
        clients = [programs.find("mysql").parent] if engine == "mysql" else []
        self.environment = {
            "PATH": os.pathsep.join(map(str, [self.prefix / "bin", *clients, "/usr/bin", "/bin"])),
            "HOME": str(folder),
            "PGHOST": str(folder),
            "MYSQL_UNIX_PORT": str(folder / "socket"),
            **dict.fromkeys(("PGPORT", "MYSQL_PORT_NUMBER", "REDIS_PORT_NUMBER"), port),
        }
        self.engine = ENGINES[engine](self.shell)

    async def start(self, command, **options):
        return await asyncio.create_subprocess_exec(
            *map(str, command), env=self.environment, cwd=self.folder, **options
        )

    async def shell(self, command, stdin=""):
        process = await self.start(command, **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE))
        out, err = await process.communicate(stdin.encode())
        return Result(process.returncode, out.decode(), err.decode())


async def _command(server, engine):
    data = server.folder / "data"
    if engine == "redis":
        server.file.write_text(f"port {server.port}\nbind 127.0.0.1\n")
        return ["redis-server", server.file]
    if engine == "mysql":
        server.file.write_text(f"[mysqld]\ndatadir={data}\nport={server.port}\nbind-address=127.0.0.1\nmysqlx=0\n")
        mysqld = ["mysqld", f"--defaults-file={server.file}", "--user=root", "--log-error-verbosity=1"]
        prepare, command = [*mysqld, "--initialize-insecure"], mysqld
    else:
        server.file.write_text(f"listen_addresses = ''\nunix_socket_directories = '{server.folder}'\n")
        # It will not run as root. In a user namespace, root goes by another number and still owns its files.
        plain = ["unshare", "--user", "--map-user=65534", "--map-group=65534"] if os.geteuid() == 0 else []
        prepare = [*plain, "initdb", "--no-sync", "-U", "postgres", "-E", "UTF8", data]
        command = [*plain, "postgres", "-D", data, f"--config-file={server.file}", f"--hba-file={data}/pg_hba.conf"]
    result = await server.shell(prepare)
    assert result.code == 0, result.err
    return command


@contextlib.asynccontextmanager
async def running(engine, package):
    with tempfile.TemporaryDirectory() as folder:
        server = Server(engine, package, Path(folder))
        tied = [shutil.which("setpriv"), "--pdeathsig", "KILL"]  # so that it dies with a killed test run
        command = await _command(server, engine)
        at = command.index("postgres") if "postgres" in command else 0
        quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        process = await server.start([*command[:at], *tied, *command[at:]], **quiet)
        try:
            await eventually(lambda: server.engine.survey([], str(server.file)), ignoring=UnavailableError)
            yield server
        finally:
            process.terminate()
            await process.wait()
